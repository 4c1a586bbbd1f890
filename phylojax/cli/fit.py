"""`phylojax fit`."""

import warnings
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from phylojax import inference
from phylojax.cli import inputs
from phylojax.cli.config import Config
from phylojax.cli.progress import Track, progress_bars
from phylojax.cli.results import Contest, Results, describe_files, require_usable_folder
from phylojax.cli.summary import summary
from phylojax.data import Characters, Tree, match
from phylojax.data.names import listing
from phylojax.errors import InputError, InputWarning
from phylojax.inference import Fit
from phylojax.inference.comparison import ranked, require_same_data
from phylojax.likelihood import Likelihood, Partition
from phylojax.models.model import unknown_parameter
from phylojax.models.strings import Recipe, names_in


def fit(
    tree: inputs.TreeFile,
    data: inputs.DataFiles,
    out: Annotated[Path, Option(help="The folder for the results.")],
    column: inputs.Column = None,
    model: Annotated[
        str | None,
        Option(
            help="Models, between commas, such as ER,ARD+H2 or Mkv+G4. Default for one trait: "
            "ER,ARD,ARD+H2, or ER,SYM,ARD past two states."
        ),
    ] = None,
    each: Annotated[bool, Option("--each", help="Fit every character on its own.")] = False,
    config: inputs.ConfigFile = None,
    root: Annotated[
        str | None,
        Option(
            help="equal, stationary, fitzjohn, estimated, a state, or as in a=0.8,b=0.2. "
            "Default: the model's own, or else equal."
        ),
    ] = None,
    fix: Annotated[
        list[str] | None, Option(help="Hold a parameter, as in shape=0.5. May be repeated.")
    ] = None,
    free_lengths: Annotated[
        bool, Option("--free-lengths", help="Estimate the branch lengths too.")
    ] = False,
    min_count: Annotated[
        int | None, Option(help="The lowest chromosome count. Default: 1.", min=1)
    ] = None,
    max_count: Annotated[
        int | None, Option(help="The ceiling on counts. Default: from the data and the fit.", min=2)
    ] = None,
    sampling: Annotated[
        str | None, Option(help="The share of species in the tree: 0.6, or as in a=0.8,b=0.2.")
    ] = None,
    resolve_polytomies: Annotated[
        bool, Option("--resolve-polytomies", help="Make each a ladder of splits, of length zero.")
    ] = False,
    states: inputs.States = None,
    ordered: inputs.Ordered = None,
    unmatched: inputs.Unmatched = "error",
    tree_index: inputs.TreeIndex = None,
    all_lengths: inputs.AllLengths = None,
    min_length: inputs.MinLength = None,
    intervals: Annotated[
        Literal["auto", "hessian", "profile", "none"] | None,
        Option(help="How the 95% intervals are found. Default: auto, or none with --each."),
    ] = None,
    thorough: Annotated[bool, Option("--thorough", help="Search ten times as long.")] = False,
    seed: Annotated[int, Option(help="Decides the random starts.", min=0)] = 0,
    report: Annotated[bool, Option(help="Also save the summary as report.txt.")] = True,
) -> None:
    """Fit models to a trait or a matrix, compare them, and reconstruct ancestral states."""
    require_usable_folder(out, inputs=(tree, *data))
    phylogeny = inputs.load_tree(tree, tree_index, all_lengths, min_length, resolve_polytomies)
    characters, plan = inputs.load_characters(data, column, states, ordered, config)
    require_usable_folder(out, inputs=plan.files)
    phylogeny, characters = match(phylogeny, characters, unmatched)
    names = _model_names(model, characters, plan, each, is_chosen=bool(column))
    if ordered not in (None, "none") and not any(
        name == "" or Recipe.of(name).uses_order(True) for name in names
    ):
        raise InputError("--ordered is for Mk, F81 and DIRECTIONAL. For one trait, see ORDERED.")
    candidates = [plan.partitions_under(name) for name in names]
    common = {
        "root": inputs.parse_root(root) or plan.settings.get("root"),
        "dependencies": plan.dependencies,
        "fixed": plan.settings.get("fixed", {}) | inputs.parse_values("--fix", fix or []),
        "min_count": min_count or plan.settings.get("min_count", 1),
        "max_count": max_count or plan.settings.get("max_count"),
        "sampling": plan.settings.get("sampling")
        if sampling is None
        else inputs.parse_sampling(sampling),
    }
    joint = {
        "shared": plan.settings.get("shared", False),
        "free_lengths": free_lengths or plan.settings.get("free_lengths", False),
        "node_states": plan.node_states,
    }
    if each and any(joint.values()):
        raise InputError(f"--each cannot go with {listing([key for key in joint if joint[key]])}.")
    search = {"thorough": thorough, "seed": seed}
    method = intervals or ("none" if each else "auto")

    with progress_bars() as track, warnings.catch_warnings():
        # That comes with the fits, as the error or as a note on the model.
        warnings.filterwarnings("ignore", ".*(likelihood is exactly 0|impossible)", InputWarning)
        if each:
            rankings = _fit_each(phylogeny, characters, candidates, common | search, track)
        else:
            rankings = [
                _fit_together(phylogeny, characters, candidates, common | joint, search, track)
            ]
        if all(fits[0].failure for fits in rankings):
            raise InputError(rankings[0][0].failure)
        track("Intervals and states")
        contests = [Contest.of(fits, None if method == "none" else method) for fits in rankings]
        options = {
            "each": each,
            "config": plan.settings,
            **{key: common[key] for key in ("fixed", "min_count", "max_count", "sampling")},
            "resolve_polytomies": resolve_polytomies,
            "free_lengths": joint["free_lengths"],
            "ordered": ordered,
            "unmatched": unmatched,
            "tree_index": tree_index,
            "all_lengths": all_lengths,
            "min_length": min_length,
            "intervals": method,
            "thorough": thorough,
        }
        results = Results.of(contests, each, describe_files(tree, data) | options, seed)
        text = summary(results)
        results.write(out, text if report else None)
    print(text, f"\nResults are in {out}", sep="\n")


