"""Crossing a branch: the operation that carries a node's vector to the top of its branch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, Self

import jax
import jax.numpy as jnp
from jax import Array

from phylojax.engine.exponential import Exponential, Totals
from phylojax.engine.lanes import outer, times, total
from phylojax.engine.layout import Layout
from phylojax.engine.scaling import Scaled
from phylojax.engine.tables import tables

PullBack = Callable[[Array], tuple[Array, Any, Any]]
"""From the derivative for the top: those for below and for the branches, and the new totals."""


class Crossing(Protocol):
    """A pytree of what all branches share. `branches` holds what each lane has of its own."""

    def __call__(self, branches: Any, below: Scaled) -> Scaled:
        """The vectors at the tops of the branches."""

    def zero_totals(self, shape: tuple[int, ...]) -> Any:
        """Empty sums of this crossing's own derivatives, for vectors of the given shape."""

    def linearise(self, branches: Any, below: Scaled, totals: Any) -> tuple[Scaled, PullBack]:
        """The crossing, and its reverse."""

    def cotangent(self, totals: Any) -> Self:
        """The finished totals, in the shape of this pytree."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class VectorCrossing:
    """Applies the factors of exp(Qt) in turn: the cheapest way for one character."""

    exponential: Exponential

    def __call__(self, branches: Array, below: Scaled) -> Scaled:
        return Scaled(self.exponential.apply(branches, self._checked(below)), below.exponent)

    def zero_totals(self, shape: tuple[int, ...]) -> Totals:
        return self.exponential.zero_totals(shape)

    def linearise(self, branches: Array, below: Scaled, totals: Totals) -> tuple[Scaled, PullBack]:
        top, pull_back = self.exponential.linearise(branches, below.mantissa, totals)
        return Scaled(top, below.exponent), pull_back

    def cotangent(self, totals: Totals) -> Self:
        return type(self)(self.exponential.cotangent(totals))

    def _checked(self, below: Scaled) -> Array:
        """States that never mix can drift apart until a shared exponent loses one that matters
        nearer the root. Such a chain needs an exponent for each state; without, it fails openly."""
        if below.per_state:
            return below.mantissa
        limit = jnp.where(self.exponential.tables.is_reducible, 2.0**-480, 0.0)
        return jnp.where((below.mantissa > 0) & (below.mantissa < limit), jnp.nan, below.mantissa)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class MatrixCrossing(VectorCrossing):
    """Forms exp(Qt) first: for many characters, and for an exponent in each state."""

    def __call__(self, branches: Array, below: Scaled) -> Scaled:
        columns = self.exponential.apply(branches, _identity(*below.mantissa.shape[:2]))
        return _multiply(columns, below._replace(mantissa=self._checked(below)))

    def zero_totals(self, shape: tuple[int, ...]) -> Totals:
        return self.exponential.zero_totals((shape[0], shape[1], shape[0]))

    def linearise(self, branches: Array, below: Scaled, totals: Totals) -> tuple[Scaled, PullBack]:
        identity = _identity(*below.mantissa.shape[:2])
        columns, pull_back_columns = self.exponential.linearise(branches, identity, totals)
        matrices = columns.swapaxes(1, 2)

        def pull_back(d_top: Array) -> tuple[Array, Array, Totals]:
            if below.per_state:
                d_terms = d_top[:, None] * below.aligned(matrices[..., None] > 0)[0]
                d_below = total(d_terms * matrices[..., None], 0)[0]
                d_matrices = total(d_terms * below.mantissa, -1)[..., 0]
            else:
                d_below = times(matrices.swapaxes(0, 1), d_top)
                d_matrices = outer(d_top, below.mantissa)
            _, d_lengths, totals = pull_back_columns(d_matrices.swapaxes(1, 2))
            return d_below, d_lengths, totals

        return _multiply(columns, below), pull_back


def markov_crossing(
    rate_matrix: Array, longest: Array, layout: Layout, per_state: bool = False
) -> VectorCrossing:
    """The crossing of a continuous-time Markov chain, on branches no longer than `longest`."""
    kind = MatrixCrossing if per_state or layout.block > 1 else VectorCrossing
    return kind(Exponential(tables(rate_matrix, longest, layout.fused), layout.fused))


def transition_matrices(rate_matrix: Array, lengths: Array) -> Array:
    """exp(Qt) for each length, as (length, from, to). Not differentiable in reverse mode."""
    exponential = Exponential(tables(rate_matrix, lengths.max(), False), fused=False)
    return exponential.apply(lengths, _identity(len(rate_matrix), len(lengths))).swapaxes(0, 1)


def _identity(num_states: int, num_lanes: int) -> Array:
    return jnp.broadcast_to(jnp.eye(num_states)[:, None], (num_states, num_lanes, num_states))


def _multiply(columns: Array, below: Scaled) -> Scaled:
    matrices = columns.swapaxes(1, 2)
    if not below.per_state:
        return Scaled(times(matrices, below.mantissa), below.exponent)
    factors, exponent = below.aligned(matrices[..., None] > 0)
    return Scaled(total(matrices[..., None] * (factors * below.mantissa), 1)[:, 0], exponent)
