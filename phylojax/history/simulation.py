"""Simulating characters down a tree."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from phylojax import engine, models
from phylojax.cache import use_compilation_cache
from phylojax.data import Characters, limits
from phylojax.engine.layout import MAX_DENSE_STATES
from phylojax.errors import InputError
from phylojax.io import as_tree
from phylojax.likelihood import Root, RootLike, diagnosis
from phylojax.models.model import Model, States, require_state_count, require_values
from phylojax.models.parameters import Values
from phylojax.seeds import generator

_CHUNK = 64
"""Branches whose transition matrices are held at once."""


def simulate(
    tree: Any,
    model: str | Model,
    parameters: Values,
    num_characters: int = 1,
    *,
    root: RootLike | None = None,
    states: States = 2,
    seed: int | None = None,
) -> Characters:
    """Independent characters evolved under a model, as they would be observed at the tips.

    Args:
        root: as for `Likelihood`, except for "fitzjohn", which is no distribution.
        states: the observed states, if the model is a string.
        seed: the same seed gives the same characters. Without one, each call differs.
    """
    use_compilation_cache()
    tree = as_tree(tree)
    tree.require_lengths()
    model = models.parse(model, states) if isinstance(model, str) else model
    if num_characters < 1:
        raise InputError(f"At least one character must be simulated, not {num_characters}.")
    limits.require_matrix_size(tree.num_tips, num_characters)
    start = Root.of(root, model)
    if start.kind == "fitzjohn":
        raise InputError("FitzJohn's root depends on data, so nothing can be simulated from it.")
    require_values(model.parameters + start.parameters, parameters)
    model.require_chain("simulation")
    require_state_count(len(model.states), MAX_DENSE_STATES)
    process = diagnosis.checked_process(model, start, parameters)
    rates, (prior,) = process.rate_matrices[0, 0], start.priors(parameters, process)

    # Root first, so that every node follows its parent. The root is its own, at no distance.
    last, spare = tree.num_nodes - 1, engine.round_up(tree.num_nodes, _CHUNK) - tree.num_nodes
    parent = np.pad(last - tree.parent[-2::-1], (1, spare))
    lengths = np.pad(tree.lengths[-2::-1], (1, spare))
    if not -rates.min() * lengths.max() < engine.MAX_CHANGES:
        raise InputError(f"A branch would have more than {engine.MAX_CHANGES:.0e} changes.")
    key = jax.random.key(generator(seed).integers(2**63))
    drawn = _evolve(key, rates, prior, parent, lengths, num_characters)
    observed = model.emission.argmax(1).astype(np.uint8)[np.asarray(drawn)[last - tree.tips]]
    return Characters.from_codes(tree.tip_names, observed, model.observed_states)


@partial(jax.jit, static_argnums=5)
def _evolve(
    key: Array, rates: Array, prior: Array, parent: Array, lengths: Array, num_characters: int
) -> Array:
    def pick(cumulative: Array, uniform: Array) -> Array:
        # Against the row's own total, so that rounding cannot pick a state of probability zero.
        return (uniform[:, None] * cumulative[..., -1:] >= cumulative[..., :-1]).sum(-1, np.uint8)

    def descend(states: Array, branch: tuple[Array, ...]) -> tuple[Array, None]:
        node, parent, cumulative, uniform = branch
        return states.at[node].set(pick(cumulative[states[parent]], uniform)), None

    def descend_chunk(states: Array, chunk: tuple[Array, ...]) -> tuple[Array, None]:
        nodes, parent, lengths = chunk
        cumulative = engine.transition_matrices(rates, lengths).cumsum(-1)
        uniform = jax.random.uniform(jax.random.fold_in(key, nodes[-1]), (_CHUNK, num_characters))
        return lax.scan(descend, states, (nodes, parent, cumulative, uniform))

    at_root = pick(prior.cumsum(), jax.random.uniform(jax.random.fold_in(key, 0), [num_characters]))
    chunks = tuple(a.reshape(-1, _CHUNK) for a in (jnp.arange(len(parent)), parent, lengths))
    return lax.scan(descend_chunk, jnp.tile(at_root, (len(parent), 1)), chunks)[0]
