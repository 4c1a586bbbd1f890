"""Characters from a table."""

from dataclasses import replace

import numpy as np

from phylojax.data import Characters, limits
from phylojax.data.columns import parse_columns, unique_names
from phylojax.data.names import counted, listing, note, quoted
from phylojax.errors import InputError
from phylojax.io.grid import EMPTY, Grid
from phylojax.io.layout import headers_and_rows, is_names, is_row_numbers, is_taxon_header
from phylojax.io.table_writer import unguarded

# What R and pandas call a column of row numbers.
ROW_NUMBER_HEADERS = ("", "#", "X", "...1", "Unnamed: 0", "index")


def read(grid: Grid, header: bool | None, taxon_column: str | None) -> Characters:
    """The characters in a grid, whose first column names the taxa unless another clearly does."""
    if len(grid.filled_columns()) < 2:
        raise _not_a_table()
    headers, grid = headers_and_rows(grid, header)
    if grid.is_spaced and len(headers) <= 2:
        grid = _with_listed_states(grid)
    _require_even_rows(grid, headers)
    headers += [""] * (grid.entries.shape[1] - len(headers))
    used = sorted({*grid.filled_columns(), *(index for index, name in enumerate(headers) if name)})
    if len(used) < 2:
        raise _not_a_table()
    taxon_index, used = _split_columns(grid, headers, used, taxon_column)
    limits.require_matrix_size(len(grid), len(used))
    if (nameless := grid.entries[:, taxon_index] == EMPTY).any():
        raise grid.error(int(np.argmax(nameless)), taxon_index, "This row has no taxon name.")
    texts = [unguarded(text) if text[:1] == "'" else text for text in grid.texts]
    taxa = tuple(replace(grid, texts=texts).column(taxon_index))
    names = unique_names([unguarded(headers[index]) for index in used])
    return Characters(taxa, *parse_columns(names, texts, grid.entries[:, used]))


def _not_a_table() -> InputError:
    return InputError(
        "line 1, column 1: Expected a table with a column of taxa and at least one of states, "
        "separated by commas, tabs, semicolons or spaces."
    )


def _with_listed_states(grid: Grid) -> Grid:
    """Read `taxon 0 1` among rows such as `taxon 0` as one ambiguous cell, as RevBayes' are."""
    longer = np.flatnonzero(grid.widths > 2).tolist()
    if not 0 < 2 * len(longer) < len(grid):
        return grid
    rows = [grid.row(row)[: grid.widths[row]] for row in longer]
    if not all(field.isdigit() for row in rows for field in row[1:]):
        return grid
    taxa = listing([row[0] for row in rows])
    note(f"The rows for {taxa} list several states. Each is read as one ambiguous cell.")
    entries = grid.entries[:, :2].astype(np.int64)
    entries[longer, 1] = len(grid.texts) + np.arange(len(longer))
    texts = grid.texts + ["&".join(row[1:]) for row in rows]
    return replace(grid, texts=texts, entries=entries, widths=np.minimum(grid.widths, 2))


def _require_even_rows(grid: Grid, headers: list[str]) -> None:
    """A row of another length may have its cells in the wrong columns. Sheets have no such risk."""
    if not grid.separator or len(grid) == 0:
        return
    width = len(headers) or int(np.median(grid.widths) + 0.5)
    named = [index for index, name in enumerate(headers) if name]
    needed = min(width, 1 + max([*grid.filled_columns(), *named]))
    is_uneven = grid.entries[:, width:].any(axis=1) | (grid.widths < needed)
    if not is_uneven.any():
        return
    row = int(np.argmax(is_uneven))
    found = int(grid.widths[row])
    if found > width:
        remedy = "Put quotes around a name or cell that contains the separator"
    else:
        remedy = "Write ? for a missing cell"
        remedy += ", and check that the file is not truncated" if row == len(grid) - 1 else ""
    fault = f"The row for {quoted(grid.row(row)[0])} has {counted(found, 'field')}, not {width}"
    raise grid.error(row, min(found, width), f"{fault}. {remedy}.")


def _split_columns(
    grid: Grid, headers: list[str], used: list[int], requested: str | None
) -> tuple[int, list[int]]:
    """The column of taxon names, and the columns of characters."""
    first, *others = used
    may_be_numbers = any(headers) and headers[first] in ROW_NUMBER_HEADERS
    is_numbered = may_be_numbers and len(others) > 1 and is_row_numbers(grid, first)
    headed = next((index for index in used if is_taxon_header(headers[index])), first)
    if requested is not None:
        if not requested or requested not in headers:
            raise InputError(f"There is no column {quoted(requested)} in {listing(headers, 30)}.")
        chosen = headers.index(requested)
    elif headed != first and (is_numbered or (headers[first] and is_names(grid, headed))):
        note(f"The taxa are taken from the column {quoted(headers[headed])}.")
        chosen = headed
    elif is_numbered and is_names(grid, others[0]):
        note(f"The first column numbers the rows, so the taxa are {quoted(headers[others[0]])}.")
        chosen = others[0]
    else:
        chosen = first
    return chosen, [index for index in (others if is_numbered else used) if index != chosen]
