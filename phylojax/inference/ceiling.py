"""The ceiling on chromosome counts, which must be too high for the fitted process to feel."""

from collections.abc import Iterable
from typing import Any

from phylojax.likelihood import Likelihood
from phylojax.models.chromosome_strings import HEADROOM
from phylojax.models.counts import count_of_each_state
from phylojax.models.model import MAX_DENSE_STATES
from phylojax.models.parameters import Values

MAX_PRESSURE = 0.02


def ceiling_of(likelihood: Likelihood) -> int:
    """Zero if there are no counts."""
    models = (part.model for part in likelihood.source.parts)
    return max((int(count_of_each_state(m).max()) for m in models if m.counts), default=0)


def common_ceiling(likelihoods: Iterable[Likelihood]) -> int:
    return max(map(ceiling_of, likelihoods), default=0)


def can_rise_to(likelihood: Likelihood, ceiling: int) -> bool:
    return bool(likelihood.source.largest_count) and ceiling_of(likelihood) < ceiling


def pressure(likelihood: Likelihood, parameters: Values) -> float:
    """The highest probability, given the data, that any one node has the ceiling's count.

    The likelihood would be no guide: an equal root loses the log of the number of states whatever
    the fit.
    """
    highest: Any = 0.0
    for part in likelihood.source.parts:
        if part.model.counts and not part.model.counts.convention:
            counts, names = count_of_each_state(part.model), part.characters.names
            for marginals in likelihood.marginals_of(parameters, names[: len(part.names)]):
                highest = max(highest, marginals[:, counts == counts.max()].sum(1).max())
    return float(highest)


def next_ceiling(likelihood: Likelihood) -> int | None:
    """Room for the largest count to double, and then to double again; None if there is no more."""
    ceiling = ceiling_of(likelihood)
    if not likelihood.source.largest_count:
        return None
    most_states = max(len(part.model.states) for part in likelihood.source.parts)
    room = (MAX_DENSE_STATES - 1) * ceiling // most_states
    steps = (min(times * likelihood.source.largest_count + HEADROOM, room) for times in (2, 4))
    return next((step for step in steps if step > ceiling), None)
