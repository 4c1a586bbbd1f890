"""Character sets and orderings, from the SETS, ASSUMPTIONS, MRBAYES and PAUP blocks."""

import re
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np

from phylojax.data import Characters
from phylojax.data.names import counted, note, quoted
from phylojax.errors import InputError
from phylojax.io.nexus import Command, entries, is_number
from phylojax.io.syntax import unquoted

SET_COMMANDS = (
    "charset",
    "charpartition",
    "typeset",
    "ctype",
    "options",
    "exset",
    "exclude",
    "wtset",
)
PUNCTUATION = ",=:()*-\\/"
ORDERED, UNORDERED = ("ord", "ordered", "wagner"), ("unord", "unordered", "fitch")
NONE = np.zeros(0, int)


def span(command: Command, words: list[str], count: int) -> slice:
    """Take a range such as `3`, `3-9` or `3-.\\2` off the end of `words`, which is reversed."""

    def number() -> int:
        word = words.pop() if words else ""
        if word != "." and not (is_number(word) and 1 <= int(word) <= count):
            raise command.error(f"{quoted(word)} is not a character's number from 1 to {count}.")
        return count if word == "." else int(word)

    def number_after(mark: str, default: int) -> int:
        return number() if words[-1:] == [mark] and words.pop() else default

    first = number()
    last, step = number_after("-", first), number_after("\\", 1)
    if last < first:
        raise command.error(f"The range {first}-{last} runs backwards.")
    return slice(first - 1, last, step)


def spans(command: Command, text: str, count: int) -> list[slice]:
    words, found = re.findall(r"\d+|\S", text)[::-1], []
    while words:
        found.append(span(command, words, count))
    return found


class CharacterSets:
    """A matrix, and what later commands say about its characters."""

    def __init__(self, characters: Characters, title: str) -> None:
        self.characters, self.title = characters, title
        self._sets: dict[str, np.ndarray] = {}
        self._by_name = {name.casefold(): [index] for index, name in enumerate(characters.names)}
        self._uses: Counter[str] = Counter()
        self._ordered = np.zeros(characters.num_characters, dtype=bool)

    def follow(self, command: Command) -> None:
        """Apply a command. One that is faulty leaves the matrix usable, so it is only noted."""
        try:
            self._apply(command, command.words(PUNCTUATION))
        except InputError as error:
            note(f"Ignored a {command.name.upper()} command at {error}")

    def finished(self, whole_set: str = "") -> Characters:
        """The described characters. With `whole_set`, all are also in a set named by the title."""
        if whole_set:
            self._define(self.title or whole_set, np.arange(len(self._ordered)))
        if not self._sets and not self._ordered.any():
            return self.characters
        sets: list[tuple[str, ...]] = [()] * len(self._ordered)
        for name, members in self._sets.items():
            for index in members.tolist():
                sets[index] += (name,)
        described = zip(self.characters.columns, self._ordered.tolist(), sets, strict=True)
        columns = (column._replace(ordered=o, sets=s) for column, o, s in described)
        return replace(self.characters, columns=tuple(columns))

    def _apply(self, command: Command, words: list[str]) -> None:
        if command.name == "options":
            if default := command.settings().get("deftype"):
                self._ordered[:] = default.lower() in ORDERED
        elif command.name == "wtset":
            if "*" in words and any(a != "1" and b == ":" for a, b in pairwise(words)):
                note("The file gives characters weights. They are ignored: each counts once.")
        elif command.name == "ctype":
            self._assign_types(self._groups(command, words))
        elif command.name == "exclude":
            self._exclude(self._members(command, words[: [*words, "/"].index("/")]))
        else:
            self._apply_definition(command, words)

    def _apply_definition(self, command: Command, words: list[str]) -> None:
        """Apply `[*] name [(options)] = list`, where a star puts it in force."""
        head = words[: [*words, "("].index("(")]
        options_end = [*words, ")"].index(")") if "=" not in head else 0
        if "=" not in words[options_end:]:
            raise command.error("It has no '='.")
        equals = words.index("=", options_end)
        name = "".join(unquoted(word) for word in head[:equals] if word != "*")
        in_force, body = "*" in head[:equals], words[equals + 1 :]
        is_vector = "vector" in map(str.lower, words[1:equals])
        if command.name in ("charset", "exset"):
            if is_vector:
                members = dict(self._vector_groups(command, list("".join(body)))).get("1", NONE)
            else:
                members = self._members(command, body)
            if command.name == "exset" and in_force:
                self._exclude(members)
            else:
                self._define(name, members)
            return
        groups = self._vector_groups(command, body) if is_vector else self._groups(command, body)
        if command.name == "charpartition":
            for group, members in groups:
                self._define(group, members)
        elif in_force:
            self._assign_types(groups)
        else:
            ordered = [members for kind, members in groups if kind.lower() in ORDERED]
            self._define(name, np.unique(np.concatenate([NONE, *ordered])))
            note(f"TYPESET {quoted(name)} has no '*', so it orders nothing; it is read as a set.")

    def _members(self, command: Command, words: list[str]) -> np.ndarray:
        count = len(self._ordered)
        found, rest = [NONE], [word for word in reversed(words) if word != ","]
        while rest:
            name = unquoted(rest[-1]).casefold()
            if is_number(name) or (name not in self._by_name and name != "all"):
                found.append(np.arange(*span(command, rest, count).indices(count)))
            else:
                found.append(np.asarray(self._by_name.get(name, range(count)), int))
                rest.pop()
        return np.unique(np.concatenate(found))

    def _groups(self, command: Command, words: list[str]) -> list[tuple[str, np.ndarray]]:
        """The name and the members of each `name: list`."""
        groups = []
        for entry in entries(words):
            if ":" not in entry:
                raise command.error(f"Expected ':' after {quoted(entry[0])}.")
            colon = entry.index(":")
            name = "".join(map(unquoted, entry[:colon]))
            groups.append((name, self._members(command, entry[colon + 1 :])))
        return groups

    def _vector_groups(self, command: Command, words: list[str]) -> list[tuple[str, np.ndarray]]:
        """The same from a list with one name for each character."""
        if len(words) != len(self._ordered):
            raise command.error(f"It has {len(words)} values for {len(self._ordered)} characters.")
        names = np.array(words)
        return [(unquoted(name), np.flatnonzero(names == name)) for name in dict.fromkeys(words)]

    def _define(self, name: str, members: np.ndarray) -> None:
        self._by_name[name.casefold()] = members.tolist()
        unique = name
        while unique in self._sets:
            self._uses[name] += 1
            unique = f"{name}_{self._uses[name] + 1}"
        self._sets[unique] = members

    def _exclude(self, members: np.ndarray) -> None:
        if len(members):
            self._sets["excluded"] = np.union1d(self._sets.get("excluded", members), members)
            characters = counted(len(members), "character")
            note(f"The file excludes {characters}. They are read, as the set 'excluded'.")

    def _assign_types(self, groups: list[tuple[str, np.ndarray]]) -> None:
        for kind, members in groups:
            self._ordered[members] = kind.lower() in ORDERED
            if kind.lower() not in ORDERED + UNORDERED:
                note(f"Characters of the type {quoted(kind)} are read as unordered.")
