"""Reading characters, in whichever format the content shows."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from phylojax.data import Characters, limits
from phylojax.io import fasta, nexus_characters, phylip, table, tnt
from phylojax.io.files import FilePath, WrongContentError, gathered, reading, size_of
from phylojax.io.formats import identify
from phylojax.io.grid import Grid, text_grid


def read_characters(
    path: FilePath,
    *,
    header: bool | None = None,
    taxon_column: str | None = None,
    sheet: str | None = None,
) -> Characters:
    """The characters in a table (CSV, TSV, spaced text, xlsx), NEXUS, TNT, PHYLIP or FASTA file.

    The options are for tables, and are needed only where the content does not show the answer.

    Args:
        header: whether the first row names the columns.
        taxon_column: the header of the column that names the taxa.
        sheet: the name of a workbook's sheet.
    """
    with reading(path) as blocks:
        kind, content = identify(blocks)
        if kind == "newick":
            raise WrongContentError(
                "line 1, column 1: Expected characters, but found a tree. Swap the two files?"
            )
        if kind in ("nexus", "tnt"):
            return (nexus_characters if kind == "nexus" else tnt).read(content)
        limits.require_within(size_of(path), limits.MAX_TEXT_BYTES, "bytes in the matrix")
        if kind in ("xlsx", "table") or header is not None:
            return table.read(_grid(kind, content, sheet), header, taxon_column)
        return (fasta if kind == "fasta" else phylip).read("".join(gathered(content)))


@contextmanager
def read_grid(path: FilePath) -> Iterator[Grid]:
    """The cells of any table. An InputError inside gets the file's name."""
    with reading(path) as blocks:
        yield _grid(*identify(blocks), None)


def _grid(kind: str, content: Iterator[Any], sheet: str | None) -> Grid:
    if kind != "xlsx":
        return text_grid("".join(gathered(content)))
    from phylojax.io.workbook import sheet_grid

    return sheet_grid(b"".join(gathered(content)), sheet)
