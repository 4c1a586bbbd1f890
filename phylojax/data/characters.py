"""Discrete characters scored for a set of taxa."""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from phylojax.data import limits
from phylojax.data.cells import (
    GAP,
    MISSING,
    NUMBER,
    ZERO_PADDED,
    Cell,
    cell_of,
    cell_text,
    in_state_order,
    numbering,
    parse_cell,
    respellings,
    state_name,
)
from phylojax.data.names import abridged, counted, listing, note, quoted, repeated, suggestion
from phylojax.data.tree import read_only
from phylojax.errors import InputError

COLUMNS_AT_ONCE = 64


class Column(NamedTuple):
    """What is known about one character, apart from its cells."""

    name: str
    declared_states: tuple[str, ...] = ()
    state_labels: tuple[tuple[str, str], ...] = ()
    ordered: bool = False
    datatype: str = "standard"
    sets: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Characters:
    """An immutable matrix of taxa by characters. Read one, or use a `from_...` constructor.

    Attributes:
        taxa: the rows' names. One may be repeated; `match` merges or reports such rows.
        columns: each character's name, declared states, state labels, ordering and sets.
        cells: the distinct observations. The first is always the missing one.
        codes: taxa x characters, the index of each observation in `cells`.
    """

    taxa: tuple[str, ...]
    columns: tuple[Column, ...]
    cells: tuple[Cell, ...]
    codes: np.ndarray

    def __post_init__(self) -> None:
        if self.codes.shape != (len(self.taxa), len(self.columns)):
            raise InputError(
                f"There are {len(self.taxa)} taxa and {len(self.columns)} characters, "
                f"but the values have shape {self.codes.shape}."
            )
        if self.codes.size == 0:
            raise InputError("At least one taxon and one character are needed.")
        if duplicates := repeated(self.names):
            raise InputError(f"Several characters are named {listing(duplicates)}.")
        object.__setattr__(self, "codes", read_only(self.codes, code_type(len(self.cells))))

    @classmethod
    def from_mapping(
        cls, cells: Mapping[Any, Any], name: str = "trait", states: Iterable[Any] | None = None
    ) -> "Characters":
        """One character from `{taxon: cell}`, with cells as in a table: 0, "0&1", "?", None."""
        return _from_values(cells, [name], list(cells.values()), states)

    @classmethod
    def from_probabilities(
        cls,
        taxa: Iterable[str],
        probabilities: ArrayLike,
        states: Iterable[Any],
        name: str = "trait",
    ) -> "Characters":
        """One character from each taxon's likelihood in each state. Rows are not rescaled."""
        taxa, declared = tuple(map(str, taxa)), _checked_states(states)
        weights = np.asarray(probabilities, dtype=np.float64)
        if weights.shape != (len(taxa), len(declared)):
            raise InputError(
                f"The probabilities must have shape {len(taxa), len(declared)}, a row for each "
                f"taxon and a column for each state, not {weights.shape}."
            )
        usable = (np.isfinite(weights) & (weights >= 0)).all(axis=1) & weights.any(axis=1)
        if not usable.all():
            faulty = listing([taxa[row] for row in np.flatnonzero(~usable)])
            raise InputError(
                f"The probabilities of {faulty} must be finite, non-negative and not all zero."
            )
        ordered = in_state_order(declared)
        rows = weights[:, [declared.index(state) for state in ordered]].tolist()
        cells = numbering(MISSING)
        codes = np.array([cells[_weighted(ordered, row)] for row in rows])
        return cls(taxa, (Column(name, declared),), tuple(cells), codes[:, None])

    @classmethod
    def from_codes(
        cls,
        taxa: Iterable[str],
        codes: ArrayLike,
        states: Iterable[Any],
        names: Iterable[str] | None = None,
    ) -> "Characters":
        """Characters from a taxa x characters array of positions in `states`."""
        declared, positions = _checked_states(states), np.asarray(codes)
        if positions.ndim != 2 or positions.dtype.kind not in "iub":
            raise InputError("The codes must be whole numbers, in an array of taxa x characters.")
        if positions.size and not 0 <= positions.min() <= positions.max() < len(declared):
            raise InputError(f"The codes must lie between 0 and {len(declared) - 1}.")
        cells = (MISSING, *(Cell((state,)) for state in declared))
        shifted = positions.astype(code_type(len(cells)))
        shifted += 1
        names = map(default_name, range(positions.shape[1])) if names is None else names
        columns = tuple(Column(name, declared) for name in names)
        return cls(tuple(map(str, taxa)), columns, cells, shifted)

    def __repr__(self) -> str:
        taxa = counted(len(self.taxa), "taxon", "taxa")
        characters = counted(self.num_characters, "character")
        return f"<Characters: {taxa}, {characters} ({listing(self.names, most=4)})>"

    def __getitem__(self, names: str | Iterable[str]) -> "Characters":
        """The named character, or characters."""
        several = isinstance(names, Iterable) and not isinstance(names, str)
        positions = [self._position(name) for name in (names if several else [names])]
        columns = tuple(self.columns[position] for position in positions)
        return replace(self, columns=columns, codes=self.codes[:, positions])

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @property
    def num_characters(self) -> int:
        return len(self.columns)

    @cached_property
    def states(self) -> tuple[tuple[str, ...], ...]:
        """Each character's states: those declared, or else those seen, numbers in numeric order."""
        if all(column.declared_states for column in self.columns):
            return tuple(column.declared_states for column in self.columns)
        return tuple(
            column.declared_states or self._states_in(codes)
            for column, (codes, _) in zip(self.columns, tally(self.codes), strict=True)
        )

    @cached_property
    def character_sets(self) -> Mapping[str, tuple[str, ...]]:
        """The names of the characters in each set that the file defined."""
        members: dict[str, list[str]] = {}
        for column in self.columns:
            for name in column.sets:
                members.setdefault(name, []).append(column.name)
        return {name: tuple(names) for name, names in members.items()}

    def with_states(self, states: Iterable[Any]) -> "Characters":
        """Declare every character's states and their order, unseen states included."""
        declared = _checked_states(states)
        self._require_among(declared)
        columns = tuple(column._replace(declared_states=declared) for column in self.columns)
        return replace(self, columns=columns)

    def encode(self, states: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
        """Tip likelihoods as `(table, codes)`: `table[codes[taxon, character]]` spans `states`.

        Row 0 of the table is all ones. Inapplicable counts as missing unless "-" is in `states`.
        """
        declared = _checked_states(states)
        self._require_among(declared)
        position = {state: index for index, state in enumerate(declared)}
        known = [code for code in self._used if code and self.cells[code].states]
        if GAP not in position:
            self._note_partly_inapplicable()
            known = [code for code in known if GAP not in self.cells[code].states]
        table = np.zeros((len(known) + 1, len(declared)))
        table[0] = 1.0
        for row, code in enumerate(known, start=1):
            allowed, weights = self.cells[code]
            table[row, [position[state] for state in allowed]] = weights or 1.0
        rows = np.zeros(len(self.cells), code_type(len(table)))
        rows[known] = np.arange(1, len(table))
        return table, rows[self.codes]

    def require_discrete(self) -> None:
        """Refuse a character whose undeclared states look like measurements or are unclear."""
        for index, (column, states) in enumerate(zip(self.columns, self.states, strict=True)):
            if not column.declared_states and (doubt := self.doubt_about(index)):
                raise InputError(
                    f"{quoted(column.name)} {doubt}. Its values are {listing(states, most=6)}. "
                    "If they really are its states, declare them with with_states()."
                )

    def doubt_about(self, index: int) -> str:
        """Why a character's values should not be taken for states, or "" if they can be."""
        states = self.states[index]
        numbers = [state for state in states if NUMBER.fullmatch(state)]
        fractional = any("." in number for number in numbers) and len(numbers) > 4
        mostly_unique = len(states) > 20 and 2 * len(states) > np.count_nonzero(
            self.codes[:, index]
        )
        if fractional or mostly_unique or len(states) > 200:
            return (
                f"has {len(states):,} different values, so it looks like measurements or "
                "labels, not a discrete trait: choose another column, or bin the values"
            )
        if any(re.fullmatch(r"[0-9]+(?:[,;] ?[0-9]+)+", state) for state in states):
            return "has values like 0,1 that may be a decimal or two states: write 0.1 or 0&1"
        if any(map(ZERO_PADDED.fullmatch, numbers)) and any(len(n) == 1 for n in numbers):
            return "has values like 01 that may be a number or two states: write 1 or 0&1"
        return ""

    @cached_property
    def _used(self) -> list[int]:
        used = np.zeros(len(self.cells), dtype=bool)
        used[self.codes] = True
        return np.flatnonzero(used).tolist()

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    def _position(self, name: Any) -> int:
        if name not in self._positions:
            raise InputError(
                f"There is no character named {quoted(name) if isinstance(name, str) else name}."
                f"{suggestion(str(name), self.names)} The characters are {listing(self.names, 30)}."
            )
        return self._positions[name]

    def _states_in(self, codes: Iterable[int]) -> tuple[str, ...]:
        return in_state_order({s for code in codes for s in self.cells[code].states} - {GAP})

    def _taxa_with(self, codes: list[int]) -> str:
        chosen = np.zeros(len(self.cells), dtype=bool)
        chosen[codes] = True
        return listing([self.taxa[row] for row in np.flatnonzero(chosen[self.codes].any(axis=1))])

    def _require_among(self, states: tuple[str, ...]) -> None:
        allowed = set(states)
        strays = [state for state in self._states_in(self._used) if state not in allowed]
        if strays:
            found = (
                f"{quoted(state)} (in "
                f"{self._taxa_with([c for c in self._used if state in self.cells[c].states])})"
                for state in strays
            )
            raise InputError(
                f"The data have the state {abridged(found, len(strays), most=3)}, "
                f"but the states are {listing(states)}. Add it to them, or correct the data."
            )

    def _note_partly_inapplicable(self) -> None:
        partly = [
            code
            for code in self._used
            if GAP in self.cells[code].states and len(self.cells[code].states) > 1
        ]
        if partly:
            note(
                f"Cells of {self._taxa_with(partly)} allow a state or a gap. "
                "Gaps count as missing, so those cells became unknown."
            )


def as_characters(data: Any) -> Characters:
    """Characters from Characters, `{taxon: cell}`, or a pandas Series or DataFrame."""
    if isinstance(data, Characters):
        return data
    if isinstance(data, Mapping):
        return Characters.from_mapping(data)
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.Series):
        data = data.to_frame("trait" if data.name is None else data.name)
    if pandas and isinstance(data, pandas.DataFrame):
        if isinstance(data.index, pandas.RangeIndex) and data.shape[1] > 1:
            data = data.set_index(data.columns[0])
        values = data.astype(object).where(data.notna(), None).to_numpy().ravel().tolist()
        return _from_values(data.index, list(map(str, data.columns)), values)
    raise InputError(
        "Characters must be a Characters, a dict of taxon to state, or a pandas Series or "
        f"DataFrame, not {type(data).__name__}. Read a file with read_characters()."
    )


