"""Every entry of exp(Qt) keeps its relative accuracy."""

import jax
import numpy as np
import pytest

from phylojax import engine
from phylojax.engine.crossing import unit_vectors
from tests.oracles import precise_expm

transition_matrices = jax.jit(engine.transition_matrices)
LENGTHS = np.array([0, 1e-12, 1e-6, 3e-3, 0.49, 0.5, 0.999, 7.3, 250.0])


def with_diagonal(rates):
    return np.array(rates) - np.diag(np.sum(rates, axis=1))


CHAINS = {
    "equal": [[0, 1], [1, 0]],
    "absorbing": [[0, 2], [0, 0]],
    "motionless": [[0, 0], [0, 0]],
    "defective": np.eye(4, k=1),
    "cyclic": np.roll(np.eye(4), 1, axis=1),
    "stiff": [[0, 1e-9, 1e-2, 0], [1e-4, 0, 0, 1e-2], [2e-2, 0, 0, 1e9], [0, 2e-2, 3e9, 0]],
    "a rare short cut": np.eye(4, k=1) + np.eye(4, k=-1) + 1e-30 * np.eye(4, k=3),
}


@pytest.mark.parametrize("name", CHAINS)
def test_entries_match_high_precision(name):
    expected = [precise_expm(CHAINS[name], length) for length in LENGTHS]
    found = transition_matrices(with_diagonal(CHAINS[name]) * 1.0, LENGTHS)
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=0)


def test_a_forty_step_jump_on_a_short_branch():
    from scipy.stats import poisson

    lengths = np.array([1e-5, 0.3, 40.0])
    found = transition_matrices(with_diagonal(np.eye(42, k=1)), lengths)[:, 0, :41]
    np.testing.assert_allclose(found, poisson.pmf(np.arange(41), lengths[:, None]), rtol=1e-11)


@pytest.mark.parametrize("length", [1e-9, 0.013, 0.5, 77.7])
def test_many_states_keep_their_relative_accuracy_on_vectors(length):
    size, lengths = 30, np.array([length, 1e-3, 90.0, 0.0])
    rates = 0.7 * np.eye(size, k=1) + 2 * np.eye(size, k=-1) + 1e-25 * np.eye(size, k=9)

    @jax.jit
    def matrices(lengths):
        layout, shortest = engine.choose_layout(10, size, 1), lengths[:-1].min()
        crossing = engine.markov_crossing(with_diagonal(rates), 90.0, layout, shortest=shortest)
        return crossing(lengths, unit_vectors(size, len(lengths))).mantissa

    expected = precise_expm(rates, length)
    found = np.asarray(matrices(lengths))
    np.testing.assert_allclose(found[:, 0], expected, rtol=1e-12, atol=1e-290)
    np.testing.assert_array_equal(found[:, -1], np.eye(size))


@pytest.mark.parametrize("rate", [-1.0, np.nan, np.inf, engine.MAX_CHANGES])
def test_rates_out_of_range_fail_openly(rate):
    with np.errstate(invalid="ignore"):
        rates = with_diagonal([[0, rate], [1, 0]])
    assert np.isnan(transition_matrices(rates, LENGTHS)[1:]).all()
