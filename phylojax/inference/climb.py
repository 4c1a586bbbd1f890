"""One local ascent by optax's L-BFGS, compiled whole.

The line search is folded into the main loop, so the likelihood has one call site and is compiled
once. A climb of one evaluation serves for values and gradients, so a fit needs no other program.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from phylojax import engine
from phylojax.cache import outermost_jit
from phylojax.inference.programs import most_general
from phylojax.inference.space import Space
from phylojax.likelihood import Likelihood

MAX_STEP = 0.7
"""In any coordinate. A rate grows about e^4-fold a unit."""
HOPE = 0.01
"""A climb gives up once its steps gain less than this share of its distance below its rival."""
_BATCH = 8
_MAX_FUSED_SIZE = 132
_LBFGS = optax.scale_by_lbfgs(memory_size=32)


class Summit(NamedTuple):
    point: Any
    value: Any
    gradient: Any
    num_evaluations: Any
    is_finished: Any
    """False if the evaluations ran out first."""


class _State(NamedTuple):
    packed_summit: Array
    memory: optax.ScaleByLBFGSState
    direction: Array
    step: Array
    trial: Array
    num_small_gains: Array
    goes_on: Array


def climb(
    likelihood: Likelihood,
    starts: Sequence[np.ndarray],
    *,
    free: np.ndarray | float = 1.0,
    rival: float = -np.inf,
    tolerance: float = 1e-8,
    max_evaluations: int = 2000,
) -> list[Summit]:
    """From each start, maximise over the `free` coordinates until twice in a row a step has gained,
    and the next promises, less than `tolerance`; or sooner if the value `rival` is out of reach."""
    if not likelihood.parameters:
        return [Summit(start, float(likelihood({})), start, 1, True) for start in starts]
    (program, offset), summits = most_general(likelihood), list[Summit]()
    own, room = offset + np.arange(Space.of(likelihood).size), Space.of(program).size
    for first in range(0, len(starts), _BATCH):
        # One array in and one out, since moving each costs as much as pruning a small tree.
        batch, orders = starts[first : first + _BATCH], np.zeros((_BATCH, 2 * room + 3))
        orders[: len(batch), own], orders[: len(batch), room + own] = batch, free
        orders[: len(batch), -3:] = rival, tolerance, max_evaluations
        summits += map(_unpack, np.asarray(_climb(program, orders))[: len(batch)])
    return [Summit(s.point[own], s.value, s.gradient[own], *s[3:]) for s in summits]


def probe(likelihood: Likelihood, points: Sequence[np.ndarray]) -> list[Summit]:
    """The value and gradient at each point."""
    return climb(likelihood, points, max_evaluations=1)


@outermost_jit
def _climb(likelihood: Likelihood, orders: Array) -> Array:
    space, is_fused = Space.of(likelihood), likelihood.stacks[0].data.schedule.layout.fused
    run = partial(engine.run, fused=is_fused and space.size <= _MAX_FUSED_SIZE)
    evaluate = jax.value_and_grad(lambda point: likelihood(space.values(point)))

    def climb_one(number: Array, summits: Array) -> Array:
        order = orders[number]

        def advance(state: _State) -> _State:
            return run(_respond, state, *evaluate(state.trial), order)

        end = lax.while_loop(lambda state: state.goes_on, advance, run(_begin, order))
        return lax.dynamic_update_index_in_dim(summits, end.packed_summit, number, 0)

    # A summit packs to the length of an order. Spare orders allow no evaluations.
    return lax.fori_loop(0, (orders[:, -1] > 0).sum(), climb_one, orders)


def _begin(order: Array) -> _State:
    start = order[:-3].reshape(2, -1)[0]
    zeros = jnp.zeros_like(start)
    nowhere = _pack(Summit(start, -jnp.inf, zeros, 0, False))
    return _State(
        nowhere, _LBFGS.init(start), zeros, jnp.zeros(()), start, jnp.int32(0), jnp.bool(True)
    )


def _respond(state: _State, value: Array, gradient: Array, order: Array) -> _State:
    """Given the value and gradient at the trial point, move there or shorten the step."""
    free, (rival, tolerance, max_evaluations) = order[:-3].reshape(2, -1)[1], order[-3:]
    last, gradient = _unpack(state.packed_summit), jnp.where(free, gradient, 0)
    gain, promised = value - last.value, state.step * _dot(last.gradient, state.direction)
    is_usable = jnp.isfinite(value + gradient.sum())
    count = last.num_evaluations + 1

    def conclude(summit: Summit, state: _State) -> _State:
        return state._replace(
            packed_summit=_pack(summit),
            trial=summit.point + state.step * state.direction,
            goes_on=~summit.is_finished & (count < max_evaluations),
        )

    def move() -> _State:
        # Powell's damping keeps the curvature positive where the surface is not concave.
        change, expected = last.gradient - gradient, state.step * last.gradient
        curvature = _dot(change, state.direction) / promised
        weight = jnp.where(curvature < 0.2, 0.8 / (1 - curvature), 1.0)
        change = weight * change + (1 - weight) * expected
        memory = state.memory._replace(updates=-gradient - change)
        descent, memory = _LBFGS.update(-gradient, memory, state.trial)
        # Until there is a memory, take the curvature to be about as large as the log-likelihood.
        descent = jnp.where(memory.count == 1, -gradient / (1 + jnp.abs(value)), descent)
        step = jnp.minimum(1.0, MAX_STEP / jnp.abs(descent).max(initial=0))

        enough = tolerance + HOPE * jnp.maximum(rival - value, 0)
        is_small = jnp.maximum(gain, -step * _dot(gradient, descent)) < enough
        streak = jnp.where(is_small, state.num_small_gains + 1, 0)
        summit = Summit(state.trial, value, gradient, count, (streak >= 2) | ~gradient.any())
        moved = state._replace(memory=memory, direction=-descent, step=step, num_small_gains=streak)
        return conclude(summit, moved)

    def shorten() -> _State:
        shrink = jnp.where(is_usable, jnp.clip(promised / (promised - gain) / 2, 0.1, 0.5), 0.1)
        summit = last._replace(num_evaluations=count, is_finished=~(promised > 1e-3 * tolerance))
        return conclude(summit, state._replace(step=state.step * shrink))

    return lax.cond(is_usable & (gain >= 1e-4 * promised), move, shorten)


def _pack(summit: Summit) -> Array:
    return jnp.hstack(summit, dtype=float)


def _unpack(packed: Any) -> Summit:
    size = (len(packed) - 3) // 2
    return Summit(packed[:size], packed[size], packed[size + 1 : -2], packed[-2], packed[-1] > 0)


def _dot(a: Array, b: Array) -> Array:
    return (a * b).sum()
