"""A tree, characters, a model and a root, as one pure function of named parameters."""

from .likelihood import Likelihood
from .root import Root, RootLike

__all__ = ["Likelihood", "Root", "RootLike"]
