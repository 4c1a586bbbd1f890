"""exp(Qt) for every branch at once, each entry to a small relative error however tiny it is.

Time is counted in ticks, so short that the Taylor series barely cancels. A branch of n + f ticks
is the series at the fraction f, times one of the squares exp(Q tick 2^level) for each binary
digit of n. Squares are non-negative, so their products do not cancel either.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.polynomial import Chebyshev, Polynomial

from .lanes import MAX_UNROLLED, matmul, outer, split, times, total
from .loops import row, run, set_row, settle

TICK = 0.5
"""Expected changes in one tick, out of the fastest state."""
TAYLOR_DEGREE, ECONOMISED_DEGREE = 18, 10
"""Degrees beyond the longest path between two states. They leave relative errors of about 1e-17
in a whole tick and 1e-14 in the fraction."""
MAX_LEVELS = 54
"""So the fastest rate times the longest branch may reach 2^53. Beyond that the result is NaN."""
_SIMD = 4


class Totals(NamedTuple):
    """Derivatives for the tables, summed over the branches seen so far."""

    series: Array
    squares: Array
    scratch: Array
    """Room for the input of each square, carried along so that no step has to clear its own."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Exponential:
    series: Array
    """The coefficients of exp(Q tick f) as a polynomial in f, from 0 to 1."""
    squares: Array
    """exp(Q tick 2^level), by level; zero above the levels that the longest branch needs."""
    ticks_per_time: Array
    is_reducible: Array
    """Whether some state cannot reach some other."""
    fused: bool = field(metadata={"static": True})

    def apply(self, lengths: Array, vectors: Array) -> Array:
        """exp(Qt) times vectors (state, lane, character), with one length t for each lane."""
        whole, fraction = self._ticks(lengths)
        start = times(self._series_at(fraction), vectors)
        return lax.fori_loop(
            0, _num_levels(whole), lambda level, v: self._square_on(level, whole, v), start
        )

    def zero_totals(self, shape: tuple[int, ...]) -> Totals:
        """For `linearise` on vectors of this shape."""
        size = shape[0]
        return Totals(
            series=jnp.zeros((size * size, -(-len(self.series) // _SIMD) * _SIMD)),
            squares=jnp.zeros_like(self.squares),
            scratch=jnp.zeros((MAX_LEVELS, math.prod(shape))),
        )

    def linearise(self, lengths: Array, vectors: Array, totals: Totals) -> tuple[Array, Callable]:
        """`apply`, and its reverse, which gives derivatives for the vectors, derivatives for the
        lengths, and the new totals."""
        whole, fraction = self._ticks(lengths)
        num_levels, once = _num_levels(whole), partial(settle, fused=self.fused)
        first_factor = once(self._series_at(fraction))

        def remember(level: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            inputs, vectors = state
            return set_row(inputs, level, once(vectors.ravel())), self._square_on(level, whole, vectors)

        start = totals.scratch, times(first_factor, vectors)
        inputs, result = lax.fori_loop(0, num_levels, remember, start)

        def undo(step: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            (d_squares, d_output), level = state, num_levels - 1 - step
            d_used = once(jnp.where(_digit(whole, level), d_output, 0)).reshape(len(vectors), -1)
            d_square = matmul(d_used, row(inputs, level).reshape(d_used.shape).T, self.fused)
            d_squares = set_row(d_squares, level, row(d_squares, level) + once(d_square))
            return d_squares, self._square_on(level, whole, d_output, transpose=True)

        def pull_back(d_result: Array) -> tuple[Array, Array, Totals]:
            d_squares, d_first = lax.fori_loop(0, num_levels, undo, (totals.squares, d_result))
            d_factor = once(outer(d_first, vectors)).reshape(-1, len(lengths))
            powers = _powers(fraction, totals.series.shape[1])
            d_series = totals.series + once(matmul(d_factor, once(powers), unroll=self.fused))
            d_vectors = once(times(first_factor.swapaxes(0, 1), d_first))
            d_ticks = total(total(d_vectors * times(self.series[1], vectors), 0), 2).ravel()
            return d_vectors, d_ticks * self.ticks_per_time, Totals(d_series, d_squares, inputs)

        return result, pull_back

    def cotangent(self, totals: Totals) -> "Exponential":
        return replace(
            self,
            series=totals.series.T[: len(self.series)].reshape(self.series.shape),
            squares=totals.squares,
            ticks_per_time=None,  # type: ignore[arg-type]
            is_reducible=None,  # type: ignore[arg-type]
        )

    def _ticks(self, lengths: Array) -> tuple[Array, Array]:
        ticks = lengths * self.ticks_per_time
        whole = jnp.floor(lax.stop_gradient(ticks))
        return whole.astype(np.int64), ticks - whole

    def _series_at(self, fraction: Array) -> Array:
        if self.series.shape[-1] > MAX_UNROLLED:
            return jnp.einsum("mij,wm->ijw", self.series, _powers(fraction, len(self.series)))
        highest_first = reversed(split(self.series[..., None]))
        return reduce(lambda value, term: value * fraction + term, highest_first)[0]

    def _square_on(
        self, level: Array, whole: Array, vectors: Array, transpose: bool = False
    ) -> Array:
        square = row(self.squares, level)
        product = times(square.T if transpose else square, vectors)
        return jnp.where(_digit(whole, level), product, vectors)


def exponential(rate_matrix: Array, longest: Array, fused: bool) -> Exponential:
    """The tables for a matrix whose rows sum to zero, and for branches up to `longest`."""
    rates, longest = lax.stop_gradient((rate_matrix, longest))
    fastest = -jnp.diagonal(rates).min()
    # With no rates at all any tick is short enough, so one as long as the branches will do.
    ticks_per_time = jnp.maximum(fastest / TICK, 0.5 / jnp.where(longest > 0, longest, 1.0))
    most_ticks = longest * ticks_per_time
    is_valid = (most_ticks < 2.0**MAX_LEVELS) & ((rates >= 0) | np.eye(len(rates), dtype=bool)).all()
    ticks_per_time = jnp.where(is_valid, ticks_per_time, 0.0)
    num_levels = _num_levels(jnp.where(is_valid, most_ticks, 0.0).astype(np.int64))
    per_tick = jnp.where(is_valid, rate_matrix / ticks_per_time, jnp.nan)
    taylor, squares = _tables(per_tick, num_levels, fused)
    series = jnp.tensordot(_economiser(len(rates)), taylor, axes=1)
    return Exponential(series, squares, ticks_per_time, (taylor.sum(0) == 0).any(), fused)


@cache
def _economiser(num_states: int) -> np.ndarray:
    """The matrix that shortens a Taylor series on [0, 1] by dropping its last Chebyshev terms.

    Powers below the longest path are left alone, so an entry that starts there, and is tiny on a
    short branch, keeps its relative accuracy.
    """
    tail = np.eye(TAYLOR_DEGREE + 1)
    for degree in range(TAYLOR_DEGREE, ECONOMISED_DEGREE, -1):
        chebyshev = Chebyshev.basis(degree, domain=[0, 1]).convert(kind=Polynomial).coef
        tail = tail[:-1] - np.outer(chebyshev[:-1] / chebyshev[-1], tail[-1])
    matrix = np.eye(num_states + ECONOMISED_DEGREE, num_states + TAYLOR_DEGREE)
    matrix[num_states - 1 :, num_states - 1 :] = tail
    return matrix


def _digit(whole: Array, level: Array) -> Array:
    return ((whole >> level) & 1 == 1)[:, None]


def _num_levels(whole: Array) -> Array:
    return 64 - lax.clz(whole.max())


def _powers(base: Array, count: int) -> Array:
    """Rows of base^0 .. base^(count - 1), by binary digits so that no power waits for another."""
    result, exponents, base = jnp.ones(count), lax.iota(np.int32, count), base[:, None]
    for digit in range((count - 1).bit_length()):
        result = jnp.where(exponents & (1 << digit) != 0, result * base, result)
        base = base * base
    return result


def _stochastic(matrix: Array) -> Array:
    """Rows sum to 1 already, but for rounding, which each squaring would otherwise double."""
    return matrix / lax.stop_gradient(total(matrix, 1))


def _build_tables(per_tick: Array, num_levels: Array) -> tuple[Array, Array]:
    size = len(per_tick)

    def next_term(m: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        series, term, one_tick = state
        return set_row(series, m, term), matmul(term, per_tick) / (m + 1), one_tick + term

    def next_square(level: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        squares, square = state[0], _stochastic(state[1])
        return set_row(squares, level, square), matmul(square, square)

    series, squares = (jnp.zeros((n, size, size)) for n in (size + TAYLOR_DEGREE, MAX_LEVELS))
    start = series, jnp.eye(size), jnp.zeros_like(per_tick)
    series, _, one_tick = lax.fori_loop(0, len(series), next_term, start)
    return series, lax.fori_loop(0, num_levels, next_square, (squares, one_tick))[0]


def _pull_back_tables(
    tables: tuple[Array, Array], d_tables: tuple[Array, Array], num_levels: Array
) -> Array:
    (series, squares), (d_series, d_squares) = tables, d_tables
    per_tick, zero = series[1], jnp.zeros(series.shape[1:])

    def previous_square(step: Array, d_next: Array) -> Array:
        level = num_levels - 1 - step
        square = row(squares, level).T
        return row(d_squares, level) + matmul(d_next, square) + matmul(square, d_next)

    def previous_term(step: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        (d_per_tick, d_from_next), m = state, len(series) - 1 - step
        d_term = (row(d_series, m) + d_one_tick + d_from_next) / m
        return d_per_tick + matmul(row(series, m - 1).T, d_term), matmul(d_term, per_tick.T)

    d_one_tick = lax.fori_loop(0, num_levels, previous_square, zero)
    return lax.fori_loop(0, len(series) - 1, previous_term, (zero, zero))[0]


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _tables(per_tick: Array, num_levels: Array, fused: bool) -> tuple[Array, Array]:
    return run(_build_tables, per_tick, num_levels, fused=fused)


def _tables_forward(per_tick: Array, num_levels: Array, fused: bool) -> tuple[tuple, tuple]:
    tables = run(_build_tables, per_tick, num_levels, fused=fused)
    return tables, (tables, num_levels)


def _tables_backward(fused: bool, saved: tuple, d_tables: tuple) -> tuple[Array, None]:
    tables, num_levels = saved
    return run(_pull_back_tables, tables, d_tables, num_levels, fused=fused), None


_tables.defvjp(_tables_forward, _tables_backward)
