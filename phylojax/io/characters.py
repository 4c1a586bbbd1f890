"""Reading characters, in whichever format the content shows."""

import csv
import io

import numpy as np

from phylojax.data import Characters, limits
from phylojax.data.cells import numbering
from phylojax.data.characters import from_texts
from phylojax.io.files import FilePath, decoded, reading


def read_characters(path: FilePath) -> Characters:
    with reading(path, limits.MAX_TEXT_BYTES) as blocks:
        text = "".join(decoded(blocks))
        separator = "\t" if "\t" in text.partition("\n")[0] else ","
        header, *rows = filter(None, csv.reader(io.StringIO(text), delimiter=separator))
        texts: dict[str, int] = numbering()
        entries = np.array([[texts[cell] for cell in row[1:]] for row in rows])
        return from_texts([row[0] for row in rows], header[1:], list(texts), entries)
