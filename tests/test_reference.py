"""The peers' values in ../shared/reference, through the conformance runner."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import phylojax as pj
from tests import conformance
from tests.conftest import SHARED

FOLDER = SHARED / "reference" / "traits"
CASES = json.loads((FOLDER / "cases.json").read_text()) if FOLDER.is_dir() else []
SUPPORTED = [case for case in CASES if len(case["columns"]) == 1 and "ascertainment" not in case]
INPUTS = [
    "id",
    "kind",
    "tree",
    "data",
    "columns",
    "states",
    "emits",
    "Q",
    "index",
    "root",
    "tip_likelihood",
]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=[case["id"] for case in cases])


def without_answers(case):
    question = {key: case[key] for key in INPUTS if key in case}
    if "marginals" in case:
        question["marginals"] = [{"mrca": asked["mrca"]} for asked in case["marginals"]]
    return question


@each(SUPPORTED)
def test_case(case):
    result = conformance.evaluate_trait_case(without_answers(case), FOLDER)
    if case["kind"] == "ml":
        assert result["loglik"] >= case["loglik"] - 0.01
    else:
        assert abs(result["loglik"] - case["loglik"]) <= 1e-8 + 1e-11 * abs(case["loglik"])
    expected = [asked["probs"] for asked in case.get("marginals", [])]
    np.testing.assert_allclose(result.get("marginals", []), expected, atol=1e-7, rtol=0)


@each([case for case in SUPPORTED if "best_known" in case])
def test_a_thorough_fit_reaches_the_best_known(case):
    """A search's best only rises, so the minutes that it would go on for can be saved."""

    class Reached(Exception):
        pass

    def stop_once_reached(share_done, search):
        if search.best.value >= case["best_known"]["loglik"] - 0.01:
            raise Reached

    with pytest.raises(Reached):
        pj.fit(
            conformance.trait_likelihood(case, FOLDER), thorough=True, progress=stop_once_reached
        )


def test_the_runner_prints_a_line_for_each_case(tmp_path):
    awkward = Path(__file__).parent / "awkward" / "09_no_stationary"
    case = {
        "kind": "fixed",
        "tree": str(awkward / "tree.nwk"),
        "data": str(awkward / "traits.csv"),
        "columns": ["x"],
        "states": list("012"),
        "emits": list("012"),
        "Q": [[-0.5, 0.3, 0.2], [0, 0, 0], [0, 0, 0]],
    }
    cases = tmp_path / "cases.json"
    cases.write_text(json.dumps([case | {"id": r, "root": r} for r in ("stationary", "equal")]))
    command = [sys.executable, "-m", "tests.conformance", "traits", cases]
    lines = subprocess.check_output(command, cwd=Path(__file__).parents[1]).splitlines()
    refused, evaluated = map(json.loads, lines)
    assert refused.keys() == {"id", "error"}
    assert evaluated == {"id": "equal", "loglik": pytest.approx(-5.63637800494, abs=1e-8)}
