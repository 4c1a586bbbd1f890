"""Transition matrices that are formed once, and then serve many characters."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from phylojax.engine.crossing import Crossing, PullBack, checked, unit_vectors
from phylojax.engine.layout import Layout
from phylojax.engine.scaling import Scaled


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def branch_matrices(crossing: Crossing, branches: Array, num_states: int, layout: Layout) -> Array:
    """(side, fork, category, from, to), for `branches` as (side, fork, category, ...)."""
    lanes = branches.reshape(-1, *branches.shape[3:])
    top = crossing(lanes, unit_vectors(num_states, len(lanes)))
    return top.mantissa.swapaxes(0, 1).reshape(*branches.shape[:3], num_states, num_states)


def _matrices_forward(crossing: Crossing, branches: Array, *static: Any) -> tuple[Array, tuple]:
    return branch_matrices.fun(crossing, branches, *static), (crossing, branches)


def _matrices_backward(num_states: int, layout: Layout, saved: tuple, d_matrices: Array) -> tuple:
    crossing, branches = saved
    lanes = branches.reshape(-1, *branches.shape[3:])
    below = unit_vectors(num_states, len(lanes))
    _, pull_back = crossing.linearise(lanes, below, crossing.zero_totals(below.mantissa.shape))
    _, d_lanes, totals = pull_back(d_matrices.reshape(-1, num_states, num_states).swapaxes(0, 1))
    return crossing.cotangent(totals), d_lanes.reshape(branches.shape)


branch_matrices.defvjp(_matrices_forward, _matrices_backward)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class GivenMatrices:
    """The crossing for branches that are matrices, as (side, fork, category, from, to)."""

    is_reducible: Any = None
    """If true, states that drift too far apart for a shared exponent give NaN."""

    def __call__(self, branches: Array, below: Scaled) -> Scaled:
        num_lanes, num_categories, size, _ = branches.shape
        shape = below.mantissa.shape
        if below.per_state:
            matrices = jnp.repeat(branches.transpose(2, 3, 0, 1), shape[2] // num_categories, -1)
            factors, exponent = below.aligned(matrices > 0)
            return Scaled((matrices * (factors * below.mantissa)).sum(1), exponent)
        vectors = below.mantissa
        if self.is_reducible is not None:
            vectors = checked(vectors, self.is_reducible)
        vectors = vectors.reshape(-1, size, num_lanes, num_categories, shape[2] // num_categories)
        top = jnp.einsum("lkij,ajlkc->ailkc", branches, vectors)
        return Scaled(top.reshape(shape), below.exponent)

    def zero_totals(self, shape: tuple[int, ...]) -> None:
        return None

    def linearise(self, branches: Array, below: Scaled, totals: None) -> tuple[Scaled, PullBack]:
        top, pull_back = jax.vjp(self, branches, below)

        def reverse(d_top: Array) -> tuple[Array, Array, None]:
            d_branches, d_below = pull_back(Scaled(d_top, jnp.zeros_like(top.exponent)))
            return d_below.mantissa, d_branches, None

        return top, reverse

    def cotangent(self, totals: None) -> Self:
        return type(self)(None)
