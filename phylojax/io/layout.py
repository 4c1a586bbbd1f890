"""Telling a table's header and rows from the titles and notes around them."""

import re

import numpy as np

from phylojax.data.cells import GAP, NUMBER, parse_cell
from phylojax.data.names import counted, listing, note, quoted
from phylojax.io.grid import EMPTY, Grid

TAXON_WORDS = r"taxon|taxa|species|spp?|tips?|otus?|terminals?|binomial|genus ?sp(?:ecies)?"
TAXON_HEADER = re.compile(rf"(?:{TAXON_WORDS}) ?(?:names?|labels?)?|(?:scientific|latin) ?names?")
NAME_HEADER = re.compile(
    rf"{TAXON_HEADER.pattern}|(?:row ?)?names?|labels?|(?:\w+ )?id|samples?|strains?|languages?"
)
MOST_TITLES = 30
SAMPLED = 1000
SAMPLED_COLUMNS = 50


def headers_and_rows(grid: Grid, header: bool | None) -> tuple[list[str], Grid]:
    """The headers as far as the file gives them, and the rows of data."""
    grid = _without_comments(grid)
    if len(grid) > 1:
        start = 0 if _is_one_word_header(grid) else _first_table_row(grid)
        stop = _end_of_table(grid, start)
        _note_skipped(grid[:start], "above the table")
        _note_skipped(grid[stop:], "below the table")
        grid = grid[start:stop]
    if len(grid) == 0:
        return [], grid
    first, lacks_corner = grid.row(0), _lacks_corner(grid)
    if header is None:
        header, is_clear = (True, True) if lacks_corner else _has_header(grid)
        if not is_clear:
            role = "the header. If it is a taxon, add a header" if header else "a taxon's row"
            note(f"The first row, {listing(first, most=3)}, is read as {role}.")
    if not header:
        return [], grid
    rows = grid[1:]
    if (repeats := np.asarray((rows.entries == grid.entries[0]).all(axis=1))).any():
        _note_skipped(rows[repeats], "repeating the header")
        rows = rows[~repeats]
    if len(rows) == 0:
        raise grid.error(0, 0, "The table has a header but no rows.")
    written = first[: grid.widths[0]] if grid.separator else first
    return ["", *written] if lacks_corner else written, rows


def is_taxon_header(text: str) -> bool:
    return bool(TAXON_HEADER.fullmatch(_header_words(text)))


def is_row_numbers(grid: Grid, column: int) -> bool:
    texts = grid[:SAMPLED].column(column)
    return len(set(texts)) == len(texts) and all(text.strip().isdigit() for text in texts)


def is_names(grid: Grid, column: int) -> bool:
    """Whether a column holds words that are nearly all different."""
    texts = grid[:SAMPLED].column(column)
    words = {text for text in texts if text and not NUMBER.fullmatch(text.strip())}
    return len(words) >= 0.8 * len(texts)


def _without_comments(grid: Grid) -> Grid:
    """Drop lines that start with '#', except a header such as `#taxon,habit`."""
    is_marked = np.array([text[:1] == "#" for text in grid.texts])
    if not is_marked.any():
        return grid
    is_comment = is_marked[grid.entries[:, 0]]
    for row in np.flatnonzero(is_comment[:MOST_TITLES]).tolist():
        first, *others = grid.row(row)
        heads_names = _is_name_header(first) or (first == "#" and not grid.is_spaced)
        is_comment[row] = not (heads_names and any(others))
    _note_skipped(grid[is_comment], "starting with '#'")
    return grid[~is_comment]