def from_texts(
    taxa: Iterable[str],
    names: Sequence[str],
    texts: Sequence[str],
    entries: np.ndarray,
    declared: tuple[str, ...] = (),
) -> Characters:
    """Characters from a table whose `entries` (taxa x characters) index its distinct `texts`."""
    cells = numbering(MISSING)
    parsed: dict[int, Cell] = {}
    columns, merged = [], {}
    codes = np.empty(entries.shape[::-1], code_type(len(texts) + 1))
    recode = np.zeros(len(texts), np.int32)
    for index, (present, counts) in enumerate(tally(entries)):
        parsed.update({entry: parse_cell(texts[entry]) for entry in present if entry not in parsed})
        uses: Counter[str] = Counter()
        for entry, count in zip(present, counts, strict=True):
            uses.update(dict.fromkeys(parsed[entry].states, count))
        usual = respellings(uses, declared)
        merged.update(usual)
        recode[present] = [cells[parsed[e].renamed(usual) if usual else parsed[e]] for e in present]
        codes = codes.astype(np.promote_types(codes.dtype, code_type(len(cells))), copy=False)
        codes[index] = recode[entries[:, index]]
        is_signs = GAP in uses and "+" in uses  # "-" beside "+" is absence, not a gap.
        columns.append(Column(names[index], declared or (in_state_order(uses) if is_signs else ())))
    if merged:
        changes = (f"{quoted(stray)} as {quoted(state)}" for stray, state in merged.items())
        note(f"States differ only in case or spacing; read {abridged(changes, len(merged))}.")
    return Characters(tuple(taxa), tuple(columns), tuple(cells), codes.T)


