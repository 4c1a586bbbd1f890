"""Values and marginals against enumeration and log-space pruning, under both schedules."""

import jax
import numpy as np
import pytest
from scipy.linalg import null_space

import phylojax as pj
from tests.oracles import (
    as_trait,
    enumerate_states,
    prune_in_logs,
    random_rates,
    random_tips,
    random_tree,
)

pytestmark = pytest.mark.parametrize("schedule", ["narrow", "wide"])


@pytest.mark.parametrize("build", [pj.models.all_rates_different, pj.models.irreversible])
def test_tiny_trees_match_enumeration(schedule, build):
    rng, model, root = np.random.default_rng(1), build(3), [0.6, 0.3, 0.1]
    trees = [random_tree(rng, num_tips, awkward=True) for num_tips in [1, 2, 3, 4, 5] * 5]
    for tree in (tree for tree in trees if tree.num_nodes <= 10):
        tips, rates = random_tips(rng, tree, 3), random_rates(rng, model)
        likelihood = pj.Likelihood(
            tree, as_trait(tree, tips), model, dict(enumerate(root)), schedule=schedule
        )
        expected, marginals = enumerate_states(tree, tips, model.rate_matrix(rates), root)
        assert likelihood(rates) == pytest.approx(np.log(expected), abs=1e-12)
        np.testing.assert_allclose(likelihood.marginals(rates), marginals, atol=1e-12)


@pytest.mark.parametrize("kind", ["equal", "stationary", "fitzjohn", "estimated"])
def test_each_root_matches_enumeration(schedule, kind):
    rng, model = np.random.default_rng(2), pj.models.all_rates_different(3)
    tree = random_tree(rng, 4)
    tips, values = random_tips(rng, tree, 3), random_rates(rng, model)
    rate_matrix = model.rate_matrix(values)
    weights = {
        "equal": np.ones(3),
        "stationary": null_space(rate_matrix.T)[:, 0],
        "fitzjohn": enumerate_states(tree, tips, rate_matrix, np.ones(3))[1][-1],
        "estimated": np.array([0.5, 0.2, 0.3]),
    }[kind]
    values |= {"root:1": 0.2, "root:2": 0.3} if kind == "estimated" else {}
    likelihood = pj.Likelihood(tree, as_trait(tree, tips), model, kind, schedule=schedule)
    expected, marginals = enumerate_states(tree, tips, rate_matrix, weights / weights.sum())
    assert likelihood(values) == pytest.approx(np.log(expected), abs=1e-12)
    np.testing.assert_allclose(likelihood.marginals(values), marginals, atol=1e-12)


@pytest.mark.parametrize("num_states", [3, 12, 13])
def test_larger_trees_match_pruning_in_logs(schedule, num_states):
    rng, model = np.random.default_rng(3), pj.models.ordered(num_states)
    tree = random_tree(rng, 700, awkward=True)
    tips, rates = random_tips(rng, tree, num_states), random_rates(rng, model)
    rates = {name: 30 * rate for name, rate in rates.items()}
    likelihood = pj.Likelihood(tree, as_trait(tree, tips), model, schedule=schedule)
    expected = prune_in_logs(tree, tips, model.rate_matrix(rates), 1 / num_states)
    assert likelihood(rates) == pytest.approx(expected, rel=1e-9)


def test_many_characters_match_one_at_a_time(schedule):
    rng, model = np.random.default_rng(4), pj.models.all_rates_different(3)
    tree, rates = random_tree(rng, 9, awkward=True), random_rates(rng, model)
    codes = rng.integers(3, size=(9, 300))
    characters = pj.Characters.from_codes(tree.tip_names, codes, range(3))
    likelihood = pj.Likelihood(tree, characters, model, schedule=schedule)
    rate_matrix = model.rate_matrix(rates)
    expected = [prune_in_logs(tree, np.eye(3)[column], rate_matrix, 1 / 3) for column in codes.T]
    np.testing.assert_allclose(likelihood.by_character(rates), expected, rtol=1e-12)
    last = pj.Likelihood(tree, characters[characters.names[-1]], model, schedule=schedule)
    np.testing.assert_allclose(
        likelihood.marginals(rates, likelihood.character_names[-1]), last.marginals(rates)
    )


@pytest.mark.parametrize("resolved", [False, True])
def test_a_huge_polytomy_sorted_by_state_does_not_underflow(schedule, resolved):
    names = [f"t{tip}:1" for tip in range(1000)]
    ladder = "(" * 999 + names[0] + "".join(f",{name}):0" for name in names[1:])
    tree = pj.parse_newick(f"{ladder};" if resolved else f"({','.join(names)});")
    tips, model = np.repeat(np.eye(2), [499, 501], axis=0), pj.models.equal_rates(2)
    likelihood = pj.Likelihood(tree, as_trait(tree, tips), model, schedule=schedule)
    expected = prune_in_logs(tree, tips, model.rate_matrix({"rate": 1e-3}), 0.5)
    assert jax.jit(likelihood)({"rate": 1e-3}) == pytest.approx(expected, rel=1e-12)


def test_classes_that_never_mix_do_not_underflow(schedule):
    """One class is better by far more than 1e308 in the first clade, and the other in the next."""
    clades = [
        "(" * 399 + f"{side}0:1" + "".join(f",{side}{tip}:1):1" for tip in range(1, 400))
        for side in "ab"
    ]
    tree = pj.parse_newick(f"({clades[0]},{clades[1]});")
    observed = np.eye(2)[np.append(np.zeros(400, int), np.arange(400) % 2)]
    free = pj.models.parse("ER+H2", 2)
    rates, no_switching = {"R1:rate": 1e-9, "R2:rate": 9.0}, {"R1->R2": 0.0, "R2->R1": 0.0}
    expected = prune_in_logs(
        tree, np.tile(observed, 2), free.rate_matrix(rates | no_switching), 0.25
    )
    fixed, free = (
        pj.Likelihood(tree, as_trait(tree, observed), model, schedule=schedule)
        for model in (free.fix(no_switching), free)
    )
    assert jax.jit(fixed)(rates) == pytest.approx(expected, rel=1e-9)
    assert free(rates | no_switching) == pytest.approx(expected, rel=1e-9)
    assert np.isnan(jax.jit(free)(rates | no_switching))
