"""A tree, characters, a model and a root, as one pure function of named parameters."""

from phylojax.likelihood.likelihood import Likelihood
from phylojax.likelihood.root import Root, RootLike

__all__ = ["Likelihood", "Root", "RootLike"]
