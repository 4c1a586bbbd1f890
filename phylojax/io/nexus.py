"""The structure of a NEXUS file: blocks, commands and words."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from phylojax.data.names import quoted
from phylojax.errors import InputError
from phylojax.io.syntax import QUOTED, SPACE, Passage, statements, unquoted

COMMAND_NAME = re.compile(rf"{SPACE}(?:#\s?NEXUS{SPACE})?(\w*)", re.IGNORECASE)
BEGIN = re.compile(rf"\bBEGIN\b{SPACE}([^\s;\[]++){SPACE};\Z", re.IGNORECASE)
ENDS = ("end", "endblock")


class Command(NamedTuple):
    """One command. `block` and `name` are in lower case, and `body` follows the name."""

    block: str
    name: str
    body: Passage

    def error(self, message: str) -> InputError:
        return self.body.error(message)

    def words(self, punctuation: str = ",") -> list[str]:
        """The words, quotes and all, with each mark of `punctuation` as a word of its own."""
        marks = re.escape(punctuation)
        word = re.compile(rf"{SPACE}(?:({QUOTED}|[^\s;\[{marks}]++|[{marks}])|.)", re.DOTALL)
        return list(filter(None, word.findall(self.body.text)))

    def settings(self) -> dict[str, str]:
        """The `KEY=value` pairs, with keys in lower case. A key alone has the value "yes"."""
        setting = r"""([^\s=;,]++)(?:\s*+=\s*+("[^"]*+"|'[^']*+'|\w*+\s*+\([^()]*+\)|[^\s;,]*+))?"""
        pairs = re.findall(setting, " ".join(self.words("=")))
        return {key.lower(): unquoted(value or "yes") for key, value in pairs}

    def number(self, key: str) -> int | None:
        """A setting that is a positive whole number, if it is given."""
        value = self.settings().get(key)
        if value is not None and not re.fullmatch(r"0*[1-9][0-9]{0,17}", value):
            raise self.error(f"{key.upper()} must be a positive number, not {quoted(value)}.")
        return None if value is None else int(value)

    def title(self) -> str:
        return " ".join(map(unquoted, self.words()))


def commands(blocks: Iterable[str]) -> Iterator[Command]:
    """Every command inside a block, with its BEGIN and END."""
    block = ""
    for statement in statements(blocks):
        start = COMMAND_NAME.match(statement.text)
        assert start, "the pattern matches any text"
        name, body = start[1].lower(), statement.after(start.end())
        if (not block or name == "begin") and (begin := BEGIN.search(statement.text)):
            block, name = begin[1].lower(), "begin"
        if block:
            yield Command(block, "end" if name in ENDS else name, body)
            block = "" if name in ENDS else block
        elif name not in ENDS and (name or body.text != ";"):
            raise statement.error("This is outside any BEGIN ... END block.", start.start(1))
    if block:
        raise statement.error(
            f"The {quoted(block.upper())} block has no 'END;', so the file may be truncated. "
            "If it is complete, add that line.",
            len(statement.text),
        )


def entries(words: list[str], separator: str = ",") -> list[list[str]]:
    """The runs of words between separators."""
    return [list(run) for is_gap, run in groupby(words, separator.__eq__) if not is_gap]


def is_number(word: str) -> bool:
    return word.isascii() and word.isdigit() and len(word) < 18


class TaxonLists:
    """The file's TAXA blocks, and which of them the current block refers to."""

    def __init__(self) -> None:
        self.current: list[str] = []
        self._by_title: dict[str, list[str]] = {}
        self._title = ""

    def follow(self, command: Command) -> None:
        if command.name == "title" and command.block == "taxa":
            self._title = command.title().casefold()
        elif command.name == "taxlabels":
            self.current = [unquoted(word) for word in command.words() if word != ","]
            self._by_title[self._title] = self.current
        elif command.name == "link":
            title = command.settings().get("taxa", "").casefold()
            self.current = self._by_title.get(title, self.current)

    def numbered(self) -> dict[str, str]:
        """The name that each taxon number stands for, unless a taxon has it as its name."""
        numbers = {str(number): name for number, name in enumerate(self.current, start=1)}
        return numbers | {name: name for name in self.current if name.isdigit()}
