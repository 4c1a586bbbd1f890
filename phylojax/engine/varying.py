"""One step of D' = A(t) D by Taylor series, for a sparse A whose entries are polynomials in t.

Vectors are (state, lane) and polynomials (entry, power, lane). The step runs from 0 to 1.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from phylojax.engine.lanes import sums, total
from phylojax.engine.loops import corner, row, set_block, set_row, settle

_TOLERANCE = 1e-12
_UNDERFLOW = 1e-290


def accumulate(
    into: Array, term: Callable[[Array], Array], places: Array, count: Array | int, fused: bool
) -> Array:
    """`into`, with `term(i)` added to row `places[i]` for each i below `count`.

    A kernel cannot scatter, so there it is a loop. Terms past `count` must be harmless.
    """
    if not fused:
        return into.at[places].add(jax.vmap(term)(lax.iota(jnp.int32, len(places))))

    def add(index: Array, into: Array) -> Array:
        place = row(places, index)
        return set_row(into, place, row(into, place) + term(index))

    return lax.fori_loop(jnp.int32(0), jnp.int32(count), add, into)


class Series(NamedTuple):
    terms: Array
    """(state, place, lane): from the last place backwards, after room for a window of zeros."""
    num_terms: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Pattern:
    """The entries of A that can be non-zero. Those past `count` are padding, and hold zero."""

    sources: Array
    targets: Array
    count: Array
    fused: bool = field(metadata={"static": True})

    def advance(self, polynomials: Array, start: Array, room: Array) -> tuple[Array, Series]:
        """D(1), and its series. Terms are added until none matters to any entry, however small."""
        degree = polynomials.shape[1]
        first = room.shape[1] - degree

        def add_term(state: tuple) -> tuple:
            power, terms, previous, end, _ = state
            term = self._convolve(polynomials, terms, first - power, False) / (power + 1)
            term = settle(term, self.fused)
            end += term
            excess = jnp.abs(term) + jnp.abs(previous) > _TOLERANCE * jnp.abs(end) + _UNDERFLOW
            terms = set_block(terms, term[:, None], 0, first - power - 1)
            return power + 1, terms, term, end, self._any(excess)

        terms = set_block(room, start[:, None], 0, first)
        num_terms, terms, _, end, is_unfinished = lax.while_loop(
            lambda state: state[-1] & (state[0] < first),
            add_term,
            (jnp.int32(0), terms, start, start, jnp.bool(True)),
        )
        end = jnp.where(is_unfinished, jnp.nan, jnp.where(end < 0, 0, end))
        return end, Series(terms, num_terms)

    def pull_back(
        self, polynomials: Array, series: Series, d_end: Array, room: Array
    ) -> tuple[Array, Array, Array]:
        """The reverse of `advance`: derivatives for the start and the polynomials; and the room."""
        (terms, num_terms), degree = series, polynomials.shape[1]
        first = room.shape[1] - degree

        def undo_term(step: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            d_products, d_term = state
            d_product = settle(d_term / (num_terms - step), self.fused)
            d_products = set_block(d_products, d_product[:, None], 0, first - step)
            return d_products, d_end + self._convolve(polynomials, d_products, first - step, True)

        d_products, d_start = lax.fori_loop(jnp.int32(0), num_terms, undo_term, (room, d_end))

        def d_polynomial(entry: Array) -> Array:
            source, target = row(self.sources, entry), row(self.targets, entry)

            def add(power: Array, so_far: Array) -> Array:
                d_product = _window(d_products, source, first - num_terms + 1 + power, 1)
                return so_far + d_product * _window(terms, target, first - power, degree)

            return lax.fori_loop(jnp.int32(0), num_terms, add, jnp.zeros(polynomials.shape[1:]))

        entries, zeros = lax.iota(jnp.int32, len(polynomials)), jnp.zeros_like(polynomials)
        return d_start, accumulate(zeros, d_polynomial, entries, self.count, self.fused), d_products

    def _convolve(self, polynomials: Array, terms: Array, place: Array, transpose: bool) -> Array:
        """The sum over powers p of A's coefficient p times the term at `place + p`."""
        rows, columns = (self.targets, self.sources) if transpose else (self.sources, self.targets)

        def product(entry: Array) -> Array:
            recent = _window(terms, row(columns, entry), place, polynomials.shape[1])
            return total(row(polynomials, entry) * recent, 0)[0]

        return accumulate(jnp.zeros_like(terms[:, 0]), product, rows, self.count, self.fused)

    def _any(self, flags: Array) -> Array:
        return sums([lax.stop_gradient(jnp.where(flags, 1.0, 0.0))], (0, 1))[0] > 0


def room_for_series(num_states: int, num_coefficients: int, num_lanes: int) -> Array:
    """A path through all states may take two powers a change, where an entry starts from zero."""
    return jnp.zeros((num_states, 2 * num_states + 64 + num_coefficients, num_lanes))


def _window(terms: Array, state: Array, place: Array, length: int) -> Array:
    start, sizes = corner(terms, state, place), (1, length, terms.shape[2])
    return lax.dynamic_slice(terms, start, sizes, allow_negative_indices=False)[0]
