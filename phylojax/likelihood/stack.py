"""Groups of characters whose models are alike in shape, so that one compiled sweep serves all.

Each group has a model of its own. Smaller ones are padded with states that nothing enters.
"""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from phylojax import engine
from phylojax.arrays import namespace
from phylojax.engine.reach import reachable
from phylojax.errors import InputError
from phylojax.likelihood import sums
from phylojax.likelihood.diversity import Diversity
from phylojax.likelihood.parts import Binding
from phylojax.likelihood.patterns import Patterns
from phylojax.likelihood.root import Root
from phylojax.likelihood.sums import Setting
from phylojax.models.model import Process
from phylojax.models.parameters import Values


class Branches(NamedTuple):
    lengths: Any
    """(side, fork)."""
    longest: Any
    """NaN if the lengths are not valid."""

    @classmethod
    def of(cls, schedule: engine.Schedule, lengths: Any) -> "Branches":
        """From the lengths of all nodes but the root."""
        arranged = schedule.by_branch(lengths) if len(lengths) else 0.0 * schedule.children
        # JAX would clamp the indices of too short an array without a word.
        is_valid = (arranged >= 0).all() & (schedule.node.max() == len(lengths))
        return cls(arranged, namespace(arranged).where(is_valid, arranged.max(), np.nan))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Stack:
    data: Patterns
    recordable: Patterns | None
    """The sets of scored tips, if the models are conditioned."""
    log_factors: Any
    """By character: what the tally of recordable patterns lacks."""
    branches: Branches
    shares: Any
    """(side, fork, regime): how each branch is divided, if there are regimes."""
    roots: tuple[Root, ...]
    changes: Any
    """(2, change): the sources and targets of all that can happen, if Q is kept sparse."""
    diversity: Diversity | None
    bindings: tuple[Binding, ...] = field(metadata={"static": True})
    forms_matrices: bool = field(metadata={"static": True})
    """Whether each branch's matrix is formed beforehand, or its factors applied to vectors."""
    may_drift: bool = field(metadata={"static": True})
    """Whether the states of a sparse chain may come to differ by more than a float's range."""
    is_lumped: bool = field(metadata={"static": True})
    """Whether the tally of recordable patterns has two states only."""

    @property
    def num_states(self) -> int:
        return max(len(binding.model.states) for binding in self.bindings)

    def with_lengths(self, lengths: Any) -> "Stack":
        if self.diversity:
            raise InputError("Diversification needs the tree's own ages.")
        return replace(self, branches=Branches.of(self.data.schedule, lengths))

    def with_exponent_per_state(self) -> "Stack":
        return replace(self, data=replace(self.data, per_state=self.changes is None))

    def total(self, values: Values) -> Array:
        settings, counts = self._settings(values)
        if self.recordable is None:
            return self.data.total(sums.log_probabilities, settings)
        if counts is not None or settings.is_fitzjohn:
            return self.by_character(values).sum()
        recordable = (
            self.recordable.total(sums.log_probabilities, self._for_tally(settings))
            + self.log_factors.sum()
        )
        return self.data.total(sums.log_probabilities, settings) - recordable

    def by_character(self, values: Values) -> Array:
        settings, counts = self._settings(values)
        unconditioned = self.data.by_character(sums.log_probabilities, settings)
        if self.recordable is None:
            return unconditioned
        log_recordable = self._log_recordable(settings)
        if counts is None:
            return unconditioned - log_recordable
        # The number of characters is Poisson. Each of them bears an equal share of that term.
        number = len(unconditioned)
        mean = counts * jnp.exp(log_recordable)
        return unconditioned + jnp.log(counts) - (mean + math.lgamma(number + 1)) / number

    def log_recordable(self, values: Values) -> Array:
        if self.recordable is None:
            return jnp.zeros(1 if self.data.position is None else len(self.data.position))
        return self._log_recordable(self._settings(values)[0])

    def survival(self, values: Values) -> Array:
        return self._settings(values)[0].census.survival[0]

    def root_weights(self, values: Values) -> Array:
        """(state, character)."""
        return self.data.by_character(sums.root_weights, self._settings(values)[0])

    def marginals(self, values: Values, block: Any) -> Array:
        """(row, state, pattern), for one block."""
        return self.data.on_block(sums.marginals, self._settings(values)[0], block)

    def _log_recordable(self, settings: Setting) -> Array:
        assert self.recordable
        if not settings.is_fitzjohn:
            return (
                self.recordable.by_character(sums.log_probabilities, self._for_tally(settings))
                + self.log_factors
            )
        # FitzJohn's weights come from each character's own data.
        by_state = self.recordable.by_character(sums.probabilities_by_state, settings)
        return jnp.log((by_state * self.data.by_character(sums.root_weights, settings)).sum(0))

    def _for_tally(self, settings: Setting) -> Setting:
        if not self.is_lumped:
            return settings

        def lumped(array: Array) -> Array:
            return jnp.stack([array[..., 0], array[..., 1:].sum(-1)], axis=-1)

        ((crossing, matrices),) = settings.sweeps
        matrices, recorded_as = jax.tree.map(
            lambda each: lumped(each[..., :2, :]), (matrices, settings.recorded_as)
        )
        priors = lumped(settings.priors.swapaxes(1, 2)).swapaxes(1, 2)
        return replace(
            settings, sweeps=[(crossing, matrices)], priors=priors, recorded_as=recorded_as
        )

    def _settings(self, values: Values) -> tuple[Setting, Any]:
        """Each group's, on a leading axis; and the expected count, if the model has one."""
        size, processes, priors = self.num_states, [], []
        for binding, root in zip(self.bindings, self.roots, strict=True):
            own = binding.own(values)
            process = binding.model.process(own)
            priors.append(_padded(root.priors(own, process), size, 1))
            recorded_as = process.recorded_as
            processes.append(
                process._replace(
                    rate_matrices=_padded(process.rate_matrices, size, 2),
                    stationary=None,
                    recorded_as=None if recorded_as is None else _padded(recorded_as, size, 2),
                )
            )
        process = jax.tree.map(lambda *leaves: jnp.stack(leaves), *processes)
        by_category = jnp.stack(priors).swapaxes(1, 2).repeat(process.speeds.shape[1], axis=2)
        lineages, join, census = self.bindings[0].model.lineages, None, None
        if lineages:
            join = engine.SplitJoin(jnp.asarray(lineages.events), process.split_weights[0])
        if self.forms_matrices:
            sweeps = self._given_matrices(process)
        elif self.diversity and lineages and join:
            crossing, survival = engine.diversification(
                process.rate_matrices[0, 0, 0],
                self.changes,
                join,
                process.extinction[0],
                self.diversity.sampling,
                self.diversity.oldest,
                self.data.schedule.layout,
            )
            sweeps = _of_one_group([(crossing, self.diversity.branches)])
            census = self.diversity.census(lineages, join, survival)
        else:
            sweeps = _of_one_group(self._factored(process))
        setting = Setting(
            sweeps,
            process.weights.reshape(len(priors), -1),
            by_category,
            process.recorded_as,
            *_of_one_group((join, census)),
            self.roots[0].kind == "fitzjohn",
        )
        return setting, process.expected_count

    def _factored(self, process: Process) -> list[tuple[Any, Any]]:
        """A sweep for each category of the one group."""
        (components,), (speeds,) = process.rate_matrices, process.speeds
        shortest = None if self.data.per_state else _least(self.branches.lengths) * _least(speeds)
        crossings = [self._crossing(rates, speeds.max(), shortest) for rates in components]
        if self.data.per_state:
            crossings = list(map(engine.PerStateCrossing, crossings))
        has_speeds = not self.bindings[0].model.is_chain
        lengths = [self._divided() * speed for speed in speeds] if has_speeds else [self._divided()]
        return [(crossing, each) for crossing in crossings for each in lengths]

    def _given_matrices(self, process: Process) -> list[tuple[Any, Any]]:
        """One sweep, in which matrices are (group, side, fork, category, from, to)."""
        size, (num_groups, num_components) = self.num_states, process.weights.shape[:2]
        lengths = jnp.where(jnp.isnan(self.branches.longest), jnp.nan, self._divided())

        def at_all_speeds(closed_form: Any, chain: tuple[Array, Array]) -> Array:
            rates, speeds = chain
            scaled = lengths[:, :, None] * speeds.reshape(-1, *[1] * (lengths.ndim - 2))
            if closed_form:
                return closed_form(rates[0], scaled)
            crossing = self._crossing(rates, speeds.max())
            return engine.branch_matrices(crossing, scaled, size, self.data.schedule.layout)

        chains = lax.collapse(process.rate_matrices, 0, 2), process.speeds.repeat(num_components, 0)
        pieces, start = [], 0
        for form, alike in groupby(binding.model.closed_form for binding in self.bindings):
            stop = start + len(list(alike)) * num_components
            some = jax.tree.map(lambda leaf: leaf[start:stop], chains)  # noqa: B023
            each = partial(at_all_speeds, form)
            pieces.append(jax.vmap(each)(some) if form else lax.map(each, some))
            start = stop
        matrices = jnp.concatenate(pieces).reshape(num_groups, num_components, *pieces[0].shape[1:])
        matrices = lax.collapse(jnp.moveaxis(matrices, 1, 3), 3, 5)
        return [(engine.GivenMatrices(self._is_reducible(process)), matrices)]

    def _is_reducible(self, process: Process) -> Any:
        """By group; None where nothing has to watch for it."""
        if self.data.per_state or all(binding.model.is_symmetric for binding in self.bindings):
            return None
        sizes = np.array([len(binding.model.states) for binding in self.bindings])
        is_spare = np.arange(self.num_states) >= sizes.reshape(-1, 1, 1, 1, 1)
        is_met = reachable(process.rate_matrices) | is_spare | is_spare.swapaxes(3, 4)
        return ~is_met.all((1, 2, 3, 4))

    def _divided(self) -> Array:
        lengths = self.branches.lengths
        return lengths if self.shares is None else lengths[..., None] * self.shares

    def _crossing(self, by_regime: Array, fastest: Array, shortest: Any = None) -> engine.Crossing:
        longest, layout = self.branches.longest * fastest, self.data.schedule.layout
        crossings = tuple(
            engine.markov_crossing(rates, longest, layout, shortest=shortest)
            if self.changes is None
            else engine.sparse_crossing(rates, self.changes, longest, self.may_drift)
            for rates in by_regime
        )
        return crossings[0] if self.shares is None else engine.ChainedCrossing(crossings)


def _of_one_group(arrays: Any) -> Any:
    return jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], arrays)


def _least(values: Array) -> Array:
    """Of those above zero."""
    return lax.stop_gradient(jnp.where(values > 0, values, jnp.inf).min())


def _padded(array: Any, size: int, num_axes: int) -> Array:
    """With zeros, to `size` along its last axes."""
    widths = [(0, size - length) for length in array.shape[-num_axes:]]
    return jnp.pad(jnp.asarray(array), [(0, 0)] * (array.ndim - num_axes) + widths)
