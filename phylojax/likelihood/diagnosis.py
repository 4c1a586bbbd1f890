"""Plain reasons why a model, a root and a data set cannot go together."""

from collections.abc import Sequence

import jax
import numpy as np

from phylojax.data import Tree
from phylojax.data.names import listing, quoted
from phylojax.engine import MAX_STEPS, collapse_zero_branches
from phylojax.engine.reach import reachable
from phylojax.errors import InputError
from phylojax.likelihood.chains import closed_classes
from phylojax.likelihood.parts import Part
from phylojax.likelihood.root import Root
from phylojax.models import Model
from phylojax.models.model import Process
from phylojax.models.parameters import Values

MAX_SHARED_POLYTOMY = 16
"""With more lineages at one point, the ratio between two states could leave a float's range."""
UNSOLVED = (
    "The equations of diversification could not be solved: the rates are so fast that they need "
    f"more than {MAX_STEPS:,} steps, or they make some states, or the data, all but impossible."
)


class Check:
    """What can be known of a likelihood before anything is pruned.

    Attributes:
        processes: each part's, at the given typical values.
        is_crowded: whether too many lineages meet for the states to share an exponent.
    """

    def __init__(self, tree: Tree, parts: list[Part], values: Values) -> None:
        points = collapse_zero_branches(tree.parent, tree.lengths)
        lineages = np.bincount(points[tree.parent[:-1][tree.lengths[:-1] > 0]], minlength=1).max()
        self.is_crowded = bool(lineages > MAX_SHARED_POLYTOMY)
        self.processes: list[Process] = []
        self.impossible_because: str | None = None
        for part in parts:
            model, (table, codes) = part.model, part.at_tips
            seen = (table if len(part.names) == 1 else table[:1]) @ model.emission.T
            process = checked_process(model, part.root, part.binding.own(values), seen)
            self.processes.append(process)
            # Tip error, and changes at splits, can explain what the branches alone cannot.
            if not (self.impossible_because or process.recorded_as is not None or model.lineages):
                self.impossible_because = _conflict_at_no_distance(
                    tree, part.names, points, table, codes
                ) or _unreachable_observations(model, part.root, process, seen)


def checked_process(
    model: Model, root: Root, values: Values, seen: np.ndarray | None = None
) -> Process:
    """The model at these values, in NumPy arrays, if it is valid there and has this root."""
    with np.errstate(all="ignore"):
        process = jax.tree.map(np.asarray, model.process(values))
    rates = process.rate_matrices
    is_valid = np.isfinite(rates) & (rates >= 0) | np.eye(len(model.states), dtype=bool)
    for *which, source, target in np.argwhere(~is_valid):
        raise InputError(
            f"{model.name} gives the change from {quoted(model.states[source])} to "
            f"{quoted(model.states[target])} the rate {rates[*which, source, target]:g}. "
            "Rates must be finite and at least zero."
        )
    if root.kind == "stationary" and process.stationary is None:
        for rate_matrix in rates[:, 0]:
            _require_one_stationary(model, rate_matrix, seen)
    return process


def _require_one_stationary(model: Model, rate_matrix: np.ndarray, seen: np.ndarray | None) -> None:
    """`seen` holds the distinct observations, as (observation, state)."""
    classes = closed_classes(rate_matrix)
    if len(classes) == 1:
        return
    names = " and ".join(listing(np.array(model.states)[mask].tolist()) for mask in classes[:4])
    hopeless = seen is not None and not any(seen[:, mask].any(1).all() for mask in classes)
    raise InputError(
        f"{model.name} has no unique stationary distribution, because {names} each absorb"
        f"{', and any would make these data impossible' if hopeless else ''}. "
        "Choose another root, such as 'equal' or a state."
    )


def _conflict_at_no_distance(
    tree: Tree, names: Sequence[str], points: np.ndarray, table: np.ndarray, codes: np.ndarray
) -> str | None:
    """Names tips that sit at one of the tree's `points` but have no state in common."""
    at = points[tree.tips]
    together = np.flatnonzero(np.bincount(at)[at] > 1)
    if not len(together):
        return None
    together = together[np.argsort(at[together], kind="stable")]
    starts = np.flatnonzero(np.diff(at[together], prepend=-1))
    for name, column in zip(names, codes[together].T, strict=True):
        in_common = np.logical_and.reduceat(table[column] > 0, starts).any(1)
        for group in np.flatnonzero(~in_common):
            is_named = (at[together] == at[together[starts[group]]]) & (column > 0)
            return (
                f"{listing([tree.tip_names[tip] for tip in together[is_named]])} are zero distance "
                f"apart but differ in {quoted(name)}, so the likelihood is exactly 0. Allow for "
                "tip error (+E), or give the branches a minimum length "
                "(--min-length, or tree.with_lengths)."
            )
    return None


def _unreachable_observations(
    model: Model, root: Root, process: Process, seen: np.ndarray
) -> str | None:
    """Says so if no state that the root may have leads to all of the `seen` observations."""
    if process.stationary is not None:
        return None
    may_start, rate_matrix = np.asarray(root.given) > 0, process.rate_matrices.sum((0, 1))
    if root.kind == "stationary":
        may_start = closed_classes(rate_matrix)[0]
    reaches = reachable(rate_matrix)[may_start].astype(np.float32)
    if (reaches @ (seen > 0).T).all(1).any():
        return None
    starts = np.array(model.states)[may_start].tolist()
    return (
        f"The data are impossible under {model.name} with the {root.kind} root: from "
        f"{'none of ' if len(starts) > 1 else ''}{listing(starts)} the model can"
        f"{'' if len(starts) > 1 else 'not'} reach all the states that the tips have."
    )
