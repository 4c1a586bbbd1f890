"""Reading and writing trees, characters and results."""

from phylojax.io.characters import read_characters
from phylojax.io.ete import as_tree, to_ete3
from phylojax.io.files import write_files
from phylojax.io.obo import read_annotations, read_ontology
from phylojax.io.table_writer import format_csv, write_characters
from phylojax.io.tree_writer import format_newick, format_nexus, nexus_pieces, write_tree
from phylojax.io.trees import count_trees, iter_trees, parse_newick, read_tree, read_trees

__all__ = [
    "as_tree",
    "count_trees",
    "format_csv",
    "format_newick",
    "format_nexus",
    "iter_trees",
    "nexus_pieces",
    "parse_newick",
    "read_annotations",
    "read_characters",
    "read_ontology",
    "read_tree",
    "read_trees",
    "to_ete3",
    "write_characters",
    "write_files",
    "write_tree",
]
