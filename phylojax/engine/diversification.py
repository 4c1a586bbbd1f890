"""Crossing branches under state-dependent speciation and extinction.

Given E(t), the equation for D is linear. A branch takes one step in each cell of E's grid, or
several where one would be inaccurate.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from phylojax.engine.cladogenesis import SplitJoin
from phylojax.engine.crossing import PullBack, checked
from phylojax.engine.extinction import MAX_STEPS, Equation, Grid, solve_extinction
from phylojax.engine.generator import (
    NUM_COEFFICIENTS,
    Generator,
    build_generator,
    factors_over_step,
    pull_back_factors,
)
from phylojax.engine.lanes import sums
from phylojax.engine.layout import Layout, ScheduleName, choose_layout
from phylojax.engine.loops import InPlace, accumulate, row, run, set_row, settle, take
from phylojax.engine.scaling import Scaled
from phylojax.engine.varying import room_for_series

_STEP_ROWS = 5
"""Rows of the history before a step's vectors."""


class _NarrowLayout(Layout):
    """Each crossing is one CPU kernel. The sweep is not, because its join scatters."""


class _Progress(NamedTuple):
    """How far each lane has climbed its branch."""

    cells: Array
    distance: Array
    pace: Array
    """The largest share of a cell that its next step may take."""


class _Step(NamedTuple):
    """What the reverse needs of a step. The history holds it as the rows of one array."""

    cells: Array
    place: Array
    """As for `factors_over_step`."""
    factor: Array
    """The next step starts from this times `end`."""
    end: Array

    def packed(self) -> Array:
        return jnp.vstack(self, dtype=float)

    @classmethod
    def unpack(cls, rows: Array) -> Self:
        return cls(rows[0].astype(np.int32), rows[1:4], rows[4], rows[_STEP_ROWS:])


class _Totals(NamedTuple):
    """Derivatives so far, and room that is carried along so that no window clears its own."""

    rates: Array
    grid: Array
    history: Array
    """The bottom of the branches, and then each `_Step`."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class DiversificationCrossing:
    """Branches are (lane, 2): the age at the bottom, and the length."""

    grid: Grid
    generator: Generator
    negligible: Any = None
    """The share of the likelihood that derivatives may ignore."""
    reaches: Any = None
    """(from, to): 1 where a lineage can get from one state to the other, and 0 elsewhere."""

    def __call__(self, branches: Array, below: Scaled) -> Scaled:
        top, _, _ = run(_climb, self, branches, below, InPlace(None), fused=self.generator.fused)
        # A state is safe from drifting out of range while it can reach one that is not tiny.
        never_lost = top.mantissa + 1e-300 * (below.mantissa > 0)
        is_lost = jnp.isnan(checked(self.reaches @ never_lost[..., 0], jnp.bool(True)))
        return Scaled(jnp.where(is_lost[..., None], jnp.nan, top.mantissa), top.exponent)

    def zero_totals(self, shape: tuple[int, ...]) -> _Totals:
        num_states, num_lanes, _ = shape
        return _Totals(
            jnp.zeros((len(self.generator.rates), num_lanes)),
            jnp.zeros_like(self.grid.polynomials),
            jnp.zeros((MAX_STEPS + 1, _STEP_ROWS + num_states, num_lanes)),
        )

    def linearise(self, branches: Array, below: Scaled, totals: _Totals) -> tuple[Scaled, PullBack]:
        fused = self.generator.fused
        top, num_steps, history = run(
            _climb, self, branches, below, InPlace(totals.history), fused=fused
        )

        def pull_back(d_top: Array) -> tuple[Array, Array, _Totals]:
            d_below, d_rates, d_grid = run(
                _descend, self, num_steps, history, d_top, InPlace(totals[:2]), fused=fused
            )
            return d_below, jnp.zeros_like(branches), _Totals(d_rates, d_grid, history)

        return top, pull_back

    def cotangent(self, totals: _Totals) -> Self:
        return type(self)(Grid(None, totals.grid), Generator(totals.rates.sum(1)))


def _plan(edges: Array, branches: Array, progress: _Progress) -> tuple[Array, _Progress]:
    """The next step's place, which is NaN past the grid, and the progress if it succeeds."""
    (ages, lengths), (cells, distance, pace) = branches, progress
    bottom, top = take(edges, cells), take(edges, cells + 1)
    width, is_climbing = jnp.where(top < jnp.inf, top - bottom, jnp.nan), distance < lengths
    # Distances are from the branch's own bottom, so that a short branch keeps its exact length.
    stop = jnp.minimum(distance + pace * width, jnp.minimum(top - ages, lengths))
    length = stop - distance
    place = jnp.stack([(ages - bottom + distance) / width, length / width, length])
    after = _Progress(
        cells + (is_climbing & (stop >= top - ages)),
        jnp.where(is_climbing, stop, distance),
        2 * pace,
    )
    return jnp.where(is_climbing, place, 0), after


