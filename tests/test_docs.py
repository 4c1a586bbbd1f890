"""The Python examples in the manual run, on the demo's data."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import phylojax as pj
from phylojax.cli.demo import DATA

ROOT = Path(__file__).parents[1]
PAGES = [
    "README.md",
    *(f"docs/{name}.md" for name in ("models", "fitting", "likelihood", "matrices", "structured")),
]


def write_matrix(tree, path):
    def simulated(states, count, seed):
        codes = pj.simulate(tree, "ER", {"rate": 0.1}, count, states=len(states), seed=seed).codes
        return np.array(states)[codes.T - 1]

    (tail,), (colour,) = simulated(["absent", "present"], 1, 1), simulated(["red", "blue"], 1, 2)
    columns = {
        "taxon": tree.tip_names,
        "tail": tail,
        "colour": np.where(tail == "absent", "-", colour),
    }
    columns |= {"size": simulated(["0", "1"], 1, 3)[0], "teeth": simulated(["0", "1"], 1, 4)[0]}
    columns |= {f"site{n}": bases for n, bases in enumerate(simulated(list("ACGT"), 4, 5))}
    pd.DataFrame(columns).to_csv(path, index=False)


@pytest.mark.parametrize("page", PAGES)
def test_examples(page, tmp_path, monkeypatch):
    shutil.copy(DATA / "simulated.nwk", tmp_path / "tree.nwk")
    shutil.copy(DATA / "simulated.csv", tmp_path / "traits.csv")
    write_matrix(pj.read_tree(tmp_path / "tree.nwk"), tmp_path / "matrix.csv")
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)
    assert examples
    exec("\n".join(examples), {})
