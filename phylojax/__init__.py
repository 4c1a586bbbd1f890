"""Fast, differentiable likelihoods for discrete traits on phylogenies."""

import jax

from phylojax import models
from phylojax._version import __version__
from phylojax.data import Characters, Tree, match
from phylojax.data.characters import side_by_side
from phylojax.data.ontology import Annotation
from phylojax.errors import InputError, InputWarning
from phylojax.history import ancestral_states, simulate
from phylojax.inference import Fit, compare, fit, fit_all, fit_each
from phylojax.io import (
    as_tree,
    count_trees,
    iter_trees,
    parse_newick,
    read_annotations,
    read_characters,
    read_ontology,
    read_tree,
    read_trees,
    to_ete3,
    write_characters,
    write_tree,
)
from phylojax.likelihood import Likelihood, Partition, no_common_mechanism, parsimony_lengths
from phylojax.models.dependencies import Dependency, Synchrony, dependencies_from

jax.config.update("jax_enable_x64", True)

__all__ = [
    "Annotation",
    "Characters",
    "Dependency",
    "Fit",
    "InputError",
    "InputWarning",
    "Likelihood",
    "Partition",
    "Synchrony",
    "Tree",
    "__version__",
    "ancestral_states",
    "as_tree",
    "compare",
    "count_trees",
    "dependencies_from",
    "fit",
    "fit_all",
    "fit_each",
    "iter_trees",
    "match",
    "models",
    "no_common_mechanism",
    "parse_newick",
    "parsimony_lengths",
    "read_annotations",
    "read_characters",
    "read_ontology",
    "read_tree",
    "read_trees",
    "side_by_side",
    "simulate",
    "to_ete3",
    "write_characters",
    "write_tree",
]
