"""E(t), the chance that a lineage of age t leaves no sampled descendant, as piecewise polynomials.

It is the same for every branch, so it is solved once, by Taylor series on an adaptive grid.
"""

from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.polynomial import Chebyshev, Polynomial

from phylojax.engine.cladogenesis import SplitJoin
from phylojax.engine.loops import row, set_row, take, window

MAX_STEPS = 1024
"""The most cells in the grid. Rates that need more give NaN."""
EVENTS_PER_STEP = 3.0
"""The most events of any kind that a cell may expect, so that series barely cancel."""
NUM_COEFFICIENTS = 12
"""Of the polynomial that stands for E in a cell."""
_TAYLOR_TERMS = 26
_TAYLOR_TOLERANCE, _POLYNOMIAL_TOLERANCE = 1e-14, 1e-11
_OVERSHOOT = 1.011
"""How far the grid goes past the root, for trees whose lengths were rounded."""


class Rates(NamedTuple):
    linear: Array
    """Q, less each state's rates of speciation and extinction on the diagonal."""
    split: SplitJoin
    extinction: Array


class Grid(NamedTuple):
    edges: Any
    """The ages that bound the cells, and then infinity."""
    polynomials: Array
    """(cell, state, power): E as a function of the fraction of the cell."""


class _Solution(NamedTuple):
    grid: Grid
    chances: Array
    """(edge, 2, state): E and 1 - E. Each may be too small to be found from the other."""
    root_edge: Array
    num_cells: Array


@jax.custom_vjp
def solve_extinction(rates: Rates, sampling: Array, oldest: Array) -> tuple[Grid, Array]:
    """The grid, and 1 - E at the age `oldest`. If the rates are refused, both hold NaN."""
    return _solve_forward(rates, sampling, oldest)[0]


def _solve_forward(rates: Rates, sampling: Array, oldest: Array) -> tuple[tuple, tuple]:
    oldest = lax.stop_gradient(jnp.maximum(oldest, 1e-100))
    end, fastest = oldest * _OVERSHOOT, lax.stop_gradient(-rates.linear.diagonal().min())
    unit = jnp.minimum(EVENTS_PER_STEP / jnp.abs(fastest), oldest)
    is_valid = _is_valid(rates, sampling) & (end < unit * MAX_STEPS)

    def add_cell(solution: _Solution) -> _Solution:
        (edges, polynomials), chances, root_edge, cell = solution
        age, start = row(edges, cell), row(chances, cell)
        series = _taylor_series(rates, start, unit)
        step = unit * _longest_step(*lax.stop_gradient((series, start)))
        next_age = jnp.minimum(age + step, jnp.where(age < oldest, oldest, end))
        polynomial, finish = _cross_cell(series, start, (next_age - age) / unit)
        grid = Grid(set_row(edges, cell + 1, next_age), set_row(polynomials, cell, polynomial))
        return _Solution(
            grid, set_row(chances, cell + 1, finish), root_edge + (age < oldest), cell + 1
        )

    def goes_on(solution: _Solution) -> Array:
        cell = solution.num_cells
        return is_valid & (cell < MAX_STEPS) & (row(solution.grid.edges, cell) < end)

    size, zero = len(sampling), jnp.int32(0)
    edges = jnp.full(MAX_STEPS + 2, jnp.inf).at[0].set(0)
    chances = jnp.zeros((MAX_STEPS + 1, 2, size)).at[0].set(jnp.stack([1 - sampling, sampling]))
    empty = Grid(edges, jnp.zeros((MAX_STEPS, size, NUM_COEFFICIENTS)))
    solution = lax.while_loop(goes_on, add_cell, _Solution(empty, chances, zero, zero))
    (edges, polynomials), chances, root_edge, num_cells = solution
    failure = jnp.where(row(edges, num_cells) >= end, 0, jnp.nan)
    result = Grid(edges + failure, polynomials), row(chances, root_edge)[1] + failure
    return result, (rates, unit, edges, chances, root_edge, num_cells, failure)


