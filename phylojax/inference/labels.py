"""Interchangeable hidden classes, put in one order so that estimates can be compared."""

from phylojax.inference.climb import Summit
from phylojax.inference.space import Space
from phylojax.likelihood import Likelihood


def in_standard_order(likelihood: Likelihood, space: Space, summit: Summit) -> Summit:
    """The same summit with its classes from slow to fast, unless the root tells them apart.
    If nothing has to move, it is the very same object."""
    if likelihood.model.states == likelihood.model.emits:
        return summit
    values = space.values(summit.point)
    relabelled, old_states = likelihood.model.slow_to_fast(values)
    root_values = likelihood.root.relabelled(values, old_states)
    if root_values is None or old_states == tuple(sorted(old_states)):
        return summit
    return summit._replace(point=space.point(relabelled | root_values))
