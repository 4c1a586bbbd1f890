"""Likelihoods with more coordinates than they need, so that one compiled climb serves for more.

Compiling takes longer than most fits. So ER, SYM, ARD and every other pattern of shared rates of
one size are data for one program, and a chromosome model's also measures how its ceiling is used.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import jax.numpy as jnp
import numpy as np

from phylojax.engine.lanes import MAX_UNROLLED
from phylojax.likelihood import Likelihood
from phylojax.likelihood.parts import Binding
from phylojax.models import Model, Parameter
from phylojax.models.counts import count_of_each_state
from phylojax.models.mk import IndexModel
from phylojax.models.model import Derived, Process
from phylojax.models.parameters import Real, Values

TOLL = "toll at the ceiling"


@dataclass(frozen=True, repr=False)
class AnyIndex(Model):
    def rates(self, values: Values) -> Any:
        return jnp.pad(values["rates"], (1, 0))[values["index"]]


@dataclass(frozen=True, repr=False)
class Tolled(Derived):
    """Each change away from the ceiling multiplies a history's probability by 1 + toll. At zero
    toll, the derivative of the log-likelihood is thus the expected number of such changes."""

    def process(self, values: Values) -> Process:
        process, counts = self.base.process(values), count_of_each_state(self)
        leaves = (counts == counts.max())[:, None] & (counts < counts.max())
        return process._replace(rate_matrices=process.rate_matrices * (1 + values[TOLL] * leaves))


def most_general(likelihood: Likelihood) -> tuple[Likelihood, int]:
    """The same function in a form that serves for more, and where its own coordinates start there.
    The other coordinates are to be held at zero."""
    models = [binding.model for stack in likelihood.stacks for binding in stack.bindings]
    if any(model.counts and not isinstance(model, Tolled) for model in models):
        return _with_toll(likelihood), 1
    (stack, *_), (model, *others) = likelihood.stacks, models
    if (
        type(model) is not IndexModel
        or others
        or stack.roots[0].parameters
        or stack.forms_matrices
        or len(model.states) > MAX_UNROLLED
        or likelihood.parameters != model.parameters
    ):
        return likelihood, 0
    (root,), binding = stack.roots, _binding(len(model.states))
    nameless = replace(root, kind="given" if root.kind == "equal" else root.kind, states=())
    general = likelihood.with_stacks([replace(stack, bindings=(binding,), roots=(nameless,))])
    general.parameters, general.fixed = binding.model.parameters, {"index": np.array(model.index)}
    return general, 0


def _with_toll(likelihood: Likelihood) -> Likelihood:
    def tolled(binding: Binding) -> Binding:
        if not binding.model.counts:
            return binding
        return Binding(Tolled.of(binding.model), (*binding.names, (TOLL, TOLL)))

    stacks = (
        replace(each, bindings=tuple(map(tolled, each.bindings))) for each in likelihood.stacks
    )
    general = likelihood.with_stacks(stacks)
    general.parameters = Parameter(TOLL, Real()), *likelihood.parameters
    return general


@cache
def _binding(size: int) -> Binding:
    states, rates = tuple(map(str, range(size))), Parameter("rates", size=size * (size - 1))
    return Binding(AnyIndex("", states, states, (rates,)), (("rates",) * 2, ("index",) * 2))
