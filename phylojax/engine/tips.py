"""What was seen at the tips, as probabilities or as sets of states."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Bits:
    """Tips whose probabilities are all 0 or 1, in a small part of the memory."""

    masks: Any
    """(row, character): unsigned integers, with bit s set where state s is allowed."""
    num_states: int = field(metadata={"static": True})

    @property
    def shape(self) -> tuple[int, int, int]:
        """That of the probabilities: (row, state, character)."""
        return self.masks.shape[-2], self.num_states, self.masks.shape[-1]

    def probabilities(self) -> Array:
        states = lax.iota(self.masks.dtype, self.num_states)[:, None]
        return jnp.where((self.masks[:, None] >> states) & 1 == 1, 1.0, 0.0)
