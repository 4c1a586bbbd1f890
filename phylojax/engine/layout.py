"""How the work is laid out for a device. A layout changes the speed, never the result."""

from dataclasses import dataclass
from typing import Literal

import jax

from phylojax.engine.lanes import MAX_UNROLLED

ScheduleName = Literal["narrow", "wide"]


@dataclass(frozen=True)
class Layout:
    width: int
    """Forks visited in one step, each with two branches."""
    block: int
    """Characters pruned in one sweep."""
    fused: bool
    """Whether each loop is compiled as one CPU kernel."""
    min_tips: int
    """Trees up to this size share a program."""


def choose_layout(
    num_tips: int,
    num_states: int,
    num_characters: int,
    schedule: ScheduleName | None = None,
    *,
    num_categories: int = 1,
    given_matrices: bool = False,
    may_fuse: bool = True,
) -> Layout:
    """Narrow steps that stay in a CPU's cache, or wide ones that fill a GPU."""
    if schedule is None:
        schedule = "narrow" if jax.default_backend() == "cpu" else "wide"
    if schedule == "wide":
        block = min(num_characters, 4096)
        width = 1024 if num_tips > 8192 else 128
        return Layout(max(8, min(width, 2**22 // (block * num_states**2))), block, False, 256)
    if given_matrices or num_characters > 1:
        return Layout(4, min(num_characters, 128), False, 64)
    if num_states > MAX_UNROLLED:
        return Layout(16, 1, False, 1024)
    return Layout(8, 1, may_fuse, 1024)
