"""Vectors with a separate binary exponent, so that pruning neither underflows nor rounds."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from phylojax.engine.lanes import largest

_BIAS, _FRACTION_BITS = 1023, 52
_FAR_BELOW = -1e300


class Scaled(NamedTuple):
    """`mantissa * 2**exponent`, states first. The exponent is shared, or one for each state.

    Exponents are piecewise constant, so every derivative is that of the mantissa.
    """

    mantissa: Array
    exponent: Array

    @property
    def per_state(self) -> bool:
        return len(self.exponent) > 1

    def normalised(self) -> "Scaled":
        """The same numbers, with mantissas of about 1."""
        return self.rescaled(self.normaliser())

    def normaliser(self) -> Array:
        """The powers of two that bring the mantissas to about 1."""
        size = lax.stop_gradient(self.mantissa)
        if not self.per_state:
            size = largest(size, 0)
        return power_of_two(jnp.where(size > 0, -_binary_exponent(size), 0))

    def rescaled(self, factor: Array) -> "Scaled":
        """The same numbers, with their mantissas multiplied by powers of two."""
        return Scaled(self.mantissa * factor, self.exponent - _binary_exponent(factor))

    def log_sum(self, weights: Array) -> Array:
        """The log of the weighted sum over states."""
        shared = self._shared(weights > 0)
        return jnp.log((weights * shared.mantissa).sum(0)) + shared.exponent[0] * np.log(2)

    def proportions(self) -> Array:
        """Each state's share of the sum."""
        terms = self._shared(np.True_).mantissa
        return terms / terms.sum(0)

    def aligned(self, wanted: ArrayLike) -> tuple[Array, Array]:
        """For sums over the states that each row of the mask `wanted` picks: the factor by which
        each mantissa enters each sum, and the sums' exponents."""
        live = (self.mantissa[None] > 0) & wanted
        exponent = largest(jnp.where(live, self.exponent[None], _FAR_BELOW), 1)
        exponent = jnp.where(exponent > _FAR_BELOW, exponent, largest(self.exponent, 0))
        # Only terms that are zero can exceed their sum; the cap keeps their derivatives finite.
        gap = jnp.clip(self.exponent[None] - exponent, -_BIAS, 256)
        return power_of_two(gap.astype(np.int32)), exponent[:, 0]

    def _shared(self, wanted: ArrayLike) -> "Scaled":
        """With one exponent, which suits the wanted states."""
        if not self.per_state:
            return self
        factors, exponent = self.aligned(wanted)
        return Scaled(factors[0] * self.mantissa, exponent)


def power_of_two(exponent: Array) -> Array:
    """Exact, and much cheaper than `ldexp`. The lowest exponent, -1023, gives zero."""
    bits = (exponent + _BIAS).astype(np.int64) << _FRACTION_BITS
    return lax.bitcast_convert_type(bits, np.float64)


def _binary_exponent(positive: Array) -> Array:
    bits = lax.bitcast_convert_type(positive, np.int64) >> _FRACTION_BITS
    return bits.astype(np.int32) - _BIAS
