"""Evaluate a file of reference cases: `python -m tests.conformance FAMILY CASES.json`.

Prints one JSON line for each case. It uses the public interface only, and never reads the
expected values.
"""

import argparse
import json
from functools import cache
from pathlib import Path

import numpy as np

import phylojax as pj

read_tree, read_characters = cache(pj.read_tree), cache(pj.read_characters)


def trait_likelihood(case, folder):
    if len(case["columns"]) > 1 or case.get("ascertainment"):
        raise NotImplementedError("Ascertainment and combined traits are not supported yet.")
    states, emits = case["states"], case["emits"]
    trait = read_characters(folder / case["data"])[case["columns"][0]]
    if "tip_likelihood" in case:
        trait, emits = with_tip_likelihoods(trait, case["tip_likelihood"], states), states
    if case["kind"] == "ml":
        model = pj.models.from_index(case["index"], states, emits=emits)
    else:
        model = pj.models.from_matrix(case["Q"], states, emits=emits)
    root = case["root"]
    root = root if isinstance(root, str) else dict(zip(states, root, strict=True))
    return pj.Likelihood(read_tree(folder / case["tree"]), trait, model, root, unmatched="prune")


def with_tip_likelihoods(trait, vectors, states):
    """The case gives a vector over the full states for each label. Unknown tips get ones."""
    allowed, codes = trait.encode(vectors)
    table = allowed @ np.array(list(vectors.values()))
    table[0] = 1
    return pj.Characters.from_probabilities(trait.taxa, table[codes[:, 0]], states)


def evaluate_trait_case(case, folder):
    likelihood = trait_likelihood(case, folder)
    if case["kind"] == "ml":
        fit = pj.fit(likelihood)
        parameters, result = fit.parameters, {"loglik": fit.log_likelihood}
    else:
        parameters, result = {}, {"loglik": float(likelihood({}))}
    if "marginals" in case:
        tree, table = likelihood.tree, pj.ancestral_states(likelihood, parameters, hidden=True)
        nodes = [tree.node_names[tree.mrca(*asked["mrca"])] for asked in case["marginals"]]
        result["marginals"] = table.loc[nodes].to_numpy().tolist()
    return result


FAMILIES = {"traits": evaluate_trait_case}


def evaluate(family, case, folder):
    try:
        return {"id": case["id"], **FAMILIES[family](case, folder)}
    except Exception as error:  # One case's failure is its result, and spares the others.
        return {"id": case["id"], "error": f"{type(error).__name__}: {error}"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", choices=FAMILIES)
    parser.add_argument("cases", type=Path)
    arguments = parser.parse_args()
    for case in json.loads(arguments.cases.read_text(encoding="utf-8")):
        print(json.dumps(evaluate(arguments.family, case, arguments.cases.parent)), flush=True)


if __name__ == "__main__":
    main()
