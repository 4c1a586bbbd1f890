from itertools import product

import numpy as np
import pytest
from scipy import stats

import phylojax as pj
from tests.oracles import enumerate_states, random_rates

TREE = pj.parse_newick("((a:1,b:0,c:0.3)inner:1,(d:1.5):0.5);")


def test_ancestral_states_cover_nodes_and_unknown_tips_by_name():
    model = pj.models.parse("ARD+H2", 2)
    rates = random_rates(np.random.default_rng(0), model)
    likelihood = pj.Likelihood(TREE, {"a": 0, "b": 1, "c": "?", "d": "0&1"}, model)
    tips = np.tile([[1, 0], [0, 1], [1, 1], [1, 1]], 2)
    _, expected = enumerate_states(TREE, tips, model.rate_matrix(rates), np.full(4, 0.25))

    full = pj.ancestral_states(likelihood, rates, hidden=True, all_tips=True)
    np.testing.assert_allclose(full.loc[list(TREE.node_names)], expected, atol=1e-12)
    summed = pj.ancestral_states(likelihood, rates)
    assert set(TREE.node_names) - set(summed.index) == {"a", "b"}
    assert summed.loc["c", "1"] == pytest.approx(full.loc["c", ["1_R1", "1_R2"]].sum())


@pytest.mark.parametrize(
    ("model", "root"), [("ARD+H2", "stationary"), ("IRREVERSIBLE", {0: 0.9, 1: 0.1})]
)
def test_simulated_patterns_follow_the_likelihood(model, root):
    model, count = pj.models.parse(model, 2), 50_000
    rates = random_rates(np.random.default_rng(1), model)
    patterns = np.array(list(product(range(2), repeat=4))).T
    every = pj.Characters.from_codes(TREE.tip_names, patterns, range(2))
    expected = np.exp(pj.Likelihood(TREE, every, model, root).by_character(rates))

    table, codes = pj.simulate(TREE, model, rates, count, root=root, seed=4).encode("01")
    seen = np.bincount([8, 4, 2, 1] @ table[codes].argmax(-1), minlength=16)
    possible = expected > 0
    assert not seen[~possible].any()
    assert stats.chisquare(seen[possible], count * expected[possible]).pvalue > 0.001


def test_a_seed_repeats_a_simulation():
    first, again, other = (pj.simulate(TREE, "ER", {"rate": 1}, 50, seed=s) for s in (1, 1, 2))
    assert np.array_equal(first.codes, again.codes)
    assert not np.array_equal(first.codes, other.codes)


def test_fitzjohns_root_simulates_only_from_a_fit():
    with pytest.raises(pj.InputError, match="FitzJohn"):
        pj.simulate(TREE, "ER", {"rate": 1}, root="fitzjohn")
    fit = pj.fit(pj.Likelihood(TREE, {"a": 0, "b": 0, "c": 0, "d": 1}, "ER", "fitzjohn"))
    with pytest.warns(pj.InputWarning, match="fitted weights"):
        assert fit.simulate(3, seed=0).num_characters == 3
