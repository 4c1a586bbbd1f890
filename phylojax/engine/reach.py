"""Which states of a chain lead to which. These take NumPy and JAX arrays alike."""

from typing import Any

import numpy as np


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


def is_split_up(rate_matrix: Any) -> Any:
    """Whether some state cannot reach some other, apart from states that no change touches."""
    is_used = (rate_matrix > 0).any(0) | (rate_matrix > 0).any(1)
    return (~reachable(rate_matrix) & is_used & is_used[:, None]).any()
