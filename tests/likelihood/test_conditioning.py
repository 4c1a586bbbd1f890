from dataclasses import replace
from itertools import product
from pathlib import Path

import mpmath
import numpy as np
import pytest

import phylojax as pj
from phylojax import models

AWKWARD = Path(__file__).parents[1] / "awkward"
TREE = pj.parse_newick("(((a:0.3,b:0.1):0.2,c:0.5,d:0.05):0.1,((e:0.4):0.1,f:0.7):0.3);")
RULES = {
    "variable": lambda pattern: len(set(pattern)) > 1,
    "informative": lambda pattern: (np.bincount(pattern) > 1).sum() > 1,
    "no_absence": lambda pattern: any(pattern),
    "no_presence": lambda pattern: not all(pattern),
}


def all_patterns(tree, num_states, unscored=()):
    scored = [tip for tip in tree.tip_names if tip not in unscored]
    patterns = np.array(list(product(range(num_states), repeat=len(scored))))
    matrix = pj.Characters.from_codes(scored, patterns.T, range(num_states))
    return pj.match(tree, matrix, "keep")[1], patterns


@pytest.mark.filterwarnings("ignore::phylojax.InputWarning")
@pytest.mark.parametrize("kind", RULES)
@pytest.mark.parametrize(
    ("text", "size", "root", "unscored"),
    [
        ("Mk+G3", 4, None, "c"),
        ("ARD+H2", 3, "stationary", ""),
        ("DIRECTIONAL+I+ES", 2, None, "a"),
    ],
)
def test_recordable_patterns_sum_to_one(kind, text, size, root, unscored):
    matrix, patterns = all_patterns(TREE, size, unscored)
    likelihood = pj.Likelihood(
        TREE, matrix, models.conditioned(models.parse(text, size), kind), root
    )
    wanted = [name for name, each in zip(matrix.names, patterns, strict=True) if RULES[kind](each)]
    assert list(likelihood.character_names) == wanted
    by_character = likelihood.by_character(likelihood.initial_parameters())
    assert np.exp(by_character).sum() == pytest.approx(1, abs=1e-12)


@pytest.mark.filterwarnings("ignore::phylojax.InputWarning")
@pytest.mark.parametrize("text", ["Mk+INF", "ORDERED+INF", "Mkv", "ARD+V"])
def test_the_sum_is_one_on_a_very_short_star_behind_a_long_stem(text):
    tree = pj.parse_newick("((a:1e-13,b:2e-13,c:3e-14,d:1e-13,e:1e-13):1);")
    likelihood = pj.Likelihood(tree, all_patterns(tree, 3)[0], text)
    values = {p.name: 0.5 + 0.1 * i for i, p in enumerate(likelihood.parameters)}
    assert np.exp(likelihood.by_character(values)).sum() == pytest.approx(1, abs=1e-11)


def test_mkv_on_a_short_tree_against_high_precision():
    tree = pj.parse_newick("(a:1e-15,b:3e-15);")
    likelihood = pj.Likelihood(tree, {"a": 0, "b": 1}, "ARD+V")
    with mpmath.workdps(60):
        rates = mpmath.matrix([[-0.3, 0.3], [0.1, -0.1]])
        a, b = (mpmath.expm(rates * length) for length in (1e-15, 3e-15))
        both = a.T * b / 2
        expected = float(mpmath.log(both[0, 1] / (1 - both[0, 0] - both[1, 1])))
    assert float(likelihood({"0->1": 0.3, "1->0": 0.1})) == pytest.approx(expected, abs=1e-12)


def test_many_interchangeable_states_are_informative_as_by_the_general_rule():
    tree = pj.parse_newick("(((a:1,b:2):1,(c:1,d:3):2):1,((e:1,f:1):1,(g:2,h:1):1):1);")
    trait = pj.Characters.from_mapping(dict(zip("abcdefgh", "00112344", strict=True)))

    def log_recordable(model):
        return float(
            pj.Likelihood(tree, trait, models.conditioned(model, "informative")).log_recordable({})[
                0
            ]
        )

    symmetric = models.equal_rates(6).fix({"rate": 0.1})
    assert log_recordable(symmetric) == pytest.approx(
        log_recordable(models.from_matrix(np.full((6, 6), 0.1))), abs=1e-12
    )
    # With fast rates the tips are independent, and the patterns can be counted.
    uninformative = mpmath.ff(20, 8) + sum(
        20 * mpmath.binomial(8, n) * mpmath.ff(19, 8 - n) for n in range(2, 9)
    )
    fast = models.equal_rates(20).fix({"rate": 50})
    assert np.exp(log_recordable(fast)) == pytest.approx(
        float(1 - uninformative / 20**8), rel=1e-11
    )
    with pytest.raises(pj.InputError, match="up to 8 states"):
        log_recordable(models.ordered(9))


