"""What was observed at the tips, laid out for the engine in blocks of characters."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from phylojax.arrays import namespace
from phylojax.data import Tree
from phylojax.engine import Schedule, round_up


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Tips:
    table: Any
    """(code, state): the probability of each distinct observation. Code 0 is all ones."""
    codes: Any
    """(block, row, character). None for one character, whose table is its one block."""
    num_characters: int = field(metadata={"static": True})

    @classmethod
    def arrange(cls, table: Any, codes: np.ndarray, tree: Tree, schedule: Schedule) -> "Tips":
        """From `codes` as (tip, character)."""
        num_characters, block = codes.shape[1], schedule.layout.block
        by_node = np.zeros((tree.num_nodes, -(-num_characters // block) * block), codes.dtype)
        by_node[tree.tips, :num_characters] = codes
        by_row = jax.device_get(schedule).by_tip(by_node)
        if num_characters == 1:
            return cls(table[by_row[:, 0], :, None], None, 1)
        spare_lines = round_up(len(table), 16) - len(table)
        table = namespace(table).pad(table, ((0, spare_lines), (0, 0)))
        return cls(table, by_row.reshape(len(by_row), -1, block).swapaxes(0, 1), num_characters)

    def map(self, function: Callable[[Array], Array]) -> Array:
        """Join, along their last axis, the results for each block of (row, state, character)."""
        if self.codes is None:
            return function(self.table)

        def on_block(codes: Array) -> Array:
            return function(self.table[codes].swapaxes(1, 2))

        if len(self.codes) == 1:
            return on_block(self.codes[0])
        # The reverse pass prunes each block again, so that memory holds one block at a time.
        results = jnp.moveaxis(lax.map(jax.checkpoint(on_block), self.codes), 0, -2)
        return lax.collapse(results, -2)[..., : self.num_characters]
