"""What is assumed about the state at the root."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from phylojax.data.cells import state_name
from phylojax.data.names import listing, quoted
from phylojax.engine.layout import MAX_DENSE_STATES
from phylojax.errors import InputError
from phylojax.likelihood.chains import stationary_distribution
from phylojax.models import Model, Parameter
from phylojax.models.model import Process
from phylojax.models.parameters import Values, distribution, shares

RootLike = str | int | Mapping[Any, float]
"""One of `KINDS`, the name of a state, or probabilities by state."""

KINDS = "equal", "stationary", "fitzjohn", "estimated"


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Root:
    kind: str = field(metadata={"static": True})
    """One of `KINDS`, or "given"."""
    states: tuple[str, ...] = field(metadata={"static": True})
    given: Any
    """The probabilities of an equal or given root. For other kinds they are equal, and unused."""

    @classmethod
    def of(
        cls, root: RootLike | None, model: Model, labels: Mapping[str, str] | None = None
    ) -> "Root":
        """None is the model's own root. `labels` are other names for states."""
        root = model.root if root is None else root
        if str(root).lower() != model.root and not model.emission.any(1).all():
            raise InputError(f"{model.name} has a root of its own, and takes no other.")
        if str(root).lower() == "stationary" and len(model.states) > MAX_DENSE_STATES:
            raise InputError(f"A stationary root is for up to {MAX_DENSE_STATES} states.")
        if isinstance(root, str) and root.lower() in KINDS:
            return cls(
                root.lower(), model.states, np.full(len(model.states), 1 / len(model.states))
            )
        if isinstance(root, str | int | np.integer):
            root = {root: 1.0}
        if not hasattr(root, "items"):
            example = dict.fromkeys(model.observed_states[:2], 0.5)
            raise InputError(f"Give the root's probabilities by state, as in root={example}.")
        return cls("given", model.states, _given_probabilities(root, model, labels or {}))

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """An estimated root has the probability of each state but the first."""
        return shares("root", self.states) if self.kind == "estimated" else ()

    def describe(self) -> str | dict[str, float]:
        """What `Root.of` would need to make this root again."""
        if self.kind != "given":
            return self.kind
        return dict(zip(self.states, np.asarray(self.given).tolist(), strict=True))

    def priors(self, values: Values, process: Process) -> Any:
        """(component, state). FitzJohn's root has none, as it depends on the data."""
        if self.kind != "stationary":
            return self._chosen(values) * np.ones((len(process.weights), 1))
        if process.stationary is not None:
            return process.stationary
        return jax.vmap(stationary_distribution)(jnp.asarray(process.rate_matrices)[:, 0])

    def relabelled(self, values: Values, old_states: tuple[int, ...]) -> dict[str, Any] | None:
        """This root's parameters once states have swapped parts; None if it tells them apart."""
        prior = np.asarray(self._chosen(values))
        moved = prior[list(old_states)]
        if self.kind == "given" and (moved != prior).any():
            return None
        return {parameter.name: moved[i + 1] for i, parameter in enumerate(self.parameters)}

    def _chosen(self, values: Values) -> Any:
        return distribution("root", self.states, values) if self.parameters else self.given


def _given_probabilities(
    by_state: Mapping[Any, float], model: Model, labels: Mapping[str, str]
) -> np.ndarray:
    """An observed state's probability is divided evenly among the hidden states behind it."""
    given = {state_name(state): value for state, value in by_state.items()}
    given = {
        state if state in model.emits else labels.get(state, state): p for state, p in given.items()
    }
    choices = model.emits, model.states, *map(model.looks, range(len(model.traits)))
    names = np.array(next((each for each in choices if set(given) <= set(each)), model.states))
    probabilities = np.zeros(len(names))
    for state, value in given.items():
        if state not in names:
            raise InputError(
                f"The root cannot be {quoted(state)}. It is one of {listing(KINDS)}, or one or "
                f"more of the states {listing(model.observed_states)}"
                + (f", or of {listing(model.states)}." if model.emits != model.states else ".")
            )
        if not isinstance(value, Real) or not 0 <= float(value) <= 1:
            raise InputError(f"The root's probability of {quoted(state)} is {value}, not 0 to 1.")
        probabilities[names == state] = value / np.sum(names == state)
    if abs(probabilities.sum() - 1) > 0.0101:  # Allows for rounding, as in three times 0.33.
        raise InputError(f"The root's probabilities add up to {probabilities.sum():g}, not 1.")
    return probabilities / probabilities.sum()
