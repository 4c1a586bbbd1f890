"""E(t), the chance that a lineage of age t leaves no sampled descendant, as piecewise polynomials.

It is the same for every branch, so it is solved once, by Taylor series on an adaptive grid. Its
equation is E' = extinction + A E, if the parts of A that hold an E are halved.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.polynomial import Chebyshev, Polynomial

from phylojax.engine.generator import NUM_COEFFICIENTS, Generator
from phylojax.engine.lanes import matmul, sums
from phylojax.engine.loops import accumulate, row, run, set_block, set_row, settle, window

MAX_STEPS = 1024
"""The most cells in the grid, and steps on a branch. Rates that need more give NaN."""
EVENTS_PER_STEP = 3.0
"""The most events of any kind that a cell may expect, so that series barely cancel."""
_NUM_TERMS = 32
_POWERS = np.int32(0), np.int32(_NUM_TERMS - 1)
_SERIES_TOLERANCE, _POLYNOMIAL_TOLERANCE = 1e-12, 1e-9
_OVERSHOOT = 1.011
"""How far the grid goes past the root, for trees whose lengths were rounded."""


class Equation(NamedTuple):
    generator: Generator
    extinction: Array
    sampling: Array
    oldest: Any = None
    fastest: Any = None
    """The largest total rate of events in any state, or NaN to refuse the rates."""

    @property
    def unit(self) -> Array:
        """The unit of time in the series, and the widest cell."""
        return jnp.minimum(EVENTS_PER_STEP / self.fastest, self.oldest)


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
def solve_extinction(equation: Equation) -> tuple[Grid, Array]:
    """The grid, and 1 - E at the age `oldest`. If the rates are refused, both hold NaN."""
    return _solve_forward(equation)[0]


def _solve_forward(equation: Equation) -> tuple[tuple[Grid, Array], tuple]:
    solution, survival = run(_solve, equation, fused=equation.generator.fused)
    saved = equation, solution._replace(grid=solution.grid._replace(polynomials=None))
    return (solution.grid, survival), saved


def _solve_backward(saved: tuple, cotangents: tuple[Grid, Array]) -> tuple[Equation]:
    (d_grid, d_survival), fused = cotangents, saved[0].generator.fused
    d_rates, *others = run(_pull_back, *saved, d_grid.polynomials, d_survival, fused=fused)
    return (Equation(Generator(d_rates), *others),)


solve_extinction.defvjp(_solve_forward, _solve_backward)


def _solve(equation: Equation) -> tuple[_Solution, Array]:
    oldest, unit, fused = equation.oldest, equation.unit, equation.generator.fused
    end = oldest * _OVERSHOOT

    def add_cell(solution: _Solution) -> _Solution:
        (edges, polynomials), chances, root_edge, cell = solution
        age, start = row(edges, cell), row(chances, cell)
        series = _taylor_series(equation, start)[: start.shape[1]]
        step = unit * _longest_step(*lax.stop_gradient((series, start)))
        # Derivatives have fast transients near the present, even where E itself is constant.
        step = jnp.minimum(step, age + 1 / equation.fastest)
        next_age = jnp.minimum(age + step, jnp.where(age < oldest, oldest, end))
        summary = settle(matmul(series, _summariser((next_age - age) / unit, fused), fused), fused)
        dead, alive = start[0] + summary[:, -1], start[1] - summary[:, -1]
        finish = jnp.where(dead < alive, jnp.stack([dead, 1 - dead]), jnp.stack([1 - alive, alive]))
        return _Solution(
            Grid(set_row(edges, cell + 1, next_age), set_row(polynomials, cell, summary[:, :-1])),
            set_row(chances, cell + 1, settle(jnp.where(finish < 0, 0, finish), fused)),
            root_edge + (age < oldest),
            cell + 1,
        )

    def goes_on(solution: _Solution) -> Array:
        age, cells_left = (
            row(solution.grid.edges, solution.num_cells),
            MAX_STEPS - solution.num_cells,
        )
        return (age < end) & (end - age <= unit * cells_left)

    size, zero = len(equation.sampling), jnp.int32(0)
    edges = jnp.where(lax.iota(np.int32, MAX_STEPS + 2) == 0, 0, jnp.inf)
    present = jnp.stack([1 - equation.sampling, equation.sampling])
    chances = jnp.broadcast_to(present, (MAX_STEPS + 1, 2, size))
    empty = Grid(edges, jnp.zeros((MAX_STEPS, size, NUM_COEFFICIENTS)))
    solution = lax.while_loop(goes_on, add_cell, _Solution(empty, chances, zero, zero))
    (edges, polynomials), chances, root_edge, num_cells = solution
    failure = jnp.where(row(edges, num_cells) >= end, 0, jnp.nan)
    grid = Grid(edges + failure, polynomials)
    return solution._replace(grid=grid), row(chances, root_edge)[1] + failure


def _pull_back(
    equation: Equation, solution: _Solution, d_polynomials: Array, d_survival: Array
) -> tuple[Array, Array, Array]:
    """Derivatives for the parts' rates, for extinction and for sampling."""
    generator, unit, size = equation.generator, equation.unit, len(d_survival)
    edges, fused = solution.grid.edges, generator.fused

    def undo_cell(count: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        (d_rates, d_extinction, d_finish), cell = state, solution.num_cells - 1 - count
        start = row(solution.chances, cell)
        series = _taylor_series(equation, start)
        d_finish -= jnp.where(cell + 1 == solution.root_edge, d_survival, 0)
        d_summary = jnp.concatenate([row(d_polynomials, cell), d_finish[:, None]], 1)
        summariser = _summariser((row(edges, cell + 1) - row(edges, cell)) / unit, fused)
        d_series = matmul(*settle((d_summary, summariser.T), fused), fused)

        def undo_term(count: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            (d_rates, d_series), power = state, _NUM_TERMS - 2 - count
            d_slope = settle(window(d_series, power + 1, 1, 1)[:, 0] * unit / (power + 1), fused)
            product = _products(generator, series, start, power)

            def d_rate(part: Array) -> Array:
                return row(d_slope, row(generator.sources, part)) * product(part)

            def d_backwards(part: Array) -> Array:
                weight = row(d_slope, row(generator.sources, part)) * row(generator.rates, part)
                return weight * row(series, row(generator.factors, part))

            zeros, parts = jnp.zeros_like(d_series), lax.iota(np.int32, len(d_rates))
            d_earlier = accumulate(zeros, d_backwards, generator.targets, generator.count, fused)
            d_rates = accumulate(d_rates, d_rate, parts, generator.count, fused)
            return d_rates, d_series + _backwards(d_earlier, power)

        d_rates, d_series = lax.fori_loop(*_POWERS, undo_term, (d_rates, d_series))
        d_extinction += jnp.where(start[0] < start[1], unit * d_series[:, 1], 0)
        return d_rates, d_extinction, d_finish + d_series[:, 0]

    # A failure left NaN in the edges, and so it does here.
    zeros = tuple(jnp.full(length, edges[0]) for length in (len(generator.rates), size, size))
    d_rates, d_extinction, d_dead = lax.fori_loop(np.int32(0), solution.num_cells, undo_cell, zeros)
    return d_rates, d_extinction, -d_dead


def _taylor_series(equation: Equation, start: Array) -> Array:
    """(factor, power): the series of each of the generator's factors, with zero for the last."""
    generator, (dead, alive) = equation.generator, start

    def add_term(power: Array, series: Array) -> Array:
        product = _products(generator, series, start, power)
        slope = accumulate(
            jnp.where((power == 0) & (dead < alive), equation.extinction, 0),
            lambda part: row(generator.rates, part) * product(part),
            generator.sources,
            generator.count,
            generator.fused,
        )
        return set_block(series, (slope * equation.unit / (power + 1))[:, None], 0, power + 1)

    values = jnp.append(dead, np.array([1.0, 0.0]))[:, None]
    return lax.fori_loop(*_POWERS, add_term, jnp.where(np.arange(_NUM_TERMS) == 0, values, 0))


def _products(
    generator: Generator, series: Array, start: Array, power: Array
) -> Callable[[Array], Array]:
    """What multiplies each part's rate in this power of the series for E'."""
    size, fused = start.shape[1], generator.fused
    backwards = settle(_backwards(series, power), fused)

    def product(part: Array) -> Array:
        source, target, factor = (
            row(ends, part) for ends in (generator.sources, generator.targets, generator.factors)
        )
        factors = row(series, factor)
        dying = sums([factors * row(backwards, target)], (0,))[0] / (1 + (factor < size))
        # Where E is near 1 its slope cancels, unless it is written for 1 - E. Later terms do not.
        surviving = row(start[1], target) * (factors[0] + (factor <= size)) / 2
        is_near_one = (power == 0) & ~(row(start[0], source) < row(start[1], source))
        return jnp.where(is_near_one, -surviving, dying)

    return product


def _backwards(series: Array, power: Array) -> Array:
    """The terms from this power down to the first, and then zeros. It is its own transpose."""
    padded = jnp.pad(series[:, ::-1], ((0, 0), (0, _NUM_TERMS)))
    return window(padded, _NUM_TERMS - 1 - power, _NUM_TERMS, 1)


def _longest_step(series: Array, start: Array) -> Array:
    """The longest step, up to 1, at which both the series and its polynomial are accurate."""
    powers, sizes = np.arange(_NUM_TERMS), jnp.abs(series)
    # A chance that starts at zero is measured against what it is about to become.
    scales = [chance + sizes[:, 1] / 100 for chance in (jnp.minimum(*start), start[0])]
    relative = [
        sizes / (scale + 1e-20 * whole + 1e-290)[:, None]
        for scale, whole in zip(scales, sums(scales, (0,)), strict=True)
    ]
    # A kernel takes long reductions only if they have several operands.
    of_smaller, of_dead = lax.reduce(
        relative, [0.0, 0.0], lambda a, b: list(map(jnp.maximum, a, b)), (0,)
    )
    errors = jnp.maximum(
        of_smaller * ((powers >= _NUM_TERMS - 2) / _SERIES_TOLERANCE),
        of_dead * (_economiser()[1] / _POLYNOMIAL_TOLERANCE),
    )
    return jnp.minimum((errors[1:] ** (-1 / powers[1:])).min(), 1)


def _summariser(width: Array, fused: bool) -> Array:
    """The matrix that turns a series into a cell's polynomial and then its change in the cell."""
    powers = np.arange(_NUM_TERMS)
    scale = settle(lax.stop_gradient(width) ** powers.astype(float), fused)
    return settle(scale[:, None] * np.column_stack([_economiser()[0].T, powers > 0]), fused)


@cache
def _economiser() -> tuple[np.ndarray, np.ndarray]:
    """The matrix that shortens a series on [0, 1] by dropping Chebyshev terms, and a bound on the
    error for each power. The value at 0 stays exact, since E may be zero there."""
    matrix, errors = np.eye(_NUM_TERMS), np.zeros(_NUM_TERMS)
    for power in range(_NUM_TERMS - 1, NUM_COEFFICIENTS - 1, -1):
        chebyshev = Chebyshev.basis(power - 1, domain=[0, 1]).convert(kind=Polynomial).coef
        errors += np.abs(matrix[-1]) / chebyshev[-1]
        matrix = matrix[:-1] - np.outer(np.append(0, chebyshev[:-1]) / chebyshev[-1], matrix[-1])
    return matrix, errors
