"""Interchangeable hidden classes, put in one order so that estimates can be compared."""

from typing import Any

import numpy as np

from phylojax.inference.climb import Summit
from phylojax.inference.space import Space
from phylojax.likelihood import Likelihood


def in_standard_order(likelihood: Likelihood, space: Space, summit: Summit) -> Summit:
    """The same summit with its classes from slow to fast, unless something tells them apart.
    If nothing has to move, it is the very same object."""
    parts = likelihood.source.parts
    if all(part.model.states == part.model.emits for part in parts):
        return summit
    values = space.values(summit.point) | likelihood.fixed
    moved: dict[str, Any] = dict(likelihood.fixed)
    for part in parts:
        own = part.binding.own(values)
        relabelled, old_states = part.model.slow_to_fast(own)
        root_values = part.root.relabelled(own, old_states)
        own = own if root_values is None else relabelled | root_values
        # Parts that share a parameter, and those that are fixed, have to agree on its new value.
        if any(moved.setdefault(name, own[its]) != own[its] for its, name in part.binding.names):
            return summit
    if all(np.isclose(values[name], value, 1e-12, 0) for name, value in moved.items()):
        return summit
    return summit._replace(point=space.point(values | moved))
