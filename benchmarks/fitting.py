"""Default fits on one core: `python -m benchmarks.fitting`.

Two-state fits run beside castor's, which needs `Rscript` with that package. corHMM cannot be
installed from a package registry, so its recorded times are scaled to this machine by castor's.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common import (
    REFERENCE,
    best_times,
    in_new_process,
    print_header,
    print_row,
    random_problem,
    seconds,
    use_one_core,
    with_ratios,
)
from benchmarks.evaluation import time_evaluations

CASTOR_MS_WHERE_RECORDED = 7.4  # 10,000 tips, 4 states
CORHMM_SECONDS = {  # corHMM 2.10.4 with RTMB, two starts
    ("hrm2_1000", "ARD+H2"): 4.2,
    ("hrm2_10000", "ARD+H2"): 31,
    ("zanne_woodiness", "ARD+H2"): 163,
    ("hrm2_1000", "ARD+H3"): 10.6,
    ("hrm2_10000", "ARD+H3"): 70,
}


def read_reference(name):
    """The tree, and the first trait in its table."""
    import phylojax as pj

    traits = pj.read_characters(REFERENCE / f"{name}.csv")
    return pj.read_tree(REFERENCE / f"{name}.nwk"), traits[traits.names[0]]


def fit_twice(name, model):
    import phylojax as pj

    (tree, trait), fits = read_reference(name), []
    for _ in "first", "again":
        print(seconds(lambda: fits.append(pj.fit(pj.Likelihood(tree, trait, model)))))
    print(fits[-1].log_likelihood, fits[-1].num_starts)


def beside_corhmm():
    scale = 1e3 * time_evaluations(10_000, 4)[0] / CASTOR_MS_WHERE_RECORDED
    print(f"\ncastor takes {scale:.2f} times as long here as where corHMM was timed.")
    headers = "corHMM, scaled, s", "with compiling", "ratio", "compiled", "ratio"
    print_header("data", "model", *headers, "starts", "log-likelihood")
    for (name, model), recorded in CORHMM_SECONDS.items():
        *ours, value, starts = in_new_process(__spec__.name, name, model)
        print_row(name, model, *with_ratios(recorded * scale, ours), int(starts), f"{value:.3f}")


def beside_castor(name, tree, trait, folder):
    import phylojax as pj

    files = folder / "tree.nwk", folder / "trait.csv"
    pj.write_tree(tree, files[0])
    pj.write_characters(trait, files[1])
    script = Path(__file__).with_name("fit_mk.R")
    output = subprocess.check_output(["Rscript", script, *files], text=True)
    peer, peer_value = map(float, output.split())
    likelihood = pj.Likelihood(tree, trait, "ARD")
    ours = best_times(
        lambda: pj.fit(likelihood), lambda: pj.fit(pj.Likelihood(tree, trait, "ARD")), budget=2
    )
    values = f"{peer_value:.3f}", f"{pj.fit(likelihood).log_likelihood:.3f}"
    print_row(name, f"{tree.num_tips:,}", *with_ratios(1e3 * peer, 1e3 * ours), *values)


def two_state_problems():
    for num_tips in 61, 1_000, 10_000, 100_000:
        yield "simulated", *random_problem(num_tips)[:2]
    if REFERENCE.is_dir():
        for name in "corhmm_primates", "hrm2_1000", "hrm2_10000", "hrm2_100000":
            yield name, *read_reference(name)


def main():
    use_one_core()
    if shutil.which("Rscript"):
        times = "castor, ms", "`pj.fit`", "ratio", "with set-up", "ratio"
        print_header("data", "tips", *times, "castor's log-likelihood", "ours")
        with tempfile.TemporaryDirectory() as folder:
            for problem in two_state_problems():
                beside_castor(*problem, Path(folder))
    else:
        print("No Rscript, so the two-state fits are left out.")
    if REFERENCE.is_dir():
        beside_corhmm()
    else:
        print("No ../shared, so the hidden-rate fits are left out.")


if __name__ == "__main__":
    fit_twice(*sys.argv[1:]) if sys.argv[1:] else main()
