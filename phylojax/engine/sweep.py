"""The upward pass, which gives the likelihood, and the downward pass, which is its reverse.

Each pass carries one buffer and writes one window of it a step. Anything more makes XLA copy the
buffer at every step, and time turns quadratic.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import custom_vjp_primal_tree_values

from phylojax.engine.crossing import Crossing
from phylojax.engine.loops import row, run, set_window, settle, take, window
from phylojax.engine.matrices import GivenMatrices
from phylojax.engine.scaling import Scaled
from phylojax.engine.schedule import Schedule
from phylojax.engine.tips import Bits


class Join(Protocol):
    """A pytree that combines two children's vectors. JAX differentiates it within each step."""

    def __call__(self, left: Scaled, right: Scaled, is_split: Array) -> Scaled:
        """Lanes where `is_split` is false are no speciation, and must take the plain product."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ProductJoin:
    """Both children inherit their parent's state."""

    def __call__(self, left: Scaled, right: Scaled, is_split: Array) -> Scaled:
        return Scaled(left.mantissa * right.mantissa, left.exponent + right.exponent)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Problem:
    """Everything that one sweep needs, for one block of characters."""

    schedule: Schedule
    crossing: Crossing
    join: Join
    branches: Any
    """(side, fork): what the crossing needs of each branch. For a Markov chain, its length."""
    tips: Array | Bits
    """(row, state, character): the probability of what was seen. Spare rows hold ones."""
    per_state: bool = field(default=False, metadata={"static": True})
    """Whether each state has its own exponent, so that their ratios may pass 1e308."""


@jax.custom_vjp
def prune(problem: Problem) -> Scaled:
    """The probability of the tips given each state at the root, as (state, character)."""
    return _run_upward(problem)[0]


def marginals(problem: Problem, log_likelihood: Callable[[Scaled], Array]) -> Array:
    """Posterior probabilities as (row, state, character), given the function that turns the
    result of `prune` into the summed log-likelihood."""
    at_root, rows = _run_upward(problem)
    d_root = jax.grad(log_likelihood)(at_root).mantissa
    return run(_posteriors, problem, rows, d_root, fused=problem.schedule.layout.fused)


def _prune_forward(marked: Problem) -> tuple[Scaled, tuple]:
    problem = custom_vjp_primal_tree_values(marked)
    at_root, rows = _run_upward(problem)
    # Said by structure, which stays static: derivatives for each branch are made only on request.
    wants_branches = [() for leaf in jax.tree.leaves(marked.branches) if leaf.perturbed]
    return at_root, (problem, rows, wants_branches)


def _prune_backward(saved: tuple, d_root: Scaled) -> tuple[Problem]:
    problem, rows, wants_branches = saved
    schedule = problem.schedule
    slots, d_crossing, d_join, d_branches = run(
        _downward, problem, rows, d_root.mantissa, wants_branches, fused=schedule.layout.fused
    )
    d_tips = take(slots, schedule.slot[: schedule.first_fork])
    if isinstance(problem.tips, Bits):
        d_tips = Bits(None, problem.tips.num_states)
    elif isinstance(problem.crossing, GivenMatrices):
        d_tips = d_tips.reshape(*d_tips.shape[:2], -1, problem.tips.shape[2]).sum(2)
    no_schedule = jax.tree.map(lambda _: None, schedule)
    return (Problem(no_schedule, d_crossing, d_join, d_branches, d_tips, problem.per_state),)


prune.defvjp(_prune_forward, _prune_backward, symbolic_zeros=True)


def _unpack(problem: Problem, rows: Array) -> Scaled:
    """A row holds a vector's mantissas and then its exponents."""
    num_states = problem.tips.shape[1]
    return Scaled(rows[:num_states], lax.stop_gradient(rows[num_states:]))


def _at_root(problem: Problem, rows: Array) -> Scaled:
    return _unpack(problem, row(rows, problem.schedule.root))


def _read_window(problem: Problem, rows: Array, start: Array) -> tuple[Any, Scaled, Array]:
    """The window's branches and the vectors below them, left sides then right; its splits."""
    schedule, width = problem.schedule, problem.schedule.layout.width
    children, branches = jax.tree.map(
        lambda sides: lax.collapse(window(sides, start, width, axis=1), 0, 2),
        (schedule.children, problem.branches),
    )
    below = _unpack(problem, take(rows, children).swapaxes(0, 1))
    return branches, below, window(schedule.is_split, start, width)


def _sides(top: Scaled) -> tuple[Scaled, Scaled]:
    mantissas, exponents = (jnp.split(part, 2, axis=1) for part in top)
    return Scaled(mantissas[0], exponents[0]), Scaled(mantissas[1], exponents[1])


