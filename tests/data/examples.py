"""Random trees, and plain views of trees and characters for comparing them."""

from pathlib import Path

import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from phylojax.data import Tree

AWKWARD = Path(__file__).parents[1] / "awkward"
SIMPLE_NAMES = st.text("abcXYZ", min_size=1, max_size=4)
ANY_NAMES = st.text(
    st.sampled_from("ab_ '\"()[]{},:;=&#\\-\téß日") | st.characters(categories=["L", "P", "S"]),
    min_size=1,
    max_size=6,
)


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


@st.composite
def trees(draw, names=SIMPLE_NAMES):
    """Trees with polytomies, one-child nodes and zero lengths, often not in postorder."""
    size = draw(st.integers(2, 14))
    parent = [draw(st.integers(node + 1, size - 1)) for node in range(size - 1)]
    lengths = draw(st.lists(st.floats(0, 1e6), min_size=size - 1, max_size=size - 1))
    unique = draw(st.lists(names, min_size=size, max_size=size, unique=True))
    labels = [name if node not in parent or node % 2 else "" for node, name in enumerate(unique)]
    return Tree([*parent, -1], [*lengths, 0], labels)


def nested(tree, node=None):
    """A small tree as (label, length, children)."""
    node = tree.num_nodes - 1 if node is None else node
    children = [nested(tree, child) for child in np.flatnonzero(tree.parent == node)]
    length = None if np.isnan(tree.lengths[node]) else float(tree.lengths[node])
    return tree.labels[node], length, children


def rows(characters):
    """Each taxon's cells, as a table would spell them."""
    texts = [str(cell) for cell in characters.cells]
    return {
        taxon: [texts[code] for code in row]
        for taxon, row in zip(characters.taxa, characters.codes.tolist(), strict=True)
    }
