"""Distributions cut into equally likely categories, as smooth functions of their one parameter.

JAX has no quantiles of the gamma or the beta distribution. SciPy's are tabulated here once, as
piecewise polynomials in the parameter's log, which JAX can differentiate any number of times.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from phylojax.arrays import namespace

_PIECE, _DEGREE = 0.25, 10
"""They leave relative errors of about 1e-12."""
_TINY = -35.0
"""Below this log, a quantile equals the first term of its series, which cannot underflow."""


def gamma_rates(shape: Any, count: int) -> Any:
    """The mean of each category of a gamma distribution of mean 1 (Yang 1994)."""
    return namespace(shape).exp(_interpolate(_log_gamma_means, count, -10, 19, shape))


def lognormal_rates(sigma: Any, count: int) -> Any:
    """The mean of each category of a lognormal distribution of mean 1."""
    return namespace(sigma).exp(_interpolate(_log_lognormal_means, count, -30, 4, sigma))


def beta_frequencies(shape: Any, count: int) -> Any:
    """(category, state): the median of each category of Beta(shape, shape), and 1 less that."""
    xp, logits = namespace(shape), _interpolate(_beta_logits, count, -10, 19, shape)
    # Frequencies of exactly zero would leave a chain with no changes to be scaled by.
    odds = xp.exp(xp.clip(logits, -300, 300))
    return xp.stack([odds, xp.ones(count)], axis=1) / (1 + odds[:, None])


def _interpolate(function: Callable, count: int, lowest: int, highest: int, value: Any) -> Any:
    """`function(value, count)`. Outside these logs of the value it has all but met its limits."""
    xp, table = namespace(value), _tabulate(function, count, lowest, highest)
    position = (xp.log(xp.clip(value, np.exp(lowest), np.exp(highest))) - lowest) / _PIECE
    piece = xp.clip(xp.floor(xp.nan_to_num(position)), 0, len(table) - 1)
    offset, result = 2 * (position - piece) - 1, 0.0
    for coefficients in xp.asarray(table)[piece.astype(int)][::-1]:
        result = result * offset + coefficients
    return xp.where(value >= 0, result, xp.nan)


@cache
def _tabulate(function: Callable, count: int, lowest: int, highest: int) -> np.ndarray:
    """(piece, power, category)."""
    nodes = chebyshev.chebpts1(_DEGREE + 1)
    logs = np.arange(lowest, highest, _PIECE)[:, None] + (nodes + 1) / 2 * _PIECE
    with np.errstate(divide="ignore"):
        exact = function(np.exp(logs)[..., None], count)
    return np.linalg.solve(polynomial.polyvander(nodes, _DEGREE), exact)


def _log_gamma_means(shape: np.ndarray, count: int) -> np.ndarray:
    from scipy import special

    levels = np.arange(count + 1) / count
    first_term = (np.log(levels) + special.gammaln(shape + 1)) / shape
    exact = np.log(special.gammainc(shape + 1, special.gammaincinv(shape, levels)))
    tiny = (shape + 1) * first_term - special.gammaln(shape + 2)
    return _log_steps(np.where(first_term < _TINY, tiny, exact)) + np.log(count)


def _log_lognormal_means(sigma: np.ndarray, count: int) -> np.ndarray:
    from scipy import special

    edges = special.ndtri(np.arange(count + 1) / count)
    return _log_steps(special.log_ndtr(edges - sigma)) + np.log(count)


def _log_steps(logs: np.ndarray) -> np.ndarray:
    """The logs of the differences between increasing numbers, which are given as logs and end
    with 1."""
    logs[..., -1] = 0
    return logs[..., 1:] + np.log(-np.expm1(-np.diff(logs)))


def _beta_logits(shape: np.ndarray, count: int) -> np.ndarray:
    from scipy import special

    levels = (np.arange(count) + 0.5) / count
    lower = np.minimum(levels, 1 - levels)
    first_term = (np.log(lower * shape) + special.betaln(shape, shape)) / shape
    exact = special.logit(special.betaincinv(shape, shape, lower))
    return np.where(first_term < _TINY, first_term, exact) * np.sign(0.5 - levels)
