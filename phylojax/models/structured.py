"""Structured Markov models (Tarasov 2019, 2023): several traits as one chain.

Each operation takes models and gives a model, so they nest. A combined state is named by its parts
between bars, and the first trait varies slowest. No two traits change at once, unless they are
synchronous.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from phylojax.arrays import namespace
from phylojax.data.cells import GAP, state_name
from phylojax.data.names import listing, quoted, repeated, suggestion
from phylojax.errors import InputError
from phylojax.models.model import JOINER, Derived, Model, require_state_count
from phylojax.models.parameters import Values

MAX_CONTEXTS = 2048
"""Copies of the traits' rates, in all, under general dependency."""

When = Any
"""A state of the controller, or several; or for a controller of several traits, these by trait."""


@dataclass(frozen=True, repr=False)
class Trait(Derived):
    prefix: str

    def base_values(self, values: Values) -> Values:
        return {name: values[self.prefix + name] for name in self.base.parameter_names}


@dataclass(frozen=True, repr=False)
class Product(Model):
    """A chain on every combination of its factors' states."""

    factors: tuple[Model, ...]
    contexts: tuple[tuple[str | None, ...], ...]
    """By factor and by combination of the others' states: what the names of its parameters end
    with there, or None if it cannot change there."""

    def rates(self, values: Values) -> Any:
        xp, size, before, total = namespace(values), len(self.states), 1, 0
        for factor, contexts in zip(self.factors, self.contexts, strict=True):
            own, distinct = (
                len(factor.states),
                {c: i for i, c in enumerate(dict.fromkeys(contexts))},
            )
            after, names = size // (before * own), factor.parameter_names
            blocks = [
                xp.zeros((own, own))
                if suffix is None
                else factor.rate_matrix({name: values[name + suffix] for name in names})
                for suffix in distinct
            ]
            which = np.reshape([distinct[context] for context in contexts], (before, after))
            # Both ends of a change have the axes (states before, own state, states after).
            changes = xp.stack(blocks)[which].swapaxes(1, 2)[:, :, :, None, :, None]
            same = xp.eye(before * after).reshape(before, 1, after, before, 1, after)
            total, before = total + (changes * same).reshape(size, size), before * own
        return total


@dataclass(frozen=True, repr=False)
class Embedded(Model):
    controller: Model
    dependent: Model
    pairs: tuple[tuple[int, int], ...]
    """For each state: the controller's, and the dependent's or -1."""
    entry: tuple[float, ...]
    """By the dependent's state: the factor on the rate of a gain that leads there."""

    def rates(self, values: Values) -> Any:
        outer, inner = np.transpose(self.pairs)
        is_on = inner >= 0
        enters = np.where(is_on[:, None], inner[:, None] == inner, np.array(self.entry)[inner])
        outer_changes = self.controller.rate_matrix(values)[np.ix_(outer, outer)]
        inner_changes = self.dependent.rate_matrix(values)[np.ix_(inner, inner)]
        return (
            np.where(is_on, enters, 1) * outer_changes + (outer[:, None] == outer) * inner_changes
        )


def trait(name: str, model: Model) -> Model:
    """`model` as that of the named character. Its parameters become like "tail:absent->present"."""
    if len(model.traits) > 1 or any(JOINER in state for state in model.states + model.emits):
        raise InputError(
            f"{quoted(name)} must be one character, and have no {JOINER} in its states' names."
        )
    parameters = tuple(parameter.within(f"{name}:") for parameter in model.parameters)
    counts = model.counts and model.counts._replace(trait=name)
    return Trait.of(
        model, name=name, parameters=parameters, traits=(name,), counts=counts, prefix=f"{name}:"
    )


