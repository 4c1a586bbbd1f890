"""ChromEvol's named models, and giving them their range of counts from the data."""

import re
from typing import Any, NamedTuple

from phylojax.data import Characters
from phylojax.data.cells import NUMBER
from phylojax.data.names import listing, note
from phylojax.engine.layout import MAX_DENSE_STATES
from phylojax.errors import InputError
from phylojax.models import structured
from phylojax.models.chromosomes import chromosomes
from phylojax.models.counts import Convention
from phylojax.models.mk import all_rates_different
from phylojax.models.model import Model

HEADROOM = 10
"""The first ceiling is this far above the largest count."""

_COUNT_NAME = re.compile(r"(?i)^(counts?|n)$|chromosom|haploid")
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
    """Of a count and some traits, the count: by its name, or else as the most varied numbers."""
    if len(named := list(filter(_COUNT_NAME.search, characters.names))) == 1:
        return named[0]
    numbers = {
        name: [float(state) for state in states if NUMBER.fullmatch(state)]
        for name, states in zip(characters.names, characters.states, strict=True)
    }
    chosen = max(numbers, key=lambda name: (len(numbers[name]), max(numbers[name], default=0)))
    if sum(map(bool, numbers.values())) > 1:
        note(f"{listing([chosen])} is taken as the chromosome count. To choose, name it 'count'.")
    return chosen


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
