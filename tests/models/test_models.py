import jax.numpy as jnp
import numpy as np
import pytest

import phylojax as pj
from phylojax import models
from phylojax.models.parameters import Share, TreeScale


def numbered(model):
    """The off-diagonal rates when the parameters are 1, 2, 3, ..."""
    values = {name: float(number) for number, name in enumerate(model.parameter_names, start=1)}
    rate_matrix = np.asarray(model.rate_matrix(values))
    np.testing.assert_array_equal(rate_matrix.sum(1), 0)
    return np.maximum(rate_matrix, 0).tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ER", [[0, 1, 1], [1, 0, 1], [1, 1, 0]]),
        ("sym", [[0, 1, 2], [1, 0, 3], [2, 3, 0]]),
        (" Ard ", [[0, 1, 2], [3, 0, 4], [5, 6, 0]]),
        ("ORDERED", [[0, 1, 0], [2, 0, 3], [0, 4, 0]]),
        ("ORDERED_SYM", [[0, 1, 0], [1, 0, 2], [0, 2, 0]]),
        ("IRREVERSIBLE_ER", [[0, 1, 1], [0, 0, 1], [0, 0, 0]]),
    ],
)
def test_three_state_patterns(text, expected):
    assert numbered(models.parse(text, 3)) == expected


@pytest.mark.parametrize(
    ("text", "emits", "expected"),
    [
        ("ARD+H2", "0101", [[0, 1, 5, 0], [2, 0, 0, 5], [6, 0, 0, 3], [0, 6, 4, 0]]),
        ("ARD+HB2", "0101", [[0, 1, 5, 0], [2, 0, 0, 6], [7, 0, 0, 3], [0, 8, 4, 0]]),
        ("ARD+COV", "0101", [[0, 0, 3, 0], [0, 0, 0, 3], [4, 0, 0, 1], [0, 4, 2, 0]]),
        ("PRECURSOR", "001", [[0, 1, 0], [1, 0, 1], [0, 1, 0]]),
    ],
)
def test_hidden_patterns(text, emits, expected):
    model = models.parse(text, 2)
    assert (numbered(model), model.emits) == (expected, tuple(emits))


def test_parameter_counts_of_the_two_hidden_forms():
    def counts(form):
        return [len(models.parse(f"ARD+{form}{classes}", 2).parameters) for classes in (1, 2, 3, 4)]

    assert (counts("H"), counts("HB")) == ([2, 6, 12, 20], [2, 8, 14, 20])
    assert not np.array(numbered(models.parse("ARD+HB3", 2)))[:2, 4:].any()


@pytest.mark.parametrize("text", ["ARD+H3", "ARD+HB3"])
def test_ordering_classes_moves_every_rate_with_its_states(text):
    model, rng = models.parse(text, 2), np.random.default_rng(0)
    for _ in range(10):
        values = dict(zip(model.parameter_names, rng.random(14), strict=False))
        ordered, old = model.slow_to_fast(values)
        expected = model.rate_matrix(values)[np.ix_(old, old)]
        np.testing.assert_allclose(model.rate_matrix(ordered), expected)
        speeds = [ordered[f"R{number}:0->1"] + ordered[f"R{number}:1->0"] for number in (1, 2, 3)]
        assert speeds == sorted(speeds) if text == "ARD+H3" else speeds[0] < speeds[2]


def test_tied_and_fixed_rates():
    model = models.all_rates_different("abc").tie("a->b", "c->a").fix({"b->a": 0, "b->c": 9})
    assert model.parameter_names == ("a->b", "a->c", "c->b")
    assert numbered(model) == [[0, 1, 2], [0, 0, 9], [1, 3, 0]]


def test_index_matrices_as_r_writes_them():
    model = models.from_index([[np.nan, 10, 0], [2, np.nan, 2.0], [None, 10, 7]])
    assert model.parameter_names == ("q2", "q10")
    assert numbered(model) == [[0, 2, 0], [1, 0, 1], [0, 2, 0]]


def test_a_function_is_a_model_that_can_have_hidden_classes():
    def biased(values):
        return values["rate"] * jnp.array([[0, 1], [values["bias"], 0]])

    model = models.from_function(biased, "ab", {"rate": 0.3, "bias": models.Positive()})
    assert numbered(models.hidden_rates(model, 2)) == [
        [0, 1, 5, 0],
        [2, 0, 0, 5],
        [6, 0, 0, 3],
        [0, 6, 12, 0],
    ]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: models.parse("ADR", 2), "Unknown model 'ADR'"),
        (lambda: models.parse("ARD+X", 2), r"Unknown part '\+X'"),
        (lambda: models.parse("ARD+H0", 2), "at least one rate class"),
        (lambda: models.parse("ARD+H999999", 2), "2 to 256 states"),
        (lambda: models.parse("ORDERED", [0, 10**8]), "2 to 2,048 states"),
        (lambda: models.parse("PRECURSOR", 3), "two states"),
        (lambda: models.equal_rates("aa"), "Several states"),
        (lambda: models.equal_rates(2).fix({"rat": 1}), "no parameter named 'rat'"),
        (lambda: models.equal_rates(2).fix({"rate": -1}), "from 0 to inf"),
        (lambda: models.from_index([[0, 0.5], [1, 0]]), "from_matrix"),
        (lambda: models.from_index([[0, 1, 1], [1, 0, 1]]), "square"),
        (lambda: models.from_matrix(np.ones((2, 2)), "abc"), "2 rows"),
    ],
)
def test_mistakes_are_named(build, message):
    with pytest.raises(pj.InputError, match=message):
        build()


@pytest.mark.parametrize(
    "domain", [models.Rate(), models.Positive(), models.Probability(), Share("root", 4)]
)
def test_domains_invert_and_fold_at_their_limits(domain):
    scale = TreeScale(2e4, 0.7)
    _, highest = domain.coordinate_limits(scale)
    for inside in np.linspace(0.02, 0.98, 9).reshape(3, 3) * highest:
        values = domain.value(inside, scale)
        np.testing.assert_allclose(domain.coordinate(values, scale), inside, rtol=1e-8)
        np.testing.assert_allclose(domain.value(-inside, scale), values)
        np.testing.assert_allclose(domain.value(2 * highest - inside, scale), values)
    if domain.is_elementwise:
        np.testing.assert_allclose(domain.coordinate(np.array(domain.limits), scale), [0, highest])
