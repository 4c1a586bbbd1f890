"""The unconstrained coordinates in which parameters are searched."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np

from phylojax.likelihood import Likelihood
from phylojax.models import Domain, Parameter
from phylojax.models.parameters import TreeScale, Values


@dataclass(frozen=True)
class Space:
    """Maps a dict of parameters to a vector on which any real numbers are valid, and back."""

    parameters: tuple[Parameter, ...]
    scale: TreeScale

    @classmethod
    def of(cls, likelihood: Likelihood) -> "Space":
        return cls(likelihood.parameters, jax.device_get(likelihood.branches.scale))

    @property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    def values(self, point: Any) -> dict[str, Any]:
        """The parameters at a point. This is differentiable."""
        by_position: dict[int, Any] = {}
        for domain, positions in self._groups.items():
            has_all = len(positions) == len(point)  # Then there is no gather to compile.
            values = domain.value(point if has_all else point[np.array(positions)], self.scale)
            by_position.update(zip(positions, values, strict=True))
        return {name: by_position[position] for position, name in enumerate(self.names)}

    def point(self, values: Values) -> np.ndarray:
        """The point of some parameters. Values beyond a limit go to the limit."""
        return self.point_of(np.array([values[name] for name in self.names], dtype=float))

    def point_of(self, vector: np.ndarray) -> np.ndarray:
        """As `point`, for values in the order of `names`."""
        point = np.empty(len(vector))
        for domain, positions in self._groups.items():
            point[positions] = domain.coordinate(vector[positions], self.scale)
        return point

    def vector(self, point: np.ndarray) -> np.ndarray:
        """As `values`, in the order of `names`."""
        return np.array(list(self.values(point).values()), dtype=float)

    def inside(self, point: np.ndarray) -> np.ndarray:
        """The point, moved off any limit, where the gradient is zero whether or not it is best."""
        lowest, highest = self.limits
        return np.clip(self.point_of(self.vector(point)), lowest + 0.05, highest - 0.05)

    @cached_property
    def limits(self) -> tuple[np.ndarray, np.ndarray]:
        """The coordinates of each parameter's lowest and highest value."""
        pairs = [
            [p.domain.coordinate(np.array([limit]), self.scale)[0] for limit in p.domain.limits]
            for p in self.parameters
        ]
        lowest, highest = np.reshape(pairs, (-1, 2)).T
        return lowest, highest

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """Random values, in the order of `names`."""
        return np.array([parameter.domain.draw(rng, self.scale) for parameter in self.parameters])

    @cached_property
    def _groups(self) -> dict[Domain, list[int]]:
        groups: dict[Domain, list[int]] = {}
        for position, parameter in enumerate(self.parameters):
            groups.setdefault(parameter.domain, []).append(position)
        return groups
