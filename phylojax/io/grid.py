"""Delimited text and Excel sheets as a grid of texts, before any row or column has a meaning."""

import csv
import io
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from phylojax.data import limits
from phylojax.data.cells import numbering
from phylojax.data.columns import code_type
from phylojax.errors import InputError
from phylojax.io.matrix import SET
from phylojax.io.syntax import Passage

EMPTY = 0
SAMPLED_LINES, SAMPLED_LENGTH = 200, 2000
SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[^\w\n]*+(?=\n)', re.IGNORECASE)
DATA_LINE = re.compile(r"(?m)^[^\S\n]*+[^\s#][^\n]*+")
ENCLOSED = re.compile(rf'"[^"]*+"|{SET}')
SPACED_FIELD = re.compile(rf""""((?>[^"]|"")*+)"(?!\S)|'([^']*+)'(?!\S)|((?>{SET}|\S)++)""")

NumberedRows = Iterable[tuple[int, Sequence[str]]]


@dataclass(frozen=True)
class Grid:
    """Rows that are not blank, padded to one width.

    Attributes:
        texts: the distinct texts. Entry 0 is the empty one, and stands for any blank.
        entries: rows x columns, indices into `texts`.
        widths: how many fields each row had in the file.
        lines: each row's line in the file.
        separator: what parts the fields: " " for any run of spaces, and "" in a sheet.
    """

    texts: list[str]
    entries: np.ndarray
    widths: np.ndarray
    lines: np.ndarray
    separator: str

    @property
    def is_spaced(self) -> bool:
        return self.separator == " "

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, rows: slice | np.ndarray) -> "Grid":
        return replace(
            self, entries=self.entries[rows], widths=self.widths[rows], lines=self.lines[rows]
        )

    def row(self, index: int) -> list[str]:
        return [self.texts[entry].strip() for entry in self.entries[index].tolist()]

    def column(self, index: int) -> list[str]:
        return list(map(self.texts.__getitem__, self.entries[:, index].tolist()))

    def filled_columns(self) -> list[int]:
        return np.flatnonzero(self.entries.any(axis=0)).tolist()

    def error(self, row: int, column: int, message: str) -> InputError:
        return InputError(f"line {self.lines[row]}, column {column + 1}: {message}")


def grid_of(rows: NumberedRows, max_cells: int, separator: str = "") -> Grid:
    numbers = numbering("")
    number_of, flat, row_widths, lines = numbers.__getitem__, array("I"), array("I"), array("I")
    widest = 0
    for line, row in rows:
        flat.extend(map(number_of, row))
        row_widths.append(len(row))
        lines.append(line)
        if len(row) > widest or not line % 256:
            widest = max(widest, len(row))
            limits.require_within(widest * len(lines), max_cells, "cells")
    texts, widths = list(numbers), np.asarray(row_widths, dtype=np.int64)
    entries = np.zeros((len(widths), widest), code_type(len(texts)))
    entries[np.arange(widest) < widths[:, None]] = np.asarray(flat)
    entries[np.fromiter(map(str.isspace, texts), bool, len(texts))[entries]] = EMPTY
    grid = Grid(texts, entries, widths, np.asarray(lines, dtype=np.int64), separator)
    is_filled = np.asarray(entries.any(axis=1))
    return grid if is_filled.all() else grid[is_filled]


def text_grid(text: str) -> Grid:
    num_lines = text.count("\n") + 1
    limits.require_within(num_lines - 2, limits.MAX_TAXA, "rows")
    text = text.rstrip("\0\x1a")
    if declared := SEPARATOR_LINE.match(text):
        separator, text = declared[1], text[declared.end() :]
    else:
        separator = _separator(text)
    num_separators = text.count(separator)
    limits.require_within(num_separators, limits.MAX_CELLS, "cells")
    limits.require_within(num_separators // num_lines, limits.MAX_CHARACTERS, "characters")
    rows = _spaced_rows(text) if separator == " " else _delimited_rows(text, separator)
    return grid_of(rows, limits.MAX_CELLS, separator)


def _separator(text: str) -> str:
    """The separator that most of the first lines have outside quotes and brackets."""
    sample = (line[0][:SAMPLED_LENGTH] for line in islice(DATA_LINE.finditer(text), SAMPLED_LINES))
    lines = [ENCLOSED.sub("x", line).strip(" ") for line in sample]
    reach = {mark: sum(mark in line for line in lines) for mark in "\t;, |"}
    if _is_lined_up_by_eye(lines) and not reach[";"] and not reach[","]:
        return " "
    best = max("\t;,", key=reach.__getitem__)
    if reach[best] and (2 * reach[best] >= len(lines) or best in lines[-1]):
        return best
    is_padded = all(re.search(r"\s\||\|\s", line) for line in lines[-2:])
    return "|" if reach["|"] > reach[" "] or (reach["|"] and is_padded) else " "


def _is_lined_up_by_eye(lines: list[str]) -> bool:
    """Whether the lines have equally many words, but unequal numbers of tabs."""
    words, tabs = {len(line.split()) for line in lines}, {line.count("\t") for line in lines}
    return len(words) == 1 < len(tabs)


def _lines(text: str) -> Iterator[str]:
    """The lines with their ends, a block at a time: StringIO takes four bytes a character."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + 2**20) + 1 or len(text)
        yield from io.StringIO(text[start:end])
        start = end


def _delimited_rows(text: str, separator: str) -> NumberedRows:
    if '" ' in text:  # The csv module allows no padding after a closing quote.
        padded = rf'("(?>[^"]++|"")*+")(?: ++(?={re.escape(separator)}|\n|\Z))?'
        text = re.sub(padded, r"\1", text)
    reader = csv.reader(_lines(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise Passage("", line).error(
            f"A quotation mark in this row is stray or never closed, or the file is truncated "
            f"({error})."
        ) from None


def _spaced_rows(text: str) -> NumberedRows:
    is_plain = not re.search(r"""["'({\[]""", text)
    for line, content in enumerate(_lines(text), start=1):
        if is_plain:
            yield line, content.split()
        else:
            fields = SPACED_FIELD.findall(content)
            yield (
                line,
                [double.replace('""', '"') + single + bare for double, single, bare in fields],
            )
