"""ER, SYM, ARD and every other pattern of shared rates, as data for one compiled program."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import jax.numpy as jnp
import numpy as np

from phylojax.engine.lanes import MAX_UNROLLED
from phylojax.likelihood.parts import Binding
from phylojax.likelihood.stack import Stack
from phylojax.models import Model, Parameter
from phylojax.models.mk import IndexModel
from phylojax.models.parameters import Values


@dataclass(frozen=True, repr=False)
class AnyIndex(Model):
    """Its one parameter, "rates", starts with the model's own rates. "index" is held fixed."""

    def rates(self, values: Values) -> Any:
        return jnp.pad(values["rates"], (1, 0))[values["index"]]


def as_any_index(
    stacks: tuple[Stack, ...], parameters: tuple[Parameter, ...]
) -> tuple[Stack, dict[str, Any]] | None:
    """The one stack under `AnyIndex`, and the values to hold; None if it is anything more."""
    (stack, *others), root = stacks, stacks[0].roots[0]
    model = stack.bindings[0].model
    if type(model) is not IndexModel or len(model.states) > MAX_UNROLLED:
        return None
    if others or stack.forms_matrices or root.parameters or parameters != model.parameters:
        return None
    nameless = replace(root, kind="given" if root.kind == "equal" else root.kind, states=())
    general = replace(stack, bindings=(_binding(len(model.states)),), roots=(nameless,))
    return general, {"index": np.array(model.index)}


@cache
def _binding(size: int) -> Binding:
    states, rates = tuple(map(str, range(size))), Parameter("rates", size=size * (size - 1))
    return Binding(AnyIndex("", states, states, (rates,)), (("rates",) * 2, ("index",) * 2))
