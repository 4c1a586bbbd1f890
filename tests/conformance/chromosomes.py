"""Chromosome numbers, changes at splits, and diversification."""

from dataclasses import replace
from itertools import combinations

import numpy as np

import phylojax as pj
from phylojax import models
from phylojax.data.cells import cell_of
from tests.conformance.files import read_characters, read_tree

EVENTS = "gain", "loss", "doubling", "demi"
SPLITS = "fission", "fusion", "doubling", "demi"


def evaluate(case, folder):
    spec = case["model"]
    if spec["process"] != "joint":
        return {"loglik": log_likelihood(case["tree"], case["data"], spec, case["root"], folder)}
    parts = zip(case["data"], spec["partitions"], case["root"], strict=True)
    return {"loglik": sum(log_likelihood(case["tree"], *part, folder) for part in parts)}


def log_likelihood(tree, data, spec, root, folder):
    tree, characters = read_tree(folder / tree), read_characters(folder / data)
    tree = tree.with_lengths(tree.lengths * spec.get("tree_scale", 1))
    model, codes = chain(spec["q"])
    if spec["q"]["kind"] != "gtr":
        characters = recoded(characters, spec.get("observed_of_state", codes), model.states)
    if root["kind"] == "given":
        shares = np.array(root["frequencies"]) / sum(root["frequencies"])
        start = dict(zip(model.states, shares, strict=True))
    else:
        start = {"uniform": "equal", "weighted": "fitzjohn"}[root["kind"]]
    if spec["process"] == "sse":
        return diversifying(tree, characters, model, start, spec)
    if spec["process"] == "ctmc_clado":
        model = with_splits(model, spec["speciation"])
    return float(pj.Likelihood(tree, characters, model, start, unmatched="prune")({}))


def recoded(characters, codes, states):
    """The peers' files give each state of the whole model a number."""
    by_code = {}
    for code, state in zip(codes, states, strict=True):
        by_code.setdefault(str(code), []).append(state)

    def of(cell):
        pairs = zip(cell.states, cell.weights or [1] * len(cell.states), strict=True)
        weights = {state: weight for code, weight in pairs for state in by_code.get(code, [code])}
        return cell_of(weights, list(weights.values()) if cell.weights else ())

    columns = tuple(column._replace(declared_states=()) for column in characters.columns)
    return replace(characters, cells=tuple(map(of, characters.cells)), columns=columns)


def chain(q):
    """The model along branches with every parameter fixed, and the data's code for each state."""
    if q["kind"] == "gtr":
        frequencies, (*exchanges, last) = (
            np.divide(q["frequencies"], sum(q["frequencies"])),
            q["exchangeabilities"],
        )
        pairs = map("<->".join, combinations("ACGT", 2))
        values = {pair: rate / last for pair, rate in zip(pairs, exchanges, strict=False)}
        values |= {f"freq:{base}": f for base, f in zip("CGT", frequencies[1:], strict=True)}
        return models.gtr().fix(values | {"rate": 1}), None
    if q["kind"] == "matrix":
        model, first = models.from_matrix(q["rates"]), q["first_state"]
    elif q["kind"] == "chromosome":
        model, values = chromosomes(q)
        model, first = model.fix(values), q["min"]
    else:
        model, first = (chromploid(q), 1) if q["convention"] == "chromploid" else (bichrom(q), 0)
    return model, range(first, first + len(model.states))


def chromosomes(q):
    forms, values, ends = {}, {}, (max(q["min"], 1), q["max"])
    for event in EVENTS:
        rate = q.get(event) or 0
        if not isinstance(rate, dict):
            forms[event], values[event] = "constant", rate
        elif rate["form"] == "exp":
            forms[event] = "exponential"
            values |= {event: rate["a"], f"{event}_exponent": rate["b"]}
        else:
            forms[event] = "linear"
            values |= {f"{event}_at_{end}": rate["a"] + rate["b"] * (end - 1) for end in ends}
    if base := q.get("base"):
        values |= {"base_number": base["number"], "base_rate": base["rate"]}
        forms["base_reach"] = base["reach"]
    return models.chromosomes(
        ends[1], min_count=ends[0], convention=q["convention"], **forms
    ), values


