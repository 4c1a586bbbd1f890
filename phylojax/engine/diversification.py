"""Crossing branches under state-dependent speciation and extinction.

Given E(t), the equation for D is linear: D' = A(t) D, where each entry of A is a sum of *parts*,
and a part is a rate times either 1 or one state's E. A branch takes a step in each cell of E's grid.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from phylojax.engine.cladogenesis import SplitJoin
from phylojax.engine.crossing import PullBack, checked
from phylojax.engine.extinction import MAX_STEPS, NUM_COEFFICIENTS, Grid, Rates, solve_extinction
from phylojax.engine.lanes import sums
from phylojax.engine.layout import Layout, ScheduleName, choose_layout
from phylojax.engine.loops import row, run, set_row, settle, take
from phylojax.engine.scaling import Scaled
from phylojax.engine.varying import Pattern, accumulate, room_for_series


class Parts(NamedTuple):
    rates: Array
    entries: Any
    factors: Any
    """The state whose E multiplies the rate. One past the last state stands for 1."""


class _Route(NamedTuple):
    """A window's branches, placed on the grid."""

    ages: Array
    lengths: Array
    first_cells: Array
    num_steps: Array


class _Totals(NamedTuple):
    """Derivatives so far, and room that is carried along so that no window clears its own."""

    rates: Array
    polynomials: Array
    starts: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class DiversificationCrossing:
    """Branches are (lane, 2): the age at the bottom, and the length."""

    grid: Grid
    parts: Parts
    pattern: Any
    reaches: Any
    """(from, to): 1 where a lineage can get from one state to the other, and 0 elsewhere."""

    def __call__(self, branches: Array, below: Scaled) -> Scaled:
        return self._climb(self._route(branches), below, None)[0]

    def zero_totals(self, shape: tuple[int, ...]) -> _Totals:
        return _Totals(
            jnp.zeros_like(self.parts.rates),
            jnp.zeros_like(self.grid.polynomials),
            jnp.zeros((MAX_STEPS, shape[0] + 1, shape[1])),
        )

    def linearise(self, branches: Array, below: Scaled, totals: _Totals) -> tuple[Scaled, PullBack]:
        route = self._route(branches)
        top, starts = self._climb(route, below, totals.starts)

        def undo(count: Array, state: tuple) -> tuple:
            (d_end, d_rates, d_grid), step = state, route.num_steps - 1 - count
            cells, place = self._place(route, step)
            start = row(starts, step)
            d_start, d_rates, d_cells = run(
                _undo_step,
                self.parts,
                self.pattern,
                take(self.grid.polynomials, cells),
                place,
                start[:-1],
                d_end * start[-1],
                d_rates,
                fused=self.pattern.fused,
            )
            return d_start, d_rates, d_grid.at[cells].add(d_cells)

        def pull_back(d_top: Array) -> tuple[Array, Array, _Totals]:
            start = d_top[..., 0], totals.rates, totals.polynomials
            d_below, *sums = lax.fori_loop(jnp.int32(0), route.num_steps, undo, start)
            return d_below[..., None], jnp.zeros_like(branches), _Totals(*sums, starts)

        return top, pull_back

    def cotangent(self, totals: _Totals) -> Self:
        return type(self)(
            Grid(None, totals.polynomials), Parts(totals.rates, None, None), None, None
        )

    def _route(self, branches: Array) -> _Route:
        ages, lengths = lax.stop_gradient(branches).T
        ages = jnp.maximum(ages, 0)
        first, last = jnp.searchsorted(self.grid.edges, jnp.stack([ages, ages + lengths]), "right")
        return _Route(ages, lengths, first - 1, jnp.clip((last - first).max() + 1, 1, MAX_STEPS))

    def _place(self, route: _Route, step: Array) -> tuple[Array, Array]:
        """Each lane's cell; and as (3, lane), where in it the step starts and how much of it the
        step takes, both as fractions, and the step's length."""
        cells = jnp.clip(route.first_cells + step, 0, MAX_STEPS - 1)
        bottom, top = (take(self.grid.edges, cells + side) for side in (0, 1))
        entry = jnp.maximum(bottom - route.ages, 0)
        length = jnp.maximum(jnp.minimum(top - route.ages, route.lengths) - entry, 0)
        length = jnp.where(route.first_cells + step < MAX_STEPS, length, 0)
        place = jnp.stack([jnp.maximum(route.ages - bottom, 0), length]) / (top - bottom)
        place = jnp.concatenate([place, jnp.where(top < jnp.inf, length, jnp.nan)[None]])
        return cells, lax.stop_gradient(jnp.where(length == 0, 0, place))

    def _climb(self, route: _Route, below: Scaled, starts: Any) -> tuple[Scaled, Any]:
        """The tops; and if there is room, each step's start and the factor that rescaled its end."""

        def climb(step: Array, state: tuple[Scaled, Any]) -> tuple[Scaled, Any]:
            (start, exponent), starts = state
            cells, place = self._place(route, step)
            in_cells = take(self.grid.polynomials, cells)
            end = run(
                _step, self.parts, self.pattern, in_cells, place, start, fused=self.pattern.fused
            )
            # A state is safe from underflow while it can reach one that is not tiny.
            exponent += 0 * lax.stop_gradient(checked(self.reaches @ start, np.True_).sum(0))
            factor = Scaled(end, exponent).normaliser()
            if starts is not None:
                starts = set_row(starts, step, jnp.concatenate([start, factor]))
            return Scaled(end, exponent).rescaled(factor), starts

        start = Scaled(below.mantissa[..., 0], below.exponent[..., 0]), starts
        top, starts = lax.fori_loop(jnp.int32(0), route.num_steps, climb, start)
        return Scaled(top.mantissa[..., None], top.exponent[..., None]), starts


