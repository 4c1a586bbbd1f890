"""Reading trees, in whichever format the content shows."""

from phylojax.data import Tree, limits
from phylojax.errors import InputError
from phylojax.io.files import FilePath, decoded, reading
from phylojax.io.newick import parse_tree
from phylojax.io.syntax import statements


def parse_newick(text: str) -> Tree:
    """The one tree in a Newick string."""
    trees = [parse_tree(statement) for statement in statements([text])]
    if len(trees) != 1:
        raise InputError(f"Expected one tree, but the text has {len(trees)}.")
    return trees[0]


def read_trees(path: FilePath, *, burn_in: int = 0, thin: int = 1) -> list[Tree]:
    with reading(path, limits.MAX_SAMPLE_BYTES) as blocks:
        return [parse_tree(statement) for statement in statements(decoded(blocks))][burn_in::thin]


def read_tree(path: FilePath, *, index: int | None = None) -> Tree:
    trees = read_trees(path)
    if index is None and len(trees) != 1:
        raise InputError(
            f"{path} has {len(trees)} trees. Choose one with --tree-index (in Python, index=)."
        )
    return trees[index or 0]
