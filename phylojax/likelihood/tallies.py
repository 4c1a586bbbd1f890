"""The probability that a character is recordable, without ever subtracting from 1.

On a short tree nearly every character is constant, so 1 - P(constant) would keep no digits. Here
the patterns below a node are sorted into classes, such as "all alike so far", and pruning carries a
probability for each class and state. A join says which class two daughters' classes make together.
The last class is the recordable one.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from phylojax.engine import Join, Scaled
from phylojax.errors import InputError
from phylojax.likelihood.root import Root
from phylojax.models import Model

MAX_INFORMATIVE_STATES = 8
"""Unless the states are interchangeable, the work grows fivefold with each."""


class Tally(NamedTuple):
    """The probability is a sum over alternatives, times a factor."""

    join: Join
    unscored: np.ndarray
    """(class, observed state): a tip's weights."""
    first: np.ndarray
    """(alternative, class, observed state): those of the first scored tip."""
    others: np.ndarray
    factor: float = 1.0
    is_lumped: bool = False
    """Whether it has two states only: the model's first, and all the others together."""

    @property
    def shape(self) -> Any:
        """Tallies of one shape can share a sweep, with their tables padded."""
        if isinstance(self.join, ExceptionJoin):
            return self.join, self.is_lumped, len(self.first) > 1
        return id(self.join)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ExceptionJoin:
    """Two classes: every tip is of the barred kind, or there is an exception."""

    inner: Join

    def __call__(self, left: Scaled, right: Scaled, is_split: Array) -> Scaled:
        def joined(a: Array, b: Array) -> Array:
            return self.inner(
                Scaled(a, left.exponent), Scaled(b, right.exponent), is_split
            ).mantissa

        (all_left, some_left), (all_right, some_right) = (
            jnp.split(s.mantissa, 2) for s in (left, right)
        )
        some = joined(some_left, all_right + some_right) + joined(all_left, some_right)
        mantissa = jnp.concatenate([joined(all_left, all_right), some])
        return Scaled(mantissa, left.exponent + right.exponent)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TableJoin:
    """Any bilinear rule. Most pairs give the last class, so only the others are listed."""

    pairs: Any
    """(3, term): the left class, the right class and the class that they make."""
    weights: Any
    to_last: Any
    """(left class, right class)."""
    collapse: Any = None
    """If given, the rule works on these sums of the rows, and `expand` spreads them out again."""
    expand: Any = None
    num_classes: int = field(default=0, metadata={"static": True})

    def __call__(self, left: Scaled, right: Scaled, is_split: Array) -> Scaled:
        shape = left.mantissa.shape
        a, b = (side.mantissa.reshape(shape[0], -1) for side in (left, right))
        if self.collapse is not None:
            a, b = self.collapse @ a, self.collapse @ b
        a, b = a.reshape(self.num_classes, -1), b.reshape(self.num_classes, -1)
        terms = self.weights[:, None] * a[self.pairs[0]] * b[self.pairs[1]]
        listed = jax.ops.segment_sum(terms, self.pairs[2], self.num_classes - 1)
        joined = jnp.vstack([listed, (a * (self.to_last @ b)).sum(0)])
        joined = joined if self.expand is None else self.expand @ joined
        return Scaled(joined.reshape(shape), left.exponent + right.exponent)


def tally_for(model: Model, root: Root) -> Tally:
    assert model.conditioning
    size = len(model.observed_states)
    is_symmetric = model.is_symmetric and root.kind in ("equal", "stationary")
    if model.conditioning.kind == "informative":
        if is_symmetric:
            return _informative_by_symmetry(size)
        if size > MAX_INFORMATIVE_STATES:
            raise InputError(
                f"Parsimony-informative conditioning is for up to {MAX_INFORMATIVE_STATES} states, "
                f"unless they are interchangeable, as in unordered Mk. There are {size}."
            )
        return _informative(size)

    join, unscored = ExceptionJoin(model.join), np.outer([1, 0], np.ones(size))
    if model.conditioning.kind != "variable":
        barred = np.array(model.conditioning.barred, dtype=float)
        tip = np.array([[barred, 1 - barred]])
        return Tally(join, unscored, tip, tip)
    # A character varies if its first tip has some state, and there is an exception to that.
    states = np.eye(2)[:1] if is_symmetric else np.eye(size)
    first, others = np.stack([states, 0 * states], 1), np.stack([states, 1 - states], 1)
    return Tally(
        join, unscored[:, : len(states.T)], first, others, size / len(states), is_symmetric
    )


