"""Crossing a branch: the operation that carries a node's vector to the top of its branch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, Self

import jax
import jax.numpy as jnp
from jax import Array

from phylojax.engine.digits import DigitExponential
from phylojax.engine.exponential import Exponential, Totals
from phylojax.engine.lanes import MAX_UNROLLED, total
from phylojax.engine.layout import Layout
from phylojax.engine.scaling import Scaled
from phylojax.engine.tables import tables

MAX_DRIFT = 2.0**480
"""The ratio between two states beyond which the product of two vectors may lose the smaller."""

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

    exponential: Any
    """An `Exponential` or a `DigitExponential`."""

    def __call__(self, branches: Array, below: Scaled) -> Scaled:
        vectors = checked(below.mantissa, self.exponential.tables.is_reducible)
        return Scaled(self.exponential.apply(branches, vectors), below.exponent)

    def zero_totals(self, shape: tuple[int, ...]) -> Totals:
        return self.exponential.zero_totals(shape)

    def linearise(self, branches: Array, below: Scaled, totals: Totals) -> tuple[Scaled, PullBack]:
        top, pull_back = self.exponential.linearise(branches, below.mantissa, totals)
        return Scaled(top, below.exponent), pull_back

    def cotangent(self, totals: Totals) -> Self:
        return type(self)(self.exponential.cotangent(totals))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PerStateCrossing:
    """Forms the matrices of a crossing for vectors, so that each state may have an exponent."""

    inner: Crossing

    def __call__(self, branches: Any, below: Scaled) -> Scaled:
        columns = self.inner(branches, unit_vectors(*below.mantissa.shape[:2]))
        return times_per_state(columns.mantissa.swapaxes(1, 2)[..., None], below)

    def zero_totals(self, shape: tuple[int, ...]) -> Any:
        return self.inner.zero_totals((shape[0], shape[1], shape[0]))

    def linearise(self, branches: Any, below: Scaled, totals: Any) -> tuple[Scaled, PullBack]:
        units = unit_vectors(*below.mantissa.shape[:2])
        columns, pull_back_columns = self.inner.linearise(branches, units, totals)
        matrices = columns.mantissa.swapaxes(1, 2)[..., None]

        def pull_back(d_top: Array) -> tuple[Array, Any, Any]:
            d_below, d_matrices = pull_back_per_state(matrices, below, d_top)
            _, d_branches, totals = pull_back_columns(total(d_matrices, -1)[..., 0].swapaxes(1, 2))
            return d_below, d_branches, totals

        return times_per_state(matrices, below), pull_back

    def cotangent(self, totals: Any) -> Self:
        return type(self)(self.inner.cotangent(totals))


def markov_crossing(
    rate_matrix: Array,
    longest: Array,
    layout: Layout,
    per_state: bool = False,
    shortest: Array | None = None,
) -> Crossing:
    """The crossing of a continuous-time Markov chain, on branches no longer than `longest`. With
    many states, knowing the `shortest` above zero makes it much quicker, but for vectors only."""
    if shortest is not None and len(rate_matrix) > MAX_UNROLLED and not per_state:
        return VectorCrossing(DigitExponential(tables(rate_matrix, longest, shortest, False)))
    fused = layout.fuses_exponential(len(rate_matrix))
    crossing = VectorCrossing(Exponential(tables(rate_matrix, longest, None, fused), fused))
    return PerStateCrossing(crossing) if per_state else crossing


def transition_matrices(rate_matrix: Array, lengths: Array) -> Array:
    """exp(Qt) for each length, as (length, from, to). Not differentiable in reverse mode."""
    exponential = Exponential(tables(rate_matrix, lengths.max(), None, False), fused=False)
    return exponential.matrices(lengths).transpose(2, 0, 1)


def unit_vectors(num_states: int, num_lanes: int) -> Scaled:
    """A character for each state. Crossed, they are the columns of each lane's matrix."""
    identity = jnp.broadcast_to(jnp.eye(num_states)[:, None], (num_states, num_lanes, num_states))
    return Scaled(identity, jnp.zeros((1, num_lanes, num_states)))


def checked(mantissa: Array, is_reducible: Array) -> Array:
    """States that never mix can drift apart until a shared exponent loses one that matters
    nearer the root. Such a chain needs an exponent for each state; without, it fails openly."""
    limit = jnp.where(is_reducible, 1 / MAX_DRIFT, 0.0)
    return jnp.where((mantissa > 0) & (mantissa < limit), jnp.nan, mantissa)


def times_per_state(matrices: Array, below: Scaled) -> Scaled:
    """Matrices (from, to, lane, character or 1) times vectors with an exponent for each state."""
    factors, exponent = below.aligned(matrices > 0)
    return Scaled(total(matrices * (factors * below.mantissa), 1)[:, 0], exponent)


def pull_back_per_state(matrices: Array, below: Scaled, d_top: Array) -> tuple[Array, Array]:
    """The reverse of `times_per_state`: derivatives for below, and each character's for the
    matrices."""
    d_terms = d_top[:, None] * below.aligned(matrices > 0)[0]
    return total(d_terms * matrices, 0)[0], d_terms * below.mantissa
