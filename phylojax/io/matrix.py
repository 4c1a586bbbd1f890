"""Matrices with one symbol or bracketed set for each cell, as in NEXUS, TNT, PHYLIP and FASTA."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from phylojax.data import Characters, limits
from phylojax.data.cells import GAP, MISSING, Cell, numbering
from phylojax.data.columns import Column, code_type, default_name, unique_names
from phylojax.data.names import quoted, taxon_key
from phylojax.errors import InputError
from phylojax.io.alphabets import Alphabet, guess_alphabet
from phylojax.io.syntax import QUOTED, Passage, unquoted

SET = r"\([^(){}]{0,200}+\)|\{[^(){}]{0,200}+\}|\[[^\[\]]{0,200}+\]"
SETS = re.compile(SET)
NAME = rf"{QUOTED}|\S++"
NAMED_LINE = re.compile(rf"({NAME})([^\n]*+)")
# Each distinct set is packed into one private-use character, so a row's length counts its cells.
PACKED = range(0xF0000, 0x110000)
CELLS_AT_ONCE = 2**20
SAMPLED_CELLS = 100_000

Segment = tuple[slice, Alphabet]


@dataclass(slots=True)
class Row:
    taxon: str
    offset: int
    pieces: list[str] = field(default_factory=list)
    length: int = 0


class SymbolMatrix:
    """The rows of a matrix, gathered piece by piece."""

    def __init__(self, source: Passage, num_taxa: int | None, num_characters: int) -> None:
        limits.require_matrix_size(num_taxa or 1, num_characters)
        self.source, self.num_taxa, self.num_characters = source, num_taxa, num_characters
        self.rows: list[Row] = []
        self._packed: dict[str, str] = {}
        self._sets: dict[str, str] = {}

    def start_row(self, taxon: str, offset: int) -> Row:
        self.rows.append(Row(taxon, offset))
        limits.require_within(len(self.rows), limits.MAX_TAXA, "taxa")
        return self.rows[-1]

    def extend(self, row: Row, text: str) -> None:
        if "(" in text or "{" in text or "[" in text:
            text = SETS.sub(self._pack, text)
        row.pieces.append("".join(text.split()))
        row.length += len(row.pieces[-1])

    def read_named_lines(self, lines: Iterable[re.Match[str]]) -> "SymbolMatrix":
        """Take lines that each start with a name. A name seen before continues its row."""
        by_name: dict[str, Row] = {}
        for line in lines:
            name = unquoted(line[1])
            row = by_name.get(key := taxon_key(name))
            if row is None or row.length >= self.num_characters:
                row = by_name[key] = self.start_row(name, line.start())
            self.extend(row, line[2])
        return self

    def read_wrapped_rows(self, text: str, name: str = rf"\s*+({NAME})") -> "SymbolMatrix":
        """Take rows that run on over any number of lines, up to the first that does not fit."""
        cells = rf"(?>\s*+(?:{SET}|\S)){{{self.num_characters}}}+"
        whole_row, start = re.compile(rf"{name}({cells})(?!\S)"), 0
        while found := whole_row.match(text, start):
            self.extend(self.start_row(unquoted(found[1].strip()), found.start(1)), found[2])
            start = found.end()
        if rest := NAMED_LINE.search(text, start):
            self.start_row(rest[1], rest.start())
        return self

    def size_error(self) -> InputError | None:
        for row in self.rows:
            if row.length != self.num_characters:
                is_cut = row is self.rows[-1] and row.length < self.num_characters
                return self.source.error(
                    f"The row for {quoted(row.taxon)} has {row.length:,} characters, not "
                    f"{self.num_characters:,}{': the file may be truncated' if is_cut else ''}.",
                    row.offset,
                )
        if not self.rows or self.num_taxa not in (None, len(self.rows)):
            return self.source.error(
                f"The matrix has {len(self.rows):,} taxa, not the {self.num_taxa or 1:,} declared: "
                "the count is wrong, or the file is truncated."
            )
        return None

    def texts(self) -> list[str]:
        return ["".join(row.pieces) for row in self.rows]

    def transposed(self, taxa: Sequence[str]) -> "SymbolMatrix":
        other = SymbolMatrix(self.source, len(taxa), len(self.rows))
        other._sets = self._sets
        for taxon, cells in zip(taxa, zip(*self.texts(), strict=True), strict=True):
            other.extend(other.start_row(taxon, 0), "".join(cells))
        return other

    def guess_alphabet(self) -> Alphabet:
        step = len(self.rows) * self.num_characters // SAMPLED_CELLS + 1
        return guess_alphabet("".join(text[::step] for text in self.texts()))

    def characters(self, segments: Sequence[Segment], match_symbol: str = "") -> Characters:
        """Decode each span of columns by its alphabet. `match_symbol` repeats the first row."""
        if error := self.size_error():
            raise error
        limits.require_matrix_size(len(self.rows), self.num_characters)
        texts, cells = self.texts(), numbering(MISSING)
        codes = np.zeros((len(texts), self.num_characters), np.uint8)
        columns = [Column("")] * self.num_characters
        for span, alphabet in segments:
            for rows, points in _code_points(texts, span, match_symbol):
                recode = self._recoding(points, (rows, span), alphabet, cells)
                codes = codes.astype(recode.dtype, copy=False)
                codes[rows, span] = recode[points]
            indices = range(self.num_characters)[span]
            columns[span] = _columns(indices, alphabet, list(cells), codes[:, span])
        taxa = tuple(row.taxon for row in self.rows)
        return Characters(taxa, tuple(columns), tuple(cells), codes)

    def _recoding(
        self,
        points: np.ndarray,
        place: tuple[slice, slice],
        alphabet: Alphabet,
        cells: Mapping[Cell, int],
    ) -> np.ndarray:
        """An array that takes each code point present to its cell's code."""
        recode = np.bincount(points.ravel())
        for point in np.flatnonzero(recode).tolist():
            text = self._sets.get(chr(point), chr(point))
            if (cell := alphabet.cell(text)) is None:
                down, across = np.argwhere(points == point)[0]
                row, index = self.rows[place[0]][down], range(self.num_characters)[place[1]][across]
                raise self.source.error(
                    f"Character {index + 1} of {quoted(row.taxon)} is {quoted(text)}, which is "
                    f"not among the {alphabet.datatype} symbols {quoted(alphabet.label_order)}.",
                    row.offset,
                )
            recode[point] = cells[cell]
        return recode.astype(code_type(len(cells)))

    def _pack(self, found: re.Match[str]) -> str:
        if found[0] not in self._packed:
            limits.require_within(len(self._sets) + 1, len(PACKED), "different sets of states")
            self._packed[found[0]] = symbol = chr(PACKED[len(self._sets)])
            self._sets[symbol] = found[0]
        return self._packed[found[0]]


