"""Random numbers from a user's seed."""

import numpy as np

from phylojax.errors import InputError


def generator(seed: int | None) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(f"A seed is a whole number of at least 0, not {seed!r}.") from None
