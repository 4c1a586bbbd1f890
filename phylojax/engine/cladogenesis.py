"""Joining two children at a split where the daughters may differ from their parent."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from phylojax.engine.loops import take
from phylojax.engine.scaling import Scaled, power_of_two


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SplitJoin:
    """A weighted sum over the events that a split may bring."""

    events: Any
    """(3, event): the states of the parent, the left daughter and the right. Repeats add."""
    weights: Any
    """By event. They are used as they are, without being normalised."""

    def __call__(self, left: Scaled, right: Scaled, is_split: Array) -> Scaled:
        plain = Scaled(left.mantissa * right.mantissa, left.exponent + right.exponent)
        if left.per_state:
            split = self._combine_per_state(left, right)
        else:
            split = Scaled(self.combine(left.mantissa, right.mantissa), plain.exponent)
        return jax.tree.map(lambda a, b: jnp.where(is_split[:, None], a, b), split, plain)

    def combine(self, left: Array, right: Array) -> Array:
        """The sum over j and k of w_ijk left_j right_k. States are the first axis."""
        return self.by_parent(self._terms(left, right), len(left))

    def by_parent(self, by_event: Array, num_states: int) -> Array:
        """Sums over the events of each parent state."""
        return jax.ops.segment_sum(by_event, self.events[0], num_states, mode="promise_in_bounds")

    def _terms(self, left: Array, right: Array) -> Array:
        weights = jnp.expand_dims(self.weights, range(1, left.ndim))
        return weights * take(left, self.events[1]) * take(right, self.events[2])

    def _combine_per_state(self, left: Scaled, right: Scaled) -> Scaled:
        """Each parent state takes the exponent of its largest term."""
        num_states, (parents, lefts, rights) = len(left.mantissa), self.events
        left, right = left.normalised(), right.normalised()
        terms = self._terms(left.mantissa, right.mantissa)
        exponents = lax.stop_gradient(take(left.exponent, lefts) + take(right.exponent, rights))
        live, any_term = (
            jax.ops.segment_max(candidates, parents, num_states)
            for candidates in (jnp.where(terms > 0, exponents, -jnp.inf), exponents)
        )
        exponent = jnp.where(live > -jnp.inf, live, jnp.where(any_term > -jnp.inf, any_term, 0))
        # Only terms that are zero can exceed their sum; the cap keeps their derivatives finite.
        gap = jnp.clip(exponents - take(exponent, parents), -1023, 256).astype(np.int32)
        return Scaled(self.by_parent(terms * power_of_two(gap), num_states), exponent)
