"""Models in which a node is a speciation: change at splits, and state-dependent diversification."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from phylojax.arrays import namespace
from phylojax.data.names import listing
from phylojax.engine.layout import MAX_DENSE_STATES
from phylojax.errors import InputError
from phylojax.models.counts import Convention, context_of_each_state
from phylojax.models.model import (
    Derived,
    Model,
    Process,
    Relabelling,
    indicator,
    require_state_count,
)
from phylojax.models.parameters import (
    CostlyRate,
    Extinction,
    Parameter,
    Positive,
    Rate,
    Speciation,
    Values,
    distribution,
    shares,
)
from phylojax.models.splits import NO_CHANGE, Split, SplitTable, with_change, without_change

Events = Iterable[str] | SplitTable
By = Literal["state", "observed", "hidden", "none"]


class Lineages(NamedTuple):
    """How a model treats the tree's own shape."""

    splits: tuple[Split, ...]
    diversifies: bool = False
    """Whether the tree is part of the data, and the splits' weights are rates."""
    survival: Literal["exact", "diversitree"] | None = None
    is_labelled: bool = False
    """Whether the likelihood is that of a labelled tree, and not of an oriented one."""
    root_splits: bool = True

    @property
    def events(self) -> np.ndarray:
        """(3, split): the parent's and the daughters' states."""
        return np.array([split[:3] for split in self.splits], dtype=np.int32).T


@dataclass(frozen=True, repr=False)
class SplitModel(Derived):
    labels: tuple[str, ...]
    """By split: the name of its weight."""

    @property
    def is_chain(self) -> bool:
        return False

    def _weights(self, values: Values) -> Any:
        names, which, factors = self._layout
        weights = [values[name] if name else 1.0 for name in names]
        return namespace(weights).asarray(weights, dtype=float)[which] * factors

    @cached_property
    def _layout(self) -> tuple[list[str], np.ndarray, np.ndarray]:
        assert self.lineages
        factors = np.array([split.factor for split in self.lineages.splits])
        return list(dict.fromkeys(self.labels)), indicator(self.labels).argmax(1), factors


@dataclass(frozen=True, repr=False)
class Cladogenetic(SplitModel):
    wholes: tuple[tuple[str, tuple[str, ...]], ...]
    """Each set of weights that add up to 1, with the kinds of split in it."""

    def process(self, values: Values) -> Process:
        assert self.lineages
        values = dict(values)
        for whole, kinds in self.wholes:
            values[f"{whole}:{kinds[0]}"] = distribution(whole, kinds, values)[0]
        weights, parents = self._weights(values), self.lineages.events[0]
        totals = weights @ np.eye(len(self.states))[parents]
        chances = weights / namespace(totals).where(totals > 0, totals, 1)[parents]
        return self.base.process(values)._replace(split_weights=chances)


@dataclass(frozen=True, repr=False)
class Diversifying(SplitModel):
    owners: tuple[str, ...]
    """By state: those with one owner share their rates of speciation and of extinction."""

    def process(self, values: Values) -> Process:
        by_owner = [values[_named("extinction", owner)] for owner in dict.fromkeys(self.owners)]
        extinction = namespace(by_owner).asarray(by_owner, float)[indicator(self.owners).argmax(1)]
        process = self.base.process(values)
        return process._replace(split_weights=self._weights(values), extinction=extinction)

    def slow_to_fast(self, values: Values) -> Relabelling:
        """Rates of speciation and of extinction move with their states."""
        assert self.lineages
        relabelled, old_states = self.base.slow_to_fast(values)
        name_at = {
            (split.parent, split.kind): label
            for split, label in zip(self.lineages.splits, self.labels, strict=True)
        } | {(s, "extinction"): _named("extinction", owner) for s, owner in enumerate(self.owners)}
        moved = {(name, name_at.get((old_states[s], kind))) for (s, kind), name in name_at.items()}
        if len(dict(moved)) < len(moved) or not all(old in values for _, old in moved):
            return dict(values), tuple(range(len(self.states)))
        return relabelled | {name: values[str(old)] for name, old in moved}, old_states


