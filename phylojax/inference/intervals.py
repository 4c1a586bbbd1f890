"""Confidence intervals, from the curvature at the optimum or from the profile likelihood."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np

from phylojax.errors import InputError
from phylojax.inference.bounds import Settled
from phylojax.inference.climb import climb, probe
from phylojax.inference.cores import over_cores
from phylojax.inference.search import ROUGH, SAME_SUMMIT
from phylojax.inference.space import Space
from phylojax.likelihood import Likelihood

Method = Literal["auto", "hessian", "profile"]

MAX_NORMAL_ERROR = 0.5
"""With a larger standard error on the link's scale, the surface is too skewed for the Hessian."""
FLAT_ERROR = 5.0
"""A standard error of this many search coordinates spans a rate's whole range."""
_STEP = 1e-4


class Interval(NamedTuple):
    parameter: str
    estimate: float
    lower: float
    upper: float
    method: str
    note: str


@dataclass(frozen=True)
class Surface:
    """The likelihood around an optimum."""

    likelihood: Likelihood
    space: Space
    optimum: Settled

    @cached_property
    def point(self) -> np.ndarray:
        return self.space.folded(self.optimum.summit.point)

    @cached_property
    def is_interior(self) -> np.ndarray:
        return np.array([name not in self.optimum.at_bound for name in self.space.names], bool)

    @cached_property
    def covariance(self) -> np.ndarray:
        """Of the interior coordinates; huge along any direction in which the surface is flat.

        The Hessian comes from central differences of the exact gradient. That is good to about
        eight digits, and spares the user the seconds that compiling `jax.hessian` takes.
        """
        hessian = self._differences(
            lambda points: [s.gradient for s in probe(self.likelihood, points)]
        )
        hessian = hessian[:, self.is_interior]
        curvatures, directions = np.linalg.eigh(-np.nan_to_num(hessian + hessian.T) / 2)
        return directions / np.maximum(curvatures, 1e-7) @ directions.T

    @cached_property
    def unidentifiable(self) -> tuple[str, ...]:
        names = np.array(self.space.names, dtype=object)[self.is_interior]
        flat = {*names[np.diag(self.covariance) > FLAT_ERROR**2], *self.optimum.without_effect}
        return tuple(name for name in self.space.names if name in flat)

    def intervals(self, level: float, method: Method) -> list[Interval]:
        if not 0 < level < 1:
            raise InputError(f"The level must lie between 0 and 1, as 0.95 does, not at {level}.")
        if method not in ("auto", "hessian", "profile"):
            raise InputError(f'The method must be "auto", "hessian" or "profile", not {method!r}.')
        z = NormalDist().inv_cdf((1 + level) / 2)
        errors = list(enumerate(self._link_errors()))
        return over_cores(
            self.likelihood,
            lambda some: [self._interval(*each, z, method) for each in some],
            errors,
        )

    def _interval(self, position: int, error: float, z: float, method: Method) -> Interval:
        name, domain = self.space.names[position], self.space.parameters[position].domain
        estimate = self.space.vector(self.point)[position]
        note = describe_bound(self.optimum.at_bound.get(name))
        note = "not identifiable" if name in self.unidentifiable else note
        wants_profile = method == "profile" or (method == "auto" and not error < MAX_NORMAL_ERROR)
        if wants_profile and domain.is_elementwise:
            (lower, below), (upper, above) = (self._profile(position, side, z) for side in (0, 1))
            if (lower, upper) == domain.limits:
                note = "not identifiable"
            if max(below, above) > self.optimum.summit.value + SAME_SUMMIT:
                note = f"the profile rose to {max(below, above):.2f}: fit again, thoroughly"
            return Interval(name, estimate, lower, upper, "profile", note)
        if name in self.unidentifiable:
            return Interval(name, estimate, *domain.limits, "hessian", note)
        with np.errstate(all="ignore"):
            lower, upper = domain.unlink(domain.link(estimate) + z * error * np.array([-1, 1]))
        return Interval(name, estimate, lower, upper, "hessian", note)

    def _link_errors(self) -> np.ndarray:
        """Standard errors on each domain's link scale; NaN on a bound."""

        def linked(point: np.ndarray) -> np.ndarray:
            pairs = zip(self.space.parameters, self.space.vector(point), strict=True)
            return np.array([parameter.domain.link(value) for parameter, value in pairs])

        slopes = self._differences(lambda points: list(map(linked, points)))
        variances = np.einsum("ai,ab,bi->i", slopes, self.covariance, slopes)
        return np.where(self.is_interior, np.sqrt(variances), np.nan)

    def _differences(self, function: Callable[[list[np.ndarray]], list[np.ndarray]]) -> np.ndarray:
        """(interior coordinate, output): derivatives of a function that maps a list of points."""
        steps = _STEP * np.eye(len(self.point))[self.is_interior]
        above, below = (np.array(function(list(self.point + sign * steps))) for sign in (1, -1))
        return np.reshape(above - below, steps.shape) / (2 * _STEP)

    def _profile(self, position: int, side: int, z: float) -> tuple[float, float]:
        """The value at which the profile has fallen by z^2 / 2, below the estimate (side 0) or
        above it; and the highest log-likelihood met on the way."""
        best = highest = self.optimum.summit.value
        limit, free = self.space.limits[side][position], np.arange(len(self.point)) != position
        inner, outer, step = (self.point, 0.0), None, 0.15 * (2 * side - 1)
        for _ in range(40):
            # Each climb starts from the last point within the interval, so it follows one ridge.
            start, here = self.space.inside(inner[0]), inner[0][position]
            if outer:
                share = np.clip((z - inner[1]) / (outer[1] - inner[1]), 0.1, 0.9)
                start[position] = here + share * (outer[0][position] - here)
            elif abs(limit - here) > 1e-6:
                start[position], step = here + min(step, limit - here, key=abs), 1.6 * step
            else:
                break
            (summit,) = climb(self.likelihood, [start], free=free, tolerance=ROUGH)
            highest = max(highest, summit.value)
            reached = summit.point, float(np.sqrt(2 * max(best - summit.value, 0)))
            if abs(reached[1] - z) < 2e-3 or (outer and abs(start[position] - here) < 1e-6):
                return self.space.vector(summit.point)[position], highest
            inner, outer = (reached, outer) if reached[1] < z else (inner, reached)
        if outer:
            return self.space.vector(outer[0])[position], highest
        return self.space.parameters[position].domain.limits[side], highest


def describe_bound(limit: float | None) -> str:
    return {None: "", 0.0: "zero", np.inf: "unbounded"}.get(limit, f"at its limit of {limit}")
