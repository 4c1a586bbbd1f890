"""Models in which each change has one of a set of named rates: the Mk family."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from jax.typing import ArrayLike

from phylojax.arrays import namespace
from phylojax.data.cells import state_name
from phylojax.engine.layout import MAX_DENSE_STATES
from phylojax.errors import InputError
from phylojax.models.closed_forms import jumps_to_frequencies
from phylojax.models.model import ClosedForm, Model, States, require_state_count, state_names
from phylojax.models.parameters import Parameter, Values

Sharing = Literal["ER", "SYM", "ARD"]
"""Whether all changes share a rate, each pair of states has one, or each direction has its own."""


@dataclass(frozen=True, repr=False)
class IndexModel(Model):
    index: tuple[tuple[int, ...], ...]
    """The number, from 1, of each change's parameter; 0 where there is no change."""

    def rates(self, values: Values) -> Any:
        rates = [0.0, *(values[name] for name in self.parameter_names)]
        return namespace(rates).asarray(rates, dtype=float)[np.array(self.index)]

    @property
    def is_symmetric(self) -> bool:
        changes = np.array(self.index)[~np.eye(len(self.states), dtype=bool)]
        return self.emits == self.states and bool((changes == 1).all())

    @property
    def closed_form(self) -> ClosedForm | None:
        return jumps_to_frequencies if len(self.states) == 2 or self.is_symmetric else None


def equal_rates(states: States) -> Model:
    """ER: every change at one rate, named "rate"."""
    return _mk("ER", states, "ER", lambda source, target: True)


def symmetric(states: States) -> Model:
    """SYM: one rate for each pair of states, named like "a<->b"."""
    return _mk("SYM", states, "SYM", lambda source, target: True)


def all_rates_different(states: States) -> Model:
    """ARD: one rate for each change, named like "a->b"."""
    return _mk("ARD", states, "ARD", lambda source, target: True)


def ordered(states: States, rates: Sharing = "ARD") -> Model:
    """Changes only between neighbours in the order of `states`."""
    return _mk(f"ORDERED_{rates}", states, rates, _adjacent)


def irreversible(states: States, rates: Sharing = "ARD") -> Model:
    """Changes only to states that come later in `states`."""
    return _mk(f"IRREVERSIBLE_{rates}", states, rates, lambda source, target: source < target)


def precursor(states: States, rates: Sharing = "ER") -> Model:
    """The second state arises only from a hidden form of the first: 0 <-> 0* <-> 1.

    From Marazzi et al. (2012).
    """
    names = state_names(states)
    if len(names) != 2:
        raise InputError(f"The precursor model is for two states, but there are {len(names)}.")
    absent, present = names
    chain, emits = (absent, f"{absent}*", present), (absent, absent, present)
    return _mk(f"PRECURSOR_{rates}", chain, rates, _adjacent, emits)


def from_index(
    index: ArrayLike | Iterable[Iterable[Any]],
    states: States | None = None,
    *,
    emits: Iterable[Any] | None = None,
    name: str = "index",
) -> Model:
    """Any pattern of shared rates, as in corHMM.

    Args:
        index: entry (i, j) labels the rate from state i to j; 0, None or NaN means no change. A
            number n names its parameter "qn", and text is the name itself.
        emits: what each state looks like, if some are hidden.
    """
    cells = np.array(index, dtype=object)
    names = square_states(cells.shape, states)
    labels = [
        ["" if i == j else _label(cell) for j, cell in enumerate(row)]
        for i, row in enumerate(cells)
    ]
    used = dict.fromkeys(label for row in labels for label in row if label)
    numbered = sorted(filter(lambda label: isinstance(label, int), used))
    order = [*numbered, *filter(lambda label: isinstance(label, str), used)]
    number = {"": 0} | {label: position for position, label in enumerate(order, start=1)}
    return IndexModel(
        name,
        names,
        names if emits is None else tuple(map(state_name, emits)),
        tuple(Parameter(label if isinstance(label, str) else f"q{label}") for label in order),
        tuple(tuple(number[label] for label in row) for row in labels),
    )


def square_states(shape: tuple[int, ...], states: States | None) -> tuple[str, ...]:
    """The names of the states, which must suit a matrix of this shape."""
    if len(shape) != 2 or shape[0] != shape[1]:
        raise InputError(f"The matrix must be square, but has shape {shape}.")
    names = state_names(shape[0] if states is None else states)
    if len(names) != shape[0]:
        raise InputError(f"The matrix has {shape[0]} rows, but there are {len(names)} states.")
    return names


def _label(cell: Any) -> int | str:
    if isinstance(cell, str):
        return cell
    if cell is None or np.isnan(cell) or cell == 0:
        return ""
    if cell < 0 or not float(cell).is_integer():
        raise InputError(
            f"An index matrix numbers its rates from 1, but this one holds {cell}. "
            "For the rates themselves, use from_matrix."
        )
    return int(cell)


def _adjacent(source: int, target: int) -> bool:
    return abs(source - target) == 1


def _mk(
    name: str,
    states: States,
    sharing: Sharing,
    is_allowed: Callable[[int, int], bool],
    emits: Iterable[str] | None = None,
) -> Model:
    if sharing not in ("ER", "SYM", "ARD"):
        raise InputError(f'`rates` must be "ER", "SYM" or "ARD", not {sharing!r}.')
    names = state_names(states)
    require_state_count(len(names), MAX_DENSE_STATES)

    def label(i: int, j: int) -> str:
        if sharing == "SYM":
            return f"{names[min(i, j)]}<->{names[max(i, j)]}"
        return "rate" if sharing == "ER" else f"{names[i]}->{names[j]}"

    positions = range(len(names))
    index = [[label(i, j) if is_allowed(i, j) else 0 for j in positions] for i in positions]
    return from_index(index, names, emits=emits, name=name)
