"""Slow, plain twins of the engine, and random problems to try them on."""

from itertools import product

import jax
import mpmath
import numpy as np
from jax.flatten_util import ravel_pytree
from scipy.linalg import expm
from scipy.special import logsumexp

import phylojax as pj


def precise_expm(rates, length):
    """exp(Qt) from the off-diagonal rates, at 400 digits."""
    with mpmath.workdps(400):
        matrix = mpmath.matrix(np.asarray(rates).tolist())
        for state in range(len(rates)):
            matrix[state, state] = 0
            matrix[state, state] = -mpmath.fsum(matrix[state, :])
        return np.array(mpmath.expm(matrix * float(length)).tolist(), dtype=float)


def enumerate_states(tree, tips, rate_matrix, root):
    """The likelihood and each node's marginals, from every assignment of states to all nodes."""
    size = len(rate_matrix)
    states = np.array(list(product(range(size), repeat=tree.num_nodes)))
    joint = np.asarray(root)[states[:, -1]]
    for node, parent in enumerate(tree.parent[:-1]):
        joint = joint * expm(rate_matrix * tree.lengths[node])[states[:, parent], states[:, node]]
    for tip, vector in zip(tree.tips, tips, strict=True):
        joint = joint * vector[states[:, tip]]
    marginals = [np.bincount(column, joint, size) for column in states.T]
    return joint.sum(), np.array(marginals) / joint.sum()


def prune_in_logs(tree, tips, rate_matrix, root):
    """The log-likelihood by pruning in log space, which nothing can make underflow."""
    partial = np.zeros((tree.num_nodes, len(rate_matrix)))
    lengths, which = np.unique(tree.lengths, return_inverse=True)
    with np.errstate(divide="ignore"):
        partial[tree.tips] = np.log(tips)
        steps = np.log(np.maximum(expm(rate_matrix * lengths[:, None, None]), 0))
        for node, parent in enumerate(tree.parent[:-1]):
            partial[parent] += np.logaddexp.reduce(steps[which[node]] + partial[node], axis=1)
        return logsumexp(partial[-1] + np.log(root))


def central_differences(function, point, step=1e-5):
    steps = step * np.eye(point.size).reshape(-1, *point.shape)
    changes = [np.subtract(function(point + s), function(point - s)) for s in steps]
    return np.reshape(changes, point.shape + changes[0].shape) / (2 * step)


def assert_derivatives_match(likelihood):
    """The gradient and the Hessian, against central differences."""
    point, unravel = ravel_pytree(likelihood.initial_parameters())
    both = jax.jit(jax.value_and_grad(lambda point: likelihood(unravel(point))))
    differences = central_differences(lambda p: np.hstack(both(p)), np.asarray(point), 1e-6)
    np.testing.assert_allclose(both(point)[1], differences[:, 0], rtol=1e-6, atol=1e-7)
    hessian = jax.jit(jax.jacfwd(lambda point: both(point)[1]))(point)
    np.testing.assert_allclose(hessian, differences[:, 1:], rtol=1e-5, atol=1e-6)


def random_tree(rng, num_tips, awkward=False):
    """An awkward tree has polytomies, one-child nodes and internal branches of length zero."""
    parent, alive = [-1] * num_tips, list(range(num_tips))
    while len(alive) > 1:
        count = min(len(alive), rng.choice([1, 2, 2, 3, 4]) if awkward else 2)
        for _ in range(count):
            parent[alive.pop(rng.integers(len(alive)))] = len(parent)
        alive.append(len(parent))
        parent.append(-1)
    lengths = rng.exponential(0.5, len(parent)) + 0.01
    lengths[num_tips:] *= rng.random(len(parent) - num_tips) > 0.25 * awkward
    labels = [f"t{tip}" for tip in range(num_tips)] + [""] * (len(parent) - num_tips)
    return pj.Tree(parent, lengths, labels)


def random_tips(rng, tree, num_states):
    """Tip vectors of every kind: known, ambiguous, missing and weighted."""
    tips = np.eye(num_states)[rng.integers(num_states, size=tree.num_tips)]
    kind = rng.integers(8, size=(tree.num_tips, 1))
    tips = np.where(kind == 0, np.maximum(tips, np.roll(tips, 1, axis=1)), tips)
    return np.where(kind == 1, 1, np.where(kind == 2, rng.random(tips.shape), tips))


def as_trait(tree, tips):
    return pj.Characters.from_probabilities(tree.tip_names, tips, range(tips.shape[1]))


def random_rates(rng, model):
    return {name: rng.exponential(0.5) + 0.02 for name in model.parameter_names}
