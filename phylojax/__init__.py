"""Fast, differentiable likelihoods for discrete traits on phylogenies."""
