"""Values attached to the nodes of a tree."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from phylojax.data import Tree
from phylojax.data.names import quoted
from phylojax.errors import InputError

Annotations = Mapping[str, Sequence[Any] | np.ndarray]


def per_node(tree: Tree, annotations: Annotations | None) -> dict[str, list[Any]]:
    """The annotations as lists of Python values, checked to have one for each node."""
    lists = {str(key): as_list(values) for key, values in (annotations or {}).items()}
    for key, values in lists.items():
        if len(values) != tree.num_nodes:
            raise InputError(
                f"The annotation {quoted(key)} has {len(values)} values for {tree.num_nodes} nodes."
            )
    return lists


def as_list(values: Any) -> list[Any]:
    return values.tolist() if hasattr(values, "tolist") else list(values)
