"""Model strings, such as "ARD+H2"."""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import pairwise

from phylojax.data.names import listing, note, quoted, suggestion
from phylojax.errors import InputError
from phylojax.models import mk
from phylojax.models.hidden import covarion, hidden_rates
from phylojax.models.model import Model, States, require_state_count, state_names

_STRUCTURES = {"ORDERED": mk.ordered, "IRREVERSIBLE": mk.irreversible, "PRECURSOR": mk.precursor}
_BASES: dict[str, Callable[[States], Model]] = {
    "ER": mk.equal_rates,
    "MK": mk.equal_rates,
    "SYM": mk.symmetric,
    "ARD": mk.all_rates_different,
    **_STRUCTURES,
    **{
        f"{name}_{sharing}": partial(build, rates=sharing)
        for name, build in _STRUCTURES.items()
        for sharing in ("ER", "SYM", "ARD")
    },
}
_HELP = (
    "A model is ER, SYM, ARD, ORDERED, IRREVERSIBLE or PRECURSOR, and may be followed by "
    "+H2 or +HB2 (any number of hidden classes) or +COV, as in ARD+H2."
)


def parse(text: str, states: States) -> Model:
    """The model that a string names, for these observed states. Letter case is ignored."""
    text, names = "".join(text.split()).upper(), state_names(states)
    return _build(text, _with_steps_between(names) if text.startswith("ORDERED") else names)


@lru_cache(maxsize=64)
def _build(text: str, states: tuple[str, ...]) -> Model:
    base, *modifiers = text.split("+")
    if base not in _BASES:
        raise InputError(f"Unknown model {quoted(base)}.{suggestion(base, _BASES)} {_HELP}")
    model = _BASES[base](states)
    for modifier in modifiers:
        if modifier == "COV":
            model = covarion(model)
        elif hidden := re.fullmatch(r"H(B?)([0-9]{1,6})", modifier):
            model = hidden_rates(model, int(hidden[2]), "beaulieu" if hidden[1] else "corhmm")
        else:
            raise InputError(f"Unknown part {quoted('+' + modifier)} in {quoted(text)}. {_HELP}")
    return model.named(text)


def _with_steps_between(states: tuple[str, ...]) -> tuple[str, ...]:
    """A count cannot go from 10 to 12 without passing 11, whether or not any tip has 11."""
    if not all(re.fullmatch(r"0|-?[1-9][0-9]{0,8}", state) for state in states):
        return states
    counts = list(map(int, states))
    if any(low > high for low, high in pairwise(counts)):
        return states
    require_state_count(counts[-1] - counts[0] + 1)
    complete = tuple(map(str, range(counts[0], counts[-1] + 1)))
    if unseen := [state for state in complete if state not in states]:
        note(f"No tip has {listing(unseen)}; the ordered model keeps every step between counts.")
    return complete
