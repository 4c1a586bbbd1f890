"""States that are known at internal nodes. Each is an extra tip at no distance from its node."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from phylojax.data import Characters, Tree
from phylojax.data.cells import MISSING, cell_text, numbering, parse_cell
from phylojax.data.names import quoted, suggestion
from phylojax.data.selection import selected_one, state_of
from phylojax.errors import InputError

NodeStates = Mapping[Any, Any]
"""By node: a state, or states by character. A node is a name, or tips whose ancestor it is."""


class KnownNodes(NamedTuple):
    nodes: np.ndarray
    characters: Characters
    """A row for each node."""

    @classmethod
    def of(cls, states: NodeStates, tree: Tree, characters: Characters) -> "KnownNodes":
        if not isinstance(states, Mapping):
            raise InputError("Give the nodes' states as a dict, as in {('a', 'b'): 'woody'}.")
        nodes = [find_node(tree, node) for node in states]
        if len(set(nodes)) < len(nodes) or not tree.num_children[nodes].all():
            raise InputError("States can be fixed at internal nodes only, and once at each.")
        cells, codes = numbering(MISSING), np.zeros((len(nodes), characters.num_characters), int)
        for row, known in enumerate(states.values()):
            if not isinstance(known, Mapping) and characters.num_characters > 1:
                raise InputError(f"Say which character is {known!r} at the node, in a dict.")
            for which, value in (known if isinstance(known, Mapping) else {1: known}).items():
                name, cell = selected_one(characters, which), parse_cell(cell_text(value))
                own = {state: _own_state(characters, name, state) for state in cell.states}
                codes[row, characters.position(name)] = cells[cell.renamed(own)]
        taxa = tuple(f"the node {tree.node_names[node]}" for node in nodes)
        return cls(np.array(nodes), replace(characters, taxa=taxa, cells=tuple(cells), codes=codes))


def find_node(tree: Tree, node: Any) -> int:
    """The index of a node given by its name, as "root", or by tips whose ancestor it is."""
    if isinstance(node, tuple | list | frozenset):
        return tree.mrca(*node)
    node = str(node)
    if node in tree.node_names:
        return tree.node_names.index(node)
    if node.lower() == "root":
        return tree.num_nodes - 1
    raise InputError(
        f"The tree has no node named {quoted(node)}.{suggestion(node, tree.node_names)} "
        "A node can also be given as two tips whose common ancestor it is."
    )


def _own_state(characters: Characters, name: str, state: str) -> str:
    """A state that no tip has may still be one of the model's, which is checked later."""
    try:
        return state_of(characters, name, state)
    except InputError:
        return state
