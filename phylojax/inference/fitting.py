"""Maximum likelihood."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from phylojax.errors import InputError
from phylojax.inference.bounds import settle_on_bounds
from phylojax.inference.intervals import Surface
from phylojax.inference.labels import in_standard_order
from phylojax.inference.result import Fit, Status
from phylojax.inference.search import Search, polish, search
from phylojax.inference.space import Space
from phylojax.likelihood import Likelihood
from phylojax.models.model import require_values
from phylojax.models.parameters import Values
from phylojax.seeds import generator

_NO_LIKELIHOOD = (
    "No start had a finite likelihood and gradient. The model and the root may not be able to "
    "produce these data, or the model's function may give negative or undefined rates."
)


def fit(
    likelihood: Likelihood,
    *,
    thorough: bool = False,
    starts: Values | Iterable[Values] = (),
    seed: int = 0,
    progress: Callable[[float, Search], None] | None = None,
) -> Fit:
    """Search for the parameters with the highest likelihood. Check the result's `status`.

    Args:
        thorough: go on about ten times as long without finding anything better.
        starts: dicts of parameter values to climb from, besides the search's own.
        seed: decides the random starts. The same seed gives the same fit.
        progress: called after each round of starts, with the share done and the search so far.
    """
    if not isinstance(likelihood, Likelihood):
        raise InputError("fit takes a Likelihood, as in fit(Likelihood(tree, characters, 'ARD')).")
    if likelihood.impossible_because:
        return Fit(likelihood, {}, -np.inf, "failed", 0, 0, 0, likelihood.impossible_because)
    space = Space.of(likelihood)
    given: list[Any] = [likelihood.starting_values()]
    given += [starts] if isinstance(starts, Mapping) else starts
    for values in given[1:]:
        require_values(likelihood.parameters, values)
    points = [space.inside(space.point(values)) for values in given]
    found = search(likelihood, space, points, generator(seed), thorough, progress)
    counts = len(found.summits), int(found.at_best.sum())
    if not np.isfinite(found.best.value):
        return Fit(
            likelihood, {}, -np.inf, "failed", *counts, found.num_evaluations, _NO_LIKELIHOOD
        )

    summit, has_converged = polish(likelihood, space, found.best)
    num_evaluations = found.num_evaluations + int(summit.num_evaluations)
    optimum = settle_on_bounds(likelihood, space, in_standard_order(likelihood, space, summit))
    status: Status = "at_bound" if optimum.at_bound else "converged"
    return Fit(
        likelihood,
        {name: v if v.ndim else float(v) for name, v in space.values(optimum.summit.point).items()},
        float(optimum.summit.value),
        status if has_converged else "not_converged",
        *counts,
        num_evaluations,
        _surface=Surface(likelihood, space, optimum, found.others),
    )