def _solve_backward(saved: tuple, cotangents: tuple[Grid, Array]) -> tuple:
    rates, unit, edges, chances, root_edge, num_cells, failure = saved
    d_grid, d_survival = cotangents

    def undo_cell(step: Array, state: tuple) -> tuple:
        (d_rates, d_finish), cell = state, num_cells - 1 - step
        width = (row(edges, cell + 1) - row(edges, cell)) / unit

        def cross(leaves: tuple[Array, Array, Array], start: Array) -> tuple[Array, Array]:
            linear, weights, extinction = leaves
            varied = Rates(linear, SplitJoin(rates.split.events, weights), extinction)
            return _cross_cell(_taylor_series(varied, start, unit), start, width)

        d_finish += (cell + 1 == root_edge) * np.array([[0.0], [1.0]]) * d_survival
        _, pull_back = jax.vjp(cross, leaves, row(chances, cell))
        d_cell, d_start = pull_back((row(d_grid.polynomials, cell), d_finish))
        return jax.tree.map(jnp.add, d_rates, d_cell), d_start

    leaves = rates.linear, rates.split.weights, rates.extinction
    start = jax.tree.map(lambda leaf: jnp.full_like(leaf, failure), (leaves, chances[0]))
    (d_linear, d_weights, d_extinction), d_start = lax.fori_loop(0, num_cells, undo_cell, start)
    return Rates(d_linear, SplitJoin(None, d_weights), d_extinction), d_start[1] - d_start[0], None


solve_extinction.defvjp(_solve_forward, _solve_backward)


def _is_valid(rates: Rates, sampling: Array) -> Array:
    changes = jnp.where(np.eye(len(sampling), dtype=bool), 0, rates.linear).ravel()
    parts = changes, rates.split.weights, rates.extinction, sampling, 1 - sampling
    return (jnp.concatenate(parts) >= 0).all()


def _taylor_series(rates: Rates, start: Array, unit: Array) -> Array:
    """(power, state): E's series, with time in the given unit."""
    (linear, split, extinction), (dead, alive) = rates, start
    _, lefts, rights = split.events

    def slope(values: Array, by_event: Array) -> Array:
        return unit * (linear @ values + split.by_parent(split.weights * by_event, len(dead)))

    def add_term(series: Array, power: Array) -> tuple[Array, None]:
        backwards = window(
            jnp.pad(series[::-1], ((0, len(series)), (0, 0))), last - power, last + 1
        )
        products = (take(series.T, lefts) * take(backwards.T, rights)).sum(1)
        return set_row(series, power + 1, slope(row(series, power), products) / (power + 1)), None

    # The slope cancels unless it is written for the smaller of E and 1 - E. Later terms do not.
    dying = unit * extinction + slope(dead, take(dead, lefts) * take(dead, rights))
    surviving = slope(alive, take(alive, lefts) + take(dead, lefts) * take(alive, rights))
    last = _TAYLOR_TERMS - 1
    first = jnp.stack([dead, jnp.where(dead < alive, dying, -surviving)])
    return lax.scan(add_term, jnp.pad(first, ((0, last - 1), (0, 0))), jnp.arange(1, last))[0]


def _longest_step(series: Array, start: Array) -> Array:
    """The longest step, up to 1, at which both the series and its polynomial are accurate."""

    def largest_relative(values: Array) -> Array:
        # A chance that starts at zero is measured against what it is about to become.
        scale = values + 1e-2 * jnp.abs(series[1])
        return (jnp.abs(series) / (scale + 1e-20 * scale.max() + 1e-290)).max(1)

    powers = np.arange(_TAYLOR_TERMS)
    errors = jnp.maximum(
        largest_relative(start.min(0)) * ((powers >= _TAYLOR_TERMS - 2) / _TAYLOR_TOLERANCE),
        largest_relative(start[0]) * (_economiser()[1] / _POLYNOMIAL_TOLERANCE),
    )
    return jnp.minimum((errors[1:] ** (-1 / powers[1:])).min(), 1)


def _cross_cell(series: Array, start: Array, width: Array) -> tuple[Array, Array]:
    """E's polynomial in the cell, and the chances at its end."""
    terms = series * (lax.stop_gradient(width) ** np.arange(_TAYLOR_TERMS))[:, None]
    change = terms[1:].sum(0)
    dead, alive = start[0] + change, start[1] - change
    finish = jnp.where(dead < alive, jnp.stack([dead, 1 - dead]), jnp.stack([1 - alive, alive]))
    return terms.T @ _economiser()[0].T, jnp.where(finish < 0, 0, finish)


@cache
def _economiser() -> tuple[np.ndarray, np.ndarray]:
    """The matrix that shortens a series on [0, 1] by dropping Chebyshev terms, and a bound on the
    error for each power. The value at 0 stays exact, since E may be zero there."""
    matrix, errors = np.eye(_TAYLOR_TERMS), np.zeros(_TAYLOR_TERMS)
    for power in range(_TAYLOR_TERMS - 1, NUM_COEFFICIENTS - 1, -1):
        chebyshev = Chebyshev.basis(power - 1, domain=[0, 1]).convert(kind=Polynomial).coef
        errors += np.abs(matrix[-1]) / chebyshev[-1]
        matrix = matrix[:-1] - np.outer(np.append(0, chebyshev[:-1]) / chebyshev[-1], matrix[-1])
    return matrix, errors
