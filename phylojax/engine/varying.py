"""One step of D' = A(t) D by Taylor series, for a sparse A whose entries are polynomials in t.

Vectors are (state, lane) and polynomials (entry, power, lane). The step runs from 0 to 1.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from phylojax.engine.lanes import split, sums, total
from phylojax.engine.loops import accumulate, corner, row, set_block, settle, tabulate

_TOLERANCE = 1e-11
_MAX_CANCELLATION = 1e5
_UNDERFLOW = 1e-290
_BLOCK = 10
"""Terms taken together in the reverse. XLA does not vectorise a loop that does little."""
_MAX_TERMS = 300


class Series(NamedTuple):
    num_terms: Array
    terms: Array
    """(state, place, lane). They fill backwards, from a window of zeros at the end."""
    last: Array
    before_last: Array
    total: Array
    magnitude: Array
    """The sum of the terms' absolute values."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Pattern:
    """The entries of A that can be non-zero. Those past `count` are padding."""

    sources: Array
    targets: Array
    count: Array
    fused: bool = field(metadata={"static": True})

    def advance(self, polynomials: Array, start: Array, room: Array) -> tuple[Array, Array, Array]:
        """D(1); the lanes whose step is too long to leave every entry a small relative error; and
        the room. Terms may cancel along a path of many changes, each of which varies in time."""
        series = self._expand(
            polynomials, start, room, lambda series: _any(_is_moving(series)).any()
        )
        cancels = series.magnitude > _MAX_CANCELLATION * jnp.abs(series.total) + _UNDERFLOW
        end = jnp.where(series.total < 0, 0, series.total)
        return end, _any(cancels | _is_moving(series)), series.terms

    def pull_back(
        self,
        polynomials: Array,
        start: Array,
        end: Array,
        d_end: Array,
        negligible: Array,
        rooms: tuple[Array, Array],
    ) -> tuple[Array, Array, tuple[Array, Array]]:
        """The reverse of `advance`: derivatives for the start and the polynomials; and the rooms.

        `d_end` tells which entries matter, so the series may stop once all that it lacks is a
        `negligible` share of the likelihood.
        """
        size = polynomials.shape[1]
        first = rooms[0].shape[1] - size
        allowed = negligible * sums([jnp.abs(d_end) * end], (0,))[0]
        fewest = jnp.maximum(self._terms_for_any_vector(polynomials, start), size)

        def goes_on(series: Series) -> Array:
            parts = [jnp.abs(d_end * (end - series.total)), 1.0 * _is_moving(series)]
            missing, moving = sums(lax.stop_gradient(parts), (0,))
            return ((missing > allowed) & (moving > 0)).any() | (series.num_terms < fewest)

        num_terms, terms, *_ = self._expand(polynomials, start, rooms[0], goes_on)

        def undo_term(step: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            d_products, d_term = state
            d_product = settle(d_term / (num_terms - step), self.fused)
            d_products = set_block(d_products, d_product[:, None], 0, first - step)
            return d_products, d_end + self._convolve(polynomials, d_products, first - step, True)

        d_products, d_start = lax.fori_loop(np.int32(0), num_terms, undo_term, (rooms[1], d_end))

        def d_polynomial(entry: Array) -> Array:
            source, target = row(self.sources, entry), row(self.targets, entry)

            def add_block(block: Array, so_far: Array) -> Array:
                power = block * _BLOCK
                outputs = _window(d_products, source, first - num_terms + 1 + power, _BLOCK)
                inputs = _window(terms, target, first - power - _BLOCK + 1, size + _BLOCK - 1)
                pairs = zip(split(outputs), reversed(range(_BLOCK)), strict=True)
                return sum((output * inputs[lag : lag + size] for output, lag in pairs), so_far)

            zeros = jnp.zeros(polynomials.shape[1:])
            return lax.fori_loop(np.int32(0), (num_terms + _BLOCK - 1) // _BLOCK, add_block, zeros)

        d_polynomials = tabulate(polynomials, d_polynomial, self.count, self.fused)
        return d_start, d_polynomials, (terms, d_products)

    def _expand(
        self, polynomials: Array, start: Array, room: Array, goes_on: Callable[[Series], Array]
    ) -> Series:
        first = room.shape[1] - polynomials.shape[1]

        def add_term(series: Series) -> Series:
            power = series.num_terms
            terms = set_block(series.terms, series.last[:, None], 0, first - power)
            term = self._convolve(polynomials, terms, first - power, False) / (power + 1)
            so_far = series.total + term, series.magnitude + jnp.abs(term)
            return Series(power + 1, terms, term, series.last, *so_far)

        return lax.while_loop(
            lambda series: goes_on(series) & (series.num_terms <= first - _BLOCK),
            add_term,
            Series(jnp.int32(0), room, start, start, start, start),
        )

    def _convolve(self, polynomials: Array, terms: Array, place: Array, transpose: bool) -> Array:
        """The sum over powers p of A's coefficient p times the term at `place + p`."""
        rows, columns = (self.targets, self.sources) if transpose else (self.sources, self.targets)

        def product(entry: Array) -> Array:
            recent = _window(terms, row(columns, entry), place, polynomials.shape[1])
            return total(row(polynomials, entry) * recent, 0)[0]

        return accumulate(jnp.zeros_like(terms[:, 0]), product, rows, self.count, self.fused)

    def _terms_for_any_vector(self, polynomials: Array, like: Array) -> Array:
        """Derivatives need this many, even where a symmetry cuts the series for D itself short."""

        def size(entry: Array) -> Array:
            return total(jnp.abs(row(lax.stop_gradient(polynomials), entry)), 0)[0]

        norms = accumulate(jnp.zeros_like(like), size, self.sources, self.count, self.fused)
        return lax.while_loop(
            lambda state: _any(state[1] > 1e-9).any() & (state[0] < _MAX_TERMS),
            lambda state: (state[0] + 1, state[1] * norms / (state[0] + 1)),
            (jnp.int32(1), norms),
        )[0]


def room_for_series(num_states: int, num_coefficients: int, num_lanes: int) -> Array:
    """A path through all states may take two powers a change, where an entry starts from zero."""
    num_terms = min(2 * num_states + 64, _MAX_TERMS)
    return jnp.zeros((num_states, num_terms + num_coefficients, num_lanes))


def _is_moving(series: Series) -> Array:
    change = jnp.abs(series.last) + jnp.abs(series.before_last)
    return change > _TOLERANCE * jnp.abs(series.total) + _UNDERFLOW


def _any(flags: Array) -> Array:
    """By lane."""
    return sums([1.0 * flags], (0,))[0] > 0


def _window(terms: Array, state: Array, place: Array, length: int) -> Array:
    start, sizes = corner(terms, state, place), (1, length, terms.shape[2])
    return lax.dynamic_slice(terms, start, sizes, allow_negative_indices=False)[0]