def _factors(crossing: DiversificationCrossing, cells: Array, place: Array) -> tuple[Array, Array]:
    """A step's factors, and the growth that they hide."""
    generator, in_cells = crossing.generator, take(crossing.grid.polynomials, cells)
    return generator.with_mean(factors_over_step(in_cells, place, generator.fused))


def _climb(
    crossing: DiversificationCrossing, branches: Array, below: Scaled, history_room: InPlace
) -> tuple[Scaled, Array, Any]:
    """The tops, the number of steps and, if there is room for it, the history."""
    generator, edges = crossing.generator, lax.stop_gradient(crossing.grid.edges)
    branches = jnp.maximum(lax.stop_gradient(branches.T), 0)
    once = partial(settle, fused=generator.fused)
    start = Scaled(below.mantissa[..., 0], below.exponent[..., 0])
    (ages, lengths), (num_states, num_lanes) = branches, start.mantissa.shape

    def record(history: Any, index: Array | int, step: _Step) -> Any:
        return None if history is None else set_row(history, index, step.packed())

    def climb(state: tuple) -> tuple:
        count, progress, start, history, polynomials, room = state
        place, after = once(_plan(edges, branches, progress))
        cells = jnp.minimum(progress.cells, MAX_STEPS - 1)
        factors, growth = _factors(crossing, cells, place)
        polynomials = generator.polynomials(factors, polynomials)
        end, is_too_long, room = generator.pattern.advance(polynomials, start.mantissa, room)
        # A lane whose step was too long stays where it is, and tries half of it next.
        progress, place, growth, end = jax.tree.map(
            partial(jnp.where, once(is_too_long)),
            (progress._replace(pace=place[1] / 2), 0.0, 1.0, start.mantissa),
            (after, place, growth, end),
        )
        size = Scaled(sums([end], (0,))[0] * growth, start.exponent)
        # A lane's scale must not depend on its neighbours, which differ in the downward pass.
        normaliser = jnp.where(place[2] == 0, 1.0, size.normaliser())
        factor = once(growth * normaliser)
        history = record(history, count + 1, _Step(cells, place, factor, end))
        top = Scaled(end * factor, size.rescaled(normaliser).exponent)
        return count + 1, progress, top, history, polynomials, room

    cells = jnp.clip(jnp.searchsorted(edges, ages, "right") - 1, 0, MAX_STEPS)
    bottom = _Step(cells, jnp.zeros((3, num_lanes)), jnp.ones(num_lanes), start.mantissa)
    num_steps, progress, top, history, *_ = lax.while_loop(
        lambda state: (state[1].distance < lengths).any() & (state[0] < MAX_STEPS),
        climb,
        (
            jnp.int32(0),
            _Progress(cells, jnp.zeros(num_lanes), jnp.full(num_lanes, np.float64("inf"))),
            start,
            record(history_room.buffers, 0, bottom),
            generator.room(num_lanes),
            room_for_series(num_states, NUM_COEFFICIENTS, num_lanes),
        ),
    )
    mantissa = jnp.where(progress.distance >= lengths, top.mantissa, jnp.nan)
    return Scaled(mantissa[..., None], top.exponent[..., None]), num_steps, history


