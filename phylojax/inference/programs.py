"""Likelihoods with more coordinates than they need, so that one compiled climb serves for more."""

from dataclasses import dataclass, replace

from phylojax.likelihood import Likelihood
from phylojax.likelihood.parts import Binding
from phylojax.models import Parameter
from phylojax.models.counts import count_of_each_state
from phylojax.models.model import Derived, Process
from phylojax.models.parameters import Real, Values

TOLL = "toll at the ceiling"


@dataclass(frozen=True, repr=False)
class Tolled(Derived):
    """Each change away from the ceiling multiplies a history's probability by 1 + toll. At zero
    toll, the derivative of the log-likelihood is thus the expected number of such changes."""

    def process(self, values: Values) -> Process:
        process, counts = self.base.process(values), count_of_each_state(self)
        leaves = (counts == counts.max())[:, None] & (counts < counts.max())
        return process._replace(rate_matrices=process.rate_matrices * (1 + values[TOLL] * leaves))


def most_general(likelihood: Likelihood) -> tuple[Likelihood, int]:
    """The same function in a form that serves for more, and where its own coordinates start there.
    The other coordinates are to be held at zero."""
    models = [binding.model for stack in likelihood.stacks for binding in stack.bindings]
    is_integrated = likelihood.diversifies
    if not is_integrated and any(m.counts and not isinstance(m, Tolled) for m in models):
        return _with_toll(likelihood), 1
    return likelihood.with_any_index() or likelihood, 0


def _with_toll(likelihood: Likelihood) -> Likelihood:
    def tolled(binding: Binding) -> Binding:
        if not binding.model.counts:
            return binding
        return Binding(Tolled.of(binding.model), (*binding.names, (TOLL, TOLL)))

    stacks = (
        replace(each, bindings=tuple(map(tolled, each.bindings))) for each in likelihood.stacks
    )
    general = likelihood.with_stacks(stacks)
    general.parameters = Parameter(TOLL, Real()), *likelihood.parameters
    return general
