"""Whole matrices: DNA beside BEAGLE, Hymenoptera, memory, and many states.

`python -m benchmarks.matrices` runs each case in a new process, with nothing compiled.
"""

import json
import resource
import sys
import warnings

from benchmarks import common

common.use_one_core()

import numpy as np  # noqa: E402

import phylojax as pj  # noqa: E402
from phylojax.models.categories import gamma_rates  # noqa: E402

MORPHOLOGY = common.REFERENCE.parents[1] / "morphology"


def dna(num_categories):
    from benchmarks.beagle import Beagle

    tree = common.random_tree(1000)
    tree = tree.with_lengths(0.1 * tree.lengths)
    values = {"A<->C": 1.3, "A<->G": 4, "A<->T": 0.8, "C<->G": 1.1, "C<->T": 5}
    values |= {"freq:C": 0.2, "freq:G": 0.24, "freq:T": 0.26}
    sites = pj.simulate(tree, pj.models.gtr(), values | {"rate": 1}, 1000, seed=0)
    rates, speeds = pj.models.gtr().rate_matrix(values | {"rate": 1}), np.ones(1)
    if num_categories > 1:
        values["shape"], speeds = 0.7, gamma_rates(0.7, num_categories)
    text = "GTR" + f"+G{num_categories}" * (num_categories > 1)
    likelihood = pj.Likelihood(tree, sites, text, free_lengths=True)
    values["branch_lengths"] = tree.lengths[:-1]
    beagle = Beagle(tree, sites.codes - 1, rates, [0.3, 0.2, 0.24, 0.26], speeds)
    ours = common.evaluation_jobs(likelihood, values)
    return *(1000 * common.best_times(beagle, *ours, budget=4)), abs(ours[0]() / beagle() - 1)


def hymenoptera():
    """107 taxa and 343 characters of Ronquist et al. (2012), all unordered."""
    cases = {case["id"]: case for case in json.loads((MORPHOLOGY / "cases.json").read_text())}
    (partition,) = cases["mb_hym_ordered_mkv_g4"]["partitions"]
    matrix = pj.read_characters(MORPHOLOGY / partition["file"])
    matrix = matrix[pj.data.selection.selected(matrix, partition["characters"])].with_ordered([])
    return pj.match(pj.parse_newick(cases["iq_ml_hym_mkv_g4"]["tree"]), matrix, "prune")


def lengths_and_shape():
    (tree, matrix), fits = hymenoptera(), []
    unknown = tree.with_lengths(np.nan)

    def job():
        fits.append(pj.fit(pj.Likelihood(unknown, matrix, "Mkv+G4", free_lengths=True)))

    first, again = common.seconds(job), min(common.seconds(job) for _ in range(3))
    assert fits[0].status == "converged"
    return first, again, fits[0].log_likelihood, fits[0].num_evaluations


def each_character():
    (tree, matrix), fits = hymenoptera(), []

    def job():
        for model in "ER", "SYM", "ARD":
            fits.extend(pj.fit_each(tree, matrix, model).values())

    time = common.seconds(job)
    return time, len(fits), sum(fit.status in ("converged", "at_bound") for fit in fits)


def memory():
    tree = common.random_tree(10_000)
    matrix = pj.simulate(tree, "ER", {"rate": 0.1}, 10_000, seed=0)
    likelihood = pj.Likelihood(tree, matrix, "ARD", free_lengths=True)
    times = common.best_times(*common.evaluation_jobs(likelihood, likelihood.starting_values()))
    return *times, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def many_states():
    tree = common.random_tree(100)
    matrix, built = pj.simulate(tree, "ER", {"rate": 0.2}, 10, seed=0), []
    set_up = common.seconds(lambda: built.append(pj.Likelihood(tree, matrix, "ARD+IND")))
    ours = common.evaluation_jobs(built[0], dict.fromkeys(built[0].starting_values(), 0.2))
    return set_up, common.seconds(ours[0]), *common.best_times(*ours)


def main():
    def measure(*arguments):
        return common.in_new_process("benchmarks.matrices", *arguments)

    common.print_header(
        "categories",
        "BEAGLE, ms",
        "value",
        "ratio",
        "with gradient",
        "of the value",
        "relative difference",
    )
    for count in 1, 4:
        peer, alone, both, difference = measure("dna", count)
        cells = *common.with_ratios(peer, [alone]), f"{both:.3g}", f"{both / alone:.1f}x"
        common.print_row(count, *cells, f"{difference:.0e}")
    for case, headers in {
        "lengths_and_shape": ("with compiling, s", "compiled, s", "log-likelihood", "evaluations"),
        "each_character": ("with compiling, s", "fits", "converged or at a bound"),
        "memory": ("value, s", "with gradient, s", "peak MB"),
        "many_states": ("set-up, s", "first value, s", "value, s", "with gradient, s"),
    }.items():
        common.print_header("case", *headers)
        common.print_row(case, *(f"{number:.7g}" for number in measure(case)))


if __name__ == "__main__":
    warnings.simplefilter("ignore", pj.InputWarning)
    if len(sys.argv) > 1:
        print(*globals()[sys.argv[1]](*map(int, sys.argv[2:])))
    else:
        main()
