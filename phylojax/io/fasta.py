"""FASTA files: aligned sequences, or ChromEvol's chromosome counts."""

import re

import numpy as np

from phylojax.data import Characters, limits
from phylojax.data.cells import numbering
from phylojax.data.columns import parse_columns
from phylojax.data.names import note, quoted
from phylojax.io.matrix import SymbolMatrix
from phylojax.io.syntax import Passage

RECORD = re.compile(r">([^\n]*+)((?>\n(?![^\S\n]*+>)[^\n]*+)*+)")
COMMENT_LINE = re.compile(r"(?m)^;.*")
ONE_COUNT = r"(?:0|[1-9][0-9]{0,2})(?:\.0*)?(?:=[0-9.eE+-]++)?"
COUNTS = re.compile(rf"{ONE_COUNT}(?>_{ONE_COUNT})*+")
UNKNOWN_COUNTS = ("X", "x", "?", "NA")


def read(text: str) -> Characters:
    limits.require_within(text.count("\n>"), limits.MAX_TAXA, "taxa")
    source = Passage(text)
    records = []
    for found in RECORD.finditer(text):
        name, value = found[1].strip(), COMMENT_LINE.sub("", found[2]).strip()
        if not name:
            raise source.error("There is no name after this '>'.", found.start())
        if not value:
            message = f"There is nothing under {quoted(name)}: the file may be truncated."
            raise source.error(message, found.start())
        records.append((name, value, found.start()))
    values = [value for _, value, _ in records]
    if _are_counts(values):
        return _counts(tuple(name for name, _, _ in records), values)
    matrix = SymbolMatrix(source, len(records), 1)
    for name, value, offset in records:
        matrix.extend(matrix.start_row(name, offset), value)
    matrix.num_characters = matrix.rows[0].length
    return matrix.characters([(slice(None), matrix.guess_alphabet())])


def _are_counts(values: list[str]) -> bool:
    known = [value for value in values if value not in UNKNOWN_COUNTS]
    num_counts = sum(bool(COUNTS.fullmatch(value)) for value in known)
    if len(set(map(len, values))) > 1:
        return 2 * num_counts > len(known)
    if num_counts == len(known) > 0 and len(known[0]) > 1:
        note(f"Each record is read as one chromosome count, such as {quoted(known[0])}.")
    return num_counts == len(known)


def _counts(taxa: tuple[str, ...], values: list[str]) -> Characters:
    texts: dict[str, int] = numbering()
    entries = [texts["?" if v in UNKNOWN_COUNTS else v.replace("_", "&")] for v in values]
    return Characters(taxa, *parse_columns(["count"], list(texts), np.array(entries)[:, None]))
