"""An anatomy ontology: which structures are kinds, or parts, of which."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from phylojax.data.characters import Characters
from phylojax.data.names import counted, listing, quoted, suggestion
from phylojax.data.selection import selected
from phylojax.errors import InputError


class Annotation(NamedTuple):
    """What a character describes.

    Attributes:
        character: its name or its number; or several, as in "2,3".
        term: a term's identifier or name.
        absent: if the character says whether that structure is there, its state for "no".
    """

    character: str | int
    term: str
    absent: str | int | None = None


@dataclass(frozen=True, repr=False, eq=False)
class Ontology:
    """
    Attributes:
        names: each term's name, by identifier.
        parents: the terms that each is a kind of, or a part of.
        aliases: older identifiers, and the terms that they now stand for.
    """

    names: Mapping[str, str]
    parents: Mapping[str, tuple[str, ...]]
    aliases: Mapping[str, str]

    def __repr__(self) -> str:
        return f"<Ontology: {counted(len(self.names), 'term')}>"

    def term(self, text: str, used_by: str = "") -> str:
        """The identifier of the term with this identifier or name."""
        found = self._by_key.get(_key(text), [])
        if len(found) == 1:
            return found[0]
        where = f", with which {used_by} is annotated" if used_by else ""
        if found:
            raise InputError(f"Several terms are named {quoted(text)}{where}: {listing(found)}.")
        near = "" if ":" in text else suggestion(text, self.names.values())
        raise InputError(f"The ontology has no current term {quoted(text)}{where}.{near}")

    def ancestors(self, term: str) -> set[str]:
        """The term, and all that it reaches through `is_a` and `part_of`."""
        reached, waiting = set(), [self.term(term)]
        while waiting:
            if (current := waiting.pop()) not in reached:
                reached.add(current)
                waiting += self.parents.get(current, ())
        return reached

    def resolve(
        self, annotations: Iterable[Annotation], characters: Characters
    ) -> list[Annotation]:
        """The annotations, with one character's name and one term's identifier in each."""
        return [
            Annotation(name, self.term(term, quoted(name)), absent)
            for which, term, absent in (Annotation(*each) for each in annotations)
            for name in selected(characters, which)
        ]

    def characters_in(
        self, region: str, annotations: Iterable[Annotation], characters: Characters
    ) -> list[str]:
        """The names of the characters that describe a body region or any part of it."""
        term, resolved = self.term(region), self.resolve(annotations, characters)
        within = {each.character for each in resolved if term in self.ancestors(each.term)}
        return [name for name in characters.names if name in within]

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        by_name: dict[str, list[str]] = {}
        for term, name in self.names.items():
            by_name.setdefault(_key(name), []).append(term)
        identifiers = {**self.aliases, **{term: term for term in self.names}}
        return by_name | {_key(alias): [term] for alias, term in identifiers.items()}


def _key(text: str) -> str:
    """Identifiers are also written as HAO_0000456, and as addresses that end so."""
    text = text.rpartition("/")[2] if text.startswith("http") else text
    return " ".join(text.replace("_", " ").replace(":", " ").casefold().split())
