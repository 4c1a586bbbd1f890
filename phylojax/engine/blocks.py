"""Sums over blocks of characters, whose gradient needs the memory of one block."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero, custom_vjp_primal_tree_values

from phylojax.engine.loops import row, set_row

Leaves = list[Any]
"""A flattened pytree. Among derivatives, None stands for a leaf that needs none."""


def sum_over_blocks(
    function: Callable[[Any, Any, Any], Array],
    shared: Any,
    by_group: Any,
    groups: Array,
    blocks: Any,
) -> Array:
    """The sum over b of `function(shared, by_group[groups[b]], blocks[b])`, all of them pytrees.

    It is differentiable for `shared` and `by_group`. `function` must close over no tracers.
    """
    shared_leaves, shared_tree = jax.tree.flatten(shared)
    group_leaves, group_tree = jax.tree.flatten(by_group)

    def on_leaves(shared: Leaves, own: Leaves, block: Any) -> Array:
        unflatten = jax.tree.unflatten
        return function(unflatten(shared_tree, shared), unflatten(group_tree, own), block)

    return _sum(on_leaves, shared_leaves, group_leaves, groups, lax.stop_gradient(blocks))


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _sum(function: Callable, shared: Leaves, by_group: Leaves, groups: Array, blocks: Any) -> Array:
    def add_block(total: Array, item: tuple[Array, Any]) -> tuple[Array, None]:
        group, block = item
        return total + function(shared, [row(leaf, group) for leaf in by_group], block), None

    return lax.scan(add_block, jnp.zeros(()), (groups, blocks))[0]


def _sum_forward(function: Callable, *marked: Any) -> tuple[Array, tuple[Leaves, Leaves]]:
    """The result is a scalar, so each block's gradient can be taken at once and scaled later."""
    shared, by_group, groups, blocks = custom_vjp_primal_tree_values(marked)
    varied_shared, varied_by_group = jax.tree.map(
        lambda leaf: leaf.value if leaf.perturbed else None, marked[:2]
    )

    def add_block(sums: tuple, item: tuple[Array, Any]) -> tuple[tuple, None]:
        (total, shared_sum, group_sums), (group, block) = sums, item
        own, varied_own = jax.tree.map(lambda leaf: row(leaf, group), (by_group, varied_by_group))

        def on_varied(varied: tuple[Leaves, Leaves]) -> Array:
            return function(_fill(varied[0], shared), _fill(varied[1], own), block)

        def add_to_group(whole: Array, part: Array) -> Array:
            return set_row(whole, group, row(whole, group) + part)

        value, (d_shared, d_own) = jax.value_and_grad(on_varied)((varied_shared, varied_own))
        shared_sum = jax.tree.map(jnp.add, shared_sum, d_shared)
        return (total + value, shared_sum, jax.tree.map(add_to_group, group_sums, d_own)), None

    zeros = jax.tree.map(jnp.zeros_like, (varied_shared, varied_by_group))
    start = jnp.zeros(()), *zeros
    (total, d_shared, d_by_group), _ = lax.scan(add_block, start, (groups, blocks))
    return total, (d_shared, d_by_group)


def _sum_backward(function: Callable, gradient: tuple[Leaves, Leaves], d_sum: Any) -> tuple:
    if isinstance(d_sum, SymbolicZero):
        return None, None, None, None
    return *jax.tree.map(lambda leaf: d_sum * leaf, gradient), None, None


_sum.defvjp(_sum_forward, _sum_backward, symbolic_zeros=True)


def _fill(varied: Leaves, given: Leaves) -> Leaves:
    return [old if new is None else new for new, old in zip(varied, given, strict=True)]
