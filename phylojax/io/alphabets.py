"""What each symbol in a matrix stands for."""

import re
import string
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from phylojax.data.cells import GAP, INAPPLICABLE, MISSING, Cell, cell_of

NUCLEOTIDES = "ACGT"
AMINO_ACIDS = "ARNDCQEGHILKMFPSTWYV"
# fmt: off
NUCLEOTIDE_CODES = {
    "U": "T", "R": "AG", "Y": "CT", "M": "AC", "K": "GT", "S": "CG", "W": "AT",
    "H": "ACT", "B": "CGT", "V": "ACG", "D": "AGT", "N": "", "X": "",
}
# fmt: on
AMINO_ACID_CODES = {"B": "DN", "Z": "EQ", "J": "IL", "X": "", "*": "", "U": "", "O": ""}
FIXED_STATES = {"dna": NUCLEOTIDES, "protein": AMINO_ACIDS, "restriction": "01"}
AMBIGUITY_CODES = {"dna": NUCLEOTIDE_CODES, "protein": AMINO_ACID_CODES}
SEPARATORS = re.compile(r"[\s,/&|(){}\[\]]")


@dataclass(frozen=True)
class Alphabet:
    """The symbols of one data type, with those that a file adds.

    Attributes:
        equates: symbols that stand for other symbols, or for sets of them.
    """

    datatype: str = "standard"
    symbols: str = ""
    missing: str = "?"
    gap: str = GAP
    equates: Mapping[str, str] = field(default_factory=dict)
    respect_case: bool = False

    @property
    def states(self) -> tuple[str, ...]:
        """The states that every character of this type has, seen or not."""
        if self.datatype == "standard" and set(self.symbols) == {"+", GAP}:
            return ("+", GAP)
        return tuple(FIXED_STATES.get(self.datatype, ""))

    @property
    def label_order(self) -> str:
        """The symbols in the order in which state labels refer to them."""
        return (
            FIXED_STATES.get(self.datatype)
            or self.symbols
            or string.digits + string.ascii_uppercase
        )

    def cell(self, text: str) -> Cell | None:
        """The meaning of one symbol or one bracketed set; None if a symbol is not known."""
        return _union(text if len(text) == 1 else SEPARATORS.sub("", text), self._meanings)

    @cached_property
    def _meanings(self) -> dict[str, Cell]:
        states = self.label_order + self.symbols
        if self.datatype == "standard":
            states += string.digits  # Files often use more digits than they declare.
        meanings = {
            symbol: cell_of(members)
            for symbol, members in AMBIGUITY_CODES.get(self.datatype, {}).items()
        }
        meanings = {state: Cell((state,)) for state in states} | meanings
        meanings |= {"?": MISSING, GAP: INAPPLICABLE, self.gap: INAPPLICABLE, self.missing: MISSING}
        for symbol, members in self.equates.items():
            if (
                cell := _union(SEPARATORS.sub("", members), self._in_any_case(meanings))
            ) is not None:
                meanings[symbol] = cell
        return self._in_any_case(meanings)

    def _in_any_case(self, meanings: dict[str, Cell]) -> dict[str, Cell]:
        if not self.respect_case:
            return {symbol.swapcase(): cell for symbol, cell in meanings.items()} | meanings
        return ({} if self.symbols else {s: Cell((s,)) for s in string.ascii_lowercase}) | meanings


def _union(symbols: str, meanings: Mapping[str, Cell]) -> Cell | None:
    if not symbols or any(symbol not in meanings for symbol in symbols):
        return None
    members = [meanings[symbol] for symbol in symbols]
    return MISSING if MISSING in members else cell_of(s for cell in members for s in cell.states)


def guess_alphabet(sample: str) -> Alphabet:
    """The alphabet of a format that does not declare one."""
    uses = Counter(filter(str.isalnum, sample.upper()))
    if not uses or any(map(str.isdigit, uses)):
        return Alphabet()
    bases = [uses[base] for base in "ACGTUN"]
    mostly_bases = sum(map(bool, bases)) >= 3 and sum(bases) >= 0.75 * uses.total()
    if sum(bases) == uses.total() or (
        mostly_bases and uses.keys() <= {*NUCLEOTIDES, *NUCLEOTIDE_CODES}
    ):
        return Alphabet("dna")
    # Letters used as plain state symbols start at A and skip none.
    is_run = uses.keys() == set(string.ascii_uppercase[: len(uses)])
    return Alphabet("protein" if len(uses) >= 5 and not is_run else "standard")
