"""The DATA and CHARACTERS blocks of a NEXUS file."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np

from phylojax.data import Characters
from phylojax.data.characters import side_by_side
from phylojax.data.names import note, quoted
from phylojax.io.alphabets import Alphabet
from phylojax.io.files import WrongContentError
from phylojax.io.matrix import SET, Segment, SymbolMatrix, read_named_rows, with_labels
from phylojax.io.nexus import Command, TaxonLists, commands, entries, is_number
from phylojax.io.nexus_sets import SET_COMMANDS, CharacterSets, spans
from phylojax.io.syntax import OPAQUE, unquoted

DATATYPES = {
    "standard": "standard",
    "dna": "dna",
    "rna": "dna",
    "nucleotide": "dna",
    "protein": "protein",
    "restriction": "restriction",
    "binary": "restriction",
}
UNSUPPORTED = ("tokens", "nolabels")

Block = Mapping[str, Command]


def read(blocks: Iterable[str]) -> Characters:
    """Every discrete matrix in the file, side by side, with its sets and orderings."""
    taxa, block = TaxonLists(), dict[str, Command]()
    matrices: list[CharacterSets] = []
    for command in commands(blocks):
        taxa.follow(command)
        block = {} if command.name == "begin" else block
        if command.name == "matrix" and "matrix" in block:
            raise command.error("This block has a second MATRIX.")
        block[command.name] = command
        if command.block in ("data", "characters") and command.name == "end":
            if (characters := _characters(block, taxa)) is not None:
                title = block["title"].title() if "title" in block else ""
                matrices.append(CharacterSets(characters, title))
        elif command.name in SET_COMMANDS and matrices:
            _addressee(command, block, matrices).follow(command)
    if not matrices:
        raise WrongContentError("This NEXUS file has no matrix of discrete characters.")
    if len(matrices) == 1:
        return matrices[0].finished()
    note(f"The file has {len(matrices)} matrices. They are read side by side, each as a set.")
    parts = [matrix.finished(f"matrix{number}") for number, matrix in enumerate(matrices, start=1)]
    return side_by_side(parts)


def _addressee(command: Command, block: Block, matrices: list[CharacterSets]) -> CharacterSets:
    """The matrix that a command names, or that its block is linked to, or else the latest."""
    words = [word.casefold() for word in command.words("=()")]
    title = block["link"].settings().get("characters", "") if "link" in block else ""
    if "(" in words and "characters" in words[:-2]:
        title = unquoted(words[words.index("characters") + 2])
    named = (matrix for matrix in matrices if title and matrix.title.casefold() == title.casefold())
    return next(named, matrices[-1])


def _characters(block: Block, taxa: TaxonLists) -> Characters | None:
    layout = block.get("format", block["begin"])
    settings = layout.settings() if "format" in block else {}
    if settings.get("datatype", "").lower() == "continuous":
        note("Skipped a matrix of continuous characters.")
        return None
    if "matrix" not in block or "dimensions" not in block:
        raise block["begin"].error("A block of characters needs DIMENSIONS and a MATRIX.")
    for option in filter(settings.__contains__, UNSUPPORTED):
        raise layout.error(f"{option.upper()} is not supported. Export the matrix without it.")
    num_taxa, num_characters = map(block["dimensions"].number, ("ntax", "nchar"))
    if num_characters is None:
        raise block["dimensions"].error("DIMENSIONS does not give NCHAR.")
    if settings.get("transpose", "no").lower() != "no":
        matrix, names = _transposed(block["matrix"], taxa.current, num_characters)
    else:
        matrix, names = _rows(block["matrix"], (num_taxa, num_characters)), {}
    segments = _segments(layout, settings, num_characters)
    characters = matrix.characters(segments, settings.get("matchchar", "")[:1])
    if num_taxa is None and taxa.current:
        characters = _with_listed_taxa(characters, taxa)
    return _labelled(characters, block, names, segments)


def _rows(matrix: Command, shape: tuple[int | None, int]) -> SymbolMatrix:
    text = matrix.body.text[:-1]
    return read_named_rows(
        matrix.body, re.sub(OPAQUE, _blanked, text) if "[" in text else text, shape
    )


def _transposed(
    matrix: Command, taxa: list[str], num_characters: int
) -> tuple[SymbolMatrix, dict[int, str]]:
    """The matrix and the characters' names, from a row for each character."""
    if not taxa:
        raise matrix.error("A transposed matrix needs TAXLABELS.")
    rows = _rows(matrix, (num_characters, len(taxa)))
    if error := rows.size_error():
        raise error
    return rows.transposed(taxa), dict(enumerate(row.taxon for row in rows.rows))


