"""From the characters' own columns to the observed states of a model."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from phylojax.data import Characters
from phylojax.data.cells import GAP, INAPPLICABLE
from phylojax.data.columns import code_type
from phylojax.data.names import listing, note, quoted
from phylojax.errors import InputError
from phylojax.models.model import JOINER, Model


class Observations(NamedTuple):
    table: np.ndarray
    """(code, observed state): the weight of each state. Code 0, all ones, is an unscored tip."""
    codes: np.ndarray
    """(taxon, character), where characters that are modelled together count as one."""


def joined_columns(model: Model, characters: Characters) -> tuple[str, ...] | None:
    """The columns that a model of several traits describes, in its own order. None if the model is
    of one character at a time."""
    widths = {look.count(JOINER) + 1 for look in model.emits}
    width, names = widths.pop(), characters.names
    if widths or width == 1:
        return None
    if sorted(model.traits) == sorted(names):
        return model.traits
    if all(JOINER in state for states in characters.states for state in states):
        return None
    if width == len(names) and not set(model.traits) & set(names):
        return names
    raise InputError(
        f"{model.name} is a model of {listing(model.traits) or f'{width} characters'}, but the "
        f"characters are {listing(names)}. Give it just its own."
    )


def recode(model: Model, characters: Characters) -> Observations:
    """The characters, which are the model's traits in order, as one."""
    parts = [look.split(JOINER) for look in model.observed_states]
    patterns, codes = np.unique(characters.codes, axis=0, return_inverse=True)
    first_taxon = np.unique(codes, return_index=True)[1]
    weights, is_gap = [], np.array([cell == INAPPLICABLE for cell in characters.cells])[patterns.T]
    for name, looks in zip(characters.names, zip(*parts, strict=True), strict=True):
        states = list(dict.fromkeys(looks))
        try:
            table, own_codes = characters[name].encode(states)
        except InputError as error:
            raise InputError(f"{quoted(name)}: {error}") from None
        weights.append(table[own_codes[first_taxon, 0]][:, list(map(states.index, looks))])
    by_trait = np.array(weights)

    def taxa_with(is_chosen: np.ndarray) -> str:
        return listing([characters.taxa[row] for row in np.flatnonzero(is_chosen[codes.ravel()])])

    # Many matrices also write "-" for what could not be scored.
    lenient = np.where(is_gap[..., None], 1, by_trait)
    applies = lenient.prod(0).any(1) & ~by_trait.prod(0).any(1)
    if applies.any():
        by_trait[:, applies] = lenient[:, applies]
        names = [characters.names[trait] for trait in np.flatnonzero(is_gap[:, applies].any(1))]
        note(
            f"In {taxa_with(applies)}, {quoted(GAP)} is scored for {listing(names)} but cannot all "
            "be inapplicable. Those cells count as missing."
        )

    table = by_trait.prod(0)
    for pattern in np.flatnonzero(~table.any(1)):
        at_odds = _smallest_conflict(by_trait[:, pattern])
        is_alike = (patterns[:, at_odds] == patterns[pattern, at_odds]).all(1)
        scored = " and ".join(
            f"{quoted(characters.names[t])} = {quoted(str(characters.cells[patterns[pattern, t]]))}"
            for t in at_odds
        )
        raise InputError(
            f"{scored} cannot go together, but are scored in {taxa_with(is_alike)}. Correct the "
            f"cells ({quoted(GAP)} is inapplicable) or the dependency; if a state stands for "
            "inapplicable, declare it so."
        )
    lines = np.where((table == 1).all(1), 0, np.arange(1, len(table) + 1))
    table = np.pad(table, ((1, 0), (0, 0)), constant_values=1)
    return Observations(table, lines.astype(code_type(len(table)))[codes.reshape(-1, 1)])


def _smallest_conflict(weights: np.ndarray) -> list[int]:
    """Two traits that allow no state in common, or else all that say anything."""
    for pair in map(list, combinations(range(len(weights)), 2)):
        if not weights[pair].prod(0).any():
            return pair
    return np.flatnonzero(~weights.all(1)).tolist()