def _descend(
    crossing: DiversificationCrossing,
    num_steps: Array,
    history: Array,
    d_top: Array,
    totals: InPlace,
) -> tuple[Array, Array, Array]:
    """The reverse of `_climb`: the derivative for below, and the new totals."""
    generator, (num_states, num_lanes, _) = crossing.generator, d_top.shape
    fused = generator.fused

    def descend(count: Array, state: tuple) -> tuple:
        d_top, d_rates, d_grid, polynomials, rooms = state
        before, step = (_Step.unpack(row(history, num_steps - count - back)) for back in (1, 0))
        cells, place = settle((step.cells, lax.stop_gradient(step.place)), fused)
        factors, _ = _factors(crossing, cells, place)
        d_start, d_polynomials, rooms = generator.pattern.pull_back(
            generator.polynomials(factors, polynomials),
            before.end * before.factor,
            step.end,
            d_top * step.factor,
            crossing.negligible,
            rooms,
        )
        d_factors, d_rates = generator.pull_back(factors, d_polynomials, d_rates)
        d_cells = pull_back_factors(d_factors[:num_states], place, fused)
        d_grid = accumulate(d_grid, partial(row, d_cells), cells, num_lanes, fused)
        return d_start, d_rates, d_grid, d_polynomials, rooms

    room = room_for_series(num_states, NUM_COEFFICIENTS, num_lanes)
    start = d_top[..., 0], *totals.buffers, generator.room(num_lanes), (room, room)
    d_below, d_rates, d_grid, *_ = lax.fori_loop(np.int32(0), num_steps, descend, start)
    return d_below[..., None], d_rates, d_grid


def diversification(
    rate_matrix: Array,
    changes: Array,
    split: SplitJoin,
    extinction: Array,
    sampling: Array,
    oldest: Array,
    layout: Layout,
) -> tuple[DiversificationCrossing, Array]:
    """The crossing, and each state's chance of leaving a sampled descendant from the age `oldest`.

    `changes` holds the sources and targets of all rates off Q's diagonal that can be non-zero, and
    `split` the rates of speciation. The results are NaN if Q has any other rate, if a rate is
    negative, or if the rates need more than `MAX_STEPS` steps.
    """
    rate_matrix, extinction, sampling, oldest = (
        jnp.asarray(array, float) for array in (rate_matrix, extinction, sampling, oldest)
    )
    leaving = split.by_parent(split.weights, len(rate_matrix)) + extinction
    constant_part = rate_matrix - jnp.diag(leaving)
    generator = build_generator(constant_part, changes, split, isinstance(layout, _NarrowLayout))

    smallest = jnp.concatenate([rate_matrix[*changes], split.weights, extinction]).min()
    unlisted = rate_matrix.at[*changes].set(0) * (1 - np.eye(len(rate_matrix)))
    is_valid = (smallest >= 0) & (unlisted == 0).all() & ((sampling >= 0) & (sampling <= 1)).all()
    fastest = jnp.where(is_valid, jnp.abs(constant_part.diagonal()).max(), jnp.nan)
    limits = lax.stop_gradient((jnp.maximum(oldest, 1e-100), fastest))
    grid, survival = solve_extinction(Equation(generator, extinction, sampling, *limits))
    # A path's share of a derivative is its share of the likelihood over the rate.
    negligible = lax.stop_gradient(1e-11 * jnp.minimum(smallest * oldest, sampling.min()))
    reaches = _reaches(generator, survival < 1)
    return DiversificationCrossing(grid, generator, negligible, reaches), survival


def _reaches(generator: Generator, may_die: Array) -> Array:
    size = len(may_die)
    is_active = (generator.rates != 0) & jnp.append(may_die, np.ones(2, bool))[generator.factors]
    direct = jnp.eye(size).at[generator.sources, generator.targets].max(1.0 * is_active)
    return lax.fori_loop(0, size.bit_length(), lambda _, r: jnp.minimum(r @ r, 1), direct)


def diversification_layout(
    num_tips: int, num_states: int, schedule: ScheduleName | None = None
) -> Layout:
    """The layout for a problem whose crossing comes from `diversification`."""
    if schedule == "wide" or (schedule is None and jax.default_backend() != "cpu"):
        return choose_layout(num_tips, num_states, 1, "wide")
    # With few lanes, the polynomials of many states stay in the second cache.
    return _NarrowLayout(width=8 if num_states <= 4 else 4, block=1, fused=False, min_tips=1024)
