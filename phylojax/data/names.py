"""Comparing names, making them unique, and showing them in messages."""

import difflib
import unicodedata
import warnings
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import islice

import numpy as np

from phylojax.errors import InputWarning

LONGEST_SHOWN = 80


def taxon_key(name: str) -> str:
    """What two spellings of one taxon share: spaces and underscores are the same."""
    return "_".join(unicodedata.normalize("NFC", name).replace("_", " ").split())


def quoted(name: str) -> str:
    """A user's text for a message: short, in quotes, with control characters escaped."""
    return repr(name if len(name) <= LONGEST_SHOWN else name[:LONGEST_SHOWN] + "...")


def abridged(items: Iterable[str], count: int, most: int = 10, separator: str = ", ") -> str:
    """The first few of `count` items, and how many are left out."""
    shown = separator.join(islice(items, most))
    return shown if count <= most else f"{shown} and {count - most:,} more"


def listing(names: Collection[str], most: int = 10) -> str:
    return abridged(map(quoted, names), len(names), most)


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing."""
    by_folded = {other.casefold(): other for other in known}
    near = difflib.get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.75)
    return f" Did you mean {quoted(by_folded[near[0]])}?" if near else ""


def repeated(names: Collection[str]) -> list[str]:
    # For a million names, sorted hashes take a fraction of a set's time and memory.
    hashes = np.sort(np.fromiter(map(hash, names), np.int64, len(names)))
    if np.all(hashes[1:] != hashes[:-1]):
        return []
    return [name for name, count in Counter(names).items() if count > 1]


def made_unique(names: Iterable[str], reserved: Iterable[str] = ()) -> list[str]:
    """The names, with _2, _3, ... after each that is reserved or came earlier."""
    names, used = list(names), set(reserved)
    wanted = set(names)
    copies: Counter[str] = Counter()
    for position, name in enumerate(names):
        unique = name
        while unique in used or (unique != name and unique in wanted):
            copies[name] += 1
            unique = f"{name}_{copies[name] + 1}"
        used.add(unique)
        names[position] = unique
    return names


def note(message: str) -> None:
    """Tell the user how their input was read."""
    warnings.warn(message, InputWarning, stacklevel=3)