@cache
def _informative(size: int) -> Tally:
    """A class for each set of states seen once, with at most one other state seen more often."""
    classes = [
        (once, often)
        for often in (0, *(1 << state for state in range(size)))
        for once in range(1 << size)
        if not once & often
    ]
    (once, often), last = np.transpose(classes), len(classes)
    repeats = often[:, None] | often | (once[:, None] & once)
    singles = (once[:, None] | once) & ~repeats
    number = np.full((1 << size, 1 << size), last)
    number[once, often] = range(last)
    made = np.pad(number[singles, repeats], (0, 1), constant_values=last)
    left, right = np.nonzero(made < last)
    pairs = np.stack([left, right, made[left, right]])
    join = TableJoin(pairs, np.ones(len(left)), (made == last) * 1.0, num_classes=last + 1)
    tip = np.eye(last + 1)[:, number[1 << np.arange(size), 0]][None]
    return Tally(join, np.outer(np.eye(last + 1)[0], np.ones(size)), tip, tip)


@cache
def _informative_by_symmetry(size: int) -> Tally:
    """A class for each number of states seen once, with or without one seen more often.

    Each class is carried as one example, in which the repeated state is the first and the single
    ones come next. At a join, all that matters of the node's state is how often it has been seen.
    """
    classes = [(often, once) for often in (0, 1) for once in range(size - often + 1)]
    times_seen = [[2] * often + [1] * once + [0] * (size - often - once) for often, once in classes]
    rows = [(*each, seen) for each, row in zip(classes, times_seen, strict=True) for seen in row]
    number = {kind: index for index, kind in enumerate(dict.fromkeys(rows))}
    last = len(number)
    members = np.eye(last + 1)[[*map(number.__getitem__, rows), *[last] * size]]

    terms, to_last = [], np.ones((last + 1, last + 1))
    for (left, a), (right, b) in product(number.items(), repeat=2):
        seen, chances = (
            min(left[2] + right[2], 2),
            _overlaps(size - 1, _others(left), _others(right)),
        )
        to_last[a, b] = 0
        for (often, once), chance in chances.items():
            made = often + (seen == 2), once + (seen == 1), seen
            if made[0] < 2:
                terms.append((a, b, number[made], chance))
            else:
                to_last[a, b] += chance
    *pairs, weights = zip(*terms, strict=True)
    collapse, expand = members.T / size, members * size / members.sum(0)
    join = TableJoin(np.array(pairs), np.array(weights), to_last, collapse, expand, last + 1)
    unscored, tip = np.zeros((2, len(classes) + 1, size))
    unscored[0], tip[1, 0] = 1, size
    return Tally(join, unscored, tip[None], tip[None])


def _others(kind: tuple[int, int, int]) -> tuple[int, int]:
    """The numbers of repeated and of single states, apart from the node's own."""
    often, once, seen = kind
    return often - (seen == 2), once - (seen == 1)


@cache
def _overlaps(size: int, left: tuple[int, int], right: tuple[int, int]) -> dict[tuple, float]:
    """The chance of each number of repeated and of single states, when two sides have drawn such
    states at random. Two or more repeated ones are all alike."""
    (often, once), chances = left, defaultdict[tuple, float](float)
    room = [often, once, size - often - once]
    # The right side's repeated state, if any, is the left's repeated one, a single one or new.
    for place in range(3) if right[0] else [-1]:
        chance = room[place] / size if right[0] else 1.0
        free = [count - (index == place) for index, count in enumerate(room)]
        for on_often, on_once in product((0, 1), range(right[1] + 1)) if chance else ():
            if (new := right[1] - on_often - on_once) >= 0:
                ways = math.prod(map(math.comb, free, (on_often, on_once, new)))
                repeats = often + (place > 0) + on_once
                made = (repeats, free[1] - on_once + new) if repeats < 2 else (2, 0)
                chances[made] += chance * ways / math.comb(sum(free), right[1])
    return {made: chance for made, chance in chances.items() if chance}