def _blanked(found: re.Match[str]) -> str:
    return " " * len(found[0]) if found[0].startswith("[") else found[0]


def _with_listed_taxa(characters: Characters, taxa: TaxonLists) -> Characters:
    if len(characters.taxa) != len(taxa.current):
        note(f"The matrix has {len(characters.taxa):,} rows for {len(taxa.current):,} listed taxa.")
    numbered = taxa.numbered()
    return replace(characters, taxa=tuple(numbered.get(name, name) for name in characters.taxa))


def _segments(layout: Command, settings: Mapping[str, str], num_characters: int) -> list[Segment]:
    """Which columns have which alphabet. MrBayes writes `mixed(standard:1-5,DNA:6-20)`."""
    datatype = settings.get("datatype", "standard").lower()
    mixed = re.fullmatch(r"mixed\s*\((.*)\)", datatype)
    if not mixed:
        return [(slice(None), _alphabet(layout, settings, datatype))]
    segments: list[Segment] = []
    uses = np.zeros(num_characters, int)
    for kind, listed in re.findall(r"([a-z]++)\s*+:([^a-z]*+)", mixed[1]):
        for span in spans(layout, listed.replace(",", " "), num_characters):
            segments.append((span, _alphabet(layout, settings, kind)))
            uses[span] += 1
    if np.any(uses != 1):
        raise layout.error(f"Character {np.argmax(uses != 1) + 1} must have exactly one data type.")
    return segments


def _alphabet(layout: Command, settings: Mapping[str, str], datatype: str) -> Alphabet:
    if datatype not in DATATYPES:
        known = ", ".join(DATATYPES)
        raise layout.error(f"The data type {quoted(datatype)} is not one of {known} or mixed.")
    symbols = "".join(settings.get("symbols", "").split())
    return Alphabet(
        datatype=DATATYPES[datatype],
        symbols=re.sub(r"(\w)~(\w)", _symbol_range, symbols),
        missing=settings.get("missing", "?"),
        gap=settings.get("gap", "-"),
        equates=dict(re.findall(rf"(\S)\s*+=\s*+({SET}|\S)", settings.get("equate", ""))),
        respect_case="respectcase" in settings,
    )


def _symbol_range(ends: re.Match[str]) -> str:
    return "".join(map(chr, range(ord(ends[1]), min(ord(ends[2]), 127) + 1)))


def _labelled(
    characters: Characters, block: Block, names: dict[int, str], segments: list[Segment]
) -> Characters:
    count = characters.num_characters
    states: dict[int, list[str]] = {}
    if command := block.get("charlabels"):
        names = dict(enumerate(_label(word) for word in command.words() if word != ","))
        if len(names) > count:
            raise command.error(f"There are {len(names):,} labels for {count:,} characters.")
    if command := block.get("statelabels"):
        states = dict(_numbered(command, command.words(), count))
    if command := block.get("charstatelabels"):
        for index, words in _numbered(command, command.words(",/"), count):
            slash = [*words, "/"].index("/")
            names[index] = " ".join(map(_label, words[:slash]))
            states[index] = _rejoined(words[slash + 1 :])
    labels = {}
    for index, words in states.items():
        symbols = next(a.label_order for span, a in segments if index in range(count)[span])
        labels[index] = [pair for pair in zip(symbols, map(_label, words), strict=False) if pair[1]]
    return with_labels(characters, names, labels)


def _numbered(command: Command, words: list[str], count: int) -> list[tuple[int, list[str]]]:
    """The index and the words of each `number word word ...,` entry."""
    found = []
    for number, *rest in entries(words):
        if not is_number(number) or not 1 <= int(number) <= count:
            raise command.error(
                f"In {command.name.upper()}, expected a character's number from 1 to {count} but "
                f"found {quoted(number)}. A label that has a comma needs quotes."
            )
        found.append((int(number) - 1, rest))
    return found


def _rejoined(words: list[str]) -> list[str]:
    """Only an entry's first slash is punctuation. A later one is part of a label: red/brown."""
    labels: list[str] = []
    for previous, word in pairwise(["", *words]):
        if labels and "/" in (previous, word):
            labels[-1] += word
        else:
            labels.append(word)
    return labels


def _label(word: str) -> str:
    return "" if word == "_" else unquoted(word).strip()
