"""What users declare about how their characters depend on one another."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from phylojax.data import Characters
from phylojax.data.names import listing, note, quoted
from phylojax.data.ontology import Annotation, Ontology
from phylojax.data.selection import selected, selected_one, state_of
from phylojax.errors import InputError
from phylojax.models.strings import Form

_FORMS = "switch", "independent", "embedded"


@dataclass(frozen=True)
class Dependency:
    """A character that applies only where another has certain states.

    Characters go by name or number, and states by symbol or label.

    Attributes:
        on: the controlling character. None if there is none, because the character itself has a
            state for absence.
        when: the controller's state, or states, in which the character applies.
        inapplicable: the state that is scored where it does not apply, if not "-".
        form: "switch", "independent" or "embedded". By default the model string's, or "switch".
        starts: in the embedded form, its state when it begins to apply. By default any, unless
            others depend on it: then one in which they do not apply.
    """

    character: str | int
    on: str | int | None = None
    when: Any = "present"
    _: KW_ONLY
    inapplicable: Any = None
    form: Form | None = None
    starts: Any = None

    @property
    def members(self) -> list[str]:
        return [str(name) for name in (self.character, self.on) if name is not None]

    def resolved(self, characters: Characters) -> "Dependency":
        """With the characters' own names, and with `when` as a tuple of their own states."""
        name = selected_one(characters, self.character)
        if self.form not in (None, *_FORMS):
            raise InputError(f"The form of {quoted(name)} is {listing(_FORMS)}, not {self.form!r}.")
        if self.on is None and self.inapplicable is None:
            raise InputError(f"Say what {quoted(name)} depends on, or which state is its absence.")
        on = None if self.on is None else selected_one(characters, self.on)
        when = self.when if isinstance(self.when, list | tuple | set) else [self.when]
        if not when:
            raise InputError(f"Say in which states of {on!r} {quoted(name)} applies.")

        def own(state: Any) -> str | None:
            return None if state is None else state_of(characters, name, state)

        return replace(
            self,
            character=name,
            on=on,
            when=tuple(state_of(characters, on, state) for state in when) if on else ("present",),
            inapplicable=own(self.inapplicable),
            starts=own(self.starts),
        )


@dataclass(frozen=True)
class Synchrony:
    """Characters that say the same thing, and so change together.

    Attributes:
        states: the combinations that can occur, each with a state for every character. By default
            those that the taxa show.
    """

    characters: Sequence[str | int]
    states: Sequence[Sequence[Any]] | None = None

    @property
    def members(self) -> list[str]:
        return list(map(str, self.characters))

    def resolved(self, characters: Characters) -> "Synchrony":
        names = tuple(selected(characters, self.characters))
        if len(names) < 2 or any(len(row) != len(names) for row in self.states or ()):
            raise InputError(
                f"A synchrony needs two or more characters, and a state for each in every "
                f"combination. This one has {listing(names)}."
            )
        rows = [
            tuple(map(state_of, [characters] * len(row), names, row)) for row in self.states or ()
        ]
        return Synchrony(names, tuple(rows) or None)


Declaration = Dependency | Synchrony


def as_declarations(given: Any) -> tuple[Declaration, ...]:
    listed = tuple(given) if isinstance(given, Iterable) else () if given is None else (given,)
    if not all(isinstance(each, Declaration) for each in listed):
        raise InputError("Dependencies are a list of Dependency and Synchrony objects.")
    return listed


def dependencies_from(
    ontology: Ontology, annotations: Iterable[Annotation], characters: Characters
) -> list[Declaration]:
    """A presence character controls every character whose term is its own, or a kind or a part of
    it. Only direct dependencies are listed. Presence characters of one term are synchronous."""
    resolved = ontology.resolve(annotations, characters)
    absent = {
        str(name): state_of(characters, str(name), state)
        for name, _, state in resolved
        if state is not None
    }
    presence_of: dict[str, list[str]] = {}
    for name, term, state in resolved:
        if state is not None and name not in presence_of.setdefault(term, []):
            presence_of[term].append(str(name))

    controllers: dict[str, set[str]] = {}
    for name, term, _ in resolved:
        above = (presence_of.get(ancestor, [str(name)]) for ancestor in ontology.ancestors(term))
        controllers.setdefault(str(name), set()).update(
            same[0] for same in above if name not in same
        )

    def present(name: str) -> list[str]:
        position = characters.position(name)
        known = [*characters.states[position], *dict(characters.columns[position].state_labels)]
        if not (states := [state for state in dict.fromkeys(known) if state != absent[name]]):
            raise InputError(
                f"{quoted(name)} is absent in every taxon. Leave it and its parts out."
            )
        return states

    declared: list[Declaration] = [
        Synchrony(same) for same in presence_of.values() if len(same) > 1
    ]
    declared += [
        Dependency(name, on, present(on), starts=absent.get(name))
        for name, above in controllers.items()
        for on in sorted(_nearest(above, controllers), key=characters.position)
    ]
    if not declared:
        why = "" if absent else " None has a state under `absent`, so none is a presence character."
        note(f"The annotations give no dependencies.{why}")
    return declared


def _nearest(above: set[str], controllers: Mapping[str, set[str]]) -> set[str]:
    """Without those that control others among them."""
    return above.difference(*(controllers[name] for name in above)) or above
