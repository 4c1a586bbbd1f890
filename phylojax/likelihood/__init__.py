"""A tree, characters, a model and a root, as one pure function of named parameters."""

from phylojax.likelihood.likelihood import Likelihood
from phylojax.likelihood.parsimony import no_common_mechanism, parsimony_lengths
from phylojax.likelihood.partitions import Partition
from phylojax.likelihood.root import Root, RootLike

__all__ = [
    "Likelihood",
    "Partition",
    "Root",
    "RootLike",
    "no_common_mechanism",
    "parsimony_lengths",
]
