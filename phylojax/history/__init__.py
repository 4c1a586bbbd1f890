"""What happened along the tree: reconstructed and simulated states."""

from phylojax.history.ancestral import ancestral_states
from phylojax.history.simulation import simulate

__all__ = ["ancestral_states", "simulate"]
