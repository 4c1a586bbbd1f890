"""What Newick, NEXUS and TNT share: quotes, comments, and statements that end in a semicolon.

The patterns in this package repeat without backtracking, which keeps time linear and memory flat.
A group is repeated as `(?>...)*+`, because Python before 3.11.5 mismatches `(?:...)*+`.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from phylojax.data import limits
from phylojax.errors import InputError

MAX_COMMENT_NESTING = 8


def _nested_comment(depth: int) -> str:
    pattern = r"\[[^\[\]]*+\]"
    for _ in range(depth - 1):
        pattern = rf"\[(?>[^\[\]]++|{pattern})*+\]"
    return pattern


COMMENT = _nested_comment(MAX_COMMENT_NESTING)
SPACE = rf"\s*+(?>{COMMENT}\s*+)*+"
QUOTED = r"""'[^']*+(?>''[^']*+)*+'|"[^"\n]*+\""""
# A quotation mark inside a word, as in O'Brien or 5', is an ordinary character.
IN_WORD = r"(?<=[^\s(),:;=/*\]])"
# Something in which punctuation has no meaning, or a quotation mark that opens nothing.
OPAQUE = rf"""{IN_WORD}['"]|{QUOTED}|"(?=[^"\n]*+\n)|{COMMENT}"""
STATEMENT = re.compile(rf"""(?>[^;'"\[]++|{OPAQUE})*+""")
ONLY_SPACE = re.compile(rf"{SPACE}[\x00\x1a]*+\s*+")


class Passage(NamedTuple):
    """A piece of a file that knows where it starts, so that errors can give a line and column."""

    text: str
    line: int = 1
    column: int = 1

    def locate(self, offset: int) -> tuple[int, int]:
        newlines = self.text.count("\n", 0, offset)
        if newlines:
            return self.line + newlines, offset - self.text.rfind("\n", 0, offset)
        return self.line, self.column + offset

    def after(self, offset: int) -> "Passage":
        return Passage(self.text[offset:], *self.locate(offset))

    def error(self, message: str, offset: int | None = None) -> InputError:
        """An error at `offset`, or else at the first thing in the passage."""
        if offset is None:
            offset = len(self.text) - len(self.text.lstrip())
        line, column = self.locate(offset)
        return InputError(f"line {line}, column {column}: {message}")


def unquoted(word: str) -> str:
    if word[:1] == "'":
        return word[1:-1].replace("''", "'")
    return word[1:-1] if len(word) > 1 and word[0] == word[-1] == '"' else word


def end_of(pattern: re.Pattern[str], text: str, start: int = 0) -> int:
    """Where a match of `pattern` at `start` ends; `start` itself if there is none."""
    found = pattern.match(text, start)
    return found.end() if found else start


def statements(
    blocks: Iterable[str], body: re.Pattern[str] = STATEMENT, ending: re.Pattern[str] = ONLY_SPACE
) -> Iterator[Passage]:
    """Each statement with its semicolon, holding little else. Only `ending` may follow the last."""
    rest = Passage("")
    pending: list[str] = []
    size = 0
    for block in blocks:
        pending.append(block)
        size += len(block)
        limits.require_within(len(rest.text) + size, limits.MAX_TEXT_BYTES, "bytes before a ';'")
        # Scanning again only once the text has doubled keeps a huge tree linear.
        if size >= len(rest.text) and ";" in block:
            *finished, rest = _split(rest, pending, body)
            yield from finished
            size = 0
    *finished, rest = _split(rest, pending, body)
    yield from finished
    if not ending.fullmatch(rest.text):
        raise _unfinished(rest, end_of(body, rest.text))


def _split(rest: Passage, pending: list[str], body: re.Pattern[str]) -> Iterator[Passage]:
    """The whole statements in `rest` and `pending`, which is emptied, and then what is left."""
    text, line, column = "".join([rest.text, *pending]), rest.line, rest.column
    pending.clear()
    start = 0
    while text.startswith(";", end := end_of(body, text, start)):
        statement = Passage(text[start : end + 1], line, column)
        yield statement
        line, column = statement.locate(len(statement.text))
        start = end + 1
    yield Passage(text[start:], line, column)


def _unfinished(rest: Passage, stop: int) -> InputError:
    if stop == len(rest.text):
        end = len(rest.text.rstrip())
        return rest.error("The closing ';' is missing: the file may be truncated.", end)
    opened = "comment" if rest.text[stop] == "[" else "quotation"
    return rest.error(f"This {opened} is never closed: the file may be truncated.", stop)
