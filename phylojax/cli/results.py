"""What `phylojax fit` prints and saves."""

import hashlib
import json
import math
import os
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from phylojax._version import __version__
from phylojax.data.names import counted, listing, quoted
from phylojax.errors import InputError
from phylojax.history.ancestral import Reconstruction
from phylojax.inference import Fit
from phylojax.inference.comparison import comparison_columns
from phylojax.inference.intervals import Interval, Method
from phylojax.io import format_csv, nexus_pieces, write_files
from phylojax.tables import Figure, columns_of, format_text, printable

FORMAT_VERSION = 1
FILES = "comparison.csv", "parameters.csv", "ancestral_states.csv", "tree.nex", "fit.json"
REPORT, _REPORT_HEADING = "report.txt", "phylojax fit\n\n"


def require_usable_folder(out: Path, inputs: tuple[Path, ...]) -> None:
    """Find out before the fit, not after it, that the results cannot be saved here."""
    out = Path(os.path.abspath(out.expanduser()))  # noqa: PTH100
    nearest = next(folder for folder in (out, *out.parents) if os.path.lexists(folder))
    if not os.path.isdir(nearest) or not os.access(nearest, os.W_OK | os.X_OK):  # noqa: PTH112
        raise InputError(f"Cannot save results in {out}: {nearest} is not a writable folder.")
    targets = {os.path.realpath(out / name) for name in (*FILES, REPORT)}
    for path in inputs:
        if os.path.realpath(path.expanduser()) in targets:
            raise InputError(f"The results would replace the input {path}. Choose another --out.")


@dataclass(frozen=True)
class Results:
    fits: list[Fit]
    """Best first."""
    intervals: list[list[Interval]]
    ancestors: Reconstruction
    """Under the best model."""
    inputs: dict[str, Any]
    seed: int

    @classmethod
    def of(
        cls, fits: list[Fit], method: Method, tree: Path, data: Path, options: dict, seed: int
    ) -> "Results":
        best = fits[0].likelihood
        inputs = {
            "tree": str(tree),
            "tree_sha256": _digest(tree),
            "data": str(data),
            "data_sha256": _digest(data),
            "column": best.characters.names[0],
            "states": best.characters.states[0],
            "num_tips": best.tree.num_tips,
        }
        intervals = [[] if fit.failure else fit.interval_rows(method=method) for fit in fits]
        ancestors = Reconstruction.of(best, fits[0].parameters)
        return cls(fits, intervals, ancestors, inputs | options, seed)

    def write(self, out: Path, report: bool) -> None:
        pairs = list(zip(self.fits, self.intervals, strict=True))
        rows = [(fit.model, *row) for fit, intervals in pairs for row in intervals]
        record = {
            "format_version": FORMAT_VERSION,
            "phylojax_version": __version__,
            "inputs": self.inputs,
            "seed": self.seed,
            "fits": [_record(fit, intervals) for fit, intervals in pairs],
        }
        texts = (
            format_csv(comparison_columns(self.fits)),
            format_csv(columns_of(rows, ("model", *Interval._fields))),
            format_csv(self.ancestors.columns(hidden=False, all_tips=False)),
            nexus_pieces(self.ancestors.likelihood.tree, self._annotations()),
            json.dumps(_finite(record), indent=2) + "\n",
        )
        reports = {REPORT: f"{_REPORT_HEADING}{self.summary()}\n"} if report else {}
        write_files(out, reports | dict(zip(FILES, texts, strict=True)))
        earlier = out.expanduser() / REPORT
        if (
            not report
            and earlier.is_file()
            and earlier.read_bytes().startswith(_REPORT_HEADING.encode())
        ):
            earlier.unlink()  # It describes the results that have just been replaced.

    def summary(self) -> str:
        best, table = self.fits[0], comparison_columns(self.fits)
        root = best.likelihood.root.kind
        at_root = {state: p[-1] for state, p in self.ancestors.by_state(hidden=False).items()}
        comparison = {
            "model": table["model"],
            "log-likelihood": [Figure(f"{value:.3f}") for value in table["log_likelihood"]],
            "parameters": table["num_parameters"],
            "AICc": [Figure(f"{value:.2f}") for value in table["aicc"]],
            "delta": [Figure(f"{value:.2f}") for value in table["delta_aicc"]],
            "weight": [Figure(f"{value:.3f}") for value in table["aicc_weight"]],
            "status": table["status"],
            "starts at best": [f"{f.num_starts_at_best} of {f.num_starts}" for f in self.fits],
        }
        headers = "parameter", "estimate", "95% from", "to", "method", ""
        shown = [_as_shown(row, best) for row in self.intervals[0]]
        pairs = zip(self.fits, self.intervals, strict=True)
        notes = [f"{fit.model}: {note}" for fit, rows in pairs for note in _notes(fit, rows)]
        if any(fit.aicc == math.inf > fit.aic for fit in self.fits):
            notes.append("A model needs at least two more tips than parameters to have an AICc.")
        paragraphs = [
            f"{quoted(self.inputs['column'])} on {counted(self.inputs['num_tips'], 'tip')}, with "
            f"states {listing(self.inputs['states'])} and the {root} root",
            format_text(comparison),
            f"{best.model}, with rates per unit of branch length:\n"
            + format_text(columns_of(shown, headers)),
            "At the root: " + ", ".join(f"P({printable(s)}) = {p:.3f}" for s, p in at_root.items()),
            "\n".join(textwrap.fill(note, 100, subsequent_indent="  ") for note in notes),
        ]
        return "\n\n".join(filter(None, paragraphs))

    def _annotations(self) -> dict[str, Any]:
        model, observed = self.ancestors.likelihood.model, self.ancestors.by_state(hidden=False)
        probabilities = np.array(list(observed.values()))
        every = observed | (self.ancestors.by_state(True) if model.states != model.emits else {})
        return {
            "node": self.ancestors.likelihood.tree.node_names,
            "state": np.array(model.observed_states, dtype=object)[probabilities.argmax(0)],
            "state.prob": probabilities.max(0).round(6),
        } | {f"prob.{state}": column.round(6) for state, column in every.items()}


