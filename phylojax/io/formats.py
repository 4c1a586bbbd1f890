"""Telling a file's format from its first bytes."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from phylojax.errors import InputError
from phylojax.io.files import decoded
from phylojax.io.syntax import SPACE

ZIP_MAGIC = b"PK\x03\x04"
UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "an old or encrypted Office file. Save it as .xlsx or CSV",
    b"{\\rtf": "rich text. Save it as plain text",
    b"<?xml": "XML. Export it as Newick, NEXUS or CSV",
    b"%PDF": "a PDF. Copy its data into a plain text file",
    b"\xfd7zXZ": "compressed with xz. Decompress it, or use gzip",
    b"BZh91AY": "compressed with bzip2. Decompress it, or use gzip",
}
SIGNATURES = {
    "nexus": rf"{SPACE}(?:#\s?NEXUS|BEGIN\s++\w++\s*+;)",
    "fasta": r"\s*+>",
    # The lookahead leaves out a table whose taxa are numbers.
    "phylip": (
        r"\s*+(?:[2-9]|[1-9]\d++)[ \t]++[1-9]\d*+(?>[ \t]++[A-Z]++)*+[ \t]*+\n"
        r"(?!\s*+\d++[ \t]++\d{1,3}\n)"
    ),
    # The lookahead leaves out a table's title such as "(draft)".
    "newick": rf"{SPACE}\((?!\w[\w ]*+\)(?![^\s;]*+;))",
    "tnt": r"(?s:.{0,20000}?)(?<![^\s;])[xt]read(?:\s*+'|\s++\(|\s++\d++\s++\d)",
}


def identify(blocks: Iterator[bytes]) -> tuple[str, Iterator[Any]]:
    """The format's name and the whole content: bytes for "xlsx", and text for the others."""
    first = next(blocks, b"")
    blocks = chain([first], blocks)
    if first.startswith(ZIP_MAGIC):
        return "xlsx", blocks
    for magic, kind in UNREADABLE.items():
        if first.startswith(magic):
            raise InputError(f"This file is {kind}.")
    texts = decoded(blocks)
    head = next(texts)
    if "\0" in head.rstrip("\0"):
        raise InputError("This file is not text. Save it as plain text in UTF-8.")
    if not head.strip():
        raise InputError("The file is empty.")
    matches = (name for name, start in SIGNATURES.items() if re.match(start, head, re.IGNORECASE))
    return next(matches, "table"), chain([head], texts)
