"""TNT files: matrices (xread), names (cnames), orderings (ccode) and trees (tread)."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from phylojax.data import Characters, Tree, limits
from phylojax.data.characters import side_by_side
from phylojax.data.columns import default_name
from phylojax.data.names import note, quoted
from phylojax.io.alphabets import Alphabet
from phylojax.io.files import WrongContentError
from phylojax.io.matrix import NAMED_LINE, SymbolMatrix, read_named_rows, with_labels
from phylojax.io.newick import assemble
from phylojax.io.nexus import is_number
from phylojax.io.syntax import IN_WORD, Passage, statements

STATEMENT = re.compile(rf"(?>[^;']++|{IN_WORD}(?<![xt]read)'|'[^']*+')*+")
ENDING = re.compile(r"\s*+(?:proc[^;]*+|\x1a)?", re.IGNORECASE)
COMMAND = re.compile(r"\s*+([A-Za-z]*+)\s*+(?:'[^']*+')?")
SHAPE = re.compile(r"\s*+([1-9][0-9]{0,15})\s++([1-9][0-9]{0,15})(?!\S)")
SECTION = re.compile(r"&[ \t]*+(?:\[([^\]\n]*+)\])?")
CHARACTER_NAME = re.compile(r"\s*+\+?\s*+\{\s*+([0-9]{1,15})(?!\S)([^;]*+);")
CCODE_WORD = re.compile(r"[/=]\s*+[0-9]++|[0-9]{0,15}\.[0-9]{0,15}|[0-9]{1,15}|\S")
TREE_WORD = re.compile(r"[^\s(),=:\[\]]++|[^\s,]")
DATATYPES = {"num": "standard", "dna": "dna", "pro": "protein"}


def read(blocks: Iterable[str]) -> Characters:
    characters, datatype = None, "standard"
    names, labels, orderings = {}, {}, []
    for name, body in _commands(blocks):
        if name == "nstates":
            datatype = _datatype(body, body.text, datatype)
        elif name == "xread":
            if characters is not None:
                raise body.error("The file has a second xread matrix. Keep one.")
            characters = _matrix(body, datatype)
        elif name in ("cnames", "") and (entry := CHARACTER_NAME.fullmatch(body.text)):
            names[int(entry[1])], *states = entry[2].split() or [""]
            labels[int(entry[1])] = list(zip(Alphabet().label_order, states, strict=False))
        elif len(name) >= 2 and "ccode".startswith(name):
            orderings.append(body)
    if characters is None:
        raise WrongContentError("This TNT file has no xread matrix.")
    return _with_ccodes(with_labels(characters, names, labels), orderings)


def trees(blocks: Iterable[str]) -> Iterator[Callable[[], Tree]]:
    taxa: tuple[str, ...] = ()
    datatype = "standard"
    for name, body in _commands(blocks):
        if name == "nstates":
            datatype = _datatype(body, body.text, datatype)
        elif name == "xread":
            taxa = _matrix(body, datatype).taxa
        elif name == "tread":
            line, column = body.line, body.column
            for text in body.text[:-1].split("*"):
                tree = Passage(text, line, column)
                if text.strip():
                    yield partial(_tree, tree, taxa)
                line, column = tree.locate(len(text))
                column += 1


def _commands(blocks: Iterable[str]) -> Iterator[tuple[str, Passage]]:
    """Each command's name, and what follows the name and any quoted title."""
    for statement in statements(blocks, STATEMENT, ENDING):
        start = COMMAND.match(statement.text)
        assert start, "the pattern matches any text"
        yield start[1].lower(), statement.after(start.end())


def _datatype(source: Passage, text: str, default: str) -> str:
    kinds = [word[:3] for word in re.findall("[a-z]+", text.lower())]
    if "con" in kinds:
        raise source.error("Continuous characters are not supported. Export the discrete ones.")
    return next((DATATYPES[kind] for kind in kinds if kind in DATATYPES), default)


