"""Building one structured model for each set of characters that declarations connect."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

import numpy as np

from phylojax.data import Characters
from phylojax.data.cells import GAP
from phylojax.data.names import listing, note, quoted, repeated
from phylojax.data.selection import with_second_state
from phylojax.errors import InputError
from phylojax.models import structured
from phylojax.models.dependencies import Declaration, Dependency, Synchrony, as_declarations
from phylojax.models.model import JOINER, Model
from phylojax.models.strings import Recipe

_PRESENCE = "absent", "present"


@dataclass(frozen=True)
class Complex:
    """Characters that evolve as one. Its declarations are resolved."""

    characters: Characters
    dependencies: tuple[Dependency, ...] = ()
    synchronies: tuple[Synchrony, ...] = ()

    def chain(self, recipe: Recipe) -> Model:
        """The structured model, whose traits are the characters."""
        leaders = self._controllers_first()
        parts = [self._with_followers(name, recipe) for name in leaders]
        is_general = recipe.form == "general" and len(parts) > 1
        if is_general and any(each.form for each in self.dependencies):
            raise InputError(f"{recipe.name} sets the form of all dependencies, so give them none.")
        model = structured.correlated(*parts) if is_general else parts[0]
        for name, part in list(zip(leaders, parts, strict=True))[0 if is_general else 1 :]:
            own = self._dependencies_of(name)
            when = {_controller(each): each.when for each in own}
            if any(set(each.when) != set(when[_controller(each)]) for each in own):
                raise InputError(
                    f"{quoted(name)} depends twice on one character. List its states in one `when`."
                )
            form = "general" if is_general else next((d.form for d in own if d.form), recipe.form)
            if own and form == "embedded":
                model = structured.embedded(model, part, when, {name: self._entry(name, part)})
            elif own and form in ("switch", None):
                model = structured.switch_on(model, part, when)
            else:
                model = model if is_general else structured.independent(model, part)
                model = structured.inapplicable_unless(model, part.traits, when)
        return self._as_scored(model)

    def absence(self, chain: Model) -> str:
        """The observed state in which least applies."""
        stand_ins = list(map(self._stand_in, chain.traits))
        return max(
            chain.observed_states,
            key=lambda look: sum(map(str.__eq__, look.split(JOINER), stand_ins)),
        )

    def _leader(self, name: str) -> str:
        """The character whose chain this one follows."""
        return next((str(s.characters[0]) for s in self.synchronies if name in s.characters), name)

    def _dependencies_of(self, leader: str) -> list[Dependency]:
        return [each for each in self.dependencies if self._leader(str(each.character)) == leader]

    def _controllers_first(self) -> list[str]:
        leaders = dict.fromkeys(map(self._leader, self.characters.names))
        graph = {
            name: [self._leader(_controller(each)) for each in self._dependencies_of(name)]
            for name in leaders
        }
        try:
            return list(TopologicalSorter(graph).static_order())
        except CycleError as error:
            circle = " depends on ".join(map(quoted, reversed(error.args[1])))
            raise InputError(f"The dependencies form a cycle: {circle}. Remove one.") from None

    def _with_followers(self, name: str, recipe: Recipe) -> Model:
        if name not in self.characters:
            return structured.trait(name, recipe.chain(_PRESENCE))
        synchrony = next((each for each in self.synchronies if name in each.characters), None)
        is_ordered = self.characters[name].columns[0].ordered
        if synchrony is None:
            return structured.trait(name, recipe.chain(self._states(name), is_ordered))
        rows = self._combinations(synchrony)
        own = [row[0] for row in rows]
        chain = recipe.chain(map("+".join, rows) if repeated(own) else own, is_ordered)
        return structured.seen_as(structured.trait(name, chain), synchrony.members, rows)

    def _states(self, name: str) -> tuple[str, ...]:
        """A state that only stands for inapplicable is no state of the character's own."""
        column, stand_in = self.characters[name], self._stand_in(name)
        states = tuple(state for state in column.states[0] if state != stand_in)
        cells = zip(column.taxa, self._cells(name), self._surely_applies(name), strict=True)
        if taxa := [
            taxon for taxon, cell, applies in cells if applies and cell == (stand_in,) != (GAP,)
        ]:
            if len(states) > 1:
                note(
                    f"{quoted(name)} is {quoted(stand_in)} in {listing(taxa)}, where it applies, "
                    "so that is also a state of its own. If it is not, correct those cells."
                )
            states = column.states[0]
        named = [state for each in self.dependencies if each.on == name for state in each.when]
        labelled = [state for state, _ in column.columns[0].state_labels if state != stand_in]
        return with_second_state(tuple(dict.fromkeys([*states, *named])), labelled)

    def _combinations(self, synchrony: Synchrony) -> list[tuple[str, ...]]:
        names = synchrony.members
        if synchrony.states:
            rows = [tuple(row) for row in synchrony.states]
        else:
            applies = np.all([self._surely_applies(name) for name in names], axis=0)
            seen = Counter(
                tuple(cell[0] for cell in cells)
                for *cells, does in zip(*map(self._cells, names), applies, strict=True)
                if does and all(len(cell) == 1 and cell != (GAP,) for cell in cells)
            )
            # The commonest win, so that the taxa that disagree are the ones to be named.
            rows = []
            for row, _ in seen.most_common():
                rows += [row] * all(a != b for kept in rows for a, b in zip(row, kept, strict=True))
            rows.sort(key=lambda row: self.characters[names[0]].states[0].index(row[0]))
        if len(set(rows)) < max(len(rows), 2):
            raise InputError(
                f"The synchronous characters {listing(names)} need two or more different "
                "combinations of states. Unless these pair one to one, list them."
            )
        return rows

    def _cells(self, name: str) -> list[tuple[str, ...]]:
        column = self.characters[name]
        return [column.cells[code].states for code in column.codes[:, 0].tolist()]

    def _surely_applies(self, name: str) -> np.ndarray:
        applies = np.ones(len(self.characters.taxa), dtype=bool)
        for each in self._dependencies_of(self._leader(name)):
            if each.on is None:
                return ~applies
            applies &= [set() < set(cell) <= set(each.when) for cell in self._cells(str(each.on))]
        return applies

    def _stand_in(self, name: str) -> str:
        """What is scored where the character does not apply."""
        own = (each.inapplicable for each in self.dependencies if each.character == name)
        return next(filter(None, own), GAP)

    def _entry(self, name: str, part: Model) -> list[str]:
        if starts := [d.starts for d in self.dependencies if d.character == name and d.starts]:
            return starts
        states = part.looks(0)
        needed = {state for each in self.dependencies if each.on == name for state in each.when}
        return [state for state in states if state not in needed] or list(states)

    def _as_scored(self, model: Model) -> Model:
        """The model, with each state looking as it would be scored in the characters' columns."""
        columns = []
        for name in self.characters.names:
            stand_in = self._stand_in(name)
            looks = model.looks(model.traits.index(name))
            columns.append([stand_in if look == GAP else look for look in looks])
        emits = tuple(map(JOINER.join, zip(*columns, strict=True)))
        return replace(model, emits=emits, traits=self.characters.names)


def complexes(characters: Characters, declarations: Iterable[Declaration]) -> list[Complex]:
    """The sets of characters that are connected, directly or not."""
    resolved = [each.resolved(characters) for each in as_declarations(declarations)]
    synchronous = [n for each in resolved if isinstance(each, Synchrony) for n in each.members]
    if twice := repeated(synchronous):
        raise InputError(f"{listing(twice)} is in two synchronies. Declare them as one.")
    connected: dict[str, frozenset[str]] = {}
    for names in (each.members for each in resolved):
        merged = frozenset(names).union(*(connected.get(name, ()) for name in names))
        connected.update(dict.fromkeys(merged, merged))

    def complex_of(names: frozenset[str]) -> Complex:
        own = [each for each in resolved if each.members[0] in names]
        return Complex(
            characters[sorted(names, key=characters.position)],
            tuple(each for each in own if isinstance(each, Dependency)),
            tuple(each for each in own if isinstance(each, Synchrony)),
        )

    return list(map(complex_of, dict.fromkeys(connected.values())))


def _controller(dependency: Dependency) -> str:
    """A character that holds its own absence is controlled by one that has no column."""
    return f"{dependency.character} presence" if dependency.on is None else str(dependency.on)
