"""Time the readers, side by side with DendroPy and ete3: `python benchmarks/reading.py`.

Each measurement runs in a fresh process, so that its peak memory is its own. The times leave out
imports; the memory includes them. All inputs are simulated.
"""

import argparse
import multiprocessing
import random
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from phylojax.data import match
from phylojax.io import read_characters, read_tree, read_trees

Job = Callable[[], object]


def newick(names: list[str], is_ladder: bool = False) -> str:
    def branch() -> str:
        return f":{random.expovariate(1):.10f}"

    clades = [name + branch() for name in names]
    if is_ladder:
        rungs = "".join(f",{clade}){branch()}" for clade in clades[1:])
        return "(" * (len(clades) - 1) + clades[0] + rungs + ";\n"
    while len(clades) > 1:
        random.shuffle(clades)
        pairs = zip(clades[::2], clades[1::2], strict=False)
        clades = [f"({a},{b}){branch()}" for a, b in pairs] + clades[len(clades) // 2 * 2 :]
    return clades[0] + ";\n"


def write_tree_and_table(folder: Path, num_tips: int, is_ladder: bool) -> None:
    names = [f"t{number}" for number in range(num_tips)]
    (folder / "tree").write_text(newick(names, is_ladder))
    rows = (f"{name},{random.randrange(2)}\n" for name in random.sample(names, num_tips))
    (folder / "table").write_text("taxon,trait\n" + "".join(rows))


def write_samples(folder: Path, num_trees: int) -> None:
    names = [f"Genus_species{number}" for number in range(1200)]
    (folder / "newick").write_text("".join(newick(names) for _ in range(num_trees)))
    table = ",\n".join(f"{number} {name}" for number, name in enumerate(names, start=1))
    tips = [f"{number}[&rate=0.0123456789]" for number in range(1, len(names) + 1)]
    trees = "".join(f"tree STATE_{number} = [&R] {newick(tips)}" for number in range(num_trees))
    (folder / "nexus").write_text(f"#NEXUS\nbegin trees;\ntranslate\n{table};\n{trees}end;\n")


def table_and_match(folder: Path) -> Job:
    tree = read_tree(folder / "tree")
    return lambda: match(tree, read_characters(folder / "table"))


def ours(reader: Callable[[Path], object], path: Path) -> Job:
    return partial(reader, path)


# The peers drop each tree once it is read, which spares them the cost of keeping it.
def with_dendropy(path: Path) -> Job:
    import dendropy

    options = {"preserve_underscores": True, "extract_comment_metadata": False}
    return lambda: sum(1 for _ in dendropy.Tree.yield_from_files([path], path.name, **options))


def with_ete3(path: Path) -> Job:
    import ete3

    return lambda: sum(bool(ete3.Tree(line, format=1)) for line in path.read_text().splitlines())


def timed(prepare: Callable[..., Job], *arguments: object) -> tuple[float, float]:
    job = prepare(*arguments)
    start = time.perf_counter()
    job()
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def apart(function: Callable, *arguments: object):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def report(label: str, prepare: Callable[..., Job], *arguments: object) -> float:
    seconds, megabytes = apart(timed, prepare, *arguments)
    print(f"{label:<52}{seconds:8.2f} s{megabytes:7.0f} MB", flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tips", type=int, nargs="*", default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--trees", type=int, default=1000, help="trees in the samples")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for num_tips in options.tips:
            for shape in "balanced", "ladder":
                apart(write_tree_and_table, folder, num_tips, shape == "ladder")
                report(f"{num_tips:,} tips, {shape}", ours, read_tree, folder / "tree")
            report(f"{num_tips:,} rows of CSV, read and matched", table_and_match, folder)
        if not options.trees:
            return
        apart(write_samples, folder, options.trees)
        peers = {"DendroPy": with_dendropy, "ete3": with_ete3}
        for schema, rivals in ("newick", ["DendroPy", "ete3"]), ("nexus", ["DendroPy"]):
            label, path = f"{options.trees:,} trees of 1,200 tips, {schema}", folder / schema
            seconds = report(f"{label}: phylojax", ours, read_trees, path)
            fastest = min(report(f"{label}: {peer}", peers[peer], path) for peer in rivals)
            print(f"  {fastest / seconds:.1f} times as fast as the fastest peer")


if __name__ == "__main__":
    main()
