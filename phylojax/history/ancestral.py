"""Marginal ancestral states."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from phylojax.data import Tree
from phylojax.data.names import made_unique
from phylojax.data.selection import Selection, selected
from phylojax.errors import InputError
from phylojax.likelihood import Likelihood
from phylojax.likelihood.lengths import LENGTHS
from phylojax.likelihood.source import Place
from phylojax.models.model import indicator
from phylojax.models.parameters import Values
from phylojax.tables import Columns, to_frame

if TYPE_CHECKING:
    import pandas as pd


class Reconstruction(NamedTuple):
    """The probability of each state at every node of a likelihood's tree, for one character."""

    likelihood: Likelihood
    character: str
    full: np.ndarray
    """(node, state): the states of its whole model, hidden ones apart."""
    at_starts: np.ndarray | None
    """The same for the top of the branch above each node, if states can change at a split."""

    @classmethod
    def each(
        cls, likelihood: Likelihood, parameters: Values, names: Iterable[str]
    ) -> Iterator["Reconstruction"]:
        names = list(names)
        for name, full in zip(names, likelihood.marginals_of(parameters, names), strict=True):
            if not np.allclose(full.sum(1), 1):
                raise InputError(
                    likelihood.impossible_because
                    or "The data are impossible at these parameters, so they have no ancestral "
                    "states."
                )
            is_split = likelihood.model_of(name).changes_at_splits
            at_starts = _at_starts(likelihood, parameters, name) if is_split else None
            yield cls(likelihood, name, full / full.sum(1, keepdims=True), at_starts)

    def by_state(self, hidden: bool, at_starts: bool = False) -> dict[str, np.ndarray]:
        part = self._place.part
        labels = part.model.states if hidden else part.looks(self.character)
        summed = (self.at_starts if at_starts else self.full) @ indicator(labels)
        return dict(zip(dict.fromkeys(labels), summed.T, strict=True))

    def columns(self, hidden: bool, all_tips: bool) -> Columns:
        tree, by_state = self.likelihood.tree, self.by_state(hidden)
        is_shown = np.ones(tree.num_nodes, dtype=bool)
        is_shown[tree.tips] = all_tips | self._is_uncertain()
        nodes = np.flatnonzero(is_shown)[::-1]
        (header,) = made_unique(["node"], reserved=by_state)
        names = [tree.node_names[node] for node in nodes.tolist()]
        columns = {state: column[nodes] for state, column in by_state.items()}
        if self.at_starts is not None:
            names += [f"start of {name}" for name in tree.node_names[-2::-1]]
            for state, column in self.by_state(hidden, at_starts=True).items():
                columns[state] = np.append(columns[state], column[-2::-1])
        return {header: names} | columns

    @property
    def _place(self) -> Place:
        return self.likelihood.source.place(self.character)

    def _is_uncertain(self) -> np.ndarray:
        """By tip."""
        part, column, *_ = self._place
        table, codes = part.at_tips
        allowed = table @ part.model.emission.T @ indicator(part.looks(self.character))
        return ((allowed > 0).sum(1) > 1)[codes[:, column]]


def _at_starts(likelihood: Likelihood, parameters: Values, character: str) -> np.ndarray:
    """From the same tree with a one-child node, which is no split, at the top of each branch."""
    tree = likelihood.tree
    lengths = np.append(parameters[LENGTHS], 0) if likelihood.has_free_lengths else tree.lengths
    own = 2 * np.arange(tree.num_nodes)
    parent = np.column_stack([own + 1, own[tree.parent]]).ravel()[:-1]
    parent[-1] = -1
    labels = [label for name in tree.node_names for label in (name, "")][:-1]
    marked = Tree(parent, np.column_stack([lengths, 0 * lengths]).ravel()[:-1], labels)
    values = {name: value for name, value in parameters.items() if name != LENGTHS}
    same = likelihood.rebuilt(tree=marked, free_lengths=False, fixed=likelihood.fixed)
    marginals = same.marginals(values, character)
    return marginals[np.minimum(own + 1, len(marginals) - 1)]


def long_columns(
    reconstructions: Iterable[Reconstruction], hidden: bool, all_tips: bool
) -> Columns:
    """A row for each character, node and state."""
    long: Columns = {"character": [], "node": [], "state": [], "probability": []}
    for each in reconstructions:
        (_, nodes), *by_state = each.columns(hidden, all_tips).items()
        long["character"] += [each.character] * (len(nodes) * len(by_state))
        long["node"] += [node for node in nodes for _ in by_state]
        long["state"] += [state for state, _ in by_state] * len(nodes)
        long["probability"] += np.transpose([column for _, column in by_state]).ravel().tolist()
    return long


def ancestral_states(
    likelihood: Likelihood,
    parameters: Values,
    character: Selection | None = None,
    *,
    hidden: bool = False,
    all_tips: bool = False,
) -> "pd.DataFrame":
    """The probability of each state given all the data, at each internal node, the root first, and
    at each tip whose state is missing or uncertain.

    For one character there is a row for each node and a column for each state. Rows go by
    `tree.node_names`, so a clade's is `tree.node_names[tree.mrca("a", "b")]`. For several, there is
    a row for each character, node and state. If states can change at a split, a node's is the one
    before it, and rows like "start of node7" give the top of the branch above each node.

    Args:
        character: which one, or which ones; by default all.
        hidden: keep the model's full states apart, and do not sum them to what can be observed.
        all_tips: include the known tips too, whose hidden state may be of interest.
    """
    source = likelihood.source
    names = source.characters.names if character is None else selected(source.matrix, character)
    if hidden and character is None and len(source.names) == 1:
        names = names[:1]
    each = Reconstruction.each(likelihood, parameters, names)
    if len(names) == 1:
        return to_frame(next(each).columns(hidden, all_tips))
    return to_frame(long_columns(each, hidden, all_tips), 3)
