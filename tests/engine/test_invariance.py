"""The likelihood does not depend on how the tree is written."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import phylojax as pj
from tests.oracles import as_trait, random_rates, random_tips, random_tree

MODEL = pj.models.all_rates_different(3)
seeded = settings(derandomize=True, max_examples=25, deadline=None, database=None)
seeds = st.integers(0, 2**32)


def problem(seed):
    rng = np.random.default_rng(seed)
    tree = random_tree(rng, rng.integers(2, 60), awkward=True)
    trait, rates = as_trait(tree, random_tips(rng, tree, 3)), random_rates(rng, MODEL)
    return rng, tree, rates, lambda tree, rates: float(pj.Likelihood(tree, trait, MODEL)(rates))


def rewritten(tree, join):
    """The tree, with each node's children put together by `join`."""
    children = [[] for _ in tree.labels]
    for node, parent in enumerate(tree.parent):
        text = tree.labels[node] or f"({','.join(join(children[node]))})"
        children[parent].append(f"{text}:{tree.lengths[node]:.17g}")
    return pj.parse_newick(f"{text};")


@seeded
@given(seeds)
def test_child_order(seed):
    rng, tree, rates, value = problem(seed)
    shuffled = rewritten(tree, rng.permutation)
    assert value(shuffled, rates) == pytest.approx(value(tree, rates), rel=1e-12)


@seeded
@given(seeds)
def test_resolution_of_polytomies(seed):
    rng, tree, rates, value = problem(seed)

    def resolve(children):
        while len(children) > 2:
            first, second, *children = rng.permutation(children)
            children.append(f"({first},{second}):0")
        return children

    assert value(rewritten(tree, resolve), rates) == pytest.approx(value(tree, rates), rel=1e-12)


@seeded
@given(seeds, st.floats(-30, 30))
def test_time_unit(seed, exponent):
    _, tree, rates, value = problem(seed)
    unit = 10.0**exponent
    scaled = {name: rate / unit for name, rate in rates.items()}
    expected = value(tree, rates)
    assert value(tree.with_lengths(tree.lengths * unit), scaled) == pytest.approx(
        expected, rel=1e-12
    )
