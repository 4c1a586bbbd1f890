"""The largest inputs accepted. They are checked while reading, before the memory is spent."""

from phylojax.errors import InputError

MAX_TAXA = 5_000_000
MAX_NODES = 2 * MAX_TAXA
MAX_CHARACTERS = 5_000_000
MAX_CELLS = 500_000_000
MAX_STATES = 4096
MAX_TEXT_BYTES = 2**30  # held at once: a file of characters, or one tree
MAX_SAMPLE_BYTES = 2**35  # a file of trees, which is read a tree at a time
MAX_WORKBOOK_CELLS = 20_000_000


def require_within(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"There are more than {limit:,} {what}, which is the limit.")


def require_matrix_size(num_taxa: int, num_characters: int) -> None:
    require_within(num_taxa, MAX_TAXA, "taxa")
    require_within(num_characters, MAX_CHARACTERS, "characters")
    require_within(num_taxa * num_characters, MAX_CELLS, "cells")
