"""The order in which a tree is pruned, as arrays whose shapes depend on its size bucket alone.

Polytomies are resolved with branches of length zero, so that every internal node is a *fork* with
two sides; the second is empty under a one-child node. Forks are numbered from the deepest to the
root, with a window of padding at each end. A step visits a window of consecutive forks, and
advances past those that were ready. If the window is one fork wide, they are numbered depth first.

The upward pass keeps a *row* for each node: one of ones for empty sides, the tips, then the forks.
The downward pass keeps a *slot* for each side of each fork.
"""

from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from phylojax.arrays import namespace
from phylojax.engine.layout import Layout


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Schedule:
    children: Any
    """(side, fork): the child's row."""
    is_split: Any
    """By fork: true at the tree's own nodes with two or more children, never at added ones."""
    up_stop: Any
    """By fork: an upward step from here may run up to, but not include, that fork."""
    down_stop: Any
    """By fork: a downward step from here may run down to that fork."""
    level: Any
    """By fork, in a serial layout: its place on a stack of the vectors that await their parents."""
    node: Any
    """By row: the tree's node; -1 for padding and for forks that resolve polytomies."""
    slot: Any
    """By row: its slot. The root has the last."""
    root: Any
    """The root's row."""
    layout: Layout = field(metadata={"static": True})

    @property
    def num_forks(self) -> int:
        return len(self.is_split)

    @property
    def first_fork(self) -> int:
        """The row of fork 0, and so the number of rows for tips."""
        return len(self.node) - self.num_forks

    @property
    def stack_size(self) -> int:
        """Enough for any tree, because the larger of two subtrees is visited first."""
        return self.num_forks.bit_length()

    def by_branch(self, per_node: ArrayLike) -> Array:
        """Values in the tree's node order, as (side, fork). Added branches get zero."""
        return _select(per_node, self.node[self.children])

    def by_tip(self, per_node: ArrayLike) -> Array:
        """Values in the tree's node order, moved to the rows for tips. Spare rows get zero."""
        return _select(per_node, self.node[: self.first_fork])


def round_up(count: int, smallest: int = 1) -> int:
    """The size bucket of a count: the next power of two."""
    return max(smallest, 1 << (count - 1).bit_length())


def build_schedule(parent: np.ndarray, lengths: np.ndarray, layout: Layout) -> Schedule:
    """Schedule the tree in which `parent` is -1 at the root. The result holds NumPy arrays."""
    num_nodes, width = len(parent), layout.width
    parent = _resolve_polytomies(parent)
    branches = np.flatnonzero(parent >= 0)
    forks = _order_forks(parent, np.pad(lengths, (0, len(parent) - num_nodes)))
    level = np.zeros(len(forks), np.int32)
    if layout.is_serial:
        forks, level = _depth_first(parent, forks)
    bucket = round_up(max(len(forks), len(parent) - len(forks)), layout.min_tips)
    first_fork, num_forks = 1 + bucket, bucket + 2 * width

    number = np.full(len(parent), -1)
    number[forks] = np.arange(width, width + len(forks))
    above = number[parent[branches]]
    first_child = np.zeros(num_forks, np.int64)
    first_child[above] = branches
    side = (first_child[above] != branches).astype(np.int64)

    # Tips lie in the order of their visits, so that reading them stays in the cache.
    tips = np.flatnonzero(number < 0)
    row = first_fork + number
    row[tips[np.argsort(number[parent[tips]], kind="stable")]] = np.arange(1, 1 + len(tips))

    children = np.zeros((2, num_forks), np.int32)
    children[side, above] = row[branches]
    node = np.full(first_fork + num_forks, -1, np.int32)
    node[row[:num_nodes]] = np.arange(num_nodes)
    slot = np.full(len(node), 2 * num_forks - 1, np.int32)
    slot[row[branches]] = side * num_forks + above
    return Schedule(
        children=children,
        is_split=(node[first_fork:] >= 0) & (children[1] > 0),
        up_stop=np.minimum.accumulate((slot[first_fork:] % num_forks)[::-1])[::-1].copy(),
        down_stop=np.maximum.accumulate(np.maximum(children.max(0) + 1 - first_fork, width)),
        level=np.pad(level, (width, num_forks - width - len(forks))),
        node=node,
        slot=slot,
        root=np.int32(row[parent.argmin()]),
        layout=layout,
    )


def collapse_zero_branches(parent: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """For each node, the highest node at no distance from it."""
    return _climb(parent, (parent >= 0) & (lengths == 0))[0]


def _resolve_polytomies(parent: np.ndarray) -> np.ndarray:
    """Pair up the children of crowded nodes, under added nodes, until none has more than two."""
    parent = parent.astype(np.int64)
    while True:
        num_children = np.bincount(parent + 1, minlength=len(parent) + 1)[parent + 1]
        crowded = np.flatnonzero(num_children > 2)
        if not len(crowded):
            return parent
        crowded = crowded[np.argsort(parent[crowded], kind="stable")]
        rank = np.arange(len(crowded)) - np.searchsorted(parent[crowded], parent[crowded])
        second = np.flatnonzero(rank % 2 == 1)
        added = np.arange(len(parent), len(parent) + len(second))
        parent = np.concatenate([parent, parent[crowded[second]]])
        parent[crowded[second]] = parent[crowded[second - 1]] = added


def _climb(parent: np.ndarray, may_climb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each node's climb ends, and in how many steps; by doubling, so ladders are quick."""
    end = np.where(may_climb, parent, np.arange(len(parent)))
    steps = may_climb.astype(np.int64)
    while (further := steps[end]).any():
        steps, end = steps + further, end[end]
    return end, steps


def _order_forks(parent: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Internal nodes, deepest first. A window costs as much as its longest branch, so within one
    depth like lengths go together."""
    has_parent = parent >= 0
    longest = np.full(len(parent), -1.0)
    np.maximum.at(longest, parent[has_parent], lengths[has_parent])
    forks = np.flatnonzero(longest >= 0)
    magnitude = np.frexp(longest[forks] + 1e-300)[1]
    depth = _climb(parent, has_parent)[1][forks]
    return forks[np.argsort(magnitude - 4096 * depth, kind="stable")]


def _depth_first(parent: np.ndarray, deepest_first: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The forks in postorder, larger subtrees first, and their levels on the stack."""
    parents, size = parent.tolist(), [1] * len(parent)
    forks_below: list[list[int]] = [[] for _ in parents]
    for fork in deepest_first[:-1].tolist():
        size[parents[fork]] += size[fork]
        forks_below[parents[fork]].append(fork)
    visits, waiting = [], deepest_first[-1:].tolist()
    while waiting:
        fork = waiting.pop()
        visits.append((fork, len(waiting)))
        waiting += sorted(forks_below[fork], key=size.__getitem__, reverse=True)
    forks, levels = np.array(visits[::-1], np.int32).reshape(-1, 2).T
    return forks, levels


def _select(per_node: ArrayLike, nodes: Array) -> Array:
    xp = namespace(per_node, nodes)
    values = xp.asarray(per_node)[nodes]
    is_node = (nodes >= 0).reshape(nodes.shape + (1,) * (values.ndim - nodes.ndim))
    return xp.where(is_node, values, 0)