def independent(*models: Model) -> Model:
    """Each trait changes at its own rates, whatever the others' states: SMM-ind."""
    factors, size = _factors(models), _count_combinations(models)
    return _product("ind", factors, [[""] * (size // len(factor.states)) for factor in factors])


def correlated(*models: Model, depends: Mapping[str, Iterable[str]] | None = None) -> Model:
    """General dependency, SMM-gen: each trait has separate rates for each combination of the
    others' states, like "x:0->1 if y=0". Against `independent`, this is Pagel's (1994) test.

    Args:
        depends: the traits that each one depends on. Those not listed depend on none.
    """
    factors = _factors(models)
    _count_combinations(factors)
    names = [name for factor in factors for name in factor.traits]
    causes = {name: names if depends is None else [] for name in names}
    for name, given in (depends or {}).items():
        causes[name] = [given] if isinstance(given, str) else list(given)
        _require_traits([name, *causes[name]], names)

    def labels(factor: Model, other: Model) -> list[str]:
        matters = any(cause in other.traits for name in factor.traits for cause in causes[name])
        return [f"{JOINER.join(other.traits)}={state}" * matters for state in other.states]

    contexts = []
    for factor in factors:
        others = product(*(labels(factor, other) for other in factors if other is not factor))
        conditions = (" & ".join(filter(None, combination)) for combination in others)
        contexts.append([condition and f" if {condition}" for condition in conditions])
    if sum(len(set(each)) for each in contexts) > MAX_CONTEXTS:
        raise InputError(
            f"{listing(names)} have more than {MAX_CONTEXTS:,} sets of rates if each depends on "
            "all the others. Choose fewer, or say which depends on which."
        )
    return _product("dep", factors, contexts)


def switch_on(controller: Model, dependent: Model, when: When) -> Model:
    """SMM-sw: `dependent` changes only while `controller` is in the states `when`. Otherwise it
    keeps its state, but that is hidden, and it looks inapplicable."""
    factors = _factors((controller, dependent))
    _count_combinations(factors)
    contexts = ["" if is_on else None for is_on in _is_on(factors[0], when)]
    both = _product("sw", factors, [[""] * len(dependent.states), contexts])
    return inapplicable_unless(both, factors[1].traits, _by_trait(factors[0], when))


def inapplicable_unless(model: Model, traits: str | Iterable[str], when: When) -> Model:
    """`model`, in which `traits` can be seen only while others are in the states `when`, as in
    `{"tail": "present"}`. They go on changing unseen."""
    hidden = [traits] if isinstance(traits, str) else list(traits)
    _require_traits(hidden, model.traits)

    def masked(look: str) -> str:
        parts = zip(model.traits, look.split(JOINER), strict=True)
        return JOINER.join(GAP if name in hidden else part for name, part in parts)

    looks = zip(model.emits, _is_on(model, when), strict=True)
    emits = tuple(look if is_on else masked(look) for look, is_on in looks)
    counts = None if model.counts and model.counts.trait in hidden else model.counts
    return replace(model, emits=emits, counts=counts)


def embedded(controller: Model, dependent: Model, when: When, entry: When | None = None) -> Model:
    """Embedded dependency (Tarasov 2023): `dependent` has a state only while `controller` is in the
    states `when`. A gain leads to each of the states `entry` at the controller's full rate.

    Args:
        entry: as `when`, or a list of factors on that rate, one for each of its full states. By
            default, the states in which all that depends on something is inapplicable; so all the
            states of a quality, and for a structure with parts of its own, its absence.
    """
    outer, inner = _factors((controller, dependent))
    if entry is None:
        gaps = np.array([inner.looks(index) for index in range(len(inner.traits))]) == GAP
        factors = gaps[gaps.any(1)].all(0)
    elif np.shape(entry) == (len(inner.states),) and np.asarray(entry).dtype.kind in "bif":
        factors = np.asarray(entry)
    else:
        factors = _is_on(inner, entry)
    pairs = tuple(
        (state, within)
        for state, is_on in enumerate(_is_on(outer, when))
        for within in (range(len(inner.states)) if is_on else [-1])
    )
    require_state_count(len(pairs))
    off = JOINER.join(GAP * len(inner.traits))

    def names(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(f"{first[a]}{JOINER}{second[b] if b >= 0 else off}" for a, b in pairs)

    return Embedded(
        f"ed({outer.name}, {inner.name})",
        names(outer.states, inner.states),
        names(outer.emits, inner.emits),
        outer.parameters + inner.parameters,
        outer,
        inner,
        pairs,
        tuple(map(float, factors)),
        traits=outer.traits + inner.traits,
    )


def synchronous(first: Model, second: Model, pairs: Mapping[Any, Any] | None = None) -> Model:
    """SMM-syn: two traits that always change together, at the rates of the first.

    Args:
        pairs: the second's state for each observed state of the first; by default, in their order.
    """
    leader, follower = _factors((first, second))
    own, others = leader.observed_states, follower.observed_states
    given = zip(own, others, strict=False) if pairs is None else pairs.items()
    partner = {state_name(a): state_name(b) for a, b in given}
    if set(partner) != set(own) or sorted(partner.values()) != sorted(others):
        raise InputError(
            f"To be synchronous, the states of {quoted(leader.name)} ({listing(own)}) must pair "
            f"one to one with those of {quoted(follower.name)} ({listing(others)})."
        )
    rows = [(look, partner[look]) for look in own]
    both = seen_as(leader, leader.traits + follower.traits, rows)
    return both.named(f"syn({leader.name}, {follower.name})")


def seen_as(model: Model, traits: Iterable[str], rows: Iterable[Sequence[str]]) -> Model:
    """One chain that shows in several columns: a row of their states for each observed state."""
    shown = dict(zip(model.observed_states, map(JOINER.join, rows), strict=True))
    pairs = zip(model.states, model.emits, strict=True)
    states = tuple(shown[look] + state.removeprefix(look) for state, look in pairs)
    return replace(
        model, states=states, emits=tuple(map(shown.__getitem__, model.emits)), traits=tuple(traits)
    )


def _factors(models: Sequence[Model]) -> tuple[Model, ...]:
    """The models, with a number for a name wherever a trait has none."""
    if len(models) < 2 or not all(isinstance(model, Model) for model in models):
        raise InputError("Combine two or more models, as in independent(tail, colour).")
    taken = {name for model in models for name in model.traits}
    numbers = (str(n) for n in range(1, len(taken) + len(models) + 1) if str(n) not in taken)
    factors = tuple(model if model.traits else trait(next(numbers), model) for model in models)
    for factor in factors:
        factor.require_chain("a part of a structured model")
    if twice := repeated([name for factor in factors for name in factor.traits]):
        raise InputError(f"{listing(twice)} cannot be combined with itself. See trait().")
    return factors


def _count_combinations(models: Sequence[Model]) -> int:
    """Refuses too many before any is listed."""
    count = math.prod(len(model.states) for model in models)
    require_state_count(count)
    return count


def _product(label: str, factors: tuple[Model, ...], contexts: Sequence[Sequence[Any]]) -> Model:
    parameters = tuple(
        parameter.within("", suffix)
        for factor, suffixes in zip(factors, contexts, strict=True)
        for suffix in dict.fromkeys(suffixes)
        if suffix is not None
        for parameter in factor.parameters
    )
    return Product(
        f"{label}({', '.join(factor.name for factor in factors)})",
        tuple(map(JOINER.join, product(*(factor.states for factor in factors)))),
        tuple(map(JOINER.join, product(*(factor.emits for factor in factors)))),
        parameters,
        factors,
        tuple(map(tuple, contexts)),
        traits=tuple(name for factor in factors for name in factor.traits),
        root="fitzjohn" if any(factor.root == "fitzjohn" for factor in factors) else "equal",
        counts=next((factor.counts for factor in factors if factor.counts), None),
    )


def _by_trait(model: Model, when: When) -> Mapping[str, Any]:
    """States given without a trait are the first trait's."""
    return when if isinstance(when, Mapping) else {model.traits[0]: when}


def _is_on(model: Model, when: When) -> np.ndarray:
    is_on = np.ones(len(model.states), dtype=bool)
    for name, given in _by_trait(model, when).items():
        _require_traits([name], model.traits)
        looks = model.looks(model.traits.index(name))
        is_one = isinstance(given, str) or not isinstance(given, Iterable)
        wanted = list(map(state_name, [given] if is_one else given))
        for state in set(wanted).difference(looks):
            known = listing(list(dict.fromkeys(looks)))
            raise InputError(f"{quoted(name)} has no state {quoted(state)}, only {known}.")
        is_on &= np.isin(looks, wanted)
    return is_on


def _require_traits(names: Iterable[str], known: Sequence[str]) -> None:
    for name in set(names).difference(known):
        raise InputError(
            f"There is no trait {quoted(name)}, only {listing(known)}.{suggestion(name, known)}"
        )
