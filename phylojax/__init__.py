"""Fast, differentiable likelihoods for discrete traits on phylogenies."""

import jax

jax.config.update("jax_enable_x64", True)

from phylojax import models
from phylojax.io import read_characters, read_tree
from phylojax.likelihood import Likelihood
