"""Lumpability: whether a chain is still a Markov chain when some states are merged."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from phylojax.data.cells import state_name
from phylojax.data.names import abridged, listing, quoted, repeated
from phylojax.errors import InputError
from phylojax.models.model import Derived, Model, indicator, require_state_count, require_values
from phylojax.models.parameters import Integer, Share, TreeScale, Values

_NUM_TRIALS = 3


class Violation(NamedTuple):
    """The states of `block` do not all have the same total rate into `target`."""

    block: str
    target: str
    rates: dict[str, float]


@dataclass(frozen=True, repr=False)
class Lumping:
    """The row-sum test of a partition of states.

    Attributes:
        violations: the rows that break it, if any.
        model: the chain on the blocks if it holds; and if not, the whole chain as a hidden-state
            model, in which each state looks like its block.
    """

    violations: tuple[Violation, ...]
    model: Model

    @property
    def is_lumpable(self) -> bool:
        return not self.violations

    def __repr__(self) -> str:
        if self.is_lumpable:
            return f"Lumpable: the chain on {listing(self.model.states)} is Markov."
        lines = [
            f"  from {quoted(block)} into {quoted(target)}: "
            + abridged(
                (f"{quoted(state)} at {rate:.4g}" for state, rate in rates.items()), len(rates)
            )
            for block, target, rates in self.violations
        ]
        heading = "Not lumpable: the states of a block differ in their total rate into another."
        return f"{heading}\n{abridged(lines, len(lines), 20, chr(10))}"


@dataclass(frozen=True, repr=False)
class Aggregated(Model):
    chain: Model
    blocks: tuple[str, ...]
    """Each of the chain's states' block."""

    def rates(self, values: Values) -> Any:
        members = indicator(self.blocks)
        return self.chain.rate_matrix(values)[members.argmax(0)] @ members


@dataclass(frozen=True, repr=False)
class Disguised(Derived):
    @property
    def is_symmetric(self) -> bool:
        return False


def lump(
    model: Model,
    blocks: Mapping[str, Iterable[Any]] | Iterable[Iterable[Any]] | None = None,
    parameters: Values | None = None,
) -> Lumping:
    """Test whether states can be merged, and give the model of the merged character either way.

    Args:
        blocks: the states to merge, with or without names for the blocks. A state that is not
            listed stays alone. By default, the states that look alike.
        parameters: test at these values. By default the rule has to hold at all values, and the
            rates that break it are shown at arbitrary ones.
    """
    model.require_chain("lumping")
    labels = model.emits if blocks is None else _block_of_each_state(model, blocks)
    names = tuple(dict.fromkeys(labels))
    require_state_count(len(names))
    if parameters is not None:
        require_values(model.parameters, parameters)
        model = model.fix(parameters).named(model.name)
    trials = [_arbitrary_values(model, seed) for seed in range(_NUM_TRIALS)]
    name = f"lumped({model.name})"
    for values in trials:
        if violations := _violations(model, labels, values):
            renamed = (
                {} if labels == model.emits else {"emits": labels, "traits": (), "counts": None}
            )
            return Lumping(violations, Disguised.of(model, name=name, **renamed))
    merged = Aggregated(name, names, names, model.parameters, model, labels, root=model.root)
    return Lumping((), _without_idle_parameters(merged, *trials[:2]).named(name))


def _block_of_each_state(model: Model, blocks: Any) -> tuple[str, ...]:
    is_named = isinstance(blocks, Mapping)
    listed = list(blocks.values() if is_named else blocks)
    members = [list(map(state_name, [b] if isinstance(b, str | int) else b)) for b in listed]
    names = map(state_name, blocks) if is_named else map("+".join, members)
    every = [state for block in members for state in block]
    if unknown := [state for state in every if state not in model.states]:
        raise InputError(f"{model.name} has no state {listing(unknown)}: {listing(model.states)}.")
    if twice := repeated(every):
        raise InputError(f"{listing(twice)} cannot be in two blocks.")
    block_of = {state: name for name, block in zip(names, members, strict=True) for state in block}
    if clashes := [s for s in model.states if s not in block_of and s in block_of.values()]:
        raise InputError(f"{listing(clashes)} names both a block and a state outside it.")
    return tuple(block_of.get(state, state) for state in model.states)


def _violations(model: Model, labels: tuple[str, ...], values: Values) -> tuple[Violation, ...]:
    members, names = indicator(labels), list(dict.fromkeys(labels))
    totals = np.asarray(model.rate_matrix(values)) @ members * (1 - members)
    violations = []
    for block, rows in zip(names, map(np.flatnonzero, members.T), strict=True):
        for target in np.flatnonzero(np.ptp(totals[rows], axis=0) > 1e-10 * totals[rows].max(0)):
            rates = {model.states[row]: float(totals[row, target]) for row in rows}
            violations.append(Violation(block, names[target], rates))
    return tuple(violations)


def _arbitrary_values(model: Model, seed: int) -> dict[str, float]:
    draws = np.random.default_rng(seed).uniform(0.1, 1, len(model.parameters))
    scale = TreeScale(1.0, 0.05)
    return {
        p.name: float(
            (1 if isinstance(p.domain, Integer) else draw) * (p.domain.typical(scale) or 1)
        )
        for p, draw in zip(model.parameters, draws, strict=True)
    }


def _without_idle_parameters(model: Model, values: Values, others: Values) -> Model:
    """Changes within blocks no longer show, so their rates are no longer parameters."""
    rate_matrix = np.asarray(model.rate_matrix(values))
    idle = {
        p.name: values[p.name]
        for p in model.parameters
        if not isinstance(p.domain, Share)
        and np.allclose(
            model.rate_matrix({**values, p.name: others[p.name]}), rate_matrix, 1e-12, 0
        )
    }
    return model.fix(idle) if idle else model