def _step(parts: Parts, pattern: Pattern, in_cells: Array, place: Array, start: Array) -> Array:
    polynomials = _entries(parts, pattern, _factors(in_cells, place, pattern.fused))
    room = room_for_series(len(start), NUM_COEFFICIENTS, start.shape[1])
    return pattern.advance(polynomials, start, room)[0]


def _undo_step(
    parts: Parts,
    pattern: Pattern,
    in_cells: Array,
    place: Array,
    start: Array,
    d_end: Array,
    d_rates: Array,
) -> tuple[Array, Array, Array]:
    factors, undo_factors = jax.vjp(partial(_factors, place=place, fused=False), in_cells)
    polynomials = _entries(parts, pattern, factors)
    room = room_for_series(len(start), NUM_COEFFICIENTS, start.shape[1])
    _, series = pattern.advance(polynomials, start, room)
    d_start, d_polynomials, _ = pattern.pull_back(polynomials, series, d_end, room)

    def d_part(part: Array) -> Array:
        return row(d_polynomials, row(parts.entries, part))

    def d_factor(part: Array) -> Array:
        return row(parts.rates, part) * d_part(part)

    def d_rate(part: Array) -> Array:
        return sums([d_part(part) * row(factors, row(parts.factors, part))], (0, 1))[0]

    count = len(parts.rates)
    d_factors = accumulate(jnp.zeros_like(factors), d_factor, parts.factors, count, pattern.fused)
    d_rates = accumulate(d_rates, d_rate, lax.iota(jnp.int32, count), count, pattern.fused)
    return d_start, d_rates, undo_factors(d_factors)[0]


def _factors(in_cells: Array, place: Array, fused: bool) -> Array:
    """(factor, power, lane): each E, and then 1, as polynomials over the step, times its length."""
    (start, share, length), size = place, NUM_COEFFICIENTS
    one = np.broadcast_to(np.eye(size, 1), (1, size, len(start)))
    padded = jnp.concatenate([in_cells.transpose(1, 2, 0), one])
    padded = settle(jnp.pad(padded, ((0, 0), (0, size - 1), (0, 0))), fused)
    shifted = jnp.zeros(())
    for drop in reversed(range(size)):
        binomials = np.array([[math.comb(power + drop, drop)] for power in range(size)], float)
        shifted = shifted * start + binomials * padded[:, drop : drop + size]
    return shifted * settle(jnp.stack([length * share**power for power in range(size)]), fused)


def _entries(parts: Parts, pattern: Pattern, factors: Array) -> Array:
    def part(index: Array) -> Array:
        return row(parts.rates, index) * row(factors, row(parts.factors, index))

    zeros = jnp.zeros((len(pattern.sources), *factors.shape[1:]))
    return accumulate(zeros, part, parts.entries, len(parts.rates), pattern.fused)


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

    `changes` holds the sources and targets of all rates in Q that can be non-zero, and `split` the
    rates of speciation. Negative rates, and rates that need over `MAX_STEPS` steps, give NaN.
    """
    size = len(rate_matrix)
    leaving = split.by_parent(split.weights, size) + extinction
    rates = Rates(rate_matrix - jnp.diag(leaving), split, jnp.asarray(extinction, float))
    grid, survival = solve_extinction(
        rates, jnp.asarray(sampling, float), jnp.asarray(oldest, float)
    )

    (parents, lefts, rights), states = split.events, jnp.arange(size, dtype=np.int32)
    constant = jnp.concatenate([states * (size + 1), changes[0] * size + changes[1]])
    keys = jnp.concatenate([constant, parents * size + lefts, parents * size + rights])
    # Parts that share an entry are merged, which shortens the loop that takes nearly all the time.
    is_used = jnp.zeros(size * size, np.int32).at[keys].set(1)
    entries = jnp.cumsum(is_used)[keys] - 1
    merged = jnp.zeros(min(len(keys), size * size), np.int32).at[entries].set(keys)
    pattern = Pattern(merged // size, merged % size, is_used.sum(dtype=np.int32), False)
    repeats = jnp.zeros(size * size).at[constant].add(1)
    parts = Parts(
        jnp.concatenate(
            [(rates.linear.ravel())[constant] / repeats[constant], *[split.weights] * 2]
        ),
        entries.astype(np.int32),
        jnp.concatenate([jnp.full(len(constant), size, np.int32), rights, lefts]),
    )
    is_active = (parts.rates != 0) & jnp.append(survival < 1, True)[parts.factors]
    direct = jnp.eye(size).ravel().at[keys].max(is_active.astype(float)).reshape(size, size)
    reaches = lax.fori_loop(0, size.bit_length(), lambda _, r: jnp.minimum(r @ r, 1), direct)
    return DiversificationCrossing(grid, parts, pattern, reaches), survival


def diversification_layout(
    num_tips: int, num_states: int, schedule: ScheduleName | None = None
) -> Layout:
    """The layout for a problem whose crossing comes from `diversification`."""
    return choose_layout(num_tips, num_states, 1, schedule, may_fuse=False)
