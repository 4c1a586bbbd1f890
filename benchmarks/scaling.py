"""Time and memory of a whole two-state `phylojax fit`, by size: `python -m benchmarks.scaling`."""

import contextlib
import io
import re
import sys
import tempfile
from pathlib import Path

from benchmarks.common import (
    in_new_process,
    print_header,
    print_row,
    random_problem,
    seconds,
    use_one_core,
)


def fit_from_files(folder):
    from phylojax.cli import main

    arguments = ["fit", f"{folder}/tree", f"{folder}/trait.csv", "--model", "ARD", "--out", folder]
    with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(SystemExit):
        main(arguments)


def report_on_self(folder):
    elapsed = seconds(lambda: fit_from_files(folder))
    Path(folder, "fit.json").unlink()  # Fails if the fit did.
    # Unlike getrusage, this peak does not start from the parent's.
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[1]
    print(elapsed, int(peak) / 1024)


def main():
    use_one_core()
    import phylojax as pj

    print_header("shape", "tips", "s", "peak MB")
    with tempfile.TemporaryDirectory() as folder:
        for shape in "yule", "ladder", "star":
            for num_tips in 10_000, 100_000, 1_000_000:
                tree, trait, *_ = random_problem(num_tips, shape=shape)
                pj.write_tree(tree, Path(folder, "tree"))
                pj.write_characters(trait, Path(folder, "trait.csv"))
                elapsed, megabytes = in_new_process(__spec__.name, folder)
                print_row(shape, f"{num_tips:,}", f"{elapsed:.1f}", f"{megabytes:.0f}")


if __name__ == "__main__":
    report_on_self(sys.argv[1]) if sys.argv[1:] else main()