def _run_upward(problem: Problem) -> tuple[Scaled, Array]:
    return run(_upward, problem, fused=problem.schedule.layout.fused)


def _upward(problem: Problem) -> tuple[Scaled, Array]:
    """The root's vector, and the rows."""
    schedule, width = problem.schedule, problem.schedule.layout.width

    def step(state: tuple[Array, Array]) -> tuple[Array, Array]:
        # Forks past the stop are not ready. What they write, the next step overwrites.
        start, rows = state
        branches, below, is_split = _read_window(problem, rows, start)
        top = problem.crossing(branches, settle(below.normalised(), schedule.layout.fused))
        joined = jnp.concatenate(problem.join(*_sides(top), is_split))
        rows = set_window(rows, schedule.first_fork + start, joined.swapaxes(0, 1))
        return jnp.minimum(start + width, row(schedule.up_stop, start)), rows

    tips = problem.tips.probabilities() if isinstance(problem.tips, Bits) else problem.tips
    if isinstance(problem.crossing, GivenMatrices):
        tips = jnp.tile(tips, problem.branches.shape[2])
    _, num_states, num_characters = tips.shape
    num_exponents = num_states if problem.per_state else 1
    rows = jnp.zeros((len(schedule.node), num_states + num_exponents, num_characters))
    rows = lax.dynamic_update_slice(settle(rows, schedule.layout.fused), tips, (0, 0, 0))
    last = schedule.root - schedule.first_fork
    _, rows = lax.while_loop(lambda state: state[0] <= last, step, (jnp.int32(width), rows))
    return _at_root(problem, rows).normalised(), rows


def _downward(problem: Problem, rows: Array, d_root: Array, with_branches: Any) -> tuple:
    """Derivatives for the mantissas in every slot, the crossing, the join and the branches."""
    schedule, width = problem.schedule, problem.schedule.layout.width
    once = partial(settle, fused=schedule.layout.fused)

    def write_sides(whole: Array, start: Array, lanes: Array) -> Array:
        return set_window(whole, start, lanes.reshape(2, width, *lanes.shape[1:]), axis=1)

    def step(state: tuple) -> tuple:
        # Forks before the stop are not ready. They get a derivative of zero, and a later visit.
        end, slots, totals, d_join, d_branches = state
        start = end - width
        stop = jnp.maximum(start, row(schedule.down_stop, end - 1))
        own_slots = window(schedule.slot, schedule.first_fork + start, width)
        d_joined = take(lax.collapse(slots, 0, 2), own_slots).swapaxes(0, 1)
        d_joined = jnp.where((start + lax.iota(jnp.int32, width) >= stop)[:, None], d_joined, 0)

        branches, below, is_split = _read_window(problem, rows, start)
        factor, below = once((below.normaliser()[0], below.normalised()))
        top, uncross = problem.crossing.linearise(branches, below, totals)
        joined, unjoin = jax.vjp(
            lambda join, *sides: join(*sides, is_split), problem.join, *_sides(top)
        )
        d_this_join, *d_sides = unjoin(Scaled(once(d_joined), jnp.zeros_like(joined.exponent)))
        d_below, d_lanes, totals = uncross(jnp.hstack(once([side.mantissa for side in d_sides])))

        slots = write_sides(slots, start, (d_below * factor).swapaxes(0, 1))
        if with_branches:
            d_branches = jax.tree.map(lambda a, b: write_sides(a, start, b), d_branches, d_lanes)
        return stop, slots, totals, jax.tree.map(jnp.add, d_join, d_this_join), d_branches

    d_root = once(d_root * _at_root(problem, rows).normaliser()[0])
    start = (
        schedule.root + 1 - schedule.first_fork,
        jnp.broadcast_to(d_root, (2, schedule.num_forks, *d_root.shape)),
        problem.crossing.zero_totals((len(d_root), 2 * width, d_root.shape[1])),
        jax.tree.map(jnp.zeros_like, problem.join),
        jax.tree.map(jnp.zeros_like if with_branches else lambda _: None, problem.branches),
    )
    _, slots, totals, *others = lax.while_loop(lambda state: state[0] > width, step, start)
    return lax.collapse(slots, 0, 2), problem.crossing.cotangent(totals), *others


def _posteriors(problem: Problem, rows: Array, d_root: Array) -> Array:
    slots = _downward(problem, rows, d_root, with_branches=None)[0]
    return rows[:, : len(d_root)] * take(slots, problem.schedule.slot)
