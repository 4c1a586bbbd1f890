"""A whole `phylojax fit` on 300 tips, beside importing JAX: `python -m benchmarks.startup`."""

import compileall
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common import print_header, print_row, random_problem, seconds, use_one_core

REPEATS = 5


def main():
    use_one_core()
    import phylojax as pj

    compileall.compile_dir(Path(pj.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for num_tips in 300, 350:
            tree, trait, *_ = random_problem(num_tips, seed=num_tips)
            pj.write_tree(tree, folder / f"{num_tips}.nwk")
            pj.write_characters(trait, folder / f"{num_tips}.csv")

        def python(*arguments, cache=""):
            settings = {"cwd": folder, "env": os.environ | {"PHYLOJAX_CACHE_DIR": str(cache)}}
            command = [sys.executable, *arguments]
            return seconds(lambda: subprocess.check_output(command, **settings))

        def fit(num_tips, cache):
            options = "--model", "ARD", "--no-report", "--out", "results"
            files = f"{num_tips}.nwk", f"{num_tips}.csv"
            return python("-m", "phylojax", "fit", *files, *options, cache=cache)

        runs = [
            (python("-c", "import jax"), fit(300, cache), fit(300, cache), fit(350, cache))
            for cache in (folder / f"cache{repeat}" for repeat in range(REPEATS))
        ]
    medians = list(map(statistics.median, zip(*runs, strict=True)))
    print_header("command", "s", "times importing JAX")
    labels = "`import jax`", "first fit", "the same again", "another tree, of 350 tips"
    for label, median in zip(labels, medians, strict=True):
        print_row(label, f"{median:.2f}", f"{median / medians[0]:.1f}")


if __name__ == "__main__":
    main()
