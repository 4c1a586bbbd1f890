"""What a fit assumed, in plain sentences."""

from collections.abc import Iterator
from itertools import compress

from phylojax.data.names import listing, quoted
from phylojax.likelihood import Likelihood
from phylojax.likelihood.lengths import LENGTHS
from phylojax.models import Model
from phylojax.models.counts import count_of_each_state
from phylojax.models.parameters import Length, Values


def assumptions(likelihood: Likelihood, parameters: Values) -> Iterator[str]:
    source = likelihood.source
    yield from dict.fromkeys(note for part in source.parts for note in _of_model(part.model))
    if source.left_out:
        yield source.left_out
    if likelihood.diversifies and not source.arguments.sampling:
        yield "The tree is taken to hold every living species. If not, give the sampling fraction."
    if likelihood.fixed:
        held = (f"{quoted(name)} = {value:g}" for name, value in likelihood.fixed.items())
        yield f"Held fixed: {', '.join(held)}."
    if likelihood.has_free_lengths:
        is_endless = parameters[LENGTHS] > Length().knees(likelihood.scale)[1]
        if names := list(compress(likelihood.tree.node_names, is_endless)):
            yield f"The data set no limit to the branches above {listing(names)}."


def _of_model(model: Model) -> Iterator[str]:
    if model.conditioning:
        yield f"Conditioned on characters that {model.conditioning}, in their own states."
    if model.counts:
        counts = count_of_each_state(model)
        yield f"Counts run from {counts.min()} to {counts.max()}."
    if model.lineages and model.lineages.diversifies:
        yield f"{'C' if model.lineages.survival else 'Not c'}onditioned on survival."
