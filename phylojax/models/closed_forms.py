"""Transition matrices that need no series. They compile and run sooner than the general ones."""

import jax.numpy as jnp
from jax import Array


def jumps_to_frequencies(rate_matrix: Array, lengths: Array) -> Array:
    """For chains in which a change's rate depends on its target alone: two states, ER and F81."""
    into = jnp.concatenate([rate_matrix[1, :1], rate_matrix[0, 1:]])
    total = jnp.where((into >= 0).all(), into.sum(), jnp.nan)
    jumps = total * jnp.where(lengths >= 0, lengths, jnp.nan)[..., None, None]
    # (1 - exp(-x)) / x, by its series where the quotient or its derivatives would cancel.
    safe = jnp.where(jumps < 1e-4, 1.0, jumps)
    series = 1 - jumps / 2 * (1 - jumps / 3 * (1 - jumps / 4))
    per_jump = jnp.where(jumps < 1e-4, series, -jnp.expm1(-safe) / safe)
    return jnp.exp(-jumps) * jnp.eye(len(into)) + per_jump * lengths[..., None, None] * into
