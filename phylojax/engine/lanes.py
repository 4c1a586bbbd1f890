"""Linear algebra on many small matrices at once, one to a SIMD lane.

Vectors have axes (state, lane, character) and matrices (row, column, lane). Short sums are
written out, so that XLA fuses them with their neighbours and vectorises across the lanes.
"""

import operator
from functools import reduce

import jax.numpy as jnp
from jax import Array, lax

MAX_UNROLLED = 12
_MAX_ON_REQUEST = 192


def split(array: Array, axis: int = 0) -> list[Array]:
    """The slices along an axis, which is kept."""
    return [lax.index_in_dim(array, index, axis) for index in range(array.shape[axis])]


def total(array: Array, axis: int) -> Array:
    """The sum along an axis, which is kept."""
    if array.shape[axis] > MAX_UNROLLED:
        return array.sum(axis, keepdims=True)
    return reduce(operator.add, split(array, axis))


def largest(array: Array, axis: int) -> Array:
    """The maximum along an axis, which is kept."""
    if array.shape[axis] > MAX_UNROLLED:
        return array.max(axis, keepdims=True)
    return reduce(lambda a, b: lax.select(a > b, a, b), split(array, axis))


def matmul(left: Array, right: Array, unroll: bool = False) -> Array:
    if len(right) > (_MAX_ON_REQUEST if unroll else MAX_UNROLLED):
        return left @ right
    terms = list(map(operator.mul, split(left, 1), split(right, 0)))
    # Two running sums, so that each addition need not wait for the one before.
    return reduce(operator.add, [reduce(operator.add, terms[i::2]) for i in range(len(terms[:2]))])


def times(matrices: Array, vectors: Array) -> Array:
    """Each lane's matrix, or one two-dimensional matrix for all, times the lane's vectors."""
    if len(vectors) > MAX_UNROLLED:
        return jnp.einsum(
            "ijw,jwc->iwc" if matrices.ndim == 3 else "ij,jwc->iwc", matrices, vectors
        )
    matrices = matrices.reshape(*matrices.shape[:2], -1)
    columns = [column.reshape(len(matrices), -1, 1) for column in split(matrices, 1)]
    return reduce(operator.add, map(operator.mul, columns, split(vectors)))


def outer(left: Array, right: Array) -> Array:
    """Each lane's outer product, summed over characters."""
    if left.shape[-1] > MAX_UNROLLED:
        return jnp.einsum("iwc,jwc->ijw", left, right)
    return total(left[:, None] * right[None], -1)[..., 0]
