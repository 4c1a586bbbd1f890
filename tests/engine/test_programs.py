"""What XLA makes of the engine: whole loops, no hidden copies, and no needless compiling."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import phylojax as pj
from phylojax import engine
from tests.oracles import as_trait, central_differences, random_tips, random_tree


def likelihood_on(num_tips, seed=0, model="ARD", **options):
    rng = np.random.default_rng(seed)
    tree = random_tree(rng, num_tips)
    return pj.Likelihood(tree, as_trait(tree, random_tips(rng, tree, 2)), model, **options)


with_gradient = jax.jit(jax.value_and_grad(lambda values, likelihood: likelihood(values)))


@pytest.mark.parametrize(
    ("model", "schedule"), [("ARD", "narrow"), ("IRREVERSIBLE", "narrow"), ("ARD", "wide")]
)
def test_loops_copy_no_whole_buffer(model, schedule):
    likelihood = likelihood_on(5000, model=model, schedule=schedule)
    text = with_gradient.lower(likelihood.initial_parameters(), likelihood).compile().as_text()
    computations = dict(re.findall(r"^(%\S+) .*?\{\n(.*?)^\}", text, re.S | re.M))
    bodies = [computations[name] for name in re.findall(r"body=(%[\w.-]+)", text)]
    copies = [shape for body in bodies for shape in re.findall(r"\[([\d,]+)\]\S* copy\(", body)]
    assert len(bodies) > 2
    assert all(max(map(int, shape.split(","))) < 5000 for shape in copies)


def test_the_sweeps_are_still_compiled_whole():
    """The attribute is experimental. If XLA drops or inlines it, the engine is far slower."""
    likelihood = likelihood_on(5000)
    text = with_gradient.lower(likelihood.initial_parameters(), likelihood).compile().as_text()
    kernels = [line for line in text.splitlines() if 'xla_cpu_small_call="true"' in line]
    schedule = likelihood.stacks[0].data.schedule
    for buffer in len(schedule.node), 2 * schedule.num_forks:
        assert any(f"f64[{buffer}," in line.split(" call(")[0] for line in kernels)


def test_trees_of_a_similar_size_share_a_program():
    traces = []

    @jax.jit
    def evaluate(likelihood, values):
        traces.append(None)
        return likelihood(values)

    for likelihood in likelihood_on(40), likelihood_on(300, seed=1), likelihood_on(1000, seed=2):
        values = likelihood.initial_parameters()
        assert evaluate(likelihood, values) == likelihood(values)
    assert len(traces) == 1


@pytest.mark.parametrize("schedule", ["narrow", "wide"])
def test_vmap_over_parameters_and_over_trees(schedule):
    likelihoods = [likelihood_on(size, seed=size, schedule=schedule) for size in (5, 30, 200)]
    values = [{"0->1": rate, "1->0": 0.3} for rate in (0.01, 1.0, 500.0)]

    def stack(items):
        return jax.tree.map(lambda *leaves: jnp.stack(leaves), *items)

    for axis, batch, each in (
        (None, likelihoods[1], [likelihoods[1]] * 3),
        (0, stack(likelihoods), likelihoods),
    ):
        found = jax.vmap(with_gradient, (0, axis))(stack(values), batch)
        expected = stack(map(with_gradient, values, each))
        np.testing.assert_allclose(jax.tree.leaves(found), jax.tree.leaves(expected), atol=1e-10)


def test_a_program_of_constants_alone():
    likelihood, values = likelihood_on(20), {"0->1": 0.2, "1->0": 0.3}
    assert jax.jit(lambda: likelihood(values))() == pytest.approx(
        float(likelihood(values)), rel=1e-14
    )


def test_the_wide_schedule_lowers_for_cuda():
    likelihood = likelihood_on(100, model="ARD+H2", schedule="wide")
    traced = with_gradient.trace(likelihood.initial_parameters(), likelihood)
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert "stablehlo.while" in text
    assert "xla_cpu" not in text


@jax.tree_util.register_pytree_node_class
class TaxedJoin:
    """A join with a parameter: each speciation multiplies the likelihood by it."""

    def __init__(self, factor):
        self.factor = factor

    def __call__(self, left, right, is_split):
        joined = engine.ProductJoin()(left, right, is_split)
        return joined._replace(
            mantissa=joined.mantissa * jnp.where(is_split, self.factor, 1)[:, None]
        )

    def tree_flatten(self):
        return (self.factor,), None

    @classmethod
    def tree_unflatten(cls, static, leaves):
        return cls(*leaves)


def test_another_join_sees_real_splits_only_and_is_differentiated():
    tree = pj.parse_newick("(((a:1,b:1,c:1,d:1,e:1):1):1,(f:1,g:1):1);")
    likelihood = pj.Likelihood(tree, dict.fromkeys("abc", 0) | dict.fromkeys("defg", 1), "ER")
    (stack,) = likelihood.stacks
    schedule, lengths, longest = stack.data.schedule, stack.branches.lengths, stack.branches.longest

    @jax.jit
    def value(factor):
        crossing = engine.markov_crossing(jnp.array([[-1.0, 1], [1, -1]]), longest, schedule.layout)
        problem = engine.Problem(
            schedule, crossing, TaxedJoin(factor), lengths, stack.data.blocks.tips[0]
        )
        return engine.prune(problem).log_sum(jnp.full((2, 1), 0.5))[0]

    assert value(2.0) - likelihood({"rate": 1.0}) == pytest.approx(3 * np.log(2))
    assert jax.grad(value)(2.0) == pytest.approx(central_differences(value, np.array(2.0)))