def cladogenetic(base: Model, events: Events | None = None) -> Model:
    """`base` along the branches, and changes at the splits too, the root's included.

    Args:
        events: for chromosomes, some of "fission", "fusion", "doubling" and "demi"; by default the
            first two and those that `base` has. Their probabilities are named like "split:fission".
            For any model, a table, whose weights are normalised for each parent's state. By default
            other models may have any pair of daughters.
    """
    _require_plain(base, "change at splits")
    splits, kinds = with_change(base, events), dict[str, dict[str, None]]()
    if isinstance(events, Mapping):
        labels = [split.kind for split in splits]
        own = [Parameter(label, Positive()) for label in dict.fromkeys(labels) if label]
    else:
        labels = [f"{_named('split', split.owner)}:{split.kind}" for split in splits]
        for split in splits:
            kinds.setdefault(_named("split", split.owner), {})[split.kind] = None
        own = [share for whole, parts in kinds.items() for share in shares(whole, tuple(parts))]
    return Cladogenetic.of(
        base,
        name=f"{base.name}+CLADO",
        parameters=(*base.parameters, *own),
        lineages=Lineages(tuple(splits)),
        labels=tuple(labels),
        wholes=tuple((whole, tuple(parts)) for whole, parts in kinds.items()),
    )


def diversification(
    base: Model,
    by: By | None = None,
    *,
    events: Events | bool = False,
    survival: bool | None = None,
    convention: Convention | None = None,
    root_splits: bool = True,
) -> Model:
    """State-dependent speciation and extinction, with `base` along the branches: BiSSE and MuSSE;
    HiSSE if it has hidden classes; and with `events`, ClaSSE and ChromoSSE.

    Args:
        by: what has its own rates, like "speciation:a" and "extinction:a": each full "state", each
            "observed" one, each "hidden" class, or "none". By default each state; with
            chromosomes, everything but the count.
        events: changes at speciation, as for `cladogenetic`, or True for its default. Each has a
            rate, like "speciation_fission"; in a table, a name or a number is that rate.
        survival: whether to condition on both of the root's daughters surviving. Yes by default.
        convention: "diversitree" has FitzJohn's root, and ignores changes at the root's split when
            it conditions. "revbayes" does not condition, and counts a labelled tree.
        root_splits: whether the root's own speciation is part of the likelihood.
    """
    _require_plain(base, "diversification")
    convention = convention or (base.counts.convention if base.counts else None)
    if convention not in (None, "chromevol", "revbayes", "diversitree"):
        raise InputError(f'The convention is "revbayes" or "diversitree", not {convention!r}.')
    owners = _owners(base, by)
    if by == "hidden" and not any(owners):
        raise InputError("Rates cannot go by hidden class without any. Add some, as with +H2.")
    if events is True and not base.counts and owners != list(base.states):
        raise InputError("With every pair of daughters, each state has its own rates: use +SSE.")
    if events is False:
        splits = without_change(owners, NO_CHANGE)
    else:
        splits = with_change(base, None if events is True else events)
        if base.counts and not isinstance(events, Mapping):
            splits = [split._replace(owner=owners[split.parent]) for split in splits]
    labels = [s.kind if isinstance(events, Mapping) else _rate_name(s) for s in splits]
    is_main = (split.kind == NO_CHANGE or isinstance(events, Mapping) for split in splits)
    domains = dict(
        zip(labels, (Speciation() if main else CostlyRate() for main in is_main), strict=True)
    )
    own = [replace(p, domain=CostlyRate()) if p.domain == Rate() else p for p in base.parameters]
    own += [Parameter(label, domain) for label, domain in domains.items() if label]
    own += [Parameter(_named("extinction", owner), Extinction()) for owner in dict.fromkeys(owners)]
    survives = convention != "revbayes" if survival is None else survival
    rule: Any = "diversitree" if convention == "diversitree" else "exact"
    return Diversifying.of(
        base,
        name=f"{base.name}{'+CLADO' * (events is not False)}+SSE",
        parameters=tuple(own),
        root="fitzjohn" if convention == "diversitree" else base.root,
        lineages=Lineages(
            tuple(splits), True, rule if survives else None, convention == "revbayes", root_splits
        ),
        labels=tuple(labels),
        owners=tuple(owners),
    )


def _require_plain(base: Model, purpose: str) -> None:
    base.require_chain(purpose)
    require_state_count(len(base.states), MAX_DENSE_STATES)


def _owners(base: Model, by: By | None) -> list[str]:
    if by is None:
        return context_of_each_state(base) if base.counts else list(base.states)
    pairs = zip(base.states, base.emits, strict=True)
    choices = {
        "state": list(base.states),
        "observed": list(base.emits),
        "hidden": [state.removeprefix(look).lstrip("_") for state, look in pairs],
        "none": [""] * len(base.states),
    }
    if by not in choices:
        raise InputError(f"Rates go by one of {listing(choices)}, not by {by!r}.")
    return choices[by]


def _named(kind: str, owner: str) -> str:
    return f"{kind}:{owner}" if owner else kind


def _rate_name(split: Split) -> str:
    if "," in split.kind:
        return f"speciation:{split.owner}->{split.kind}"
    return _named("speciation" + f"_{split.kind}" * (split.kind != NO_CHANGE), split.owner)
