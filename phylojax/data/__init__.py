"""Trees and characters: immutable arrays plus names.

A model that takes its states from the data calls `Characters.require_discrete` first, as one that
needs branch lengths calls `Tree.require_lengths`.
"""

from phylojax.data.characters import Characters, as_characters
from phylojax.data.matching import match
from phylojax.data.tree import Tree

__all__ = ["Characters", "Tree", "as_characters", "match"]
