"""What was seen at the tips, as probabilities or as sets of states."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from phylojax.engine.loops import take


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
        bits = 1 << lax.iota(jnp.int64, self.num_states)[:, None]
        return jnp.where(self.masks[:, None].astype(jnp.int64) & bits != 0, 1.0, 0.0)


def take_tips(tips: Array | Bits, rows: Array) -> Array:
    """The probabilities in some of the rows."""
    if isinstance(tips, Bits):
        return Bits(take(tips.masks, rows), tips.num_states).probabilities()
    return take(tips, rows)
