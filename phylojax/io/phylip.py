"""PHYLIP matrices: sequential or interleaved, with names of any length or of exactly ten."""

import re
from itertools import cycle, islice

from phylojax.data import Characters
from phylojax.data.names import taxon_key
from phylojax.io.matrix import NAME, NAMED_LINE, SymbolMatrix
from phylojax.io.syntax import Passage, unquoted

HEADER = re.compile(r"\s*+(\d{1,18})\d*+\s++(\d{1,18})\d*+([^\n]*+)")
LINE = re.compile(r"(?m)^[^\S\n]*+\S[^\n]*+")
RELAXED_NAME = rf"\s*+({NAME})"
STRICT_NAME = r"(?>[^\S\n]*+\n)*+([^\n]{10})"


def read(text: str) -> Characters:
    header = HEADER.match(text)
    assert header, "the format was identified by its header"
    body, shape = Passage(text).after(header.end()), (int(header[1]), int(header[2]))
    flags = header[3].upper().split()
    attempts = []
    for name in RELAXED_NAME, STRICT_NAME:
        layouts = [] if "S" in flags else [_interleaved(body, shape, name)]
        if not layouts or not ("I" in flags or _has_one_line_a_row(layouts[0])):
            layouts.append(SymbolMatrix(body, *shape).read_wrapped_rows(body.text, name))
        if fitting := [matrix for matrix in layouts if matrix.size_error() is None]:
            return _only_reading(fitting)
        attempts += layouts
    furthest = max(attempts, key=lambda m: sum(row.length == shape[1] for row in m.rows))
    return _decoded(furthest)


def _interleaved(body: Passage, shape: tuple[int, int], name: str) -> SymbolMatrix:
    matrix, lines = SymbolMatrix(body, *shape), LINE.finditer(body.text)
    named = re.compile(rf"{name}(.*)")
    for line in islice(lines, shape[0]):
        found = named.match(line[0])
        taxon, cells = found.groups() if found else (line[0], "")
        matrix.extend(matrix.start_row(unquoted(taxon.strip()), line.start()), cells)
    for line, row in zip(lines, cycle(matrix.rows), strict=False):
        found = NAMED_LINE.search(line[0])
        repeats_name = found and taxon_key(found[1]) == taxon_key(row.taxon) and found[2].strip()
        matrix.extend(row, found[2] if found and repeats_name else line[0])
    return matrix


def _has_one_line_a_row(matrix: SymbolMatrix) -> bool:
    return matrix.size_error() is None and len(matrix.rows[0].pieces) == 1


def _only_reading(fitting: list[SymbolMatrix]) -> Characters:
    if fitting[0].texts() != fitting[-1].texts():
        raise fitting[0].source.error(
            "The matrix can be read as interleaved or as sequential. Add I or S to its first line."
        )
    return _decoded(fitting[0])


def _decoded(matrix: SymbolMatrix) -> Characters:
    return matrix.characters([(slice(None), matrix.guess_alphabet())], match_symbol=".")
