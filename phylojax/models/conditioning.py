"""Ascertainment: which patterns of tip states could have been recorded at all."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from phylojax.data.cells import state_name
from phylojax.data.names import listing
from phylojax.data.selection import absent_state
from phylojax.engine.layout import MAX_DENSE_STATES
from phylojax.errors import InputError
from phylojax.models.model import Model

Kind = Literal["variable", "informative", "no_absence", "no_presence"]

LABELS: dict[Kind, str] = {
    "variable": "V",
    "informative": "INF",
    "no_absence": "NOABS",
    "no_presence": "NOPRES",
}


class Conditioning(NamedTuple):
    kind: Kind
    tips: Literal["scored", "all"]
    barred: tuple[bool, ...]
    """By observed state: for no absence or no presence, those that may not fill a character."""

    def __str__(self) -> str:
        what = {
            "variable": "vary",
            "informative": "are parsimony-informative",
            "no_absence": "are not always absent",
            "no_presence": "are not always present",
        }
        return f"{what[self.kind]} among {'their scored' if self.tips == 'scored' else 'all'} tips"

    def is_recordable(self, allowed: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """For each character, whether it is so however its uncertain cells are resolved.

        Args:
            allowed: (cell, observed state).
            counts: (cell, character): the number of scored tips with that cell.
        """
        if self.kind in ("no_absence", "no_presence"):
            return ~allowed[:, np.array(self.barred)].any(1) @ counts > 0
        lacking = ~allowed.T @ counts.astype(float)
        if self.kind == "variable":
            return (lacking > 0).all(0)
        is_recordable = np.ones(counts.shape[1], dtype=bool)
        for state, character in np.argwhere(lacking < len(lacking)):
            others = np.repeat(allowed, counts[:, character] * ~allowed[:, state], axis=0)
            is_recordable[character] &= not _can_all_differ(others)
        return is_recordable


def conditioned(
    base: Model,
    kind: Kind = "variable",
    *,
    tips: Literal["scored", "all"] = "scored",
    states: Iterable[Any] | None = None,
) -> Model:
    """`base`, given that only some patterns of observed states are ever recorded.

    Args:
        kind: "variable" is Mkv's (Lewis 2001); "informative" needs two states twice each;
            "no_absence" and "no_presence" leave out what is absent, or present, everywhere.
        tips: whether a character had to be so among its own scored tips, or among all.
        states: those that count as absent for "no_absence", or as present for "no_presence".
            By default "0" or "absent", or else the first, is absence, and all others are presence.
    """
    if kind not in LABELS or tips not in ("scored", "all"):
        raise InputError(f'Conditioning is {listing(LABELS)}, among the tips "scored" or "all".')
    base.require_no_speciation("conditioning on patterns")
    if base.conditioning:
        raise InputError(f"{base.name} is conditioned already.")
    if len(base.states) > MAX_DENSE_STATES:
        raise InputError(
            f"Conditioning is for up to {MAX_DENSE_STATES} states, but there are "
            f"{len(base.states):,}. The embedded form of a dependency, +ED, has fewer."
        )
    barred = _barred(base.observed_states, kind, states) if kind.startswith("no_") else ()
    name = f"{base.name}+{LABELS[kind]}{'_ALL' if tips == 'all' else ''}"
    return replace(base, name=name, conditioning=Conditioning(kind, tips, barred))


def _barred(observed: tuple[str, ...], kind: Kind, given: Iterable[Any] | None) -> tuple[bool, ...]:
    if given is None:
        absent = absent_state(observed, {}) or observed[0]
        return tuple((state == absent) == (kind == "no_absence") for state in observed)
    names = set(map(state_name, [given] if isinstance(given, str) else given))
    if not set() < names < set(observed):
        raise InputError(f"Name some, but not all, of the states {listing(observed)}.")
    return tuple(state in names for state in observed)


def _can_all_differ(cells: np.ndarray) -> bool:
    """Whether each cell can take a state that no other takes."""
    if not len(cells):
        return True
    from scipy.optimize import linear_sum_assignment

    return bool(cells[linear_sum_assignment(cells, maximize=True)].all())
