"""The likelihood: a pytree of arrays that is also a pure function of named parameters."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from phylojax import engine
from phylojax.arrays import namespace
from phylojax.cache import use_compilation_cache
from phylojax.data import Characters, Tree, as_characters, match
from phylojax.data.names import counted, note, repeated
from phylojax.errors import InputError
from phylojax.io import as_tree
from phylojax.likelihood import diagnosis
from phylojax.likelihood.chains import reachable
from phylojax.likelihood.root import Root, RootLike
from phylojax.likelihood.states import model_for
from phylojax.likelihood.tips import Tips
from phylojax.models import Model, Parameter
from phylojax.models.model import require_values
from phylojax.models.parameters import TreeScale, Values, starting_values

MAX_SHARED_POLYTOMY = 16
"""With more lineages at one point, the ratio between two states could leave a float's range."""


class Branches(NamedTuple):
    lengths: Any
    """(side, fork)."""
    longest: Any
    scale: TreeScale


class _Source(NamedTuple):
    """The named objects behind the arrays. They stay outside JAX, which would key on them."""

    tree: Tree
    characters: Characters
    impossible_because: str | None


@jax.tree_util.register_pytree_node_class
class Likelihood:
    """The log-likelihood of characters on a tree, as a function of a dict of parameters.

    It works under `jit`, `grad`, `hessian` and `vmap`, but its reverse pass is written by hand, so
    not under `jvp` or `jacfwd` of the value. Passed as an argument to a jitted function, it is
    only data: other trees of about its size reuse the program.

    Args:
        tree: a `Tree` or an ete3 tree.
        characters: `Characters`, a dict or a pandas object. Several characters share the model.
        model: a string such as "ARD+H2", or a model from `phylojax.models`.
        root: "equal", "stationary", "fitzjohn", "estimated", a state, or probabilities by state.
        unmatched: what to do with names that only one side has: "error", "prune" or "keep".
        schedule: "narrow" suits a CPU and "wide" a GPU. By default the device decides.
    """

    def __init__(
        self,
        tree: Any,
        characters: Any,
        model: str | Model,
        root: RootLike = "equal",
        *,
        unmatched: str = "error",
        schedule: engine.ScheduleName | None = None,
    ) -> None:
        use_compilation_cache()
        tree, characters = match(as_tree(tree), as_characters(characters), unmatched)
        tree.require_lengths()
        self.model = model_for(characters, model)
        self.root = Root.of(root, self.model)
        if duplicates := repeated([parameter.name for parameter in self.parameters]):
            raise InputError(f"The model and the root both have the parameter {duplicates[0]}.")

        table, codes = characters.encode(self.model.observed_states)
        table = table @ self.model.emission.T
        layout = engine.choose_layout(tree.num_tips, len(table.T), len(codes.T), schedule)
        self.schedule = engine.build_schedule(tree.parent, tree.lengths, layout)
        self.branches = _branches(self.schedule, tree.lengths)
        self.tips = Tips.arrange(table, codes, tree, self.schedule)

        rates = diagnosis.checked_rate_matrix(
            self.model, starting_values(self.parameters, self.branches.scale)
        )
        points = engine.collapse_zero_branches(tree.parent, tree.lengths)
        lineages = np.bincount(points[tree.parent[:-1][tree.lengths[:-1] > 0]], minlength=1).max()
        self.per_state = bool(lineages > MAX_SHARED_POLYTOMY or not reachable(rates).all())

        seen = table if characters.num_characters == 1 else table[:1]
        if self.root.kind == "stationary":
            diagnosis.require_one_stationary(self.model, rates, seen)
        impossible_because = diagnosis.conflict_at_no_distance(
            tree, characters, points, table, codes
        ) or diagnosis.unreachable_observations(self.model, self.root, rates, seen)
        if impossible_because:
            note(impossible_because)
        self._source: _Source | None = _Source(tree, characters, impossible_because)
        self.schedule, self.branches, self.tips, self.root = _to_device(self.tree_flatten()[0])

    def __repr__(self) -> str:
        where = f", {counted(self.tree.num_tips, 'tip')}" if self._source else ""
        characters = counted(self.tips.num_characters, "character")
        return f"<Likelihood: {self.model.name}, {self.root.kind} root{where}, {characters}>"

    def __call__(self, parameters: Values) -> Array:
        """The log-likelihood: -inf if the data are impossible, and NaN if it cannot be computed."""
        return self._evaluate(_total, parameters)

    def by_character(self, parameters: Values) -> Array:
        """Each character's log-likelihood."""
        return self._evaluate(_by_character, parameters)

    def marginals(self, parameters: Values) -> np.ndarray:
        """(node, state, character): the probability of each full state, given all the tips."""
        by_row = np.asarray(self._evaluate(_marginals, parameters))
        node = np.asarray(self.schedule.node)
        by_node = np.empty((self.tree.num_nodes, *by_row.shape[1:]))
        by_node[node[node >= 0]] = by_row[node >= 0]
        return by_node

    def root_weights(self, parameters: Values) -> np.ndarray:
        """(state, character): the weight that the root gives each state."""
        return np.asarray(self._evaluate(_root_weights, parameters))

    @property
    def tree(self) -> Tree:
        return self._named().tree

    @property
    def characters(self) -> Characters:
        """The characters, with their rows in the order of `tree.tip_names`."""
        return self._named().characters

    @property
    def impossible_because(self) -> str | None:
        """Why no parameter values can explain the data, where that is plain without a search."""
        return self._named().impossible_because

    @property
    def scale(self) -> TreeScale:
        return TreeScale(*map(float, self.branches.scale))

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.model.parameters + self.root.parameters

    def initial_parameters(self) -> dict[str, Array]:
        """Values to start from, on the natural scale. They suit the tree's time unit."""
        values = starting_values(self.parameters, self.scale)
        return jax.device_put({name: np.float64(value) for name, value in values.items()})

    def with_lengths(self, lengths: ArrayLike) -> Self:
        """The likelihood with other branch lengths, which may be traced: one for each of the
        tree's nodes, like `tree.lengths`. Use it as a function; to fit, change the tree."""
        lengths = namespace(lengths).asarray(lengths, dtype=float)
        if self._source:
            _require_shape("lengths", lengths, (self.tree.num_nodes,))
        branches = _branches(self.schedule, lengths)._replace(scale=self.branches.scale)
        return self._with(branches=branches, _source=None)

    def with_tip_probabilities(self, probabilities: ArrayLike) -> Self:
        """The likelihood of one character with other tip likelihoods, which may be traced: a row
        for each of `tree.tip_names` and a column for each of `model.observed_states`."""
        tree, observed = self.tree, jnp.asarray(probabilities, dtype=float)
        _require_shape("probabilities", observed, (tree.num_tips, len(self.model.observed_states)))
        if self.tips.num_characters > 1:
            raise InputError("Tip probabilities can be replaced for one character only.")
        observed = jnp.where(observed >= 0, observed, jnp.nan)
        table = jnp.pad(observed @ self.model.emission.T, ((1, 0), (0, 0)), constant_values=1)
        codes = np.arange(1, tree.num_tips + 1)[:, None]
        return self._with(tips=Tips.arrange(table, codes, tree, self.schedule), _source=None)

    def _evaluate(self, program: Callable[["Likelihood", Values], Array], values: Values) -> Array:
        """Run one of this module's programs. Outside tracing, a NaN is explained or mended."""
        if not hasattr(values, "keys") or set(values.keys()) != {p.name for p in self.parameters}:
            require_values(self.parameters, values)
        try:
            result = program(self, dict(values))
        except (TypeError, ValueError):
            if not any(isinstance(value, jax.core.Tracer) for value in dict(values).values()):
                require_values(self.parameters, values)
            raise
        if isinstance(result, jax.core.Tracer) or not np.isnan(np.asarray(result)).any():
            return result
        require_values(self.parameters, values)
        rates = diagnosis.checked_rate_matrix(self.model, values)
        if self.root.kind == "stationary":
            diagnosis.require_one_stationary(self.model, rates, None)
        return program(self._with(per_state=True), dict(values))

    def tree_flatten(self) -> tuple[tuple, tuple]:
        return (self.schedule, self.branches, self.tips, self.root), (self.model, self.per_state)

    @classmethod
    def tree_unflatten(cls, static: tuple, arrays: tuple) -> Self:
        new = cls.__new__(cls)
        new.schedule, new.branches, new.tips, new.root = arrays
        (new.model, new.per_state), new._source = static, None
        return new

    def _with(self, **changes: Any) -> Self:
        new = copy(self)
        vars(new).update(changes)
        return new

    def _named(self) -> _Source:
        if self._source is None:
            raise InputError(
                "This likelihood holds arrays only, without its tree and characters: it has been "
                "through a JAX transformation or a with_... method. Use the original."
            )
        return self._source

    def _over_blocks(self, values: Values, function: Callable) -> Array:
        """Apply `function(problem, root weights as a function)` to each block of characters."""
        rates = jnp.asarray(self.model.rate_matrix(values))
        schedule, (lengths, longest, _) = self.schedule, self.branches
        crossing = engine.markov_crossing(rates, longest, schedule.layout, self.per_state)
        problem = partial(engine.Problem, schedule, crossing, engine.ProductJoin(), lengths)
        weights = partial(self.root.weights, values, rates)
        return self.tips.map(lambda tips: function(problem(tips, self.per_state), weights))


