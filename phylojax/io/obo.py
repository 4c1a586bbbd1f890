"""Ontologies in OBO format, and tables that annotate characters with their terms."""

import io
import re

from phylojax.data.cells import GAP, MISSING_WORDS
from phylojax.data.names import quoted
from phylojax.data.ontology import Annotation, Ontology
from phylojax.errors import InputError
from phylojax.io.characters import read_grid
from phylojax.io.files import FilePath, decoded, gathered, reading

PART_OF = re.compile(r"(?i)(?:\w+:)?part[_ ]of|BFO[:_]0000050")
HEADERS = {
    "character": (r"char(acter)?s?( ?(id|name|number|no))?", "id|name|number|no"),
    "term": (r"(ontology )?terms?( id)?", r"(?!char)\w+ id|entity|ontology"),
    "absent": (r"absent", r".*\babsen(t|ce)\b.*"),
}
"""For each column: its proper header, and those that will do without one."""
_KEPT_LINE = re.compile(r"\[\w+\]|(?:id|alt_id|name|is_a|relationship|is_obsolete|xref):")


def read_ontology(path: FilePath) -> Ontology:
    """The terms of an OBO file, with their `is_a` and `part_of` links, except obsolete ones."""
    import obonet

    with reading(path) as blocks:
        text = _plain("".join(gathered(decoded(blocks))))
        try:
            graph = obonet.read_obo(io.StringIO(text))
        except (KeyError, ValueError):
            raise InputError("A term lacks its id, or has an incomplete relationship.") from None
        terms = {term: about for term, about in graph.nodes(data=True) if about}
        if not terms:
            raise InputError("Expected an ontology in OBO format, but found no [Term].")
    part_of = {
        relation.get("id")
        for relation in graph.graph["typedefs"]
        if any(map(PART_OF.fullmatch, [relation.get("name", ""), *relation.get("xref", [])]))
    }
    parents = {
        term: tuple(
            parent
            for _, parent, link in graph.out_edges(term, keys=True)
            if link == "is_a" or link in part_of or PART_OF.fullmatch(link)
        )
        for term in terms
    }
    names = {term: about.get("name", term) for term, about in terms.items()}
    aliases = {old: term for term, about in terms.items() for old in about.get("alt_id", [])}
    return Ontology(names, parents, aliases)


def read_annotations(path: FilePath) -> list[Annotation]:
    """A table with the columns `character`, `term` and, for presence characters, `absent`."""
    with read_grid(path) as grid:
        for start in range(min(len(grid), 10)):
            headers = [
                " ".join(re.findall(r"[^\W_]+", text)).casefold() for text in grid.row(start)
            ]
            columns = {key: _column(pattern, headers) for key, pattern in HEADERS.items()}
            if columns["character"] is not None and columns["term"] is not None:
                break
        else:
            raise InputError("Expected a table with the headers character, term and absent.")
        annotations = []
        for index in range(start + 1, len(grid)):
            row = grid.row(index)
            name, term, absent = ("" if at is None else row[at] for at in columns.values())
            absent = "" if absent.casefold() in (*MISSING_WORDS, GAP) else absent
            if (term or absent) and not (name and term):
                raise grid.error(index, 0, f"The row of {quoted(name or term)} is incomplete.")
            if term:
                annotations.append(Annotation(name, term, absent or None))
        return annotations


def _column(patterns: tuple[str, ...], headers: list[str]) -> int | None:
    found = (at for each in patterns for at, text in enumerate(headers) if re.fullmatch(each, text))
    return next(found, None)


def _plain(text: str) -> str:
    """The lines that matter, as obonet needs them: single spaces, and a gap before each stanza."""
    lines = (" ".join(line.split()) for line in text.splitlines())
    kept = ("\n" * (line[0] == "[") + line for line in lines if _KEPT_LINE.match(line))
    return "\n".join(["ontology: read", *kept])
