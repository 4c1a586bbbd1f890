"""One piece of code for NumPy and JAX, so that set-up and reporting compile nothing."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def namespace(*values: Any) -> Any:
    """`jax.numpy` if any leaf of the values is a JAX array or is being traced; else `numpy`."""
    return jnp if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(values)) else np