@jax.jit
def _to_device(arrays: tuple) -> tuple:
    """Like `jax.device_put`, which takes half as long as a whole fit on a small tree."""
    return arrays


@jax.jit
def _total(likelihood: Likelihood, values: Values) -> Array:
    return _by_character(likelihood, values).sum()


@jax.jit
def _by_character(likelihood: Likelihood, values: Values) -> Array:
    def on_block(problem: engine.Problem, weights: Callable) -> Array:
        at_root = engine.prune(problem)
        return at_root.log_sum(weights(at_root))

    return likelihood._over_blocks(values, on_block)


@jax.jit
def _marginals(likelihood: Likelihood, values: Values) -> Array:
    def on_block(problem: engine.Problem, weights: Callable) -> Array:
        return engine.marginals(
            problem, lambda at_root: at_root.log_sum(lax.stop_gradient(weights(at_root))).sum()
        )

    return likelihood._over_blocks(values, on_block)


@jax.jit
def _root_weights(likelihood: Likelihood, values: Values) -> Array:
    def on_block(problem: engine.Problem, weights: Callable) -> Array:
        return jnp.broadcast_to(weights(engine.prune(problem)), problem.tips.shape[1:])

    return likelihood._over_blocks(values, on_block)


def _branches(schedule: engine.Schedule, lengths: Any) -> Branches:
    xp, arranged = namespace(schedule, lengths), schedule.by_branch(lengths)
    total, count = arranged.sum(), (arranged > 0).sum()
    scale = TreeScale(
        xp.where(count, total, 1.0), xp.where(count, total / xp.maximum(count, 1), 1.0)
    )
    # JAX would clamp the indices of too short an array without a word.
    is_valid = (arranged >= 0).all() & (schedule.node.max() + 1 == len(lengths))
    return Branches(arranged, xp.where(is_valid, arranged.max(), xp.nan), scale)


def _require_shape(name: str, array: Any, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        raise InputError(f"The {name} must have shape {shape}, not {array.shape}.")
