"""Fast, differentiable likelihoods for discrete traits on phylogenies."""

import jax

from phylojax import models
from phylojax._version import __version__
from phylojax.data import Characters, Tree, match
from phylojax.errors import InputError, InputWarning
from phylojax.history import ancestral_states, simulate
from phylojax.inference import Fit, compare, fit, fit_each
from phylojax.io import (
    as_tree,
    count_trees,
    iter_trees,
    parse_newick,
    read_characters,
    read_tree,
    read_trees,
    to_ete3,
    write_characters,
    write_tree,
)
from phylojax.likelihood import Likelihood

jax.config.update("jax_enable_x64", True)

__all__ = [
    "Characters",
    "Fit",
    "InputError",
    "InputWarning",
    "Likelihood",
    "Tree",
    "__version__",
    "ancestral_states",
    "as_tree",
    "compare",
    "count_trees",
    "fit",
    "fit_each",
    "iter_trees",
    "match",
    "models",
    "parse_newick",
    "read_characters",
    "read_tree",
    "read_trees",
    "simulate",
    "to_ete3",
    "write_characters",
    "write_tree",
]