@pytest.fixture
def mkv_input():
    return pj.read_tree(AWKWARD / "11_mkv/tree.nwk"), pj.read_characters(
        AWKWARD / "11_mkv/matrix.nex"
    )


def test_awkward_mkv(mkv_input):
    tree, matrix = mkv_input

    def by_character(characters, text):
        return pj.Likelihood(tree, characters, text).by_character({"rate": 0.2}).tolist()

    with pytest.warns(pj.InputWarning, match="'char4' is '1' in 'a', 'b', 'c'"):
        found = by_character(matrix, "ER+V")
    assert found == pytest.approx([-2.05377955351, -4.15485438154, -3.31709021476], abs=1e-8)
    assert by_character(matrix["char1"], "ER+V_ALL") == pytest.approx([-2.26556061634], abs=1e-8)
    three = matrix["char3"].with_states("012")
    assert by_character(three, "ER+V") == pytest.approx([-4.72547001527], abs=1e-8)
    unconditioned = by_character(matrix, "ER")
    assert (len(unconditioned), unconditioned[0]) == (4, pytest.approx(-2.67605922087, abs=1e-8))
    with pytest.raises(pj.InputError, match=r"there are none: 'char4' is '1' in 'a'"):
        pj.Likelihood(tree, matrix["char4"], "Mkv")


@pytest.mark.parametrize(
    ("cells", "text", "is_kept"),
    [
        ("0 0 0&1 ? 0 0", "Mkv", False),
        ("0 1&2 0 0 0 0", "Mkv", True),
        ("0 0 1&2 1&2 0 0", "Mk+INF", False),
        ("0 0 1&2 1&2 1&2 0", "Mk+INF", True),
    ],
)
def test_an_uncertain_cell_must_be_recordable_however_it_is_resolved(cells, text, is_kept):
    trait = pj.Characters.from_mapping(dict(zip("abcdef", cells.split(), strict=True)))
    if is_kept:
        assert pj.Likelihood(TREE, trait, text)({"rate": 1.0}) < 0
    else:
        with pytest.raises(pj.InputError, match="there are none"):
            pj.Likelihood(TREE, trait, text)


def test_fitzjohns_weights_are_those_of_the_data_in_the_correction_too():
    trait, values = dict(zip("abcdef", "001101", strict=True)), {"0->1": 0.4, "1->0": 1.1}
    fitzjohn = pj.Likelihood(TREE, trait, "ARD+V", "fitzjohn")
    given = pj.Likelihood(TREE, trait, "ARD+V", dict(enumerate(fitzjohn.root_weights(values))))
    assert float(fitzjohn(values)) == pytest.approx(float(given(values)), abs=1e-12)


@pytest.mark.filterwarnings("ignore::phylojax.InputWarning")
def test_dollo_patterns_sum_to_their_expected_number():
    matrix = all_patterns(TREE, 2)[0]
    likelihood, values = (
        pj.Likelihood(TREE, matrix, "DOLLO+G2"),
        {"loss": 0.7, "gain": 2.0, "shape": 1.5},
    )
    count, mean = (
        len(likelihood.character_names),
        2 / 0.7 * np.exp(likelihood.log_recordable(values)[0]),
    )
    share = (mean + float(mpmath.loggamma(count + 1))) / count
    assert np.exp(likelihood.by_character(values) + share).sum() == pytest.approx(
        float(mean), rel=1e-12
    )


def test_dollo_across_a_long_ladder_of_absences():
    count = 400
    newick = "(" * count + "t0:1" + "".join(f",t{tip}:1):1" for tip in range(1, count + 1)) + ";"
    tree, loss = pj.parse_newick(newick), 0.01
    trait = {name: int(name in ("t0", f"t{count}")) for name in tree.tip_names}
    likelihood = pj.Likelihood(tree, trait, "DOLLO", fixed={"loss": loss, "gain": loss})
    # The trait is at the root, survives on the path between its two tips, and dies off it.
    log_pattern = -loss * (count + 1) + (count - 1) * np.log(-np.expm1(-loss))
    assert float(likelihood({}) + np.exp(likelihood.log_recordable({})[0])) == pytest.approx(
        log_pattern
    )


def test_excluded_characters_are_left_out_and_said_to_be(mkv_input):
    tree, matrix = mkv_input
    marked = replace(
        matrix, columns=(matrix.columns[0]._replace(sets=("excluded",)), *matrix.columns[1:])
    )
    with pytest.warns(pj.InputWarning, match="excludes: 'char1'"):
        assert pj.Likelihood(tree, marked, "Mk").character_names == matrix.names[1:]
