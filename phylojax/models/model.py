"""What every model is: named states, named parameters, and a pure function to the rates."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from phylojax.arrays import namespace
from phylojax.data.cells import state_name
from phylojax.data.names import listing, quoted, repeated, suggestion
from phylojax.errors import InputError
from phylojax.models.parameters import Parameter, Values

MAX_STATES = 256

States = int | Iterable[Any]
"""The names of the states in order, or their number, which names them 0, 1, ..."""

Relabelling = tuple[dict[str, Any], tuple[int, ...]]
"""New parameter values, and for each state the old state whose part it now plays."""


@dataclass(frozen=True, repr=False)
class Model(ABC):
    """A continuous-time Markov chain. Models that are equal share their compiled programs.

    Attributes:
        states: the full state space, hidden states included.
        emits: what each state looks like in the data.
    """

    name: str
    states: tuple[str, ...]
    emits: tuple[str, ...]
    parameters: tuple[Parameter, ...]

    def __post_init__(self) -> None:
        if len(self.emits) != len(self.states):
            raise InputError(f"`emits` needs an entry for each of the {len(self.states)} states.")
        for kind, names in ("states", self.states), ("parameters", self.parameter_names):
            if duplicates := repeated(names):
                raise InputError(f"Several {kind} of {self.name} are named {listing(duplicates)}.")

    def __repr__(self) -> str:
        parameters = listing(self.parameter_names) or "none"
        return f"<Model {self.name}: states {listing(self.states)}; parameters {parameters}>"

    @abstractmethod
    def rates(self, values: Values) -> Any:
        """The rate from each state (row) to each other. The diagonal is ignored."""

    def rate_matrix(self, values: Values) -> Any:
        """Q, whose rows sum to zero."""
        rates = self.rates(values)
        xp, is_diagonal = namespace(rates), np.eye(len(self.states), dtype=bool)
        rates = xp.where(is_diagonal, 0.0, rates)
        return xp.where(is_diagonal, -rates.sum(1, keepdims=True), rates)

    def slow_to_fast(self, values: Values) -> Relabelling:
        """The same process with its interchangeable hidden classes in order of speed."""
        return dict(values), tuple(range(len(self.states)))

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters)

    @property
    def observed_states(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.emits))

    @property
    def emission(self) -> np.ndarray:
        """(state, observed state): 1 where the one looks like the other."""
        return np.equal.outer(self.emits, self.observed_states).astype(float)

    def named(self, name: str) -> Self:
        return replace(self, name=name)

    def fix(self, values: Mapping[str, float]) -> "Model":
        """This model with the named parameters held at the given values."""
        for parameter in self._find(values):
            require_in_domain(parameter, values[parameter.name])
        fixed = tuple((name, float(value)) for name, value in values.items())
        return self._constrained(", ".join(f"{name}={value:g}" for name, value in fixed), fixed)

    def tie(self, *names: str) -> "Model":
        """This model with the named parameters equal. They go by the first name."""
        if len({parameter.domain for parameter in self._find(names)}) != 1 or repeated(names):
            raise InputError("Only different parameters of one domain can be tied.")
        return self._constrained("=".join(names), tuple((name, names[0]) for name in names[1:]))

    def _constrained(self, label: str, rules: tuple[tuple[str, float | str], ...]) -> "Model":
        free = tuple(p for p in self.parameters if p.name not in dict(rules))
        return Constrained(f"{self.name}[{label}]", self.states, self.emits, free, self, rules)

    def _find(self, names: Iterable[str]) -> Iterator[Parameter]:
        for name in names:
            if name not in self.parameter_names:
                raise unknown_parameter(name, self.parameter_names)
            yield self.parameters[self.parameter_names.index(name)]


@dataclass(frozen=True, repr=False)
class Constrained(Model):
    base: Model
    rules: tuple[tuple[str, float | str], ...]
    """Parameters of the base, each with its value or the name of the one that it copies."""

    def rates(self, values: Values) -> Any:
        derived = {name: values[to] if isinstance(to, str) else to for name, to in self.rules}
        return self.base.rates({**values, **derived})


def state_names(states: States) -> tuple[str, ...]:
    count = int(states) if isinstance(states, int | np.integer) else None
    names = () if count is not None else tuple(map(state_name, states))  # type: ignore[arg-type]
    require_state_count(len(names) if count is None else count)
    return names or tuple(map(str, range(count or 0)))


def require_state_count(count: int) -> None:
    if not 2 <= count <= MAX_STATES:
        raise InputError(
            f"A model needs from 2 to {MAX_STATES} states, hidden ones included, not {count}."
        )


def require_in_domain(parameter: Parameter, value: Any) -> None:
    is_number = np.ndim(value) == 0 and np.asarray(value).dtype.kind in "biuf"
    if not is_number or not parameter.domain.contains(value):
        low, high = parameter.domain.limits
        raise InputError(
            f"{quoted(parameter.name)} must be one finite number from {low:g} to {high:g}, "
            f"not {value if is_number else repr(value)}."
        )


def require_values(parameters: tuple[Parameter, ...], values: Values) -> None:
    """Refuse values that are not, name for name, in the domains of these parameters."""
    names = tuple(parameter.name for parameter in parameters)
    if not hasattr(values, "keys"):
        raise InputError(f"Give the parameters as a dict, with the names {listing(names, 30)}.")
    for name in set(values.keys()).difference(names):
        raise unknown_parameter(name, names)
    if missing := [name for name in names if name not in values]:
        raise InputError(f"There is no value for {listing(missing)}.")
    for parameter in parameters:
        require_in_domain(parameter, values[parameter.name])


def unknown_parameter(name: str, known: tuple[str, ...]) -> InputError:
    return InputError(
        f"There is no parameter named {quoted(str(name))}.{suggestion(str(name), known)} "
        f"The parameters are {listing(known, 30) or 'none'}."
    )
