"""The long-run structure of a Markov chain."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax


def reachable(rate_matrix: Any) -> Any:
    """(from, to): whether any sequence of changes, or none, leads from the one to the other."""
    size = rate_matrix.shape[-1]
    reaches = (rate_matrix > 0) | np.eye(size, dtype=bool)
    for _ in range((size - 1).bit_length()):
        if isinstance(reaches, np.ndarray) and reaches.all():
            break
        steps = reaches.astype(np.float32)
        reaches = steps @ steps > 0
    return reaches


def closed_classes(rate_matrix: np.ndarray) -> list[np.ndarray]:
    """Masks of the smallest sets of states that the chain never leaves."""
    reaches = reachable(rate_matrix)
    always_returns = (reaches <= reaches.T).all(1)
    return list(np.unique(reaches[always_returns], axis=0))[::-1]


def stationary_distribution(rate_matrix: Array) -> Array:
    """By the elimination of Grassmann, Taksar & Heyman (1985), which never subtracts and so stays
    accurate when the chain is stiff. NaN unless the distribution is unique."""
    size, index = len(rate_matrix), jnp.arange(len(rate_matrix))
    # A state that all others reach is eliminated last, so every other has a way out to divide by.
    is_reached_by_all = reachable(rate_matrix).all(0)
    first = is_reached_by_all.argmax()
    order = (index + first) % size

    def eliminate(rates: Array, state: Array) -> tuple[Array, Array]:
        leaving = jnp.where(index < state, rates[state], 0)
        entering = jnp.where(index < state, rates[:, state], 0) / leaving.sum()
        return rates + entering[:, None] * leaving, entering

    def restore(weights: Array, step: tuple[Array, Array]) -> tuple[Array, None]:
        weights = jnp.where(index == step[0], (weights * step[1]).sum(), weights)
        return weights / weights.sum(), None

    _, entering = lax.scan(eliminate, rate_matrix[order][:, order], index[1:], reverse=True)
    weights, _ = lax.scan(restore, (index == 0) * 1.0, (index[1:], entering))
    return jnp.where(is_reached_by_all.any(), weights[(index - first) % size], jnp.nan)
