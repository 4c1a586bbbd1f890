"""Marginal ancestral states."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from phylojax.data.names import made_unique
from phylojax.errors import InputError
from phylojax.likelihood import Likelihood
from phylojax.models.parameters import Values
from phylojax.tables import Columns, to_frame

if TYPE_CHECKING:
    import pandas as pd


class Reconstruction(NamedTuple):
    """The probability of each state at every node of a likelihood's tree, for one character."""

    likelihood: Likelihood
    full: np.ndarray
    """(node, state), hidden states apart."""

    @classmethod
    def of(cls, likelihood: Likelihood, parameters: Values) -> "Reconstruction":
        if likelihood.tips.num_characters > 1:
            raise InputError("Ancestral states are for one character at a time.")
        full = likelihood.marginals(parameters)[..., 0]
        if not np.allclose(full.sum(1), 1):
            raise InputError(
                likelihood.impossible_because
                or "The data are impossible at these parameters, so they have no ancestral states."
            )
        return cls(likelihood, full / full.sum(1, keepdims=True))

    def by_state(self, hidden: bool) -> dict[str, np.ndarray]:
        model = self.likelihood.model
        if hidden:
            return dict(zip(model.states, self.full.T, strict=True))
        return dict(zip(model.observed_states, (self.full @ model.emission).T, strict=True))

    def columns(self, hidden: bool, all_tips: bool) -> Columns:
        tree, by_state = self.likelihood.tree, self.by_state(hidden)
        table, codes = self.likelihood.characters.encode(self.likelihood.model.observed_states)
        is_shown = np.ones(tree.num_nodes, dtype=bool)
        is_shown[tree.tips] = all_tips | ((table > 0).sum(1) > 1)[codes[:, 0]]
        nodes = np.flatnonzero(is_shown)[::-1]
        (header,) = made_unique(["node"], reserved=by_state)
        names = [tree.node_names[node] for node in nodes.tolist()]
        return {header: names} | {state: column[nodes] for state, column in by_state.items()}


def ancestral_states(
    likelihood: Likelihood, parameters: Values, *, hidden: bool = False, all_tips: bool = False
) -> "pd.DataFrame":
    """The probability of each state given all the data, with a row for each internal node, the
    root first, and for each tip whose state is missing or uncertain.

    Rows go by `tree.node_names`, so a clade's is `tree.node_names[tree.mrca("a", "b")]`.

    Args:
        hidden: give each hidden state a column, and do not sum them to what can be observed.
        all_tips: include the known tips too, whose hidden state may be of interest.
    """
    return to_frame(Reconstruction.of(likelihood, parameters).columns(hidden, all_tips))