def _as_shown(row: Interval, fit: Fit) -> Interval:
    """A rate of zero is stored as the search's lower limit, which would only puzzle a reader."""
    return row._replace(estimate=0.0) if fit.at_bound.get(row.parameter) == "zero" else row


def _notes(fit: Fit, intervals: list[Interval]) -> list[str]:
    """The fit's notes, and what only the profiles showed."""
    known = {*fit.at_bound.values(), ""}
    news = [r for r in intervals if r.note not in known and r.parameter not in fit.unidentifiable]
    return fit.notes + [
        f"By the profile of {listing([r.parameter for r in news if r.note == note])}: {note}."
        for note in dict.fromkeys(row.note for row in news)
    ]


def _record(fit: Fit, intervals: list[Interval]) -> dict[str, Any]:
    names = "model", "log_likelihood", "parameters", "status", "at_bound", "unidentifiable"
    more = "num_parameters", "aic", "aicc", "bic", "num_starts", "num_starts_at_best"
    return {name: getattr(fit, name) for name in names + more} | {
        "notes": _notes(fit, intervals),
        "root": fit.likelihood.root.describe(),
        "states": fit.likelihood.model.states,
        "intervals": {
            row.parameter: {"lower": row.lower, "upper": row.upper, "method": row.method}
            for row in intervals
        },
    }


def _finite(value: Any) -> Any:
    """JSON has no infinity or NaN, so they become null."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _digest(path: Path) -> str | None:
    """None for a pipe, which cannot be read twice."""
    if not path.expanduser().is_file():
        return None
    with path.expanduser().open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