def tally(codes: np.ndarray) -> Iterator[tuple[list[int], list[int]]]:
    """For each column, its distinct values and how often each occurs."""
    for start in range(0, codes.shape[1], COLUMNS_AT_ONCE):
        for column in np.ascontiguousarray(codes[:, start : start + COLUMNS_AT_ONCE].T):
            if column.itemsize == 1:
                counts = np.bincount(column)
                present = np.flatnonzero(counts)
                yield present.tolist(), counts[present].tolist()
            else:
                present, counts = np.unique(column, return_counts=True)
                yield present.tolist(), counts.tolist()


def code_type(num_values: int) -> np.dtype:
    return np.min_scalar_type(max(num_values - 1, 0))


def default_name(index: int) -> str:
    return f"char{index + 1}"


def _from_values(
    taxa: Iterable[Any], names: list[str], values: list[Any], states: Iterable[Any] | None = None
) -> Characters:
    if not values:
        raise InputError("At least one taxon and one character are needed.")
    texts: dict[str, int] = numbering()
    entries = np.array([texts[cell_text(value)] for value in values]).reshape(-1, len(names))
    declared = () if states is None else _checked_states(states)
    characters = from_texts(map(str, taxa), names, list(texts), entries, declared)
    return characters.with_states(declared) if declared else characters


def _checked_states(states: Iterable[Any]) -> tuple[str, ...]:
    names = tuple(map(state_name, states))
    limits.require_within(len(names), limits.MAX_STATES, "states")
    if not names or "" in names:
        raise InputError("At least one state is needed, and each needs a name.")
    if duplicates := repeated(names):
        raise InputError(f"The states list {listing(duplicates)} more than once.")
    return names


def _weighted(states: tuple[str, ...], weights: list[float]) -> Cell:
    if all(weight in (0, 1) for weight in weights):
        return cell_of(state for state, weight in zip(states, weights, strict=True) if weight)
    return Cell(states, tuple(weights))