def bichrom(q):
    by_trait = [chromosomes(q | {"min": 0} | own) for own in q["by_trait"]]
    parts = (
        models.trait("trait", models.all_rates_different(2)),
        models.trait("count", by_trait[0][0]),
    )
    values = dict(zip(parts[0].parameter_names, q["switch"], strict=True))
    for state, (_, own) in enumerate(by_trait):
        values |= {f"count:{name} if trait={state}": value for name, value in own.items()}
    return models.correlated(*parts, depends={"count": ["trait"]}).fix(values)


def chromploid(q):
    """BiChroM with one count more, which is never left and has its own rates for the trait."""
    model, size = bichrom(q | {"convention": "chromevol", "max": q["max"] + 1}), q["max"] + 1
    rates, overflows = np.array(model.rate_matrix({})), [size - 1, 2 * size - 1]
    rates[overflows] = 0
    rates[overflows, overflows[::-1]] = q["overflow_switch"]
    return models.from_matrix(rates)


def split_table(model, speciation):
    if speciation["kind"] == "by_state":
        return {
            (state,) * 3: rate
            for state, rate in zip(model.states, speciation["values"], strict=True)
        }
    table = {}
    for *states, weight in speciation["ordered_events"]:
        key = tuple(model.states[state] for state in states)
        table[key] = table.get(key, 0) + weight
    return table


def with_splits(model, speciation):
    if speciation["kind"] != "chromosome":
        return models.cladogenetic(model, split_table(model, speciation))
    total = sum(speciation[event] for event in ("no_change", *SPLITS))
    return models.cladogenetic(model, SPLITS).fix(
        {f"split:{e}": speciation[e] / total for e in SPLITS}
    )


def diversifying(tree, characters, chain, root, spec):
    speciation, size, states = spec["speciation"], len(chain.states), chain.states
    is_named = speciation["kind"] == "chromosome"
    is_usual = spec["condition"] == "survival" and spec["root_event"] == "speciation"
    model = models.diversification(
        chain,
        "state",
        events=SPLITS if is_named else split_table(chain, speciation),
        survival=is_usual,
        convention="revbayes"
        if spec["tree_constant"] == "labelled" and not is_usual
        else "diversitree",
        root_splits=spec["root_event"] == "speciation",
    )
    rates = {"extinction": np.broadcast_to(spec["extinction"], size)}
    for event in ("no_change", *SPLITS) if is_named else ():
        rates[f"speciation_{event}".removesuffix("_no_change")] = [speciation[event]] * size
    values = {
        f"{name}:{s}": r for name, own in rates.items() for s, r in zip(states, own, strict=True)
    }
    model = model.fix({name: values[name] for name in model.parameter_names})
    sampling = dict(zip(states, np.broadcast_to(spec["sampling_fraction"], size), strict=True))
    likelihood = pj.Likelihood(tree, characters, model, root, sampling=sampling, unmatched="prune")
    result = float(likelihood({}))

    # What no convention of ours covers is added from the chances of survival.
    if spec["condition"] != "none" and not is_usual:
        weights, survival = likelihood.root_weights({}), np.asarray(likelihood.survival({}))
        totals = np.bincount(model.lineages.events[0], model.process({}).split_weights, size)
        both = (
            weights @ (totals * survival**2)
            if spec["condition"] == "survival"
            else (weights @ survival) ** 2
        )
        result -= np.log(both)
    if spec["tree_constant"] == "labelled" and is_usual:
        result += np.log(2 / np.arange(2, likelihood.tree.num_tips + 1)).sum()
    return result
