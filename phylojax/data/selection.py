"""Pointing at characters and states the way users do: by name, label, number, range or set."""

import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

from phylojax.data.cells import in_state_order, state_name
from phylojax.data.characters import Characters
from phylojax.data.names import counted, listing, note, quoted, suggestion
from phylojax.errors import InputError

Selection = str | int | Iterable[str | int]
"""Names, numbers from 1, ranges like "1-10 15 20-30\\3", names of sets or data types, or "all"."""

OTHER = "other"
"""The second state of a character that shows only one, when nothing says what it is."""
_ABSENT = re.compile(r"(.* )?absen(t|ce)( .*)?|no|none|false|\w+less")
_PRESENT = re.compile(r"(.* )?presen(t|ce)( .*)?|yes|true")
_SPAN = re.compile(
    r"(?:c|ch|char)?(\d{1,9})(?:\.0)?(?:-(?:c|ch|char)?(\d{1,9}|\.)(?:\\(\d{1,9}))?)?"
)


def selected(characters: Characters, selection: Selection) -> list[str]:
    """The names of the chosen characters, each once, in the order asked for."""
    items = [selection] if isinstance(selection, str | Integral) else selection
    if not isinstance(items, Iterable):
        raise InputError(f"Choose characters by name or by number, not by {selection!r}.")
    return list(dict.fromkeys(name for item in items for name in _named_by(characters, item)))


def selected_one(characters: Characters, selection: str | int) -> str:
    names = selected(characters, selection)
    if len(names) != 1:
        raise InputError(f"{selection!r} should be one character, but is {len(names)}.")
    return names[0]


def state_of(characters: Characters, name: str, wanted: Any) -> str:
    """The state of a character that has this symbol or this label."""
    position, text = characters.position(name), state_name(wanted)
    labels, states = dict(characters.columns[position].state_labels), characters.states[position]
    if text in states or text in labels:
        return text
    for state in (*states, *labels):
        if text.casefold() in (state.casefold(), state_name(labels.get(state, state)).casefold()):
            return state
    shown = [f"{state} ({labels[state]})" if state in labels else state for state in states]
    raise InputError(
        f"{quoted(name)} has no state {quoted(text)}, only {listing(shown)}. If no taxon has it, "
        "declare it with the others."
    )


def absent_state(states: Sequence[str], labels: Mapping[str, str]) -> str | None:
    """The state that its name or its label shows to be absence, if any does."""
    words = {state: labels.get(state, state).replace("_", " ").casefold() for state in states}
    absent = [state for state, word in words.items() if _ABSENT.fullmatch(word)]
    others = [state for state, word in words.items() if not _PRESENT.fullmatch(word)]
    candidates = absent or (others if len(others) == 1 else [s for s in states if s == "0"])
    return candidates[0] if len(candidates) == 1 else None


def without_excluded(characters: Characters, names: list[str]) -> list[str]:
    """The names, without any that the file excludes."""
    excluded = set(characters.character_sets.get("excluded", ()))
    if left_out := [name for name in names if name in excluded]:
        note(f"Left out what the file excludes: {listing(left_out)}.")
    return [name for name in names if name not in excluded]


def with_second_state(states: tuple[str, ...], candidates: Iterable[str]) -> tuple[str, ...]:
    """At least two states, since a character that never changed could have."""
    spare = [state for state in dict.fromkeys([*candidates, OTHER, "0"]) if state not in states]
    return states if len(states) > 1 else in_state_order([*states, *spare][:2])


def _named_by(characters: Characters, item: Any) -> Iterable[str]:
    if isinstance(item, str) and item in characters:
        return [item]
    text, names = str(item).strip().casefold(), characters.names
    spans = [
        _SPAN.fullmatch(span)
        for span in re.sub(r" ?([-\\]) ?", r"\1", text).replace(",", " ").split()
    ]
    if spans and all(spans):
        return [name for span in filter(None, spans) for name in _in_span(names, span)]
    for set_name, members in characters.character_sets.items():
        if set_name.casefold() == text:
            return members
    alike = [c.name for c in characters.columns if text in (c.name.casefold(), c.datatype, "all")]
    if not alike:
        known = [*characters.character_sets, *names]
        raise InputError(
            f"There is no character named {quoted(str(item))}.{suggestion(str(item), known)} "
            f"The characters are {listing(names, 30)}."
        )
    return alike


def _in_span(names: tuple[str, ...], span: re.Match[str]) -> tuple[str, ...]:
    first, step = int(span[1]), int(span[3] or 1)
    last = len(names) if span[2] == "." else int(span[2] or first)
    if not (1 <= first <= last <= len(names) and step):
        raise InputError(
            f"{quoted(span[0])} is outside the {counted(len(names), 'character')}, which are "
            "numbered from 1."
        )
    return names[first - 1 : last : step]
