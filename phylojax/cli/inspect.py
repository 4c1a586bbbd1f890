"""The `inspect` command: say what was read from each file."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, product
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from phylojax.data import Characters, Tree
from phylojax.data.cells import GAP
from phylojax.data.columns import tally
from phylojax.data.matching import compare_names
from phylojax.data.names import abridged, counted, listing, quoted, repeated
from phylojax.io import count_trees, read_characters, read_tree
from phylojax.io.files import WrongContentError
from phylojax.tables import printable

MOST_CHARACTERS_SHOWN = 12
ULTRAMETRIC_TOLERANCE = 1e-5


def inspect(
    files: Annotated[list[Path], typer.Argument(help="Files of trees, characters or both.")],
) -> None:
    """Say what is read from each file, and how the names in trees and data match."""
    trees: dict[Path, Tree] = {}
    matrices: dict[Path, Characters] = {}
    for path in files:
        with suppress(WrongContentError):
            trees[path] = read_tree(path, index=0)
            _show(f"{path}: {_trees_heading(count_trees(path))}", _describe_tree(trees[path]))
        try:
            matrices[path] = read_characters(path)
            _show(f"{path}: characters", _describe_characters(matrices[path]))
        except WrongContentError:
            if path not in trees:
                raise
    for tree_path, data_path in product(trees, matrices):
        lines = _describe_names(trees[tree_path], matrices[data_path])
        _show(f"Names in {tree_path} and {data_path}", lines)


def _show(heading: str, lines: Iterator[str]) -> None:
    for line in heading, *(f"  {line}" for line in lines):
        print(printable(line))
    print()


def _trees_heading(count: int) -> str:
    return "1 tree" if count == 1 else f"{count:,} trees, of which the first has"


def _describe_tree(tree: Tree) -> Iterator[str]:
    branches = tree.lengths[:-1]
    yield f"tips: {tree.num_tips:,} ({listing(tree.tip_names, most=3)})"
    yield f"internal nodes: {tree.num_nodes - tree.num_tips:,}"
    yield f"polytomies: {np.sum(tree.num_children > 2):,}"
    yield f"one-child nodes: {np.sum(tree.num_children == 1):,}"
    if missing := np.isnan(branches).sum():
        yield f"branch lengths: missing for {missing:,} of {len(branches):,} branches"
        return
    spread = np.ptp(tree.depths[tree.tips])
    is_ultrametric = spread <= ULTRAMETRIC_TOLERANCE * tree.height
    shape = "ultrametric" if is_ultrametric else f"not ultrametric: tips differ by {spread:.3g}"
    yield f"zero-length branches: {np.sum(branches == 0):,}"
    yield f"height: {tree.height:.6g} ({shape})"
    yield f"total length: {tree.total_length:.6g}"


def _describe_characters(characters: Characters) -> Iterator[str]:
    yield f"taxa: {len(characters.taxa):,} ({listing(characters.taxa, most=3)})"
    if duplicates := repeated(characters.taxa):
        yield f"duplicate rows: {listing(duplicates)}"
    kinds = Counter(column.datatype for column in characters.columns)
    if ordered := sum(column.ordered for column in characters.columns):
        kinds["ordered"] = ordered
    summary = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items())
    yield f"characters: {characters.num_characters:,} ({summary})"
    sizes = sorted(Counter(map(len, characters.states)).items())
    shares = (f"{size:,} in {counted(count, 'character')}" for size, count in sizes)
    yield f"states: {abridged(shares, len(sizes))}"
    yield from (f"{kind} cells: {count:,}" for kind, count in _special_cells(characters).items())
    if sets := characters.character_sets:
        members = (f"{quoted(name)} ({len(names):,})" for name, names in sets.items())
        yield f"character sets: {abridged(members, len(sets))}"
    yield from map(_describe_column, _first_columns(characters))
    if characters.num_characters > MOST_CHARACTERS_SHOWN:
        yield f"... and {characters.num_characters - MOST_CHARACTERS_SHOWN:,} more characters"
    yield from islice(characters.doubts().values(), MOST_CHARACTERS_SHOWN)


def _special_cells(characters: Characters) -> dict[str, int]:
    totals = {"missing": 0, "inapplicable": 0, "ambiguous": 0}
    for states, (codes, counts) in zip(characters.states, tally(characters.codes), strict=True):
        for code, count in zip(codes, counts, strict=True):
            allowed = characters.cells[code].states
            if len(allowed) != 1:
                totals["ambiguous" if allowed else "missing"] += count
            elif allowed == (GAP,) and GAP not in states:
                totals["inapplicable"] += count
    return totals


def _first_columns(characters: Characters) -> list[Characters]:
    return [characters[name] for name in characters.names[:MOST_CHARACTERS_SHOWN]]


def _describe_column(character: Characters) -> str:
    (column,), (states,) = character.columns, character.states
    (codes, counts), labels = next(tally(character.codes)), dict(column.state_labels)
    taxa = {character.cells[code].states: count for code, count in zip(codes, counts, strict=True)}
    described = (
        f"{quoted(state)}{f' = {quoted(labels[state])}' if state in labels else ''} "
        f"({taxa.get((state,), 0):,})"
        for state in states
    )
    return f"{quoted(column.name)}: {abridged(described, len(states)) or 'no states'}"


def _describe_names(tree: Tree, characters: Characters) -> Iterator[str]:
    report = compare_names(tree, characters)
    yield f"{tree.num_tips - len(report.tree_only):,} of {tree.num_tips:,} tips have data"
    yield from report.faults()
    yield from report.remarks()
    if report.tree_only or report.data_only:
        yield "To fit them anyway, use --unmatched prune or --unmatched keep"
