"""The Newick parser. One regular expression cuts the text up, and array operations link it."""

import math
import re
from collections.abc import Callable, Iterator
from itertools import compress, islice

import numpy as np
from numpy.typing import ArrayLike

from phylojax.data import Tree, limits
from phylojax.data.names import quoted
from phylojax.errors import InputError
from phylojax.io.syntax import OPAQUE, QUOTED, SPACE, Passage, end_of, unquoted

WORD = r"[^\s(),:;\[\]\x00-\x1f]++"
LABEL = rf"""{QUOTED}|(?!['"]){WORD}(?> ++{WORD})*+"""
LENGTH = r"[^\s(),:;\[\]_]++"
# A label, a length and the mark after them. A last character that is no mark is an error.
TOKEN = re.compile(rf"{SPACE}({LABEL}|){SPACE}(?::{SPACE}({LENGTH}){SPACE})?(.|\Z)", re.DOTALL)
# The same, twice as fast, for text without spaces, quotes or comments.
PLAIN_TEXT = re.compile(r"[!#-&(-Z\\^-~]*+")
PLAIN_TOKEN = re.compile(r"([^(),:;]*+)(?::([^(),:;_]++))?(.|\Z)")
# Up to about 256 kB, ending at a comma between two nodes.
STRETCH = re.compile(rf"""(?>[^'"\[]{{1,256}}+|{OPAQUE}){{0,1024}}+(?>[^,'"\[]++|{OPAQUE})*+,?""")
NOT_A_MARK = re.compile(r"[^(),;]")
OPEN, CLOSE, END = b"();"

Translation = Callable[[str], str]


def parse_tree(statement: Passage, translate: Translation | None = None) -> Tree:
    """The tree in a statement. `translate` gives the full name of an abbreviated tip."""
    _require_size(statement.text)
    labels, lengths, marks = _scan(statement)
    return assemble(statement, _link(statement, marks), lengths, labels, translate)


def assemble(
    source: Passage,
    parent: np.ndarray,
    lengths: ArrayLike,
    labels: list[str],
    translate: Translation | None,
) -> Tree:
    """The tree, with its tips' full names. An error says where the tree is in the file."""
    try:
        if translate:
            is_tip = np.bincount(parent[:-1], minlength=len(parent)) == 0
            for tip in np.flatnonzero(is_tip).tolist():
                labels[tip] = translate(labels[tip])
        return Tree(parent, lengths, labels)
    except InputError as error:
        raise source.error(str(error)) from None


def _require_size(text: str) -> None:
    if len(text) > limits.MAX_TAXA and text.count(",") + text.count("(") >= limits.MAX_TAXA:
        commas = openings = 0
        for stretch in _stretches(text):
            bare = re.sub(OPAQUE, "", stretch) if "[" in stretch else stretch
            commas, openings = commas + bare.count(","), openings + bare.count("(")
            limits.require_within(commas + 1, limits.MAX_TAXA, "tips")
            limits.require_within(commas + 1 + openings, limits.MAX_NODES, "nodes")


def _stretches(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        # Only a statement that was cut from a larger one can stall at a quotation mark.
        end = max(end_of(STRETCH, text, start), start + 1)
        yield text[start:end]
        start = end


def _scan(statement: Passage) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The nodes' labels and lengths in the order in which they end, and all the punctuation."""
    labels: list[str] = []
    lengths, marks = [], bytearray()
    for stretch in _stretches(statement.text):
        pieces = (PLAIN_TOKEN if PLAIN_TEXT.fullmatch(stretch) else TOKEN).split(stretch)
        found = "".join(pieces[3::4])
        if NOT_A_MARK.search(found):
            raise _first_fault(statement)
        opens = np.frombuffer(found.encode(), np.uint8) == OPEN
        words, numbers, is_open, ends_node = pieces[1::4], pieces[2::4], bytes(opens), bytes(~opens)
        if any(compress(words, is_open)) or any(compress(numbers, is_open)):
            raise _first_fault(statement)
        node_words = compress(words, ends_node)
        labels += map(unquoted, node_words) if "'" in stretch or '"' in stretch else node_words
        lengths.append(_lengths(statement, list(compress(numbers, ends_node))))
        marks += found.encode()
    if marks.find(END) != len(marks) - 1 or not marks:
        raise _first_fault(statement)
    return labels, np.concatenate(lengths), np.frombuffer(marks, np.uint8)


def _lengths(statement: Passage, numbers: list[str | None]) -> np.ndarray:
    try:
        lengths = np.array(numbers, dtype=np.float64)  # None becomes NaN.
    except ValueError:
        raise _first_fault(statement) from None
    if any(compress(numbers, bytes(~np.isfinite(lengths)))):
        raise _first_fault(statement)
    return lengths


def _first_fault(statement: Passage) -> InputError:
    """Go through the tokens one at a time, to say where the quick scan went wrong."""
    for token in TOKEN.finditer(statement.text):
        label, length, mark = token.groups()
        if length and not _is_finite(length):
            owner = f" of {quoted(unquoted(label))}" if label else ""
            message = f"The branch length {quoted(length)}{owner} is not a finite number."
            return statement.error(message, token.start(2))
        if mark not in ("(", ")", ",") or (mark == "(" and (label or length)):
            break
    return _unexpected(statement, token)


def _is_finite(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False


def _link(statement: Passage, marks: np.ndarray) -> np.ndarray:
    """Each node's parent. Every mark but "(" ends a node, so the nodes are in postorder."""
    opens, closes = marks == OPEN, marks == CLOSE
    depths = _checked_depths(statement, marks)[~opens]
    # Sorted by depth, siblings stand together. The last is followed by ")" and then the parent.
    children = np.argsort(depths[:-1], kind="stable").astype(np.int32)
    is_last = closes[~opens][children]
    parent = np.full(len(children) + 1, -1, np.int32)
    parent[children] = (children[is_last] + 1)[np.cumsum(is_last, dtype=np.int32) - is_last]
    return parent


def _checked_depths(statement: Passage, marks: np.ndarray) -> np.ndarray:
    """How many brackets are open before each mark."""
    opens, closes = marks == OPEN, marks == CLOSE
    steps = opens.astype(np.int8) - closes
    depths = np.cumsum(steps, dtype=np.int32)
    depths -= steps
    misplaced = np.where(marks == END, depths > 0, (depths <= 0) & ~opens)
    misplaced[1:] |= closes[:-1] & opens[1:]
    if misplaced.any():
        tokens = TOKEN.finditer(statement.text)
        raise _unexpected(statement, next(islice(tokens, int(np.argmax(misplaced)), None)))
    return depths


def _unexpected(statement: Passage, token: re.Match[str]) -> InputError:
    """The error for a token whose last character cannot stand where it does."""
    message = {
        ";": "The tree ends before every '(' is closed: it may be truncated.",
        ")": "This ')' has no '(' to close.",
        ",": "This ',' is outside the tree's brackets.",
        "(": "A ',' or ';' is missing before this '('.",
        ":": "A ':' must be followed by one branch length.",
    }.get(token[3], f"Expected ',', ')' or ';' but found {quoted(token[3])}.")
    return statement.error(message, token.start(3))
