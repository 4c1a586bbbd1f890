"""One character at a time: its description, and what the texts in its column mean."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from phylojax.data.cells import (
    GAP,
    MISSING,
    NUMBER,
    ZERO_PADDED,
    Cell,
    in_state_order,
    numbering,
    parse_cell,
    respellings,
)
from phylojax.data.names import abridged, listing, made_unique, note, quoted, repeated

COLUMNS_AT_ONCE = 64
MOST_UNDECLARED_STATES = 50
LONG_NUMBER = re.compile(r"\s*[1-9][0-9]+(?:\.0*)?\s*")
COMMA_NUMBER = re.compile(r"-?[0-9]+(?:[,;] ?[0-9]+)+")
JOINER = re.compile(r" ?(?:[,;+]|(?<=[0-9])-) ?| and ")
SPREADSHEET_DAMAGE = re.compile(
    r"\d{4}-\d\d-\d\d.*|\d\d?-(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)|#[A-Z/0]+[!?]"
)
PERHAPS_MISSING = re.compile(r"(?i)unknown|uncertain|no data|inapplicable|n\.[ad]\.?|-999+|.*\?.*")


class Column(NamedTuple):
    """What is known about one character, apart from its cells.

    Attributes:
        state_labels: (state, label) pairs, as a NEXUS or TNT file gave them.
        datatype: "standard", "dna", "protein" or "restriction".
        sets: the names of the character sets that it belongs to.
    """

    name: str
    declared_states: tuple[str, ...] = ()
    state_labels: tuple[tuple[str, str], ...] = ()
    ordered: bool = False
    datatype: str = "standard"
    sets: tuple[str, ...] = ()


def default_name(index: int) -> str:
    return f"char{index + 1}"


def unique_names(names: Sequence[str]) -> list[str]:
    """A name for each character: a blank gets its number, and a repeat gets a suffix."""
    if duplicates := repeated(list(filter(None, names))):
        note(f"Characters share the name {listing(duplicates)}. Repeats get _2, _3 and so on.")
    return made_unique(name or default_name(index) for index, name in enumerate(names))


def code_type(num_values: int) -> np.dtype:
    return np.min_scalar_type(max(num_values - 1, 0))


def tally(codes: np.ndarray) -> Iterator[tuple[list[int], list[int]]]:
    """For each column, its distinct values and how often each occurs."""
    for start in range(0, codes.shape[1], COLUMNS_AT_ONCE):
        for column in np.ascontiguousarray(codes[:, start : start + COLUMNS_AT_ONCE].T):
            if column.itemsize == 1:
                counts = np.bincount(column)
                present = counts.nonzero()[0]
                yield present.tolist(), counts[present].tolist()
            else:
                present, counts = np.unique(column, return_counts=True)
                yield present.tolist(), counts.tolist()


def parse_columns(
    names: Sequence[str], texts: Sequence[str], entries: np.ndarray, declared: tuple[str, ...] = ()
) -> tuple[tuple[Column, ...], tuple[Cell, ...], np.ndarray]:
    """The columns, cells and codes of a table whose `entries` (taxa x characters) index `texts`."""
    parse, cells = cache(parse_cell), numbering(MISSING)
    columns, merged = [], {}
    codes = np.empty(entries.shape[::-1], np.uint8)
    recode = np.zeros(len(texts), np.int32)
    for index, (present, counts) in enumerate(tally(entries)):
        parsed = _parse_all([texts[entry] for entry in present], parse)
        uses = _uses(parsed, counts)
        if usual := respellings(uses, declared):
            parsed = [cell.renamed(usual) for cell in parsed]
            merged.update(usual)
        recode[present] = [cells[cell] for cell in parsed]
        codes = codes.astype(code_type(len(cells)), copy=False)
        codes[index] = recode[entries[:, index]]
        is_signs = GAP in uses and "+" in uses  # "-" beside "+" is absence, not a gap.
        signs = in_state_order(uses.keys() - usual.keys()) if is_signs else ()
        columns.append(Column(names[index], declared or signs))
    if merged:
        changes = (f"{quoted(stray)} as {quoted(state)}" for stray, state in merged.items())
        note(f"States differ only in case or spacing; read {abridged(changes, len(merged))}.")
    return tuple(columns), tuple(cells), codes.T


def _parse_all(texts: list[str], parse: Callable[[str, bool], Cell]) -> list[Cell]:
    one_digit_states = not any(map(LONG_NUMBER.fullmatch, texts))
    return [parse(text, one_digit_states) for text in texts]


def _uses(cells: list[Cell], counts: list[int]) -> dict[str, int]:
    uses: dict[str, int] = {}
    for cell, count in zip(cells, counts, strict=True):
        for state in cell.states:
            uses[state] = uses.get(state, 0) + count
    return uses


def doubt_about(states: Sequence[str], num_scored: int) -> str:
    """Why the values seen in a column should not be taken for its states, or "" if they can be."""
    numbers = list(filter(NUMBER.fullmatch, states))
    fractional = len(numbers) > 4 and any("." in number for number in numbers)
    mostly_unique = len(states) > 20 and 2 * len(states) > num_scored
    if fractional or mostly_unique or len(states) > MOST_UNDECLARED_STATES:
        return (
            f"has {len(states):,} different values, so it looks like continuous measurements or "
            "labels, not a discrete trait: choose another column, or bin the values"
        )
    if any(map(COMMA_NUMBER.fullmatch, states)):
        return "has a value like 0,1 that may be a decimal or two states: write 0.1 or 0&1"
    for state in filter(JOINER.search, states):
        if set(JOINER.split(state)) <= set(states):
            return f"has {quoted(state)}, which may be one state or a choice: for that, use &"
    if any(map(ZERO_PADDED.fullmatch, numbers)) and any(len(number) == 1 for number in numbers):
        return "has a value like 01 that may be a number or two states: write 1 or 0&1"
    if any(map(SPREADSHEET_DAMAGE.fullmatch, states)):
        return "has a date or an error code, as a spreadsheet makes of 1/2 or a formula: retype it"
    if any(map(PERHAPS_MISSING.fullmatch, states)):
        return "has a value like 'unknown' or '1?' that may be a state or no data: write ? if none"
    return ""
