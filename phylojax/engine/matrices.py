"""Every branch's transition matrix, formed once so that it can serve many characters."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from phylojax.engine.crossing import Crossing, VectorCrossing, unit_vectors
from phylojax.engine.layout import Layout
from phylojax.engine.loops import run, settle


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def branch_matrices(crossing: Crossing, branches: Array, num_states: int, layout: Layout) -> Array:
    """(side, fork, category, from, to), for `branches` as (side, fork, category, ...)."""
    return _matrices_forward(crossing, branches, num_states, layout)[0]


def _matrices_forward(
    crossing: Crossing, branches: Array, num_states: int, layout: Layout
) -> tuple[Array, tuple]:
    fused = layout.fuses_exponential(num_states)
    return run(_form, crossing, branches, _Sizes(num_states, layout), fused=fused), (
        crossing,
        branches,
    )


def _matrices_backward(num_states: int, layout: Layout, saved: tuple, d_matrices: Array) -> tuple:
    fused = layout.fuses_exponential(num_states)
    return run(_pull_back, *saved, d_matrices, _Sizes(num_states, layout), fused=fused)


branch_matrices.defvjp(_matrices_forward, _matrices_backward)


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Sizes:
    num_states: int
    layout: Layout

    @property
    def width(self) -> int:
        """Branches in one step."""
        return max(32, 4 * self.layout.width)


def _form(crossing: Crossing, branches: Array, sizes: _Sizes) -> Array:
    """Any crossing is applied to unit vectors. A Markov chain has a quicker way of its own."""

    def step(lanes: Array) -> Array:
        if isinstance(crossing, VectorCrossing):
            return crossing.exponential.matrices(lanes).transpose(2, 0, 1)
        return crossing(lanes, unit_vectors(sizes.num_states, len(lanes))).mantissa.swapaxes(0, 1)

    return _from_windows(lax.map(step, _to_windows(branches, sizes.width)), branches.shape[:3])


def _pull_back(crossing: Crossing, branches: Array, d_matrices: Array, sizes: _Sizes) -> tuple:
    units = unit_vectors(sizes.num_states, sizes.width)

    def step(totals: Any, window: list[Array]) -> tuple[Any, Array]:
        lanes, d_own = window
        if isinstance(crossing, VectorCrossing):
            d_own = settle(d_own.transpose(1, 2, 0), crossing.exponential.fused)
            d_lanes, totals = crossing.exponential.pull_back_matrices(lanes, d_own, totals)
        else:
            _, pull_back = crossing.linearise(lanes, units, totals)
            _, d_lanes, totals = pull_back(d_own.swapaxes(0, 1))
        return totals, d_lanes

    windows = [_to_windows(array, sizes.width) for array in (branches, d_matrices)]
    totals, d_branches = lax.scan(step, crossing.zero_totals(units.mantissa.shape), windows)
    return crossing.cotangent(totals), _from_windows(d_branches, branches.shape[:3])


def _to_windows(array: Array, width: int) -> Array:
    """From (side, fork, category, ...) to (window, lane, ...), padded with zeros."""
    lanes = lax.collapse(array, 0, 3)
    lanes = jnp.pad(lanes, [(0, -len(lanes) % width)] + [(0, 0)] * (lanes.ndim - 1))
    return lanes.reshape(-1, width, *lanes.shape[1:])


def _from_windows(array: Array, shape: tuple[int, ...]) -> Array:
    return lax.collapse(array, 0, 2)[: math.prod(shape)].reshape(*shape, *array.shape[2:])
