"""Tips that may have been recorded in the wrong state."""

from dataclasses import dataclass

import numpy as np

from phylojax.arrays import namespace
from phylojax.models.model import Extended, Model, Process
from phylojax.models.parameters import Parameter, Probability, Values


@dataclass(frozen=True, repr=False)
class TipError(Extended):
    def process(self, values: Values) -> Process:
        errors = [values[parameter.name] for parameter in self.added]
        xp, size = namespace(errors), len(self.observed_states)
        error = xp.asarray(errors)[:, None]
        confusion = xp.where(np.eye(size, dtype=bool), 1 - error, error / (size - 1))
        return self.base.process(values)._replace(recorded_as=self.emission @ confusion)

    @property
    def is_symmetric(self) -> bool:
        return len(self.added) == 1 and self.base.is_symmetric


def tip_error(base: Model, by_state: bool = False) -> Model:
    """Each tip is recorded wrongly with the probability `error`, as any other state alike.

    Args:
        by_state: give each true state a probability of its own, `error:<state>`.
    """
    names = [f"error:{state}" for state in base.observed_states] if by_state else ["error"]
    # Past one half, two states would only trade their names.
    errors = (Parameter(name, Probability(highest=0.5), 0.03) for name in names)
    return TipError.adding(base, "ES" if by_state else "E", *errors)
