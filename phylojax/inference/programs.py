"""One compiled climb for ER, SYM, ARD and every other pattern of shared rates of one size.

Compiling takes longer than most fits, so the pattern is passed to the program as data.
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
from phylojax.models.mk import IndexModel
from phylojax.models.parameters import Values


@dataclass(frozen=True, repr=False)
class AnyIndex(Model):
    def rates(self, values: Values) -> Any:
        return jnp.pad(values["rates"], (1, 0))[values["index"]]


def most_general(likelihood: Likelihood) -> Likelihood:
    """The same function of the leading coordinates, in the form that most others can share."""
    (stack, *others), model = likelihood.stacks, likelihood.stacks[0].bindings[0].model
    is_plain = type(model) is IndexModel and not (others or stack.forms_matrices)
    if (
        not is_plain
        or len(model.states) > MAX_UNROLLED
        or likelihood.parameters != model.parameters
    ):
        return likelihood
    (root,), binding = stack.roots, _binding(len(model.states))
    if root.parameters:
        return likelihood
    nameless = replace(root, kind="given" if root.kind == "equal" else root.kind, states=())
    general = likelihood.with_stacks([replace(stack, bindings=(binding,), roots=(nameless,))])
    general.parameters, general.fixed = binding.model.parameters, {"index": np.array(model.index)}  # type: ignore[attr-defined]
    return general


@cache
def _binding(size: int) -> Binding:
    states, rates = tuple(map(str, range(size))), Parameter("rates", size=size * (size - 1))
    return Binding(AnyIndex("", states, states, (rates,)), (("rates",) * 2, ("index",) * 2))
