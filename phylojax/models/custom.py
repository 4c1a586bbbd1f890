"""Models from the user's own rate matrix or function."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from jax.typing import ArrayLike

from phylojax.arrays import namespace
from phylojax.data.cells import state_name
from phylojax.models.mk import square_states
from phylojax.models.model import Model, States, require_in_domain, state_names
from phylojax.models.parameters import Domain, Parameter, Values


@dataclass(frozen=True, repr=False)
class FunctionModel(Model):
    function: Callable[[Values], Any]

    def rates(self, values: Values) -> Any:
        rates = self.function({name: values[name] for name in self.parameter_names})
        rates = namespace(rates).asarray(rates, dtype=float)
        square_states(rates.shape, self.states)
        return rates


@dataclass(frozen=True)
class _Constant:
    """A function that equals any other with the same result, so that programs are shared."""

    matrix: tuple[tuple[float, ...], ...]

    def __call__(self, values: Values) -> np.ndarray:
        return np.array(self.matrix)


def from_function(
    function: Callable[[Values], Any],
    states: States,
    parameters: Iterable[str | Parameter] | Mapping[str, float | Domain],
    *,
    emits: Iterable[Any] | None = None,
    name: str | None = None,
) -> Model:
    """A model from a pure JAX function of a dict of parameters.

    Args:
        function: gives the rate from each state (row) to each other. The diagonal is ignored.
        parameters: their names, or a mapping to each one's initial value or its domain. Unless a
            domain says otherwise, a parameter is a `Rate`.
        emits: what each state looks like, if some are hidden.
    """
    if isinstance(parameters, Mapping):
        declared = [
            Parameter(key, about)
            if isinstance(about, Domain)
            else Parameter(key, initial=float(about))
            for key, about in parameters.items()
        ]
    else:
        declared = [Parameter(item) if isinstance(item, str) else item for item in parameters]
    for parameter in declared:
        if parameter.initial is not None:
            require_in_domain(parameter, parameter.initial)
    names = state_names(states)
    looks = names if emits is None else tuple(map(state_name, emits))
    name = name or str(getattr(function, "__name__", "function"))
    if not isinstance(function, _Constant):
        # A new identity, or this model would reuse a program traced before a global changed.
        function = partial(function)
    return FunctionModel(name, names, looks, tuple(declared), function)


def from_matrix(
    rates: ArrayLike,
    states: States | None = None,
    *,
    emits: Iterable[Any] | None = None,
    name: str = "matrix",
) -> Model:
    """A model with these very rates, and no parameters. The diagonal is ignored."""
    matrix = np.array(rates, dtype=float)
    names = square_states(matrix.shape, states)
    np.fill_diagonal(matrix, 0)
    return from_function(_Constant(tuple(map(tuple, matrix))), names, (), emits=emits, name=name)
