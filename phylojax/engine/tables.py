"""The tables that all branches share in exp(Qt), and their reverse pass.

Time is counted in ticks, so short that the Taylor series barely cancels. Longer times come from
squaring, and squares are non-negative, so their products do not cancel at all. Every entry thus
keeps a small relative error, however tiny it is and however stiff or defective Q is.
"""

from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.polynomial import Chebyshev, Polynomial

from phylojax.engine.lanes import MAX_UNROLLED, matmul, total
from phylojax.engine.loops import row, run, set_row
from phylojax.engine.reach import is_split_up

TICK = 0.5
"""Expected changes in one tick, out of the fastest state."""
TAYLOR_DEGREE, ECONOMISED_DEGREE = 18, 10
"""Degrees beyond the longest path between two states. They leave relative errors of about 1e-17
in a whole tick and 1e-14 in the fraction."""
REMAINDER_DEGREE = 10
"""For ticks that are short beside every branch. It leaves a relative error of about 1e-14."""
MAX_LEVELS = 54
MAX_CHANGES = TICK * 2.0**MAX_LEVELS
"""The limit on the fastest rate times the longest branch. Beyond it the result is NaN."""


class Tables(NamedTuple):
    series: Array
    """The coefficients of exp(Q tick f) as a polynomial in f, from 0 to 1."""
    squares: Array
    """exp(Q tick 2^level), by level; zero above the levels that the longest branch needs."""
    ticks_per_time: Any
    is_reducible: Any
    """Whether some state cannot reach some other."""


@partial(jax.custom_vjp, nondiff_argnums=(3,))
def tables(rate_matrix: Array, longest: Array, shortest: Array | None, fused: bool) -> Tables:
    """For a matrix whose rows sum to zero, and for branches up to `longest`. Given the `shortest`,
    they are those of `DigitExponential`: ticks are far shorter, and so is the series."""
    return _tables_forward(rate_matrix, longest, shortest, fused)[0]


def _tables_forward(
    rate_matrix: Array, longest: Array, shortest: Array | None, fused: bool
) -> tuple[Tables, tuple]:
    # A kernel cannot be batched with None among its arguments.
    built = run(_build, *jax.tree.leaves((rate_matrix, longest, shortest)), fused=fused)
    return built[0], built


def _tables_backward(fused: bool, built: tuple, d_tables: Tables) -> tuple[Array, None, None]:
    return run(_pull_back, *built, d_tables.series, d_tables.squares, fused=fused), None, None


tables.defvjp(_tables_forward, _tables_backward)


def count_levels(whole_ticks: Array) -> Array:
    return 64 - lax.clz(whole_ticks.max())


def _build(rate_matrix: Array, longest: Array, shortest: Any = None) -> tuple[Tables, Array, Array]:
    """The tables; and for the reverse pass, the Taylor terms and the number of levels."""
    size, (rates, longest) = len(rate_matrix), lax.stop_gradient((rate_matrix, longest))
    # With no rates at all any tick is short enough, so one as long as the branches will do.
    ticks_per_time = jnp.maximum(-rates.min() / TICK, 0.5 / jnp.where(longest > 0, longest, 1.0))
    most_ticks = longest * ticks_per_time
    is_valid = (most_ticks < 2.0**MAX_LEVELS) & ((rates >= 0) | np.eye(size, dtype=bool)).all()
    if shortest is not None:
        # Rounding a length may carry it into the next level, so one is left spare.
        wanted = ticks_per_time + size / TICK / lax.stop_gradient(shortest)
        is_valid &= most_ticks < 2.0 ** (MAX_LEVELS - 1)
        ticks_per_time = jnp.minimum(wanted, 2.0 ** (MAX_LEVELS - 1) / longest)
        most_ticks = 1.5 * longest * ticks_per_time
    ticks_per_time = jnp.where(is_valid, ticks_per_time, 0.0)
    num_levels = count_levels(jnp.where(is_valid, most_ticks, 0.0).astype(np.int64))
    per_tick = jnp.where(is_valid, rate_matrix / ticks_per_time, jnp.nan)

    def next_term(m: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        terms, term, one_tick = state
        return set_row(terms, m, term), matmul(term, per_tick) / (m + 1), one_tick + term

    def next_square(level: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        # Rows sum to 1 but for rounding, which each squaring would otherwise double.
        squares, square = state[0], state[1] / lax.stop_gradient(total(state[1], 1))
        return set_row(squares, level, square), matmul(square, square)

    num_terms = TAYLOR_DEGREE + (size if shortest is None else 1)
    terms, squares = (jnp.zeros((n, size, size)) for n in (num_terms, MAX_LEVELS))
    start = terms, np.eye(size), np.zeros((size, size))
    terms, _, one_tick = lax.fori_loop(0, len(terms), next_term, start)
    squares, _ = lax.fori_loop(0, num_levels, next_square, (squares, one_tick))
    if shortest is None:
        series, is_reducible = _combine(_economiser(size), terms), (one_tick == 0).any()
    else:
        series, is_reducible = terms[: REMAINDER_DEGREE + 1], is_split_up(rates)
    return Tables(series, squares, ticks_per_time, is_reducible), terms, num_levels


def _pull_back(
    built: Tables, terms: Array, num_levels: Array, d_series: Array, d_squares: Array
) -> Array:
    per_tick, zero = terms[1], jnp.zeros(terms.shape[1:])
    if len(d_series) == REMAINDER_DEGREE + 1:
        d_terms = jnp.pad(d_series, ((0, len(terms) - len(d_series)), (0, 0), (0, 0)))
    else:
        d_terms = _combine(_economiser(len(per_tick)).T, d_series)

    def previous_square(step: Array, d_next: Array) -> Array:
        level = num_levels - 1 - step
        square = row(built.squares, level).T
        return row(d_squares, level) + matmul(d_next, square) + matmul(square, d_next)

    def previous_term(step: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        (d_per_tick, d_from_next), m = state, len(terms) - 1 - step
        d_term = (row(d_terms, m) + d_one_tick + d_from_next) / m
        return d_per_tick + matmul(row(terms, m - 1).T, d_term), matmul(d_term, per_tick.T)

    d_one_tick = lax.fori_loop(0, num_levels, previous_square, zero)
    d_per_tick, _ = lax.fori_loop(0, len(terms) - 1, previous_term, (zero, zero))
    return d_per_tick / built.ticks_per_time


def _combine(weights: np.ndarray, matrices: Array) -> Array:
    """Linear combinations of the matrices, one for each row of weights."""
    size = matrices.shape[-1]
    sums = matmul(jnp.asarray(weights), matrices.reshape(-1, size * size), size <= MAX_UNROLLED)
    return sums.reshape(-1, size, size)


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
