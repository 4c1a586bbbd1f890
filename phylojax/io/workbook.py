"""Excel workbooks."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any
from zipfile import ZipFile

from phylojax.data import limits
from phylojax.data.cells import cell_text
from phylojax.data.names import listing, note, quoted
from phylojax.errors import InputError, InputWarning
from phylojax.io.grid import Grid, NumberedRows, grid_of

# Cells that look filled on screen but hold no value.
HOLLOW_CELLS = {
    rb"<mergeCell ref=\"[A-Z]++(\d++):[A-Z]++(?!\1\")": (
        "The workbook has cells merged across rows. Only the first holds the value; "
        "the others are read as missing."
    ),
    rb"</f>(?:<v\s*/>|<v></v>|</c>)": (
        "The workbook has formulas without a stored result, which are read as missing. "
        "Open and save it to calculate them."
    ),
}


def sheet_grid(content: bytes, sheet: str | None) -> Grid:
    """The named sheet, or else the first that holds a table."""
    import openpyxl

    with _library_faults():
        _examine(content)
        workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        with closing(workbook):
            sheets = {each.title: each for each in workbook.worksheets}
            if sheet is not None and sheet not in sheets:
                raise InputError(f"There is no sheet {quoted(sheet)}, only {listing(sheets)}.")
            for title in sheets if sheet is None else [sheet]:
                grid = grid_of(_rows(sheets[title]), limits.MAX_WORKBOOK_CELLS)
                if len(grid) > 1 and len(grid.filled_columns()) > 1:
                    break
    if sheet is None and len(sheets) > 1:
        note(f"Read the sheet {quoted(title)} of {listing(sheets)}. In Python, choose with sheet=.")
    return grid


def _examine(content: bytes) -> None:
    with ZipFile(io.BytesIO(content)) as archive:
        size = sum(member.file_size for member in archive.infolist())
        limits.require_modest_expansion(size, len(content))
        limits.require_within(size, limits.MAX_TEXT_BYTES, "bytes after decompression")
        for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
            markup = archive.read(name)
            for pattern, remark in HOLLOW_CELLS.items():
                if re.search(pattern, markup):
                    note(remark)


def _rows(sheet: Any) -> NumberedRows:
    sheet.reset_dimensions()  # Some programs store a size that would cut the table short.
    for line, values in enumerate(sheet.values, start=1):
        yield line, [*map(cell_text, values)]


@contextmanager
def _library_faults() -> Iterator[None]:
    """openpyxl has no one error for a damaged file, and warns about formatting that it drops."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")
            yield
    except (InputError, InputWarning, MemoryError):
        raise
    except Exception as error:
        raise InputError(
            f"This is not an .xlsx workbook, or it is truncated or damaged ({error!r}). "
            "Save it again as .xlsx or CSV."
        ) from None
