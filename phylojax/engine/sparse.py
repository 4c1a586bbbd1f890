"""exp(Qt) applied to vectors by uniformisation, for chains with many states and few changes.

With a clock as fast as the fastest state, exp(Qt) is a Poisson mixture of the powers of one
non-negative matrix. Nothing cancels, and only the changes that can happen are ever visited.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import gammaln

from phylojax.engine.crossing import PullBack, checked
from phylojax.engine.loops import row, set_row, take
from phylojax.engine.scaling import Scaled

MAX_TERMS = 1024
"""The reverse pass holds a vector for each. A branch that needs more gives NaN."""
_TOLERANCE = 1e-16


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SparseCrossing:
    chances: Array
    """Of each change, and then of each state's staying, at one tick of the clock."""
    sources: Array
    targets: Array
    ticks_per_time: Array
    may_drift: bool = field(metadata={"static": True})

    def __call__(self, branches: Array, below: Scaled) -> Scaled:
        vectors = checked(below.mantissa, jnp.bool(self.may_drift))
        return Scaled(self._mix(branches, vectors, None)[0], below.exponent)

    def zero_totals(self, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """Derivatives for the chances, kept apart by lane until the end; room for the powers."""
        return jnp.zeros((len(self.chances), *shape[1:])), jnp.zeros((MAX_TERMS, *shape))

    def linearise(self, branches: Array, below: Scaled, totals: Any) -> tuple[Scaled, PullBack]:
        top, num_terms, powers = self._mix(branches, below.mantissa, totals[1])

        def pull_back(d_top: Array) -> tuple[Array, Array, Any]:
            def undo(step: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
                (d_chances, d_next), term = state, num_terms - 1 - step
                at_sources = take(d_next, self.sources)
                d_chances += at_sources * take(row(powers, term), self.targets)
                d_power = self._gathered(at_sources, self.targets, len(top))
                return d_chances, d_power + self._weights(branches, term) * d_top

            d_chances, d_below = lax.fori_loop(0, num_terms, undo, (totals[0], jnp.zeros_like(top)))
            d_lengths = self.ticks_per_time * (d_top * (self._tick(top) - top)).sum((0, 2))
            return d_below, d_lengths, (d_chances, powers)

        return Scaled(top, below.exponent), pull_back

    def cotangent(self, totals: Any) -> Self:
        d_chances = totals[0].sum((1, 2))
        return replace(self, chances=d_chances, sources=None, targets=None, ticks_per_time=None)  # type: ignore[arg-type]

    def _mix(self, lengths: Array, vectors: Array, powers: Any) -> tuple[Array, Any, Any]:
        """The result, the number of terms and, if there is room for them, the powers."""
        ticks, size = (lengths * self.ticks_per_time)[:, None], vectors.max(0)

        def add_term(state: tuple) -> tuple:
            term, power, mixed, powers, num_reached, _ = state
            powers = None if powers is None else set_row(powers, term, power)
            weight = self._weights(lengths, term)
            mixed += weight * power
            # No power exceeds the vector's largest entry, so the Poisson tail bounds what is left.
            # It must be small beside every entry, once the states reached have stopped spreading.
            tail = weight * ticks / (term + 1) * (term + 2) / (term + 2 - ticks)
            smallest = jnp.where(mixed > 0, mixed, jnp.inf).min(0)
            is_small = (term + 1 > ticks) & (tail * size <= _TOLERANCE * smallest)
            reached = (mixed > 0).sum()
            is_done = is_small.all() & (reached == num_reached)
            return term + 1, self._tick(power), mixed, powers, reached, is_done

        def goes_on(state: tuple) -> Array:
            return ~state[-1] & (state[0] < MAX_TERMS) & is_possible

        is_possible = (ticks < MAX_TERMS).all() & jnp.isfinite(size).all()
        start = 0, vectors, jnp.zeros_like(vectors), powers, -1, False
        num_terms, _, mixed, powers, _, is_done = lax.while_loop(goes_on, add_term, start)
        return jnp.where(is_done, mixed, jnp.nan), num_terms, powers

    def _weights(self, lengths: Array, term: Array) -> Array:
        ticks = (lengths * self.ticks_per_time)[:, None]
        logs = term * jnp.log(jnp.where(ticks > 0, ticks, 1)) - ticks - gammaln(term + 1.0)
        return jnp.where(ticks > 0, jnp.exp(logs), term == 0)

    def _tick(self, vectors: Array) -> Array:
        return self._gathered(take(vectors, self.targets), self.sources, len(vectors))

    def _gathered(self, by_change: Array, states: Array, num_states: int) -> Array:
        terms = self.chances[:, None, None] * by_change
        return jax.ops.segment_sum(terms, states, num_states, mode="promise_in_bounds")


def sparse_crossing(
    rate_matrix: Array, changes: Array, longest: Array, may_drift: bool
) -> SparseCrossing:
    """`changes` holds the sources and the targets of all that can happen. If Q has any other rate,
    the result is NaN."""
    rates, staying = rate_matrix[*changes], rate_matrix.diagonal()
    # Any clock that is fast enough gives the same result, so its speed needs no derivative.
    ticks_per_time = lax.stop_gradient(jnp.maximum(-staying.min(), 1e-3 / longest.clip(1e-300)))
    is_valid = (rates >= 0).all() & (
        (rate_matrix != 0).sum() == (rates != 0).sum() + (staying != 0).sum()
    )
    ticks_per_time = jnp.where(is_valid, ticks_per_time, jnp.nan)
    chances = jnp.concatenate([rates, ticks_per_time + staying]) / ticks_per_time
    states = jnp.arange(len(staying), dtype=changes.dtype)
    sources, targets = (jnp.concatenate([ends, states]) for ends in changes)
    return SparseCrossing(chances, sources, targets, ticks_per_time, may_drift)
