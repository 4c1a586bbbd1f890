"""The ends of profile-likelihood intervals."""

from typing import NamedTuple

import numpy as np

from phylojax.inference.climb import Summit, climb
from phylojax.inference.labels import in_standard_order
from phylojax.inference.search import ROUGH
from phylojax.inference.space import Space
from phylojax.likelihood import Likelihood
from phylojax.models import Positive

_NEAR_LIMIT = 0.001, 0.2
"""Coordinates within which a rate is as good as zero, or infinite: thousands of changes a branch.
A ridge that falls away only there does so because another rate on it has met the search's limit."""


class End(NamedTuple):
    value: float
    highest: float
    """The highest log-likelihood met on the way there."""
    is_cut_short: bool = False
    """Whether the walk stopped early, where hidden classes traded places."""


class _Stop(NamedTuple):
    point: np.ndarray
    distance: float
    """The root of twice the fall in log-likelihood, which is about linear in the coordinate."""


def profile_end(
    likelihood: Likelihood, space: Space, summits: list[Summit], position: int, side: int, z: float
) -> End:
    """Where the profile of one parameter has fallen by z^2 / 2, on its low side (0) or its high.

    The walk sets out from the furthest of the `summits`, best first, that lies within that fall.
    """
    best = highest = summits[0].value

    def stop_at(summit: Summit) -> _Stop:
        return _Stop(space.folded(summit.point), float(np.sqrt(2 * max(best - summit.value, 0))))

    outward, limit = 2 * side - 1, space.limits[side, position]
    within = (stop for stop in map(stop_at, summits) if stop.distance < z)
    inner, outer = max(within, key=lambda stop: outward * stop.point[position]), None
    free, step = np.arange(space.size) != position, 0.15 * outward
    swapped = None
    for _ in range(40):
        # Each climb starts from the last point within the interval, so it follows one ridge.
        start, here = space.inside(inner.point), inner.point[position]
        if outer:
            share = np.clip((z - inner.distance) / (outer.distance - inner.distance), 0.1, 0.9)
            start[position] = here + share * (outer.point[position] - here)
        else:
            start[position], step = here + min(step, limit - here, key=abs), 1.6 * step
        if abs(start[position] - here) < (1e-3 if outer and outer is swapped else 1e-6):
            break
        (summit,) = climb(likelihood, [start], free=free, tolerance=ROUGH)
        reached, highest = stop_at(summit), max(highest, summit.value)
        if reached.distance < z and in_standard_order(likelihood, space, summit) is not summit:
            reached = swapped = reached._replace(distance=2 * z - inner.distance + 0.1)
        elif abs(reached.distance - z) < 2e-3:
            outer = reached
            break
        inner, outer = (reached, outer) if reached.distance < z else (inner, reached)

    domain = space.parameters[position].domain
    if outer and outer is swapped:
        return End(space.vector(inner.point)[position], highest, is_cut_short=True)
    if outer is None or outer.distance == np.inf:
        return End(domain.limits[side], highest)
    if isinstance(domain, Positive) and abs(limit - outer.point[position]) < _NEAR_LIMIT[side]:
        return End(domain.limits[side], highest)
    return End(space.vector(outer.point)[position], highest)
