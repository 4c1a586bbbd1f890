"""Pruning on arrays: branch transitions, schedules and the two sweeps. Knows no names."""

from .crossing import Crossing, markov_crossing, transition_matrices
from .layout import Layout, ScheduleName, choose_layout
from .scaling import Scaled
from .schedule import Schedule, build_schedule, collapse_zero_branches, round_up
from .sweep import Join, Problem, ProductJoin, marginals, prune

__all__ = [
    "Crossing",
    "Join",
    "Layout",
    "Problem",
    "ProductJoin",
    "Scaled",
    "Schedule",
    "ScheduleName",
    "build_schedule",
    "choose_layout",
    "marginals",
    "markov_crossing",
    "collapse_zero_branches",
    "prune",
    "round_up",
    "transition_matrices",
]