def _matrix(body: Passage, datatype: str) -> Characters:
    shape = SHAPE.match(body.text)
    if not shape:
        raise body.error("xread must give the number of characters, then the number of taxa.")
    num_characters, num_taxa = int(shape[1]), int(shape[2])
    limits.require_matrix_size(num_taxa, num_characters)
    sections = list(_sections(body.after(shape.end()), datatype))
    if len(sections) == 1:
        source, datatype = sections[0]
        matrix = read_named_rows(source, source.text, (num_taxa, num_characters))
        return matrix.characters([(slice(None), Alphabet(datatype))])
    parts = [_section(source, datatype) for source, datatype in sections]
    found = side_by_side(parts) if parts else None
    if found is None or found.codes.shape != (num_taxa, num_characters):
        rows, columns = found.codes.shape if found else (0, 0)
        raise body.error(
            f"The matrix has {columns:,} characters and {rows:,} taxa, "
            f"not the {num_characters:,} and {num_taxa:,} declared."
        )
    renamed = (column._replace(name=default_name(i)) for i, column in enumerate(found.columns))
    return replace(found, columns=tuple(renamed))


def _sections(rows: Passage, default: str) -> Iterator[tuple[Passage, str]]:
    """The parts of an interleaved matrix, which each start with `&` or `&[type]`."""
    text, start, datatype = rows.text[:-1], 0, default
    line, column = rows.line, rows.column
    for mark in [*(m for m in SECTION.finditer(text) if text[m.start() - 1].isspace()), None]:
        section = Passage(text[start : mark.start() if mark else None], line, column)
        if section.text.strip():
            yield section, datatype
        if mark:
            line, column = section._replace(text=section.text + mark[0]).locate(mark.end() - start)
            start, datatype = mark.end(), _datatype(rows, mark[1] or "", default)


def _section(source: Passage, datatype: str) -> Characters:
    matrix = SymbolMatrix(source, None, 0).read_named_lines(NAMED_LINE.finditer(source.text))
    matrix.num_characters = max(matrix.rows[0].length, 1)
    return matrix.characters([(slice(None), Alphabet(datatype))])


def _with_ccodes(characters: Characters, ccodes: list[Passage]) -> Characters:
    """Apply commands such as `ccode + 0 3.5 ] 7`: + orders, - unorders, ] excludes, [ includes."""
    count = characters.num_characters
    ordered, excluded = np.zeros(count, dtype=bool), np.zeros(count, dtype=bool)
    for ccode in ccodes:
        ordering = excluding = None
        for word in CCODE_WORD.findall(ccode.text[:-1]):
            if word[0] in "0123456789.":
                first, dot, last = word.partition(".")
                span = slice(int(first or 0), int(last or count - 1) + 1 if dot else int(first) + 1)
                if span.stop > count:
                    raise ccode.error(f"ccode names {word}, but the last character is {count - 1}.")
                ordered[span] = ordered[span] if ordering is None else ordering
                excluded[span] = excluded[span] if excluding is None else excluding
            ordering = {"+": True, "-": False, "*": None}.get(word, ordering)
            excluding = {"]": True, "[": False, "*": None}.get(word, excluding)
    if excluded.any():
        note("The file makes some characters inactive. They are read, as the set 'excluded'.")
    columns = (
        column._replace(ordered=bool(is_ordered), sets=("excluded",) if is_excluded else ())
        for column, is_ordered, is_excluded in zip(
            characters.columns, ordered, excluded, strict=True
        )
    )
    return replace(characters, columns=tuple(columns))


def _tree(source: Passage, taxa: tuple[str, ...]) -> Tree:
    """One tree such as `(a (b c))`, whose tips are names, or numbers counted from 0."""
    parent: list[int] = []
    labels: list[str] = []
    open_nodes: list[list[int]] = [[]]  # For each open bracket, the children so far.
    for found in TREE_WORD.finditer(source.text):
        word, is_outside = found[0], len(open_nodes) == 1
        if word in "=:[]" or (is_outside and (labels or word != "(")):
            raise source.error(f"A TNT tree cannot have {quoted(word)} here.", found.start())
        limits.require_within(len(labels) + len(open_nodes), limits.MAX_NODES, "nodes")
        if word == "(":
            open_nodes.append([])
            continue
        for child in open_nodes.pop() if word == ")" else ():
            parent[child] = len(parent)
        open_nodes[-1].append(len(parent))
        parent.append(-1)
        labels.append("" if word == ")" else word)
    if len(open_nodes) > 1 or not labels:
        raise source.error("The tree ends before every '(' is closed: it may be truncated.")
    is_numbered = all(is_number(label) for label in labels if label)
    if is_numbered and not taxa:
        note("The tips are numbers. Save the trees from TNT after 'taxname=;' to get names.")
    names = {str(number): taxon for number, taxon in enumerate(taxa)} if is_numbered else {}
    labels = [names.get(label, label) for label in labels]
    return assemble(source, np.array(parent), np.full(len(parent), np.nan), labels, None)
