"""The matrix A(t) in D' = A(t) D, as polynomials over one step of a branch.

Each entry of A is a sum of *parts*. A part is a rate times a *factor*: a state's E(t), or 1. The
last factor is the mean of A's diagonal, which is taken off the diagonal to shorten the series.
"""

import operator
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from phylojax.engine.cladogenesis import SplitJoin
from phylojax.engine.lanes import split, sums, total
from phylojax.engine.loops import accumulate, row, settle, tabulate
from phylojax.engine.varying import Pattern

NUM_COEFFICIENTS = 10
"""Of the polynomials that stand for E."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Generator:
    rates: Array
    """By part, as are the next four. Those past `count` are padding."""
    sources: Any = None
    targets: Any = None
    entries: Any = None
    factors: Any = None
    count: Any = None
    mean_diagonal: Any = None
    """The weight of each other factor in the last."""
    pattern: Any = None

    @property
    def fused(self) -> bool:
        return self.pattern.fused

    def with_mean(self, factors: Array) -> tuple[Array, Array]:
        """All factors; and by lane, the growth that taking the last off the diagonal hides."""
        weighted = lax.stop_gradient(self.mean_diagonal[:, None, None] * factors)
        mean = sums([weighted], (0,))[0]
        growth = jnp.exp(total(mean / np.arange(1, NUM_COEFFICIENTS + 1)[:, None], 0))
        return jnp.concatenate([factors, mean[None]]), growth

    def polynomials(self, factors: Array, room: Array) -> Array:
        """A's entries, as (entry, power, lane)."""

        def part(index: Array) -> Array:
            return row(self.rates, index) * row(flat_factors, row(self.factors, index))

        fused, flat, flat_factors = self.fused, lax.collapse(room, 1), self._flat(factors)
        zeros = tabulate(flat, lambda _: jnp.zeros(flat.shape[1]), self.pattern.count, fused)
        return accumulate(zeros, part, self.entries, self.count, fused).reshape(room.shape)

    def pull_back(
        self, factors: Array, d_polynomials: Array, d_rates: Array
    ) -> tuple[Array, Array]:
        """The reverse of `polynomials`: derivatives for the factors, and `d_rates` (part, lane)
        with those for the rates added."""

        def d_factor(part: Array) -> Array:
            return row(self.rates, part) * row(d_flat, row(self.entries, part))

        def d_rate(part: Array) -> Array:
            d_part = row(d_polynomials, row(self.entries, part))
            return total(d_part * row(factors, row(self.factors, part)), 0)[0]

        fused, parts = self.fused, lax.iota(np.int32, len(self.rates))
        zeros, d_flat = lax.collapse(jnp.zeros_like(factors), 1), self._flat(d_polynomials)
        d_factors = accumulate(zeros, d_factor, self.factors, self.count, fused)
        d_rates = accumulate(d_rates, d_rate, parts, self.count, fused)
        return d_factors.reshape(factors.shape), d_rates

    def _flat(self, polynomials: Array) -> Array:
        """XLA vectorises one long loop, but not two short ones."""
        return settle(lax.collapse(polynomials, 1), self.fused)

    def room(self, num_lanes: int) -> Array:
        return jnp.zeros((len(self.pattern.sources), NUM_COEFFICIENTS, num_lanes))


def build_generator(
    constant_part: Array, changes: Array, speciation: SplitJoin, fused: bool
) -> Generator:
    """`constant_part` is A where E is zero. Like parts are merged, and so are like entries, since
    the time goes in loops over them."""
    size, (parents, lefts, rights) = len(constant_part), speciation.events
    one, mean, diagonal = size, size + 1, np.arange(size) * (size + 1)
    # An entry's key is its index in the flattened matrix.
    constant = jnp.concatenate([diagonal, changes[0] * size + changes[1]])
    keys = jnp.concatenate([parents * size + lefts, parents * size + rights, diagonal, constant])
    factors = jnp.concatenate([rights, lefts, np.full(size, mean), np.full(len(constant), one)])
    parts, places, count = _distinct(keys * (size + 2) + factors, size * size * (size + 2))
    keys, factors = jnp.divmod(parts, size + 2)
    used, entries, num_entries = _number(keys, size * size)

    weights = jnp.concatenate([speciation.weights, speciation.weights, np.full(size, -1.0)])
    merged = jax.ops.segment_sum(weights, places[: len(weights)], len(parts))
    is_part = np.arange(len(parts)) < count
    merged = jnp.where(is_part & (factors == one), constant_part.ravel()[keys], merged)
    on_diagonal = jnp.where(keys % (size + 1) == 0, lax.stop_gradient(merged), 0)
    mean_diagonal = jax.ops.segment_sum(on_diagonal, factors, size + 1) / size
    pattern = Pattern(*jnp.divmod(used, size), num_entries, fused)
    return Generator(
        merged, *jnp.divmod(keys, size), entries, factors, count, mean_diagonal, pattern
    )


def _distinct(keys: Array, most: int) -> tuple[Array, Array, Array]:
    """`_number`, for keys in any order."""
    ordered, order = lax.sort_key_val(keys.astype(np.int32), lax.iota(np.int32, len(keys)))
    distinct, places, count = _number(ordered, most)
    return distinct, jnp.zeros_like(places).at[order].set(places), count


def _number(ordered: Array, most: int) -> tuple[Array, Array, Array]:
    """The distinct keys, padded with the last; each key's place among them; and their number."""
    places = jnp.cumsum(jnp.diff(ordered, prepend=ordered[0]) > 0, dtype=np.int32)
    distinct = jnp.full(min(len(ordered), most), ordered[-1]).at[places].set(ordered)
    return distinct, places, places[-1] + 1


def factors_over_step(in_cells: Array, place: Array, fused: bool) -> Array:
    """(factor, power, lane): each E, and then 1, as polynomials over a step, times its length.

    `in_cells` is (lane, state, power). `place` holds where in its cell each step starts and how
    much of the cell it takes, both as fractions, and its length.
    """
    one = np.broadcast_to(np.eye(NUM_COEFFICIENTS, 1), (1, NUM_COEFFICIENTS, len(in_cells)))
    factors = jnp.concatenate([in_cells.transpose(1, 2, 0), one])
    return _change_variable(factors, _substitution(place), fused)


def pull_back_factors(d_factors: Array, place: Array, fused: bool) -> Array:
    """The reverse of `factors_over_step`, given derivatives for the factors that are an E."""
    matrices = settle(_substitution(place).swapaxes(0, 1), fused)
    return settle(_change_variable(d_factors, matrices, fused).transpose(2, 0, 1), fused)


def _substitution(place: Array) -> Array:
    """(old power, new power, lane): the coefficients of length (start + share x)^old."""
    start, share, length = place

    def add_power(coefficients: Array, _: None) -> tuple[Array, Array]:
        raised = jnp.pad(coefficients[:-1], ((1, 0), (0, 0)))
        return start * coefficients + share * raised, coefficients

    return lax.scan(add_power, np.eye(NUM_COEFFICIENTS, 1) * length, length=NUM_COEFFICIENTS)[1]


def _change_variable(polynomials: Array, matrices: Array, fused: bool) -> Array:
    polynomials = settle(polynomials, fused)

    def change(index: Array) -> Array:
        return sum(map(operator.mul, split(row(polynomials, index)), matrices))

    return tabulate(jnp.zeros_like(polynomials), change, len(polynomials), fused)
