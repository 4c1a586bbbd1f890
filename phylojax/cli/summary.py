"""What `phylojax fit` prints."""

import math
import textwrap
from collections import Counter

from phylojax.cli.results import Contest, Results
from phylojax.data.names import counted, listing, quoted
from phylojax.inference import Fit
from phylojax.inference.comparison import comparison_columns
from phylojax.inference.intervals import Interval
from phylojax.tables import Figure, columns_of, format_text, printable

MOST_AT_ROOT = 8
"""Characters, and states of each, that are all shown at the root."""


def summary(results: Results) -> str:
    paragraphs = _of_each(results) if results.is_each else _of_one(results)
    return "\n\n".join(filter(None, paragraphs))


def _of_one(results: Results) -> list[str]:
    (contest,) = results.contests
    best, table = contest.best, comparison_columns(contest.fits)
    criterion = "aicc" if best.aicc < math.inf else "aic"
    comparison = {
        "model": table["model"],
        "log-likelihood": [Figure(f"{value:.3f}") for value in table["log_likelihood"]],
        "parameters": table["num_parameters"],
        criterion.replace("aic", "AIC"): [Figure(f"{value:.2f}") for value in table[criterion]],
        "delta": [Figure(f"{value:.2f}") for value in table[f"delta_{criterion}"]],
        "weight": [Figure(f"{value:.3f}") for value in table[f"{criterion}_weight"]],
        "status": table["status"],
        "starts at best": [f"{f.num_starts_at_best} of {f.num_starts}" for f in contest.fits],
    }
    headers = "parameter", "estimate", "95% from", "to", "method", ""
    shown = [_as_shown(row, best) for row in contest.intervals[0]]
    estimates = format_text(columns_of(shown, headers))
    length = f"The fitted branch lengths add up to {best.tree.total_length:.4g}."
    return [
        _heading(results),
        format_text(comparison),
        f"{printable(best.model)}, with rates per unit of branch length:\n{estimates}"
        * bool(shown),
        length * best.likelihood.has_free_lengths,
        _at_root(results),
        _wrapped(_notes(contest)),
    ]


def _of_each(results: Results) -> list[str]:
    fits = [fit for contest in results.contests for fit in contest.fits]
    wins = Counter(contest.best.model for contest in results.contests if not contest.best.failure)
    models = list(dict.fromkeys([*dict(wins.most_common()), *(fit.model for fit in fits)]))
    statuses = Counter((fit.model, fit.status) for fit in fits)
    table = {"model": models, "best by AICc": [wins[model] for model in models]} | {
        status: [statuses[model, status] for model in models]
        for status in ("converged", "at_bound", "not_converged", "failed")
    }
    troubles = [
        f"{quoted(fit.likelihood.character_names[0])}, {fit.model}: {fit.failure or fit.status}"
        for fit in fits
        if fit.status in ("not_converged", "failed")
    ]
    tips, root = counted(results.inputs["num_tips"], "tip"), fits[0].likelihood.root_kind
    return [
        f"{counted(len(results.contests), 'character')}, each alone, on {tips}; {root} root",
        format_text(table),
        _wrapped(troubles[:20]),
    ]


def _heading(results: Results) -> str:
    likelihood, inputs = results.contests[0].best.likelihood, results.inputs
    where, root = counted(inputs["num_tips"], "tip"), f"the {likelihood.root_kind} root"
    if results.is_lone:
        states = listing(inputs["states"])
        return f"{quoted(inputs['column'])} on {where}, with states {states} and {root}"
    sizes: Counter[int] = Counter()
    lines = [f"{counted(inputs['num_characters'], 'character')} on {where}, with {root}"]
    for part in likelihood.source.parts:
        if part.is_joint:
            lines.append(
                f"{listing(part.characters.names)} together: {len(part.model.states)} states"
            )
        else:
            sizes[len(part.model.observed_states)] += len(part.names)
    alone = ", ".join(f"{count:,} with {size} states" for size, count in sorted(sizes.items()))
    return "\n  ".join(
        [lines[0], *filter(None, [alone]), *lines[1:11], *["..."] * (len(lines) > 11)]
    )


def _at_root(results: Results) -> str:
    lines = []
    for each in results.ancestors if len(results.ancestors) <= MOST_AT_ROOT else []:
        at_root = {state: p[-1] for state, p in each.by_state(hidden=False).items()}
        if len(at_root) > MOST_AT_ROOT:
            at_root = dict(Counter(at_root).most_common(5))
        chances = ", ".join(f"P({printable(state)}) = {p:.3f}" for state, p in at_root.items())
        lines.append(
            f"At the root{'' if results.is_lone else ', ' + quoted(each.character)}: {chances}"
        )
    return "\n".join(lines)


def _notes(contest: Contest) -> list[str]:
    """One that holds for several models is given once, and without their names if for all."""
    models: dict[str, list[str]] = {}
    for rank, fit in enumerate(contest.fits):
        for note in contest.notes(rank):
            models.setdefault(note, []).append(printable(fit.model))
    notes = [
        note if len(names) == len(contest.fits) else f"{', '.join(names)}: {note}"
        for note, names in models.items()
    ]
    if any(fit.aicc == math.inf > fit.aic for fit in contest.fits):
        notes.append("AICc needs at least two more tips, or characters, than parameters.")
    return notes


def _wrapped(notes: list[str]) -> str:
    return "\n".join(textwrap.fill(note, 100, subsequent_indent="  ") for note in notes)


def _as_shown(row: Interval, fit: Fit) -> Interval:
    """A rate of zero is stored as the search's lower limit, which would only puzzle a reader."""
    return row._replace(estimate=0.0) if fit.at_bound.get(row.parameter) == "zero" else row
