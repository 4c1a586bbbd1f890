"""The Newick parser. One regular expression cuts the text up, and array operations link it."""

import math
import re
from collections.abc import Mapping
from itertools import compress, islice

import numpy as np

from phylojax.data import Tree, limits
from phylojax.data.names import quoted
from phylojax.errors import InputError
from phylojax.io.syntax import QUOTED, SPACE, Passage, require_finished, unquoted

WORD = r"[^\s(),:;\[\]\x00-\x1f]++"
LABEL = rf"""{QUOTED}|(?!['"]){WORD}(?: ++{WORD})*+"""
LENGTH = r"[^\s(),:;\[\]_]++"
# A label, a length and the mark after them. Any other last character is an error.
TOKEN = re.compile(rf"{SPACE}({LABEL}|){SPACE}(?::{SPACE}({LENGTH}){SPACE})?+(.|\Z)", re.DOTALL)
TOKENS_AT_ONCE = 2**14
OPEN, CLOSE, COMMA, END = b"(),;"


def parse_tree(statement: Passage, translation: Mapping[str, str] | None = None) -> Tree:
    """The tree in a statement. `translation` gives the full names of abbreviated tips."""
    labels, lengths, marks = _scan(statement)
    parent = link(statement, marks)
    if translation:
        is_tip = np.bincount(parent[:-1], minlength=len(parent)) == 0
        for tip in np.flatnonzero(is_tip).tolist():
            labels[tip] = translation[labels[tip]]
    try:
        return Tree(parent, lengths, labels)
    except InputError as error:
        raise statement.error(str(error)) from None


def _scan(statement: Passage) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The nodes' labels and lengths in the order in which they end, and all the punctuation."""
    tokens = map(re.Match.groups, TOKEN.finditer(statement.text))
    labels: list[str] = []
    lengths, marks = [], ""
    while not marks.endswith(";"):
        words, numbers, found = zip(*islice(tokens, TOKENS_AT_ONCE), strict=True)
        batch = "".join(found)
        if stray := re.search(r"[^(),;]", batch):
            raise _unexpected(statement, len(marks) + stray.start())
        if not found[-1] and not batch.endswith(";"):
            raise _unexpected(statement, len(marks) + len(batch))
        ends_node = [mark != "(" for mark in batch]
        before = len(labels)
        labels.extend(compress(words, ends_node))
        lengths.append(_lengths(statement, list(compress(numbers, ends_node))))
        written = sum(map(bool, words)) + sum(map(bool, numbers))
        if written != sum(map(bool, labels[before:])) + np.isfinite(lengths[-1]).sum():
            raise _unexpected(statement, _first_labelled_opening(statement))
        marks += batch
        limits.require_within(len(marks), limits.MAX_NODES * 2, "brackets and commas in a tree")
    if "'" in statement.text or '"' in statement.text:
        labels = list(map(unquoted, labels))
    return labels, np.concatenate(lengths), np.frombuffer(marks.encode(), np.uint8)


def _lengths(statement: Passage, numbers: list[str | None]) -> np.ndarray:
    try:
        lengths = np.array([float(text) if text else math.nan for text in numbers])
        if np.isfinite(lengths).sum() + numbers.count(None) == len(numbers):
            return lengths
    except ValueError:
        pass
    token = next(t for t in TOKEN.finditer(statement.text) if t[2] and not _is_finite(t[2]))
    owner = f" of {quoted(unquoted(token[1]))}" if token[1] else ""
    message = f"The branch length {quoted(token[2])}{owner} is not a finite number."
    raise statement.error(message, token.start(2))


def _is_finite(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False


def link(statement: Passage, marks: np.ndarray) -> np.ndarray:
    """Each node's parent. Every mark but "(" ends a node, so the nodes are in postorder."""
    opens, closes = marks == OPEN, marks == CLOSE
    steps = opens.astype(np.int32) - closes
    depths = np.cumsum(steps, dtype=np.int32) - steps
    misplaced = np.where(marks == END, depths > 0, (depths <= 0) & ~opens)
    misplaced[1:] |= closes[:-1] & opens[1:]
    if misplaced.any():
        raise _unexpected(statement, int(np.argmax(misplaced)))
    # Sorted by depth, siblings stand together. The last is followed by ")" and then the parent.
    children = np.argsort(depths[~opens][:-1], kind="stable")
    is_last = closes[~opens][children]
    parent = np.full(len(children) + 1, -1, np.int32)
    parent[children] = (children[is_last] + 1)[np.cumsum(is_last) - is_last]
    return parent


def _first_labelled_opening(statement: Passage) -> int:
    tokens = enumerate(TOKEN.finditer(statement.text))
    return next(index for index, token in tokens if token[3] == "(" and (token[1] or token[2]))


def _unexpected(statement: Passage, index: int) -> InputError:
    """The error for a token whose last character cannot stand where it does."""
    token = next(islice(TOKEN.finditer(statement.text), index, None))
    if token[3] in ("", "'", '"', "["):
        require_finished(statement)
    message = {
        ";": "The tree ends before every '(' is closed: it may be truncated.",
        ")": "This ')' has no '(' to close.",
        ",": "This ',' is outside the tree's brackets.",
        "(": "A ',' or ';' is missing before this '('.",
        ":": "A ':' must be followed by one branch length.",
    }.get(token[3], f"Expected ',', ')' or ';' but found {quoted(token[3])}.")
    return statement.error(message, token.start(3))
