"""Plain reasons why a model, a root and a data set cannot go together."""

import numpy as np

from phylojax.data import Characters, Tree
from phylojax.data.names import listing, quoted
from phylojax.errors import InputError
from phylojax.likelihood.chains import closed_classes, reachable
from phylojax.likelihood.root import Root
from phylojax.models import Model
from phylojax.models.parameters import Values


def checked_rate_matrix(model: Model, values: Values) -> np.ndarray:
    rate_matrix = np.asarray(model.rate_matrix(values))
    is_valid = np.isfinite(rate_matrix) & (rate_matrix >= 0) | np.eye(len(rate_matrix), dtype=bool)
    for source, target in np.argwhere(~is_valid):
        raise InputError(
            f"{model.name} gives the change from {quoted(model.states[source])} to "
            f"{quoted(model.states[target])} the rate {rate_matrix[source, target]:g}. "
            "Rates must be finite and at least zero."
        )
    return rate_matrix


def require_one_stationary(model: Model, rate_matrix: np.ndarray, seen: np.ndarray | None) -> None:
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


def conflict_at_no_distance(
    tree: Tree, characters: Characters, points: np.ndarray, table: np.ndarray, codes: np.ndarray
) -> str | None:
    """Names tips that sit at one of the tree's `points` but have no state in common."""
    at = points[tree.tips]
    together = np.flatnonzero(np.bincount(at)[at] > 1)
    if not len(together):
        return None
    together = together[np.argsort(at[together], kind="stable")]
    starts = np.flatnonzero(np.diff(at[together], prepend=-1))
    for name, column in zip(characters.names, codes[together].T, strict=True):
        in_common = np.logical_and.reduceat(table[column] > 0, starts).any(1)
        for group in np.flatnonzero(~in_common):
            is_named = (at[together] == at[together[starts[group]]]) & (column > 0)
            return (
                f"{listing([tree.tip_names[tip] for tip in together[is_named]])} are zero distance "
                f"apart but differ in {quoted(name)}, so the likelihood is exactly 0. Allow for "
                "tip error (Characters.from_probabilities), or give the branches a minimum length "
                "(--min-length, or tree.with_lengths)."
            )
    return None


def unreachable_observations(
    model: Model, root: Root, rate_matrix: np.ndarray, seen: np.ndarray
) -> str | None:
    """Says so if no state that the root may have leads to all of the `seen` observations."""
    may_start = np.asarray(root.given) > 0
    if root.kind == "stationary":
        may_start = closed_classes(rate_matrix)[0]
    reaches = reachable(rate_matrix)[may_start]
    if (reaches @ (seen > 0).T).all(1).any():
        return None
    starts = np.array(model.states)[may_start].tolist()
    return (
        f"The data are impossible under {model.name} with the {root.kind} root: from "
        f"{'none of ' if len(starts) > 1 else ''}{listing(starts)} the model can"
        f"{'' if len(starts) > 1 else 'not'} reach all the states that the tips have."
    )