def read_named_rows(source: Passage, text: str, shape: tuple[int | None, int]) -> SymbolMatrix:
    """A matrix that is interleaved, or has a row on each line, or else has wrapped rows.

    `text` is the source's, with all that is not the matrix blanked or cut off at the end.
    """
    by_line = SymbolMatrix(source, *shape).read_named_lines(NAMED_LINE.finditer(text))
    if by_line.size_error() is None:
        return by_line
    wrapped = SymbolMatrix(source, *shape).read_wrapped_rows(text)
    if wrapped.size_error() is None:
        return wrapped
    # The reading that got further knows better where the fault is.
    return max(by_line, wrapped, key=lambda m: sum(row.length == shape[1] for row in m.rows))


def with_labels(
    characters: Characters,
    names: Mapping[int, str],
    labels: Mapping[int, Iterable[tuple[str, str]]],
) -> Characters:
    """Name the characters, and label their states, by their index."""
    if not names and not labels:
        return characters
    unique = unique_names([names.get(index, "") for index in range(characters.num_characters)])
    columns = (
        column._replace(name=unique[index], state_labels=tuple(labels.get(index, ())))
        for index, column in enumerate(characters.columns)
    )
    return replace(characters, columns=tuple(columns))


def _code_points(
    texts: list[str], span: slice, match_symbol: str
) -> Iterator[tuple[slice, np.ndarray]]:
    """Blocks of rows as arrays of code points."""

    def points(rows: slice) -> np.ndarray:
        joined = "".join(text[span] for text in texts[rows])
        return np.frombuffer(joined.encode("utf-32-le"), "<u4").reshape(len(texts[rows]), -1)

    first = points(slice(1))
    step = CELLS_AT_ONCE // first.size + 1
    for start in range(0, len(texts), step):
        block = points(rows := slice(start, start + step))
        yield rows, np.where(block == ord(match_symbol), first, block) if match_symbol else block


def _columns(
    indices: range, alphabet: Alphabet, cells: list[Cell], codes: np.ndarray
) -> list[Column]:
    """A column that uses added symbols, such as a coded indel among DNA, is a standard one."""
    states, datatype = alphabet.states, alphabet.datatype
    is_usual = np.array([{*states, GAP}.issuperset(cell.states) for cell in cells])
    return [
        Column(name, states, datatype=datatype) if usual else Column(name)
        for name, usual in zip(map(default_name, indices), is_usual[codes].all(0), strict=True)
    ]
