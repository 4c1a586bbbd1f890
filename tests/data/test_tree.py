from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phylojax.data import Tree
from phylojax.errors import InputError
from phylojax.io import parse_newick
from tests.data.examples import nested, seeded, trees


def ancestry(tree, name):
    path = [tree.tips[tree.tip_names.index(name)]]
    while tree.parent[path[-1]] >= 0:
        path.append(tree.parent[path[-1]])
    return path


def distance(tree, first, second):
    return sum(tree.lengths[node] for node in {*ancestry(tree, first)} ^ {*ancestry(tree, second)})


@seeded(40)
@given(trees())
def test_depths_and_ancestors_agree_with_walking_to_the_root(tree):
    for tip, name in zip(tree.tips, tree.tip_names, strict=True):
        assert tree.depths[tip] == pytest.approx(tree.lengths[ancestry(tree, name)].sum())
    for pair in combinations(tree.tip_names, 2):
        assert tree.mrca(*pair) == min({*ancestry(tree, pair[0])} & {*ancestry(tree, pair[1])})


@seeded(60)
@given(trees(), st.data())
def test_pruning_keeps_order_and_path_lengths(tree, data):
    kept = data.draw(st.sets(st.sampled_from(tree.tip_names), min_size=1))
    pruned = tree.keep(kept)
    assert pruned.tip_names == tuple(name for name in tree.tip_names if name in kept)
    for pair in combinations(kept, 2):
        assert distance(pruned, *pair) == pytest.approx(distance(tree, *pair))


@pytest.mark.parametrize(
    ("text", "pruned"),
    [
        ("((a:1,x:1):1,b:2);", "(a:2,b:2);"),
        ("((a:1,b:1):1,x:2);", "(a:1,b:1);"),
        ("(((a:1,b:1):1,x:2):3);", "((a:1,b:1):4);"),
        ("(((a:1):1,x:2):1,b:3);", "((a:1):2,b:3);"),
    ],
)
def test_pruning_removes_only_the_nodes_it_empties(text, pruned):
    assert nested(parse_newick(text).keep(["a", "b"])) == nested(parse_newick(pruned))


def test_the_roots_own_branch_is_not_measured():
    tree = parse_newick("((a:1,b:2):1,c:1):9;")
    assert (tree.height, tree.total_length, tree.lengths[-1]) == (3, 5, 9)


def test_node_names_are_unique_and_skip_support_values():
    tree = parse_newick("((((node2,b)95,c)twice,d)twice,(e,f)Clade,(g,h)99.1/100)b;")
    assert len(set(tree.node_names)) == tree.num_nodes
    assert set(tree.node_names) & set(tree.labels) == {*tree.tip_names, "Clade"}


def test_missing_lengths_are_never_invented():
    tree = parse_newick("((a,b),c);")
    with pytest.raises(InputError, match=r"no branch lengths.*with_lengths"):
        tree.require_lengths()
    with pytest.raises(InputError, match="ancestor of 'a' and 'b'"):
        parse_newick("((a:1,b:1),c:1);").require_lengths()
    assert tree.with_lengths(2).lengths.tolist() == [2, 2, 2, 2, 0]


def test_a_tree_cannot_be_changed():
    lengths = np.ones(3)
    tree = Tree([2, 2, -1], lengths, ["a", "b", ""])
    lengths[0] = 5
    assert tree.lengths[0] == 1
    with pytest.raises(ValueError, match="read-only"):
        tree.lengths[0] = 5
    with pytest.raises(AttributeError):
        tree.labels = ()


@pytest.mark.parametrize(
    ("parent", "lengths", "labels", "message"),
    [
        ([-1, 0, 0], [0, 1, 1], "rab", "before its parent"),
        ([2, 3, -1], [1, 1, 0], "abr", "before its parent"),
        ([2, 2, -1], [1, 1], "abr", "one length and one label"),
        ([2, 2, -1], [1, -1, 0], "abr", "negative.*'b'"),
        ([2, 2, -1], [np.inf, 1, 0], "abr", "infinite.*'a'"),
        ([2, 2, -1], [1, 1, 0], "aar", "Duplicate tip names: 'a'"),
        ([2, 2, -1], [1, 1, 0], ["a", "", ""], "Tip number 2 has no name"),
    ],
)
def test_invalid_trees_are_refused(parent, lengths, labels, message):
    with pytest.raises(InputError, match=message):
        Tree(parent, lengths, labels)


def test_tips_are_found_with_spaces_or_underscores():
    tree = parse_newick("((A_b,c),d);")
    assert tree.mrca("A b", "c") == 2
    with pytest.raises(InputError, match="no tip named 'e'"):
        tree.mrca("c", "e")
