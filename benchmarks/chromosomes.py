"""Chromosome and diversification models: `python -m benchmarks.chromosomes [CASE...]`.

Each case runs in a new process with nothing compiled. Evaluations use one core, and whole commands
all that there are.
"""

import csv
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

from benchmarks import common

DATA = common.REFERENCE.parents[1] / "chromosomes" / "data"
FILES = {
    "aristolochia": (
        "aristolochia/aristolochia.tree",
        "aristolochia/aristolochia_chromosome_counts.tsv",
    ),
    "sedges": ("cyperaceae/cyperaceae.tree", "cyperaceae/cyperaceae.txt"),
    "classe": (
        "derived/aristolochia_ultrametric.nwk",
        "aristolochia/aristolochia_chromosome_counts.tsv",
    ),
    "bisse": ("derived/bisse1000.nwk", "derived/bisse1000.tsv"),
}


def load(name):
    import phylojax as pj

    tree, data = (DATA / path for path in FILES[name])
    return pj.match(pj.read_tree(tree), pj.read_characters(data))


def command(tree, data, *options):
    """Seconds, peak MB, and each model's log-likelihood and status."""
    with tempfile.TemporaryDirectory() as out:
        words = [sys.executable, "-m", "phylojax", "fit", tree, data, *options, "--out", out]
        environment = os.environ | {"PHYLOJAX_CACHE_DIR": ""}
        time = common.seconds(lambda: subprocess.run(words, env=environment, check=True))
        table = csv.DictReader(Path(out, "comparison.csv").read_text().splitlines())
        fits = {
            row["model"]: (round(float(row["log_likelihood"]), 3), row["status"]) for row in table
        }
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    return f"{time:.1f} s, {peak:.0f} MB: {fits}"


def aristolochia_command():
    return command(*(DATA / path for path in FILES["aristolochia"]), "--model", "CONST_RATE")


def sedges_one_model():
    return command(*(DATA / path for path in FILES["sedges"]), "--model", "CONST_RATE")


def sedges_ten_models():
    return command(*(DATA / path for path in FILES["sedges"]), "--model", "ChromEvol")


def eudicots():
    """The file's code is the count plus 51 if woody, and 51 stands for all higher counts."""
    rows = csv.reader((DATA / "eudicots/eudicotvals.txt").read_text().splitlines())
    lines = [
        f"{name},{(int(code) - 1) % 51 + 1},{'woody' if int(code) > 51 else 'herb'}"
        for name, code in rows
    ]
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "table.csv")
        table.write_text("\n".join(["taxon,count,habit", *lines]))
        options = "--model", "BICHROM", "--max-count", "51", "--unmatched", "prune"
        return command(DATA / "eudicots/eudicottree.nwk", table, *options)


def evaluations(likelihood, values, *others):
    times = common.best_times(*others, *common.evaluation_jobs(likelihood, values), budget=3)
    return ", ".join(f"{1e3 * time:.3g}" for time in times) + " ms"


def sedges_beside_castor():
    common.use_one_core()
    import phylojax as pj
    from benchmarks.evaluation import castor_job

    (tree, counts), rates = load("sedges"), {"gain": 0.9, "loss": 0.9, "doubling": 0.018}
    likelihood = pj.Likelihood(tree, counts, "CONST_RATE_DEMI")
    # castor wants the tips to come first.
    order = np.argsort(tree.num_children > 0, kind="stable")
    parent = np.append(np.argsort(order)[tree.parent[order[:-1]]], -1)
    tips_first = pj.Tree(parent, tree.lengths[order], [tree.labels[node] for node in order])
    castor = castor_job(tips_first, counts, likelihood.model, rates)
    return "castor, value, with gradient: " + evaluations(likelihood, rates, castor)


def aristolochia_compiled():
    common.use_one_core()
    import phylojax as pj

    data = load("aristolochia")
    (time,) = common.best_times(lambda: pj.fit(pj.Likelihood(*data, "CONST_RATE")))
    return f"{time:.3f} s"


def classe():
    common.use_one_core()
    import phylojax as pj

    values = {"gain": 0.02, "loss": 0.06, "doubling": 0.01, "extinction": 0.05, "speciation": 0.25}
    values |= {"speciation_fission": 0.01, "speciation_fusion": 0.03, "speciation_doubling": 0.01}
    return evaluations(pj.Likelihood(*load("classe"), "CHROMOSSE+REVBAYES"), values)


def bisse():
    common.use_one_core()
    import phylojax as pj

    values = {"0->1": 0.1, "1->0": 0.05, "speciation:0": 0.3, "speciation:1": 0.25}
    values |= {"extinction:0": 0.25, "extinction:1": 0.1}
    return evaluations(pj.Likelihood(*load("bisse"), "BISSE", sampling={0: 0.8, 1: 0.4}), values)


def chromosse_large():
    """750 tips, and two hidden classes of 73 counts."""
    common.use_one_core()
    import phylojax as pj

    tree, rates = (
        common.random_tree(750),
        {"gain": 0.3, "loss": 0.3, "doubling": 0.02, "demi": 0.01},
    )
    counts = pj.simulate(tree, pj.models.chromosomes(73, demi="constant"), rates, root=20, seed=0)
    likelihood = pj.Likelihood(tree, counts, "CONST_RATE_DEMI_EST+H2+CLADO+SSE")
    return evaluations(likelihood, likelihood.starting_values())


def bisse_fit_beside_castor():
    common.use_one_core()
    import phylojax as pj

    data, fits = load("bisse"), []

    def job():
        fits.append(pj.fit(pj.Likelihood(*data, "BISSE")))

    ours = (
        f"ours {common.seconds(job):.2f} s, then {common.seconds(job):.2f} s: {fits[0].parameters}"
    )
    if not shutil.which("Rscript"):
        return ours
    script, files = (
        Path(__file__).with_name("fit_musse.R"),
        (DATA / path for path in FILES["bisse"]),
    )
    return f"{ours}; castor {subprocess.check_output(['Rscript', script, *files], text=True)}"


CASES = (
    sedges_beside_castor,
    aristolochia_compiled,
    classe,
    bisse,
    chromosse_large,
    bisse_fit_beside_castor,
    aristolochia_command,
    sedges_one_model,
    eudicots,
    sedges_ten_models,
)

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    os.environ["PHYLOJAX_CACHE_DIR"] = ""
    names = sys.argv[1:] or [case.__name__ for case in CASES]
    if len(names) == 1:
        print(f"{names[0]}: {globals()[names[0]]()}", flush=True)
    for name in names if len(names) > 1 else []:
        subprocess.run([sys.executable, "-m", "benchmarks.chromosomes", name], check=True)
