"""What can happen when a lineage splits: tables of a parent's state and its daughters'."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations_with_replacement
from numbers import Real
from typing import Any, NamedTuple

from phylojax.data.cells import state_name
from phylojax.data.names import listing, quoted
from phylojax.errors import InputError
from phylojax.models.chromosomes import outcomes
from phylojax.models.counts import context_of_each_state, count_of_each_state
from phylojax.models.model import Model

NO_CHANGE = "no_change"
CHROMOSOME_EVENTS = "fission", "fusion", "doubling", "demi"
MAX_STATES_FOR_ALL_SPLITS = 6

SplitTable = Mapping[tuple[Any, Any, Any], str | float]
"""For a parent's state and its daughters', in either order: a parameter's name, or a number."""


class Split(NamedTuple):
    parent: int
    left: int
    right: int
    kind: str
    """Splits of one kind and one owner share a parameter. "" has none."""
    owner: str
    factor: float = 1.0


def without_change(owners: Iterable[str], kind: str) -> list[Split]:
    return [Split(state, state, state, kind, owner) for state, owner in enumerate(owners)]


def with_change(model: Model, events: Iterable[str] | SplitTable | None) -> list[Split]:
    """Both orders of the daughters are listed, each with half the weight."""
    if isinstance(events, Mapping):
        splits = list(_from_table(model, events))
    elif model.counts:
        usual = [
            "fission",
            "fusion",
            *(e for e in ("doubling", "demi") if e in model.counts.events),
        ]
        chosen = usual if events is None else [events] if isinstance(events, str) else list(events)
        splits = list(_of_chromosomes(model, chosen))
    elif events is None:
        splits = list(_all_splits(model))
    else:
        raise InputError("Named events are for chromosomes. For other states, give a table.")
    return [each for split in splits for each in _both_orders(split)]


def _both_orders(split: Split) -> list[Split]:
    if split.left == split.right:
        return [split]
    half = split._replace(factor=split.factor / 2)
    return [half, half._replace(left=split.right, right=split.left)]


def _of_chromosomes(model: Model, events: list[str]) -> Iterator[Split]:
    """One daughter changes. An event that would leave the range of counts lands on its end, so
    that every count splits equally fast; RevBayes drops it."""
    if not set(events) <= set(CHROMOSOME_EVENTS):
        raise InputError(f"The events at a split are {listing(CHROMOSOME_EVENTS)}.")
    assert model.counts
    counts, contexts = count_of_each_state(model).tolist(), context_of_each_state(model)
    state_of = {key: state for state, key in enumerate(zip(counts, contexts, strict=True))}
    lowest, highest, drops = max(min(counts), 1), max(counts), model.counts.convention == "revbayes"
    for (count, context), state in state_of.items():
        if count:
            yield Split(state, state, state, NO_CHANGE, context)
        for event in events if count else []:
            targets = list(outcomes(event, count))
            is_outside = not all(lowest <= target <= highest for target, _ in targets)
            if not (drops and (is_outside or (event == "demi" and count == 1))):
                for target, share in targets:
                    daughter = state_of[min(max(target, lowest), highest), context]
                    yield Split(state, state, daughter, event, context, share)


def _all_splits(model: Model) -> Iterator[Split]:
    if len(model.states) > MAX_STATES_FOR_ALL_SPLITS:
        raise InputError(
            f"With more than {MAX_STATES_FOR_ALL_SPLITS} states, list the splits that can happen."
        )
    for parent, owner in enumerate(model.states):
        yield Split(parent, parent, parent, NO_CHANGE, owner)
        for pair in combinations_with_replacement(range(len(model.states)), 2):
            if pair != (parent, parent):
                yield Split(parent, *pair, ",".join(model.states[state] for state in pair), owner)


def _from_table(model: Model, table: SplitTable) -> Iterator[Split]:
    if not table:
        raise InputError("The table of splits is empty.")
    for key, weight in table.items():
        names = list(map(state_name, key)) if isinstance(key, tuple) else []
        if len(names) != 3 or not set(names) <= set(model.states):
            raise InputError(
                f"A split is a parent's state and two daughters', from {listing(model.states)}, "
                f"not {quoted(str(key))}."
            )
        parent, left, right = map(model.states.index, names)
        if isinstance(weight, str):
            yield Split(parent, left, right, weight, "")
        elif isinstance(weight, Real) and 0 <= float(weight) < float("inf"):
            yield Split(parent, left, right, "", "", float(weight))
        else:
            raise InputError(f"The split {key} needs a name or a number from 0, not {weight!r}.")
