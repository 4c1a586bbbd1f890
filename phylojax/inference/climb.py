"""One local ascent by optax's L-BFGS, compiled whole.

The line search is folded into the main loop, so the likelihood has one call site and is compiled
once. A climb of one evaluation serves for values and gradients, so a fit needs no other program.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from phylojax import engine
from phylojax.inference.space import Space
from phylojax.likelihood import Likelihood

MAX_STEP = 0.7
"""In any coordinate. A rate grows about e^4-fold a unit."""
HOPE = 0.01
"""A climb gives up once its steps gain less than this share of its distance below its rival."""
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
    start: np.ndarray,
    *,
    free: np.ndarray | None = None,
    rival: float = -np.inf,
    tolerance: float = 1e-8,
    max_evaluations: int = 2000,
) -> Summit:
    """Maximise over the `free` coordinates, until twice in a row a step has gained, and the next
    promises, less than `tolerance`; or sooner if the value `rival` is out of reach."""
    mask = np.ones(len(start)) if free is None else free
    # One array in and one out, since moving each costs as much as pruning a small tree.
    packed = np.concatenate([start, mask, [rival, tolerance, max_evaluations]])
    return _unpack(np.asarray(_packed_climb(likelihood, packed)))


def probe(likelihood: Likelihood, point: np.ndarray) -> Summit:
    """The value and gradient at a point."""
    return climb(likelihood, point, max_evaluations=1)


@jax.jit
def _packed_climb(likelihood: Likelihood, packed: Array) -> Array:
    space = Space(likelihood.parameters, likelihood.branches.scale)
    run = partial(engine.run, fused=likelihood.schedule.layout.fused)

    def advance(state: _State) -> _State:
        value, gradient = jax.value_and_grad(lambda x: likelihood(space.values(x)))(state.trial)
        return run(_respond, state, value, gradient, packed)

    return lax.while_loop(lambda state: state.goes_on, advance, run(_begin, packed)).packed_summit


def _begin(packed: Array) -> _State:
    start = packed[:-3].reshape(2, -1)[0]
    zeros = jnp.zeros_like(start)
    nowhere = _pack(Summit(start, -jnp.inf, zeros, 0, False))
    return _State(
        nowhere, _LBFGS.init(start), zeros, jnp.zeros(()), start, jnp.int32(0), jnp.bool(True)
    )


def _respond(state: _State, value: Array, gradient: Array, packed: Array) -> _State:
    """Given the value and gradient at the trial point, move there or shorten the step."""
    free, (rival, tolerance, max_evaluations) = packed[:-3].reshape(2, -1)[1], packed[-3:]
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
