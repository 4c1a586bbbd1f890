"""Pairing a tree's tips with the rows of a matrix."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, repeat

import numpy as np

from phylojax.data.characters import Characters
from phylojax.data.names import abridged, counted, listing, note, quoted, repeated, taxon_key
from phylojax.data.tree import Tree
from phylojax.errors import InputError

MOST_LISTED = 20
MOST_SEARCHED = 2000
REMEDY = (
    'Correct the names, or use --unmatched prune (in Python, unmatched="prune") to drop the '
    'unmatched taxa, or --unmatched keep (unmatched="keep") to keep tips without data as unknown.'
)


@dataclass(frozen=True)
class NameReport:
    """How the names of a tree and of a matrix correspond.

    Attributes:
        rows: each tip's row, or -1.
        respelled: (row name, tip name) where they differ in spaces or underscores.
        agreeing, conflicting: tips that have several rows.
    """

    rows: np.ndarray
    tree_only: list[str]
    data_only: list[str]
    respelled: list[tuple[str, str]]
    agreeing: list[str]
    conflicting: list[str]

    def faults(self) -> Iterator[str]:
        if self.tree_only:
            yield f"In the tree but not in the data: {listing(self.tree_only, MOST_LISTED)}"
        if self.data_only:
            yield f"In the data but not in the tree: {listing(self.data_only, MOST_LISTED)}"
        for tip, taxon in _near_matches(self.tree_only, self.data_only):
            by_case = taxon_key(tip).casefold() == taxon_key(taxon).casefold()
            relation = "differs only by case from" if by_case else "may be"
            yield f"{quoted(taxon)} in the data {relation} {quoted(tip)} in the tree"
        if self.conflicting:
            yield f"Conflicting duplicate rows: {listing(self.conflicting, MOST_LISTED)}"

    def remarks(self) -> Iterator[str]:
        if self.respelled:
            pairs = (f"{quoted(taxon)} to {quoted(tip)}" for taxon, tip in self.respelled)
            yield (
                "Spaces and underscores count as the same, and padding is ignored: "
                f"matched {abridged(pairs, len(self.respelled), most=3)}"
            )
        if self.agreeing:
            yield f"Identical duplicate rows count once: {listing(self.agreeing)}"


def match(tree: Tree, characters: Characters, unmatched: str = "error") -> tuple[Tree, Characters]:
    """The tree and the characters on the same taxa, with the rows in `tree.tip_names` order.

    Args:
        unmatched: "error" refuses any difference; "prune" drops tips without data; "keep" leaves
            them in the tree as unknown. Both drop rows that have no tip.
    """
    if unmatched not in ("error", "prune", "keep"):
        raise InputError(f'`unmatched` must be "error", "prune" or "keep", not {unmatched!r}.')
    if characters.taxa == tree.tip_names:
        return tree, characters
    report = compare_names(tree, characters)
    _require_usable(report, unmatched)
    _note_changes(report, unmatched)
    rows = report.rows
    if unmatched == "prune" and report.tree_only:
        tree = tree.keep(compress(tree.tip_names, (rows >= 0).tolist()))
        rows = rows[rows >= 0]
    codes = characters.codes[rows]
    codes[rows < 0] = 0
    return tree, replace(characters, taxa=tree.tip_names, codes=codes)


def compare_names(tree: Tree, characters: Characters) -> NameReport:
    names, taxa = tree.tip_names, characters.taxa
    tips, respelled = _tips_of(taxa, names)
    matched = np.flatnonzero(tips >= 0)
    rows = np.full(len(names), -1)
    rows[tips[matched]] = matched
    copies = matched[rows[tips[matched]] != matched]
    differs = (characters.codes[copies] != characters.codes[rows[tips[copies]]]).any(axis=1)
    conflicting = set(tips[copies[differs]].tolist())
    return NameReport(
        rows=rows,
        tree_only=list(compress(names, (rows < 0).tolist())),
        data_only=list(dict.fromkeys(compress(taxa, (tips < 0).tolist()))),
        respelled=[(taxa[row], names[tips[row]]) for row in respelled],
        agreeing=[names[tip] for tip in sorted(set(tips[copies].tolist()) - conflicting)],
        conflicting=[names[tip] for tip in sorted(conflicting)],
    )


def _tips_of(taxa: Sequence[str], names: Sequence[str]) -> tuple[np.ndarray, list[int]]:
    """Each row's position among the tips, or -1, and the rows that matched only by key."""
    position = dict(zip(names, range(len(names)), strict=True))
    tips = np.fromiter(map(position.get, taxa, repeat(-1)), np.int64, len(taxa))
    inexact = np.flatnonzero(tips < 0).tolist()
    if not inexact:
        return tips, []
    keys = list(map(taxon_key, names))
    wanted = [taxon_key(taxa[row]) for row in inexact]
    if unclear := set(repeated(keys)).intersection(wanted):
        twins = [name for name, key in zip(names, keys, strict=True) if key in unclear]
        raise InputError(
            f"The tips {listing(twins)} differ only in spaces and underscores, which count as "
            "the same. Rename them."
        )
    position = dict(zip(keys, range(len(keys)), strict=True))
    tips[inexact] = [position.get(key, -1) for key in wanted]
    return tips, list(compress(inexact, (tips[inexact] >= 0).tolist()))


def _require_usable(report: NameReport, unmatched: str) -> None:
    remedies = []
    if len(report.tree_only) == len(report.rows):
        remedies.append("No name is in both. Check that the files belong together.")
    elif unmatched == "error" and (report.tree_only or report.data_only):
        remedies.append(REMEDY)
    if report.conflicting:
        remedies.append("Leave one row for each taxon; write 0&1 for a taxon with either state.")
    if remedies:
        findings = [f"  {finding}." for finding in (*report.faults(), *report.remarks())]
        raise InputError("\n".join(["The tree and the data do not match.", *findings, *remedies]))


def _note_changes(report: NameReport, unmatched: str) -> None:
    for remark in report.remarks():
        note(f"{remark}.")
    if report.tree_only:
        tips = counted(len(report.tree_only), "tip")
        action = f"Pruned {tips}" if unmatched == "prune" else f"Kept as unknown {tips}"
        note(f"{action} without data: {listing(report.tree_only)}.")
    if report.data_only:
        taxa = counted(len(report.data_only), "taxon", "taxa")
        note(f"Dropped {taxa} not in the tree: {listing(report.data_only)}.")


def _near_matches(tips: list[str], taxa: list[str]) -> Iterator[tuple[str, str]]:
    """Likely pairs among the first unmatched names. The search is bounded, so it stays quick."""
    if not tips:
        return
    by_key = {_folded(taxon): taxon for taxon in taxa}
    candidates = list(by_key)[:MOST_SEARCHED]
    for tip in tips[:MOST_LISTED]:
        key = _folded(tip)
        near = [key] if key in by_key else difflib.get_close_matches(key, candidates, 1, 0.7)
        # A species that has moved to another genus keeps its epithet.
        near = near or [other for other in candidates if _epithet(other) == _epithet(key) != ""]
        if near:
            yield tip, by_key[near[0]]


def _epithet(key: str) -> str:
    epithet = key.partition("_")[2]
    return epithet if len(epithet) > 3 else ""


def _folded(name: str) -> str:
    return taxon_key(name[:200]).casefold()
