"""What a cell of a table means: the one rule for missing, inapplicable and ambiguous values."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping
from decimal import Decimal
from itertools import count
from typing import Any, NamedTuple, TypeVar

from phylojax.data.names import quoted
from phylojax.errors import InputError

Key = TypeVar("Key", bound=Hashable)

GAP = "-"
MISSING_WORDS = frozenset(["", "?", "??", ".", "na", "n/a", "n/d", "nan", "#n/a", "<na>", "null"])
GAP_SPELLINGS = frozenset("-\N{EN DASH}\N{EM DASH}\N{MINUS SIGN}")
INVISIBLE = dict.fromkeys([0xAD, 0x200B, 0x200E, 0x200F, 0x2060, 0xFEFF])  # pasted from pages
NUMBER = re.compile(r"[-+]?(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})(?:[eE][-+]\d{1,3})?")
TIDY_NUMBER = re.compile(r"(?:0|[1-9][0-9]*)(?:\.[0-9]*[1-9])?")
ZERO_PADDED = re.compile(r"0[0-9]+")
BRACKETED = re.compile(r"\(([^()]*)\)|\{([^{}]*)\}|\[([^\[\]]*)\]")
SPACED_INTEGERS = re.compile(r"[0-9]+(?: [0-9]+)+")
EITHER = re.compile(r"[&/|]| or ")
EITHER_IN_BRACKETS = re.compile(r"[&/|,;]| or ")
WEIGHTED = re.compile(r"([^=]*[^=<>])= ?((?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]+)?)")


class Cell(NamedTuple):
    """The states that an observation allows, each with weight 1 unless `weights` are given.

    No states means missing. The state "-" means inapplicable.
    """

    states: tuple[str, ...] = ()
    weights: tuple[float, ...] = ()

    def __str__(self) -> str:
        if self.weights:
            return "&".join(f"{s}={w!r}" for s, w in zip(self.states, self.weights, strict=True))
        return "&".join(self.states) or "?"

    def renamed(self, names: Mapping[str, str]) -> "Cell":
        return cell_of([names.get(state, state) for state in self.states], self.weights)


MISSING = Cell()
INAPPLICABLE = Cell((GAP,))


def numbering(*first: Key) -> defaultdict[Key, int]:
    """A mapping that gives each new key the next whole number."""
    return defaultdict(count(len(first)).__next__, {key: i for i, key in enumerate(first)})


def cell_of(states: Iterable[str], weights: Collection[float] = ()) -> Cell:
    """A cell in its one canonical form, so that equal observations compare equal."""
    if not weights:
        return Cell(in_state_order(set(states)))
    by_state = dict(zip(states, weights, strict=True))
    ordered = in_state_order(by_state)
    return Cell(ordered, tuple(by_state[state] for state in ordered))


def in_state_order(states: Collection[str]) -> tuple[str, ...]:
    """Numbers by value, then words alphabetically."""
    if len(states) < 2:
        return tuple(states)
    return tuple(sorted(states, key=lambda s: (_value(s), s.casefold(), s)))


def _value(state: str) -> float:
    return float(state) if NUMBER.fullmatch(state) else math.inf


def state_name(value: Any) -> str:
    """A state's name, without padding, and with one spelling for each number: 1.0 is "1"."""
    text = " ".join(unicodedata.normalize("NFC", str(value).translate(INVISIBLE)).split())
    if text.isdecimal():
        text = unicodedata.normalize("NFKC", text)  # Full-width digits.
    if text in GAP_SPELLINGS:
        return GAP
    # "01" stays as it is, since it may be a combination of two traits.
    if not NUMBER.fullmatch(text) or ZERO_PADDED.fullmatch(text):
        return text
    digits = f"{Decimal(text) + 0:f}"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def cell_text(value: Any) -> str:
    """A Python value as it would stand in a table."""
    if isinstance(value, set | frozenset | list | tuple):
        return "&".join(map(cell_text, value))
    return "" if value is None else str(value)


def parse_cell(text: str, one_digit_states: bool = True) -> Cell:
    """The meaning of a cell. `one_digit_states` says that (12) is 1 or 2, and not twelve."""
    if TIDY_NUMBER.fullmatch(text):
        return Cell((text,))
    text = " ".join(text.translate(INVISIBLE).split())
    if text.casefold() in MISSING_WORDS:
        return MISSING
    parts = [part for part in _alternatives(text, one_digit_states) if part.strip()]
    if any(part.strip().casefold() in MISSING_WORDS for part in parts):
        return MISSING
    weighted = [found for part in parts if (found := WEIGHTED.fullmatch(part.strip()))]
    if parts and len(weighted) == len(parts):
        return _weighted_cell(text, weighted)
    return cell_of(map(state_name, parts))


def _alternatives(text: str, one_digit_states: bool) -> list[str]:
    if bracketed := BRACKETED.fullmatch(text):
        inside = bracketed[bracketed.lastindex or 0].strip()
        if one_digit_states and re.fullmatch(r"[0-9?-]+", inside):
            return list(inside)
        parts = EITHER_IN_BRACKETS.split(inside)
        return parts if len(parts) > 1 else inside.split()
    if text.startswith("#"):  # A spreadsheet's #DIV/0! is one value.
        return [text]
    return text.split() if SPACED_INTEGERS.fullmatch(text) else EITHER.split(text)


def _weighted_cell(text: str, parts: list[re.Match[str]]) -> Cell:
    weights = [float(part[2]) for part in parts]
    states = [state_name(part[1]) for part in parts]
    if not 0 < sum(weights) < math.inf or len(set(states)) < len(states):
        raise InputError(
            f"The cell {quoted(text)} must give each state one finite weight, not all zero."
        )
    return cell_of(states, weights)


def respellings(uses: Mapping[str, int], declared: Collection[str] = ()) -> dict[str, str]:
    """For each stray spelling of a word, the declared or else the commonest one."""
    words = [state for state in uses if state.upper() != state.lower() and state not in declared]
    usual: dict[str, str] = {}
    for word in [*declared, *sorted(words, key=lambda word: (-uses[word], word.swapcase()))]:
        usual.setdefault(_spelling_key(word), word)
    return {word: usual[key] for word in words if usual[key := _spelling_key(word)] != word}


def _spelling_key(word: str) -> str:
    plain = unicodedata.normalize("NFKC", word).removesuffix(".")
    return plain.replace("_", "").replace(" ", "").casefold()
