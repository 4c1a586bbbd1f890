"""The Python examples in the manual run, on the demo's data."""

import re
import shutil
from pathlib import Path

import pytest

from phylojax.cli.demo import DATA

ROOT = Path(__file__).parents[1]
PAGES = "README.md", "docs/models.md", "docs/fitting.md", "docs/likelihood.md"


@pytest.mark.parametrize("page", PAGES)
def test_examples(page, tmp_path, monkeypatch):
    shutil.copy(DATA / "simulated.nwk", tmp_path / "tree.nwk")
    shutil.copy(DATA / "simulated.csv", tmp_path / "traits.csv")
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)
    assert examples
    exec("\n".join(examples), {})
