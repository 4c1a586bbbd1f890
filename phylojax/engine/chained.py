"""A branch that passes through several regimes, each with a crossing of its own."""

from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from phylojax.engine.crossing import Crossing, PullBack
from phylojax.engine.scaling import Scaled


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ChainedCrossing:
    """Branches are (lane, regime): the length in each regime, from the top of the branch down."""

    regimes: tuple[Crossing, ...]

    def __call__(self, branches: Array, below: Scaled) -> Scaled:
        for index in reversed(range(len(self.regimes))):
            below = self.regimes[index](branches[:, index], below)
        return below

    def zero_totals(self, shape: tuple[int, ...]) -> list[Any]:
        return [regime.zero_totals(shape) for regime in self.regimes]

    def linearise(self, branches: Array, below: Scaled, totals: list) -> tuple[Scaled, PullBack]:
        reverses: list[PullBack] = []
        for index in reversed(range(len(self.regimes))):
            below, reverse = self.regimes[index].linearise(branches[:, index], below, totals[index])
            reverses.insert(0, reverse)

        def pull_back(d_vectors: Array) -> tuple[Array, Array, list]:
            d_lengths, new_totals = [], []
            for reverse in reverses:
                d_vectors, d_length, total = reverse(d_vectors)
                d_lengths.append(d_length)
                new_totals.append(total)
            return d_vectors, jnp.stack(d_lengths, axis=1), new_totals

        return below, pull_back

    def cotangent(self, totals: list) -> Self:
        pairs = zip(self.regimes, totals, strict=True)
        return type(self)(tuple(regime.cotangent(total) for regime, total in pairs))
