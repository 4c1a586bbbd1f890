"""The named objects behind a likelihood's arrays. They stay out of JAX, which would key on them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from phylojax.data import Characters, Tree
from phylojax.data.names import listing
from phylojax.errors import InputError
from phylojax.likelihood.partitions import Partition
from phylojax.likelihood.parts import Part


class Place(NamedTuple):
    """Where a character's results are."""

    part: Part
    column: int
    """Among the part's observations."""
    stack: int
    position: int
    """Among the stack's characters."""


@dataclass(frozen=True)
class Source:
    tree: Tree
    matrix: Characters
    """All that were given, with their rows in the tips' order."""
    partitions: list[Partition]
    parts_by_stack: list[list[Part]]
    impossible_because: str | None
    left_out: str | None
    arguments: dict[str, Any]
    """What the likelihood was made from."""
    has_free_ceiling: bool
    """Whether a ceiling on chromosome counts, if there is one, may be raised."""

    @cached_property
    def largest_count(self) -> int | None:
        """Of the chromosome counts whose ceiling may be raised."""
        counts: list[int] = []
        for part in self.parts if self.has_free_ceiling else []:
            about = part.model.counts
            if about and not about.convention and isinstance(part.partition.model, str):
                column = part.characters[about.trait] if about.trait else part.characters
                counts += [] if column.columns[0].declared_states else map(int, column.seen_states)
        return max(counts, default=None)

    @cached_property
    def parts(self) -> list[Part]:
        return [part for parts in self.parts_by_stack for part in parts]

    @cached_property
    def characters(self) -> Characters:
        if len(self.places) == self.matrix.num_characters:
            return self.matrix
        return self.matrix[sorted(self.places, key=self.matrix.position)]

    @cached_property
    def places(self) -> dict[str, Place]:
        places = {}
        for stack, parts in enumerate(self.parts_by_stack):
            start = 0
            for part in parts:
                for position, name in enumerate(part.characters.names):
                    column = 0 if part.is_joint else position
                    places[name] = Place(part, column, stack, start + column)
                start += len(part.names)
        return places

    @cached_property
    def names(self) -> tuple[str, ...]:
        """One for each log-likelihood, in the matrix's order."""
        every = [name for part in self.parts for name in part.names]
        return tuple(every if self.order is None else map(every.__getitem__, self.order))

    @cached_property
    def order(self) -> np.ndarray | None:
        """What puts the stacks' results in the matrix's order; None if they are in it."""
        firsts = [
            self.matrix.position(name)
            for part in self.parts
            for name in part.characters.names[: 1 if part.is_joint else None]
        ]
        return None if firsts == sorted(firsts) else np.argsort(firsts)

    def part_of(self, name: str | None) -> Part:
        """The named character's; or any, if all have one model with the same parameters."""
        if name is not None:
            return self.place(name).part
        first, *others = self.parts
        if any(part.binding != first.binding for part in others):
            raise InputError(
                f"The characters have different models, so say which one's you mean: "
                f"{listing(self.characters.names, 4)}."
            )
        return first

    def place(self, name: str | None) -> Place:
        """Of the named character; or of the only one, or the only set that is modelled together."""
        if name is None and len(self.names) > 1:
            raise InputError(f"Say which character you mean: {listing(self.characters.names)}.")
        if name is not None and name not in self.places and name in self.matrix:
            raise InputError(f"{listing([name])} was left out of the likelihood.")
        position = 0 if name is None else self.characters.position(name)
        return self.places[self.characters.names[position]]