def _first_table_row(grid: Grid) -> int:
    top = range(min(MOST_TITLES, len(grid) - 1))
    width = int(np.median(grid.widths[-SAMPLED:]))
    names_column = int(np.argmax(grid.entries[len(grid) // 2] != EMPTY))
    start = next((row for row in top if not _is_title(grid, row, width, names_column)), len(top))
    headed = [row for row in top if _heads_names(grid, row, names_column)]
    for row in headed:
        is_outdone = row + 1 in headed and grid.row(row + 1) != grid.row(row)
        if not is_outdone and (row <= start or False not in _votes(grid[row:])):
            return row
    # Lone names above a table without a header are taxa whose cells are empty.
    if start and not grid.is_spaced and not _has_header(grid[start:])[0]:
        follows = np.diff(grid.lines[: start + 1]) == 1
        while start and grid.widths[start - 1] == width and follows[start - 1]:
            start -= 1
    return start


def _heads_names(grid: Grid, row: int, names_column: int) -> bool:
    has_width = not grid.is_spaced or grid.widths[row] in grid.widths[row + 1 :]
    return has_width and _is_name_header(grid.row(row)[names_column]) and not _is_lone(grid, row)


def _is_title(grid: Grid, row: int, width: int, names_column: int) -> bool:
    if grid.separator and grid.widths[row] != width and grid.lines[row + 1] > grid.lines[row] + 1:
        return not np.all(np.diff(grid.lines) > 1) or _is_lone(grid, row)
    if not grid.is_spaced:
        return _is_lone(grid, row) and bool(grid.entries[row, : names_column + 1].any())
    others = "".join(grid.row(row)[1:])
    return grid.widths[row] not in (max(width - 1, 2), width) and not others.isdigit()


def _is_lone(grid: Grid, row: int) -> bool:
    return bool(np.count_nonzero(grid.entries[row]) == 1)


def _is_one_word_header(grid: Grid) -> bool:
    """Whether the first line is R's header for a single column, and so no title."""
    return len(" ".join(grid.row(0)).split()) == 1 and _lacks_corner(grid)


def _end_of_table(grid: Grid, start: int) -> int:
    """Lone cells that a blank line parts from the last full row are notes, not taxa."""
    is_full = np.count_nonzero(grid.entries, axis=1) > 1
    last_full = len(grid) - 1 - int(np.argmax(is_full[::-1]))
    is_parted = np.diff(grid.lines) > 1
    if last_full <= start or is_parted[start:].all() or not is_parted[last_full:].any():
        return len(grid)
    return last_full + 1 + int(np.argmax(is_parted[last_full:]))


def _note_skipped(rows: Grid, where: str) -> None:
    if len(rows):
        first = " ".join(filter(None, rows.row(0)))
        note(f"Skipped {counted(len(rows), 'line')} {where}, beginning {quoted(first)}.")


def _lacks_corner(grid: Grid) -> bool:
    """Whether the header leaves out the column of row names, as R's write.table does."""
    rows = grid[1:]
    if not grid.separator or len(rows) == 0 or np.any(rows.widths != grid.widths[0] + 1):
        return False
    if _is_name_header(grid.row(0)[0]):
        return is_row_numbers(rows, 0) and is_names(rows, 1)
    below_is_header = _is_name_header(rows.row(0)[0]) or not rows.row(0)[0]
    return bool(rows.entries[:, grid.widths[0]].any()) and not below_is_header


def _has_header(grid: Grid) -> tuple[bool, bool]:
    """Whether the first row is a header, and whether that is clear."""
    first, below = grid.row(0), grid[1:SAMPLED]
    names_column, *columns = grid[:SAMPLED].filled_columns()
    corner = first[names_column]
    if not corner or _is_name_header(corner):
        return True, True
    if _is_lone(grid, 0):
        return False, True
    votes = _votes(grid)
    # One plain word could be anything, but "Homo sapiens" among binomials is a taxon.
    if _shape(corner) in set(map(_shape, below.column(names_column))) - {"a", "Aa", "A"}:
        return False, True not in votes
    numbers = [first[column] for column in columns if first[column]]
    if len(numbers) > 2 and numbers == [str(number + 1) for number in range(len(numbers))]:
        return True, False
    if votes - {None} in ({True}, {False}):
        return True in votes, True
    return True, False


def _votes(grid: Grid) -> set[bool | None]:
    """What the columns of characters say about whether the first row is a header."""
    first, below = grid.row(0), grid[1:SAMPLED]
    columns = grid[:SAMPLED].filled_columns()[1:SAMPLED_COLUMNS]
    return {_is_heading(first[column], set(below.column(column))) for column in columns}


def _is_heading(text: str, others: set[str]) -> bool | None:
    """Whether a text heads the values below it or is one of them; None if there is no telling."""
    if not text:
        return None
    own = {state.casefold() for state in parse_cell(text).states} - {GAP}
    states = {state.casefold() for other in others for state in parse_cell(other).states} - {GAP}
    if own <= states:
        return False
    return not _are_numbers(own) if _are_numbers(states) else None


def _are_numbers(states: set[str]) -> bool:
    return bool(states) and all(map(NUMBER.fullmatch, states))


def _shape(name: str) -> str:
    """A name's pattern of letters and digits: "Aa_a" for "Homo sapiens", "a0" for "t12"."""
    for pattern, symbol in (r"[\s_]+", "_"), (r"[^\WA-Z\d_]+", "a"), ("[A-Z]+", "A"), (r"\d+", "0"):
        name = re.sub(pattern, symbol, name.strip())
    return name


def _header_words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text[:100].casefold()))


def _is_name_header(text: str) -> bool:
    return bool(NAME_HEADER.fullmatch(_header_words(text)))
