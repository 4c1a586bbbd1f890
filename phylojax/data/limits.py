"""The largest inputs accepted. They are checked while reading, before the memory is spent."""

from phylojax.errors import InputError

MAX_TAXA = 5_000_000
MAX_NODES = 2 * MAX_TAXA
MAX_CHARACTERS = 5_000_000
MAX_CELLS = 250_000_000
MAX_WORKBOOK_CELLS = 20_000_000
MAX_STATES = 4096
MAX_FILE_BYTES = 2**36
MAX_TEXT_BYTES = 2**29  # held at once: one matrix, or one tree
MAX_EXPANSION = 200  # of a compressed file, once it is past ALWAYS_EXPANDED_BYTES
ALWAYS_EXPANDED_BYTES = 2**26


def require_within(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"There are more than {limit:,} {what}, which is the limit.")


def require_modest_expansion(expanded: int, compressed: int) -> None:
    if expanded > max(ALWAYS_EXPANDED_BYTES, MAX_EXPANSION * compressed):
        raise InputError(
            f"The file expands to more than {MAX_EXPANSION} times its size, which is the limit. "
            "If it is sound, save it as uncompressed text."
        )


def require_matrix_size(num_taxa: int, num_characters: int) -> None:
    require_within(num_taxa, MAX_TAXA, "taxa")
    require_within(num_characters, MAX_CHARACTERS, "characters")
    require_within(num_taxa * num_characters, MAX_CELLS, "cells")
