"""The hand-written reverse pass against finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import phylojax as pj
from tests.oracles import as_trait, central_differences, random_tips, random_tree


def problem(model, root="equal", schedule="narrow", num_characters=1):
    """A likelihood, and a point for it as a vector."""
    rng = np.random.default_rng(5)
    tree, size = random_tree(rng, 25, awkward=True), len(model.observed_states)
    characters = as_trait(tree, random_tips(rng, tree, size))
    if num_characters > 1:
        codes = rng.integers(size, size=(25, num_characters))
        characters = pj.Characters.from_codes(tree.tip_names, codes, range(size))
    likelihood = pj.Likelihood(tree, characters, model, root, schedule=schedule)
    return likelihood, rng.uniform(0.1, 0.45, len(likelihood.parameters))


def of_vector(likelihood):
    names = [parameter.name for parameter in likelihood.parameters]
    return lambda point: likelihood(dict(zip(names, point, strict=True)))


def fast(model, factor):
    def rates(values):
        return factor * model.rates(values)

    return pj.models.from_function(rates, model.states, model.parameters, emits=model.emits)


ARD3 = pj.models.all_rates_different(3)
PROBLEMS = {
    "hidden": (pj.models.parse("ARD+H2", 2),),
    "stationary": (fast(ARD3, 10), "stationary"),
    "fitzjohn": (ARD3, "fitzjohn"),
    "estimated root": (ARD3, "estimated"),
    "irreversible": (fast(pj.models.irreversible(3), 10), "fitzjohn"),
    "many states": (fast(pj.models.ordered(13, "SYM"), 10),),
    "wide": (fast(ARD3, 10), "equal", "wide"),
    "wide and irreversible": (pj.models.irreversible(3), "equal", "wide", 3),
    "many characters": (fast(ARD3, 3), "equal", "narrow", 200),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_gradient_and_hessian(name):
    likelihood, point = problem(*PROBLEMS[name])
    function = of_vector(likelihood)
    gradient = jax.jit(jax.grad(function))
    expected = central_differences(function, point)
    np.testing.assert_allclose(gradient(point), expected, rtol=1e-6, atol=1e-7)
    expected = central_differences(gradient, point)
    np.testing.assert_allclose(
        jax.jit(jax.hessian(function))(point), expected, rtol=1e-6, atol=1e-6
    )


@pytest.mark.parametrize("name", ["stationary", "irreversible", "wide", "many characters"])
def test_branch_lengths(name):
    likelihood, point = problem(*PROBLEMS[name])
    lengths = likelihood.tree.lengths + 0.01

    @jax.jit
    def function(lengths):
        return of_vector(likelihood.with_lengths(lengths))(point)

    expected = central_differences(function, lengths, step=1e-6)
    np.testing.assert_allclose(jax.jit(jax.grad(function))(lengths), expected, rtol=1e-5, atol=1e-6)


def test_hessian_in_branch_lengths():
    likelihood, point = problem(fast(ARD3, 10))
    lengths = likelihood.tree.lengths + 0.01
    gradient = jax.jit(jax.grad(lambda x: of_vector(likelihood.with_lengths(x))(point)))
    expected = central_differences(gradient, lengths, step=1e-6)
    np.testing.assert_allclose(jax.jacfwd(gradient)(lengths), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", ["hidden", "irreversible", "wide"])
def test_tip_probabilities(name):
    likelihood, point = problem(*PROBLEMS[name])
    shape = 25, len(likelihood.model.observed_states)
    tips = np.random.default_rng(6).uniform(0.01, 1, shape)
    function = jax.jit(lambda tips: of_vector(likelihood.with_tip_probabilities(tips))(point))
    rebuilt = pj.Likelihood(
        likelihood.tree, as_trait(likelihood.tree, tips), likelihood.model, likelihood.root.kind
    )
    assert function(tips) == pytest.approx(float(of_vector(rebuilt)(point)), rel=1e-12)
    expected = central_differences(function, tips, step=1e-6)
    np.testing.assert_allclose(jax.jit(jax.grad(function))(tips), expected, rtol=1e-5, atol=1e-7)


def test_the_gradient_at_a_rate_of_zero_is_the_one_sided_slope():
    likelihood, point = problem(ARD3, "fitzjohn")
    function, point = of_vector(likelihood), np.append(0.0, point[1:])
    slope = (function(point + 1e-8 * np.eye(6)[0]) - function(point)) / 1e-8
    assert jax.grad(function)(point)[0] == pytest.approx(float(slope), rel=1e-5)


def test_the_gradient_stays_accurate_when_stiff():
    likelihood, _ = problem(pj.models.parse("ARD+H2", 2))
    logs = np.log([0.2, 1e-7, 3e6, 1e6, 0.5, 0.3])

    def function(logs):
        return of_vector(likelihood)(jnp.exp(logs))

    expected = central_differences(function, logs, step=1e-4)
    np.testing.assert_allclose(jax.grad(function)(logs), expected, atol=1e-7)


def test_a_hessian_through_a_scan():
    function = of_vector(problem(pj.models.equal_rates(3))[0])

    def summed(point):
        return jax.lax.map(lambda factor: function(factor * point), jnp.array([1.0, 2.0])).sum()

    expected = central_differences(jax.jit(jax.grad(summed)), np.array([0.3]))
    np.testing.assert_allclose(jax.hessian(summed)(np.array([0.3])), expected, rtol=1e-6)
