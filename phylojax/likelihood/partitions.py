"""Partitions of a matrix, and giving each character its model."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from phylojax import models
from phylojax.data import Characters
from phylojax.data.cells import NUMBER, in_state_order
from phylojax.data.names import counted, listing, note, quoted, repeated
from phylojax.data.selection import (
    Selection,
    absent_state,
    selected,
    with_second_state,
    without_excluded,
)
from phylojax.errors import InputError
from phylojax.likelihood.root import RootLike
from phylojax.models import Model
from phylojax.models.chromosome_strings import (
    CountRange,
    chromosome_chain,
    count_column,
    with_traits,
)
from phylojax.models.complexes import Complex, complexes
from phylojax.models.counts import are_counts, count_of_each_state, require_counts
from phylojax.models.dependencies import Declaration
from phylojax.models.normalised import BASES
from phylojax.models.recoding import joined_columns
from phylojax.models.strings import Recipe

_JOINING_FORMS = "independent", "general"
"""These join all the characters, if no dependencies are declared."""


@dataclass(frozen=True)
class Partition:
    """Some characters, and the model that they share.

    Attributes:
        name: what its parameters' names start with, if there are several partitions.
        characters: names, numbers from 1, ranges like "1-10 15 20-30\\\\3", or the name of a set or
            of a data type. None means all that no other partition has.
        root: by default the likelihood's, or else the model's own.
        multiplier: whether its rates are all multiplied by a parameter of its own, `multiplier`.
        clades, epochs: as for `models.clade_regimes` and `models.epoch_regimes`.
    """

    name: str
    characters: Selection | None
    model: str | Model
    _: KW_ONLY
    root: RootLike | None = None
    multiplier: bool = False
    clades: Mapping[str, Iterable[str]] = field(default_factory=dict)
    epochs: Sequence[float] = ()

    @property
    def model_name(self) -> str:
        name = self.model.name if isinstance(self.model, Model) else Recipe.of(self.model).name
        return name + "+clades" * bool(self.clades) + "+epochs" * bool(np.size(self.epochs))


class Assignment(NamedTuple):
    """Characters with the same states and one model; or, if `is_joint`, its traits in order."""

    partition: Partition
    characters: Characters
    model: Model
    is_joint: bool = False


def as_partitions(model: Any) -> list[Partition]:
    if isinstance(model, str | Model):
        return [Partition("", None, model)]
    listed = list(model) if isinstance(model, list | tuple) else [model]
    is_valid = (isinstance(p, Partition) and isinstance(p.model, str | Model) for p in listed)
    if not listed or not all(is_valid):
        raise InputError(
            "A model is a string such as 'ARD', comes from phylojax.models, or is a list of "
            f"Partitions, not {model!r}. For a function or matrix of your own, see from_function "
            "and from_matrix there."
        )
    if twice := repeated([partition.name for partition in listed]):
        raise InputError(f"Several partitions are named {listing(twice)}.")
    return listed


def assign(
    characters: Characters,
    partitions: list[Partition],
    dependencies: Iterable[Declaration],
    counts: CountRange,
) -> Iterator[Assignment]:
    connected = complexes(characters, dependencies)
    for partition, names in zip(partitions, _members(characters, partitions), strict=True):
        own = characters if len(names) == characters.num_characters else characters[names]
        inside = [each for each in connected if any(n in own for n in each.characters.names)]
        for each in inside:
            if apart := [name for name in each.characters.names if name not in own]:
                raise InputError(
                    f"{listing(each.characters.names)} depend on one another, so they must be "
                    f"fitted together and in one partition, but {listing(apart)} is not."
                )
        for some, model, is_joint in _models(own, partition, inside if connected else None, counts):
            _require_counts_in_range(some, model, is_joint)
            yield Assignment(partition, some, _completed(model, partition), is_joint)


def _members(characters: Characters, partitions: list[Partition]) -> list[list[str]]:
    chosen = {
        p.name: selected(characters, p.characters) for p in partitions if p.characters is not None
    }
    taken = [name for names in chosen.values() for name in names]
    if twice := repeated(taken):
        raise InputError(f"{listing(twice)} cannot be in two partitions.")
    rest = sorted(set(characters.names).difference(taken), key=characters.position)
    if len(partitions) > len(chosen) + 1:
        raise InputError("Only one partition can have all the remaining characters.")
    if rest and len(partitions) == len(chosen):
        note(f"Left out {counted(len(rest), 'character')} in no partition: {listing(rest)}.")
    members = [chosen.get(partition.name, rest) for partition in partitions]
    # To ask for nothing but what the file excludes is to mean it.
    if not set(characters.character_sets.get("excluded", ())).issuperset(
        name for names in members for name in names
    ):
        members = [without_excluded(characters, names) for names in members]
    for partition, names in zip(partitions, members, strict=True):
        if not names:
            raise InputError(f"The partition {quoted(partition.name)} has no characters.")
    return members


def _models(
    characters: Characters,
    partition: Partition,
    connected: list[Complex] | None,
    counts: CountRange,
) -> Iterator[tuple[Characters, Model, bool]]:
    """`connected` is None if nothing was declared in any partition."""
    if isinstance(model := partition.model, Model):
        if connected:
            raise InputError("Dependencies go with a model string, from which each model is built.")
        traits = joined_columns(model, characters)
        yield (characters[traits], model, True) if traits else (characters, model, False)
        return
    recipe = Recipe.of(model)
    if recipe.is_for_counts:
        if connected:
            raise InputError(f"{recipe.name} takes no dependencies; see +DEP.")
        yield _of_counts(characters, recipe, counts)
        return
    _require_one_kind(characters)
    characters.require_discrete()
    if recipe.form and connected is None:
        if (
            "SMM" in recipe.name
            or recipe.form not in _JOINING_FORMS
            or characters.num_characters == 1
        ):
            wanted = "several characters" if characters.num_characters == 1 else "dependencies"
            raise InputError(f"{recipe.name} needs {wanted}.")
        connected = [Complex(characters)]
    joined: set[str] = set()
    for each in connected or []:
        joined.update(each.characters.names)
        with _about(each.characters.names):
            chain = each.chain(recipe)
            model = recipe.finish(chain, each.absence(chain) if recipe.needs_absence else None)
        yield each.characters, model, True

    alike: dict[tuple[tuple[str, ...], bool, str | None], list[str]] = {}
    for column, states in zip(characters.columns, _states(characters, recipe), strict=True):
        if column.name not in joined:
            is_ordered = len(states) > 2 and recipe.uses_order(column.ordered)
            absent = (
                absent_state(states, dict(column.state_labels)) if recipe.needs_absence else None
            )
            alike.setdefault((states, is_ordered, absent), []).append(column.name)
    for (states, is_ordered, absent), names in alike.items():
        if recipe.needs_absence and absent is None:
            note(f"In {listing(names)}, the first state, {quoted(states[0])}, is taken as absence.")
        if is_ordered and not all(map(NUMBER.fullmatch, states)):
            note(f"The order of {listing(names)} is {listing(states)}. To change it, declare it.")
        with _about(names if len(alike) > 1 else ()):
            model = recipe.model(states, is_ordered, absent)
        yield (
            characters if len(names) == characters.num_characters else characters[names],
            model,
            False,
        )


@contextmanager
def _about(names: Sequence[str]) -> Iterator[None]:
    """Says which characters an error concerns."""
    try:
        yield
    except InputError as error:
        raise InputError(f"For {listing(names, 5)}: {error}" if names else error) from None


def _of_counts(
    characters: Characters, recipe: Recipe, counts: CountRange
) -> tuple[Characters, Model, bool]:
    if recipe.form and (recipe.form not in _JOINING_FORMS or len(characters.names) < 2):
        raise InputError(f"{recipe.name} needs a column of counts and a trait, and +DEP or +IND.")
    column = characters[count_column(characters)] if recipe.form else characters
    seen, declared = require_counts(column), column.columns[0].declared_states
    if counts == CountRange() and are_counts(declared):
        counts = CountRange(min(map(int, declared)), max(map(int, declared)))
    require_counts(column, counts.lowest, counts.highest or np.inf)
    chain = chromosome_chain(recipe.base, seen, counts, recipe.convention)
    if not recipe.form:
        return characters, recipe.finish(chain), False
    chain = with_traits(chain, column.names[0], characters, depends=recipe.form == "general")
    return characters[chain.traits], recipe.finish(chain), True


def _require_counts_in_range(characters: Characters, model: Model, is_joint: bool) -> None:
    if model.counts and (is_joint or len(model.traits) < 2):
        position, counts = (
            model.traits.index(model.counts.trait or "") if is_joint else None,
            count_of_each_state(model),
        )
        column = characters if position is None else characters[characters.names[position]]
        require_counts(column, counts.min(), counts.max())


def _states(characters: Characters, recipe: Recipe) -> Sequence[tuple[str, ...]]:
    """Each character's own. One that never varies takes a second from the matrix's usual ones."""
    own = characters.states
    if recipe.base in ("JC", "HKY", "GTR") and set(BASES).issuperset(s for e in own for s in e):
        return [BASES] * len(own)
    if min(map(len, own)) > 1:
        return own
    if len(own) == 1 and not recipe.is_for_matrices:
        seen = f"only the state {listing(own[0])}" if own[0] else "no data"
        raise InputError(
            f"{quoted(characters.names[0])} has {seen}, so it shows no change. To fit it all the "
            "same, declare its states (--states, or with_states())."
        )
    usual = [states for states, _ in Counter(own).most_common() if len(states) > 1]
    every = in_state_order({state for states in own for state in states})

    def completed(states: tuple[str, ...]) -> tuple[str, ...]:
        like = next((each for each in usual if set(states) < set(each)), every)
        return with_second_state(states, [*like, *("01" if set(like) < set("01") else "")])

    complete = {states: completed(states) for states in set(own)}
    return [complete[states] for states in own]


def _require_one_kind(characters: Characters) -> None:
    kinds = sorted({column.datatype for column in characters.columns})
    if len(kinds) > 1 and kinds != ["restriction", "standard"]:
        raise InputError(
            f"The characters are of the types {listing(kinds)}, which one model cannot share. "
            f"Give each a partition, or choose one type, as with --column {kinds[-1]}."
        )


def _completed(model: Model, partition: Partition) -> Model:
    if partition.clades:
        model = models.clade_regimes(model, partition.clades)
    if np.size(partition.epochs):
        model = models.epoch_regimes(model, partition.epochs)
    return models.with_multiplier(model) if partition.multiplier else model
