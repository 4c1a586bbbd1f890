"""`phylojax fit`."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from typer import Argument, Option

from phylojax import inference
from phylojax.cli.results import Results, require_usable_folder
from phylojax.data import Characters, Tree, match
from phylojax.data.names import listing, quoted, repeated
from phylojax.errors import InputError, InputWarning
from phylojax.inference.comparison import ranked
from phylojax.inference.search import Search
from phylojax.io import read_characters, read_tree
from phylojax.likelihood import Likelihood, RootLike


def fit(
    tree: Annotated[Path, Argument(help="A Newick, NEXUS or TNT tree, with branch lengths.")],
    data: Annotated[Path, Argument(help="A table or matrix of traits.")],
    out: Annotated[Path, Option(help="The folder for the results.")],
    column: Annotated[str | None, Option(help="The trait to fit, if there are several.")] = None,
    model: Annotated[
        str | None,
        Option(
            help="Models, between commas. Default: ER,ARD,ARD+H2, or ER,SYM,ARD past two states."
        ),
    ] = None,
    root: Annotated[
        str, Option(help="equal, stationary, fitzjohn, estimated, a state, or as in a=0.8,b=0.2.")
    ] = "equal",
    states: Annotated[
        str | None, Option(help="The states in order, between commas, unseen ones included.")
    ] = None,
    unmatched: Annotated[
        Literal["error", "prune", "keep"], Option(help="What to do with tips that have no row.")
    ] = "error",
    tree_index: Annotated[
        int | None, Option(help="Which of several trees; the first is 0.")
    ] = None,
    all_lengths: Annotated[
        float | None, Option(help="Give every branch this length.", min=0)
    ] = None,
    min_length: Annotated[
        float | None, Option(help="Lengthen shorter branches to this.", min=0)
    ] = None,
    intervals: Annotated[
        Literal["auto", "hessian", "profile"], Option(help="How the 95% intervals are found.")
    ] = "auto",
    thorough: Annotated[bool, Option("--thorough", help="Search ten times as long.")] = False,
    seed: Annotated[int, Option(help="Decides the random starts.", min=0)] = 0,
    report: Annotated[bool, Option(help="Also save the summary as report.txt.")] = True,
) -> None:
    """Fit models to one trait, compare them, and reconstruct ancestral states under the best."""
    require_usable_folder(out, inputs=(tree, data))
    phylogeny = _with_lengths(read_tree(tree, index=tree_index), all_lengths, min_length)
    trait = _choose_trait(read_characters(data), column, states)
    phylogeny, trait = match(phylogeny, trait, unmatched)
    names = model or ("ER,ARD,ARD+H2" if len(trait.states[0]) == 2 else "ER,SYM,ARD")
    likelihoods = _likelihoods(phylogeny, trait, names, _parse_root(root))

    with _progress_bar() as track:
        fits = ranked(
            inference.fit(each, thorough=thorough, seed=seed, progress=track(each.model.name))
            for each in likelihoods
        )
        if fits[0].failure:
            raise InputError(fits[0].failure)
        track("Intervals and states")
        options = {
            "unmatched": unmatched,
            "tree_index": tree_index,
            "all_lengths": all_lengths,
            "min_length": min_length,
            "intervals": intervals,
            "thorough": thorough,
        }
        results = Results.of(fits, intervals, tree, data, options, seed)
    results.write(out, report)
    print(results.summary(), f"\nResults are in {out}", sep="\n")


def _with_lengths(tree: Tree, all_lengths: float | None, min_length: float | None) -> Tree:
    if all_lengths is not None:
        tree = tree.with_lengths(all_lengths)
    if min_length is not None:
        tree = tree.with_lengths(np.append(np.maximum(tree.lengths[:-1], min_length), 0))
    return tree


def _choose_trait(characters: Characters, column: str | None, states: str | None) -> Characters:
    if column is None and characters.num_characters > 1:
        raise InputError(
            f"There are several traits: {listing(characters.names, 30)}. Choose one with --column."
        )
    trait = characters if column is None else characters[column]
    return trait if states is None else trait.with_states(states.split(","))


def _parse_root(text: str) -> RootLike:
    if "=" not in text:
        return text
    pairs = [item.rpartition("=")[::2] for item in text.split(",")]
    if duplicates := repeated([state.strip() for state, _ in pairs]):
        raise InputError(f"--root names {listing(duplicates)} more than once.")
    try:
        return {state: float(probability) for state, probability in pairs}
    except ValueError:
        raise InputError(f"--root {quoted(text)} should look like a=0.8,b=0.2.") from None


def _likelihoods(tree: Tree, trait: Characters, names: str, root: RootLike) -> list[Likelihood]:
    """All are built before any is fitted, so that a mistake in the last costs no time."""
    with warnings.catch_warnings():
        # That comes with the fits, as the error or as a note on the model.
        warnings.filterwarnings("ignore", ".*(likelihood is exactly 0|impossible)", InputWarning)
        built = [Likelihood(tree, trait, name, root) for name in names.strip(", ").split(",")]
    return list({likelihood.model.name: likelihood for likelihood in built}.values())


@contextmanager
def _progress_bar() -> Iterator[Callable[[str], Any]]:
    """Gives a function that starts a labelled stage, and returns the callback for its progress."""
    if not sys.stderr.isatty():
        yield lambda label: None
        return
    from rich import progress
    from rich.console import Console

    text = progress.TextColumn("{task.description}", markup=False)
    columns = progress.SpinnerColumn(), progress.BarColumn(), progress.TimeElapsedColumn(), text
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:

        def track(label: str) -> Callable[[float, Search], None]:
            for finished in bar.task_ids:
                bar.update(finished, total=1, completed=1)
            task = bar.add_task(label, total=None)

            def show(share: float, found: Search) -> None:
                best = f"{label}: {len(found.summits)} starts, best {found.best.value:.2f}"
                bar.update(task, total=1, completed=min(share, 0.99), description=best)

            return show

        yield track
