"""Crossing branches whose transition matrices are given, for several categories and classes."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from phylojax.engine.crossing import MAX_DRIFT, PullBack, pull_back_per_state, times_per_state
from phylojax.engine.lanes import MAX_FUSED, largest, split, sums, times, total
from phylojax.engine.scaling import Scaled


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class GivenMatrices:
    """The crossing for branches that are matrices, as (side, fork, category, from, to).

    The vectors' states may be (class, state). The matrices then act on each class.
    """

    is_reducible: Any = None
    """If true, states that drift too far apart for a shared exponent give NaN."""

    def __call__(self, branches: Array, below: Scaled) -> Scaled:
        matrices = branches.transpose(1, 2, 0)
        if below.per_state:
            return times_per_state(matrices[..., None], below)
        return Scaled(
            _times_classes(matrices, below.mantissa), self._checked_exponent(below, len(matrices))
        )

    def zero_totals(self, shape: tuple[int, ...]) -> None:
        return None

    def linearise(self, branches: Array, below: Scaled, totals: None) -> tuple[Scaled, PullBack]:
        matrices = branches.transpose(1, 2, 0)

        def pull_back(d_top: Array) -> tuple[Array, Array, None]:
            if below.per_state:
                d_below, d_matrices = pull_back_per_state(matrices[..., None], below, d_top)
                return d_below, jnp.stack(sums(split(d_matrices, 1), (1, 3))).T, None
            d_below = _times_classes(matrices.swapaxes(0, 1), d_top)
            return d_below, _outer_classes(d_top, below.mantissa, len(matrices)), None

        return self(branches, below), pull_back

    def cotangent(self, totals: None) -> Self:
        return type(self)(None)

    def _checked_exponent(self, below: Scaled, size: int) -> Array:
        """NaN where a state is being lost. Marking the exponent costs other chains nothing."""
        if self.is_reducible is None:
            return below.exponent

        def marked() -> Array:
            classes = _by_class(below.mantissa, size)
            is_lost = (classes > 0) & (classes < largest(classes, 1) / MAX_DRIFT)
            return below.exponent + total(lax.collapse(jnp.where(is_lost, jnp.nan, 0.0), 0, 2), 0)

        return lax.stop_gradient(lax.cond(self.is_reducible, marked, lambda: below.exponent))


def _by_class(vectors: Array, size: int) -> Array:
    return vectors.reshape(-1, size, *vectors.shape[1:])


def _times_classes(matrices: Array, vectors: Array) -> Array:
    on_class = partial(times, matrices, unroll=len(matrices) <= MAX_FUSED)
    return jax.vmap(on_class)(_by_class(vectors, len(matrices))).reshape(vectors.shape)


def _outer_classes(left: Array, right: Array, size: int) -> Array:
    """Outer products as (lane, left state, right state), summed over classes and characters."""
    left, right = _by_class(left, size), _by_class(right, size)
    if size > MAX_FUSED:
        return jnp.einsum("aiwc,ajwc->wij", left, right)
    columns = sums([left * state for state in split(right, 1)], (0, 3))
    return jnp.stack(columns).T
