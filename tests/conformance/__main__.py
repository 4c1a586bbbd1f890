"""Evaluate a file of reference cases: `python -m tests.conformance FAMILY CASES.json`."""

import argparse
import json
from pathlib import Path

from tests.conformance import chromosomes, morphology, traits

REFERENCE = Path(__file__).parents[3] / "shared" / "reference"
FAMILIES = {
    "traits": traits.evaluate,
    "morphology": morphology.evaluate,
    "chromosomes": chromosomes.evaluate,
}


def evaluate(family, case, folder):
    try:
        return {"id": case["id"], **FAMILIES[family](case, folder)}
    except Exception as error:  # One case's failure is its result, and spares the others.
        return {"id": case["id"], "error": f"{type(error).__name__}: {error}"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", choices=FAMILIES)
    parser.add_argument("cases", type=Path, nargs="?", help="By default, those in ../shared.")
    arguments = parser.parse_args()
    path = arguments.cases or REFERENCE / arguments.family / "cases.json"
    for case in json.loads(path.read_text(encoding="utf-8")):
        print(json.dumps(evaluate(arguments.family, case, path.parent)), flush=True)


if __name__ == "__main__":
    main()
