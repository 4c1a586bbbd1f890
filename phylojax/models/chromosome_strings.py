"""ChromEvol's named models, and giving them their range of counts from the data."""

from typing import Any, NamedTuple

from phylojax.data import Characters
from phylojax.data.names import listing
from phylojax.engine.layout import MAX_DENSE_STATES
from phylojax.errors import InputError
from phylojax.models import structured
from phylojax.models.chromosomes import chromosomes
from phylojax.models.counts import Convention, are_counts, require_counts
from phylojax.models.mk import all_rates_different
from phylojax.models.model import Model

HEADROOM = 10
"""The first ceiling is this far above the largest count."""

_POLYPLOIDY: dict[str, dict[str, Any]] = {
    "_NO_DUPL": {"doubling": None},
    "": {},
    "_DEMI": {"demi": "doubling"},
    "_DEMI_EST": {"demi": "constant"},
}
BASES: dict[str, dict[str, Any]] = {
    **{
        f"{prefix}_RATE{suffix}": {"gain": dependence, "loss": dependence, **events}
        for prefix, dependence in (
            ("CONST", "constant"),
            ("LINEAR", "linear"),
            ("EXP", "exponential"),
        )
        for suffix, events in _POLYPLOIDY.items()
    },
    "BASE_NUM": {"doubling": None},
    "BASE_NUM_DUPL": {},
}
CHROMEVOL = tuple(name for name in BASES if not name.startswith("EXP"))


class CountRange(NamedTuple):
    lowest: int = 1
    highest: int | None = None
    """None if it is to be chosen from the data."""


def chromosome_chain(
    base: str, seen: list[int], counts: CountRange, convention: Convention | None
) -> Model:
    largest = max(seen)
    if (highest := counts.highest) is None:
        if largest >= MAX_DENSE_STATES - 1:
            raise InputError(f"Counts can be up to {MAX_DENSE_STATES - 2}, but one is {largest:,}.")
        highest = min(largest + HEADROOM, MAX_DENSE_STATES - 1)
    return chromosomes(
        highest,
        min_count=counts.lowest,
        base_reach=largest - min(seen) if base.startswith("BASE_NUM") else None,
        convention=None if convention == "diversitree" else convention,
        **BASES[base],
    ).named(base)


def count_column(characters: Characters) -> str:
    """Of a count and some traits, the count: the column of whole numbers that goes highest."""
    states = dict(zip(characters.names, characters.states, strict=True))
    highest = {name: max(map(int, own)) for name, own in states.items() if are_counts(own)}
    if highest:
        return max(highest, key=highest.__getitem__)
    most_varied = max(states, key=lambda name: len(states[name]))
    require_counts(characters[most_varied])
    raise InputError(f"None of {listing(characters.names)} holds chromosome counts.")


def with_traits(chain: Model, name: str, characters: Characters, depends: bool) -> Model:
    """BiChroM: the counts in the column `name`, with ARD for each of the others."""
    others = characters[[other for other in characters.names if other != name]]
    others.require_discrete()
    for other, states in zip(others.names, others.states, strict=True):
        if len(states) < 2:
            raise InputError(f"{listing([other])} never varies, so nothing can depend on it.")
    traits = map(structured.trait, others.names, map(all_rates_different, others.states))
    causes = {name: others.names} if depends else {}
    return structured.correlated(*traits, structured.trait(name, chain), depends=causes)
