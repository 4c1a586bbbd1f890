"""Finds the parameters whose best value is a limit, and puts them on it.

A climb only creeps towards an infinite rate, so nearness to a limit proves nothing. What counts is
whether the likelihood is as high at the limit as at the summit.
"""

from typing import NamedTuple

import numpy as np

from phylojax.inference.climb import Summit, probe
from phylojax.inference.space import Space
from phylojax.likelihood import Likelihood
from phylojax.models import Positive

AS_HIGH = 1e-5
"""The loss of log-likelihood that still counts as none."""


class Settled(NamedTuple):
    summit: Summit
    at_bound: dict[str, float]
    """The limit of each parameter that is on one."""
    without_effect: tuple[str, ...]
    """The parameters that could be on either limit."""


def settle_on_bounds(likelihood: Likelihood, space: Space, summit: Summit) -> Settled:
    floor = summit.value - AS_HIGH
    extremes = [
        [p.domain.value(np.array([coordinate]), space.scale)[0] for coordinate in pair]
        for p, *pair in zip(space.parameters, *space.limits, strict=True)
    ]

    def moved(positions: list[int], values: np.ndarray | float) -> Summit | None:
        vector = space.vector(summit.point)
        vector[positions] = values
        there = probe(likelihood, space.point_of(vector))
        return there if there.value >= floor else None

    at_bound, without_effect = {}, []
    for position, parameter in enumerate(space.parameters):
        reached = {
            limit: there
            for limit, value in zip(parameter.domain.limits, extremes[position], strict=True)
            if np.isfinite(value) and (there := moved([position], value))
        }
        if len(reached) == 2:
            without_effect.append(parameter.name)
        elif reached:
            at_bound[parameter.name], summit = reached.popitem()

    # Fast rates may be unbounded only together, with their ratios fixed by the data.
    vector, group = space.vector(summit.point), []
    for position in np.argsort(-vector):
        parameter = space.parameters[position]
        is_decided = at_bound.get(parameter.name) == 0 or parameter.name in without_effect
        if isinstance(parameter.domain, Positive) and not is_decided:
            group.append(position)
            factor = extremes[group[0]][1] / vector[group[0]]
            if factor < 10:  # Too near its limit for the test to tell anything.
                at_bound[parameter.name], group = np.inf, []
            elif len(group) > 1 and (there := moved(group, vector[group] * factor)):
                at_bound |= {space.names[member]: np.inf for member in group}
                summit, group = there, []
    in_order = {name: at_bound[name] for name in space.names if name in at_bound}
    return Settled(summit, in_order, tuple(without_effect))
