"""Trees as Newick, and as NEXUS with FigTree's annotations."""

import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from phylojax.data import Tree
from phylojax.data.names import made_unique
from phylojax.io.annotations import Annotations, per_node
from phylojax.io.ete import as_tree
from phylojax.io.files import FilePath, write_file

# Names are quoted only where they must be, since ape keeps the quotes as part of a Newick name.
PLAIN_IN_NEWICK = re.compile(r"[\w.|/+-]*")
PLAIN_IN_NEXUS = re.compile(r"[A-Za-z0-9_.]*")
UNSAFE_IN_KEY = re.compile(r"[^\w.%+-]")
UNSAFE_IN_VALUE = re.compile(r"""[\[\]{}"'\\;,=\x00-\x1f\x7f]""")
NUMBER, SEQUENCE = (float, int, np.number), (list, tuple)


def format_newick(tree: Tree) -> str:
    """The tree as one line of Newick, with lengths at full precision."""
    tree = as_tree(tree)
    return _newick(tree, _names(tree, PLAIN_IN_NEWICK), [""] * tree.num_nodes) + "\n"


def format_nexus(tree: Tree, annotations: Annotations | None = None) -> str:
    """The tree as NEXUS, with `{key: a value for each node}` as `[&key=value]` comments.

    None and NaN are left out. Punctuation that would end a key or a value becomes "_".
    """
    tree = as_tree(tree)
    names = _names(tree, PLAIN_IN_NEXUS)
    taxa = [names[tip] for tip in tree.tips.tolist()]
    for number, tip in enumerate(tree.tips.tolist(), start=1):
        names[tip] = str(number)
    lines = [
        "#NEXUS",
        "BEGIN TAXA;",
        f"\tDIMENSIONS NTAX={tree.num_tips};",
        "\tTAXLABELS",
        *(f"\t\t{taxon}" for taxon in taxa),
        "\t;",
        "END;",
        "BEGIN TREES;",
        "\tTRANSLATE",
        ",\n".join(f"\t\t{number} {taxon}" for number, taxon in enumerate(taxa, start=1)),
        "\t;",
        f"\tTREE tree1 = [&R] {_newick(tree, names, _comments(tree, annotations))}",
        "END;\n",
    ]
    return "\n".join(lines)


def write_tree(tree: Tree, path: FilePath, annotations: Annotations | None = None) -> None:
    """Write NEXUS if there are annotations or the suffix is .nex, .nexus or .nxs; else Newick."""
    is_nexus = annotations or Path(path).suffix.lower() in (".nex", ".nexus", ".nxs")
    write_file(path, format_nexus(tree, annotations) if is_nexus else format_newick(tree))


def _names(tree: Tree, plain: re.Pattern[str]) -> list[str]:
    return [
        label if plain.fullmatch(label) else "'" + label.replace("'", "''") + "'"
        for label in tree.labels
    ]


def _comments(tree: Tree, annotations: Annotations | None) -> Iterable[str]:
    """Made one node at a time, since every field of a large tree at once takes gigabytes."""
    lists = per_node(tree, annotations)
    if not lists:
        return [""] * tree.num_nodes
    keys = made_unique(UNSAFE_IN_KEY.sub("_", key) or "_" for key in lists)
    nodes = zip(*map(_fields, keys, lists.values()), strict=True)
    joined = (",".join(filter(None, fields)) for fields in nodes)
    return (text and f"[&{text}]" for text in joined)


def _fields(key: str, values: list[Any]) -> Iterator[str]:
    return (text and f"{key}={text}" for text in map(_value, values))


def _value(value: Any) -> str:
    if isinstance(value, NUMBER):
        return str(value) if value == value else ""
    if isinstance(value, SEQUENCE):
        return "{" + ",".join(map(_value, value)) + "}"
    return "" if value is None else '"' + UNSAFE_IN_VALUE.sub("_", str(value)) + '"'


def _newick(tree: Tree, names: list[str], comments: Iterable[str]) -> str:
    shown = [*tree.lengths[:-1].tolist(), float(tree.lengths[-1]) or math.nan]
    lengths = ("" if math.isnan(length) else f":{length!r}" for length in shown)
    endings = list(map("".join, zip(names, comments, lengths, strict=True)))
    children = np.argsort(tree.parent[:-1], kind="stable").tolist()
    bounds = [0, *np.cumsum(tree.num_children).tolist()]
    pieces = []
    stack: list[int | str] = [";", tree.num_nodes - 1]  # Nodes to open, and text to write.
    while stack:
        item = stack.pop()
        if isinstance(item, str):
            pieces.append(item)
        elif bounds[item] == bounds[item + 1]:
            pieces.append(endings[item])
        else:
            stack.append(")" + endings[item])
            for child in reversed(children[bounds[item] : bounds[item + 1]]):
                stack += child, ","
            stack[-1] = "("
    return "".join(pieces)
