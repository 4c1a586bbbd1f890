"""Hidden rate classes: a model's states repeated once for each class.

The observed state varies fastest, and state and class never change together.
"""

from dataclasses import dataclass
from itertools import permutations
from typing import Any, Literal

import numpy as np

from phylojax.arrays import namespace
from phylojax.engine.layout import MAX_DENSE_STATES
from phylojax.errors import InputError
from phylojax.models.mk import from_index
from phylojax.models.model import Model, Relabelling, require_state_count
from phylojax.models.parameters import Values

Form = Literal["corhmm", "beaulieu"]


@dataclass(frozen=True, repr=False)
class ClassModel(Model):
    base: Model
    prefixes: tuple[str | None, ...]
    """For each class, what its parameters' names start with; None if nothing changes in it."""
    switching: Model
    """The changes of class, over the full state space."""

    def rates(self, values: Values) -> Any:
        rates, blocks = self.switching.rates(values), self._blocks(values)
        xp, size = namespace(rates, blocks), len(self.states)
        in_same_class = np.eye(len(blocks))[:, None, :, None]
        return rates + (xp.stack(blocks)[:, :, None] * in_same_class).reshape(size, size)

    def _blocks(self, values: Values) -> list[Any]:
        names, size = self.base.parameter_names, len(self.base.states)
        return [
            np.zeros((size, size))
            if prefix is None
            else self.base.rate_matrix({name: values[prefix + name] for name in names})
            for prefix in self.prefixes
        ]


@dataclass(frozen=True, repr=False)
class HiddenRates(ClassModel):
    form: Form

    def slow_to_fast(self, values: Values) -> Relabelling:
        speeds = [-float(np.trace(block)) for block in self._blocks(values)]
        order = list(range(len(speeds)))
        if self.form == "corhmm":
            order.sort(key=speeds.__getitem__)
        elif speeds[0] > speeds[-1]:  # Classes in a chain can only be turned end to end.
            order.reverse()
        size = len(self.base.states)
        old_states = tuple(old * size + state for old in order for state in range(size))
        # Every rate moves with its states, so each switching rate can be read off the new matrix.
        moved = np.asarray(self.switching.rates(values))[np.ix_(old_states, old_states)]
        labels = _switch_labels(self.base, len(order), self.form)
        relabelled = {label: moved[cell] for cell, label in np.ndenumerate(labels) if label}
        for new, old in enumerate(order):
            for name in self.base.parameter_names:
                relabelled[f"R{new + 1}:{name}"] = values[f"R{old + 1}:{name}"]
        return {**values, **relabelled}, old_states


def hidden_rates(base: Model, num_classes: int, form: Form = "corhmm") -> Model:
    """`base` in each of several classes, R1, R2, ..., with its own parameters in each.

    Args:
        form: in "corhmm" every class switches to every other, at a rate that all states share. In
            "beaulieu" (Beaulieu, O'Meara & Donoghue 2013) only adjacent classes connect, and each
            state has its own switching rates.
    """
    if form not in ("corhmm", "beaulieu"):
        raise InputError(f'`form` must be "corhmm" or "beaulieu", not {form!r}.')
    if num_classes < 1:
        raise InputError(f"There must be at least one rate class, not {num_classes}.")
    if num_classes == 1:
        return base
    base.require_chain("hidden classes")
    require_state_count(num_classes * len(base.states), MAX_DENSE_STATES)
    classes = [f"R{number}" for number in range(1, num_classes + 1)]
    states = tuple(f"{state}_{label}" for label in classes for state in base.states)
    switching = from_index(_switch_labels(base, num_classes, form), states)
    within = (p.within(f"{label}:") for label in classes for p in base.parameters)
    return HiddenRates(
        f"{base.name}+{'H' if form == 'corhmm' else 'HB'}{num_classes}",
        states,
        base.emits * num_classes,
        (*within, *switching.parameters),
        base,
        tuple(f"{label}:" for label in classes),
        switching,
        form,
        traits=base.traits,
        root=base.root,
        counts=base.counts,
    )


def covarion(base: Model) -> Model:
    """`base` while switched on, and no change while off (Tuffley & Steel 1998)."""
    base.require_chain("a covarion")
    states = tuple(f"{state}_{label}" for label in ("off", "on") for state in base.states)
    index = np.kron([[0, 1], [2, 0]], np.eye(len(base.states), dtype=int))
    switching = from_index(np.array(["", "off->on", "on->off"])[index].tolist(), states)
    return ClassModel(
        f"{base.name}+COV",
        states,
        base.emits * 2,
        (*base.parameters, *switching.parameters),
        base,
        (None, ""),
        switching,
        traits=base.traits,
        root=base.root,
        counts=base.counts,
    )


def _switch_labels(base: Model, num_classes: int, form: Form) -> np.ndarray:
    size = len(base.states)
    labels = np.full((num_classes * size,) * 2, "", dtype=object)
    for source, target in permutations(range(num_classes), 2):
        if form == "corhmm" or abs(source - target) == 1:
            for position, state in enumerate(base.states):
                owner = "" if form == "corhmm" else f"{state}:"
                cell = source * size + position, target * size + position
                labels[cell] = f"{owner}R{source + 1}->R{target + 1}"
    return labels