def _model_names(
    model: str | None, characters: Characters, plan: Config, each: bool, is_chosen: bool
) -> list[str]:
    given, is_several = model or plan.settings.get("model"), characters.num_characters > 1
    if not plan.needs_a_model:
        if model:
            raise InputError("Every partition has its own model, so leave out --model.")
        return [""]
    if each or not is_several:
        is_binary = not each and len(characters.states[0]) == 2
        given = given or ("ER,ARD,ARD+H2" if is_binary else "ER,SYM,ARD")
    recipes = list(map(Recipe.of, names_in(given))) if given else []
    is_meant = is_chosen or plan.files or any(recipe.is_for_matrices for recipe in recipes)
    if is_several and not each and not (recipes and is_meant):
        raise InputError(
            f"There are several traits: {listing(characters.names, 30)}. Choose one with --column, "
            "or fit every one on its own with --each. To fit them together, give a --model such as "
            "Mkv+G4 or ARD+DEP; for them to share ER, SYM or ARD, add --column all."
        )
    return [recipe.name for recipe in recipes]


def _fit_together(
    tree: Tree,
    characters: Characters,
    candidates: list[list[Partition]],
    options: dict[str, Any],
    search: dict[str, Any],
    track: Track,
) -> list[Fit]:
    # All are built before any is fitted, so that a mistake in the last costs no time.
    unheld: dict[str, Any] = options | {"fixed": {}}
    likelihoods = [Likelihood(tree, characters, each, **unheld) for each in candidates]
    require_same_data(likelihoods)
    likelihoods = _holding(likelihoods, options["fixed"])
    return ranked(inference.fit_all(likelihoods, progress=lambda each: track(each.name), **search))


def _holding(likelihoods: list[Likelihood], fixed: dict[str, float]) -> list[Likelihood]:
    """Each model holds those of the values for which it has a parameter."""
    known = [(*each.fixed, *(p.name for p in each.parameters)) for each in likelihoods]
    for name in set(fixed).difference(*known):
        raise unknown_parameter(name, tuple(dict.fromkeys(chain(*known))))
    held = ({name: fixed[name] for name in names if name in fixed} for names in known)
    pairs = zip(likelihoods, held, strict=True)
    return [each.rebuilt(fixed=own) if own else each for each, own in pairs]


def _fit_each(
    tree: Tree,
    characters: Characters,
    candidates: list[list[Partition]],
    options: dict[str, Any],
    track: Track,
) -> list[list[Fit]]:
    by_character: dict[str, list[Fit]] = {}
    for each in candidates:
        progress = track(each[0].model_name)
        for name, one in inference.fit_each(
            tree, characters, each, progress=progress, **options
        ).items():
            by_character.setdefault(name, []).append(one)
    return list(map(ranked, by_character.values()))
