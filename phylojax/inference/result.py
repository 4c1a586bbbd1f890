"""A fitted model, and the questions that it answers."""

from dataclasses import dataclass, field
from html import escape
from typing import TYPE_CHECKING, Literal

import numpy as np

from phylojax import history
from phylojax.data import Characters
from phylojax.data.names import counted, listing, note
from phylojax.errors import InputError
from phylojax.inference.intervals import Interval, Method, Surface, describe_bound
from phylojax.inference.search import CLOSE
from phylojax.likelihood import Likelihood
from phylojax.tables import columns_of, format_text, to_frame

if TYPE_CHECKING:
    import pandas as pd

Status = Literal["converged", "at_bound", "not_converged", "failed"]


@dataclass(frozen=True, repr=False, eq=False)
class Fit:
    """A maximum-likelihood fit.

    Attributes:
        parameters: the estimates, by name. Hidden classes run from slow to fast.
        status: "converged"; "at_bound" if it converged with a parameter on a limit; "not_converged"
            if the best climb did not end on a maximum; "failed" if no start had any likelihood.
        failure: for a failed fit, why.
        num_starts_at_best: how many of the starts ended within 0.01 of the best.
    """

    likelihood: Likelihood
    parameters: dict[str, float]
    log_likelihood: float
    status: Status
    num_starts: int
    num_starts_at_best: int
    num_evaluations: int
    failure: str | None = None
    _surface: Surface | None = field(default=None)

    def __repr__(self) -> str:
        heading = (
            f"{self.model} with the {self.likelihood.root.kind} root: {self.status}\n"
            f"log-likelihood {self.log_likelihood:.4f}, AIC {self.aic:.2f}, AICc {self.aicc:.2f}; "
            f"{self.num_starts_at_best} of {counted(self.num_starts, 'start')} reached it"
        )
        table = {"parameter": list(self.parameters), "estimate": list(self.parameters.values())}
        return "\n".join([heading, *([format_text(table)] if self.parameters else []), *self.notes])

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"

    @property
    def model(self) -> str:
        return self.likelihood.model.name

    @property
    def num_parameters(self) -> int:
        return len(self.likelihood.parameters)

    @property
    def aic(self) -> float:
        return 2 * self.num_parameters - 2 * self.log_likelihood

    @property
    def aicc(self) -> float:
        """With the number of tips as the sample size; infinite if there are too few."""
        count, spare = self.num_parameters, self.likelihood.tree.num_tips - self.num_parameters - 1
        return self.aic + 2 * count * (count + 1) / spare if spare > 0 else np.inf

    @property
    def bic(self) -> float:
        penalty = self.num_parameters * float(np.log(self.likelihood.tree.num_tips))
        return penalty - 2 * self.log_likelihood

    @property
    def at_bound(self) -> dict[str, str]:
        """The parameters whose best value is a limit, each with "zero", "unbounded" or the like."""
        limits = self._surface.optimum.at_bound if self._surface else {}
        return {name: describe_bound(limit) for name, limit in limits.items()}

    @property
    def unidentifiable(self) -> tuple[str, ...]:
        """The parameters that can change, alone or together, without changing the likelihood."""
        return self._surface.unidentifiable if self._surface else ()

    @property
    def notes(self) -> list[str]:
        """What a reader of this fit should know, in plain sentences."""
        if self.failure:
            return [self.failure]
        notes = []
        if self.status == "not_converged":
            notes.append("The best climb did not end on a maximum, so the estimates may be wrong.")
        if self.num_starts_at_best == 1 < self.num_starts:
            notes.append("Only one start reached this optimum. A thorough fit may find a better.")
        if self._surface and self._surface.others:
            gap = self.log_likelihood - self._surface.others[0].value
            if gap < CLOSE:
                notes.append(f"Other values fit almost as well, within {gap:.2f} log units.")
        for bound in dict.fromkeys(self.at_bound.values()):
            names = [name for name, its in self.at_bound.items() if its == bound]
            caveat = " The data set no upper limit, so the size shown means nothing."
            notes.append(f"{_subject(names)} {bound}.{caveat if bound == 'unbounded' else ''}")
        if self.unidentifiable:
            notes.append(
                f"{_subject(self.unidentifiable)} not identifiable: very different values fit "
                "the data as well."
            )
        return notes

    def intervals(self, level: float = 0.95, method: Method = "auto") -> "pd.DataFrame":
        """Estimates with confidence intervals, a row for each parameter.

        Args:
            method: "hessian" is quick and normal on the log scale; "profile" follows the
                likelihood, so it also suits rates that are zero, unbounded or poorly known; "auto"
                uses the Hessian only where it can be trusted.
        """
        return to_frame(columns_of(self.interval_rows(level, method), Interval._fields))

    def interval_rows(self, level: float = 0.95, method: Method = "auto") -> list[Interval]:
        """As `intervals`, without pandas."""
        return self._succeeded().intervals(level, method)

    def rate_matrix(self) -> "pd.DataFrame":
        """The fitted Q, from the row's state to the column's."""
        self._succeeded()
        model = self.likelihood.model
        rates = np.asarray(model.rate_matrix(self.parameters))
        return to_frame({"from": model.states}).assign(
            **dict(zip(model.states, rates.T, strict=True))
        )

    def ancestral_states(self, *, hidden: bool = False, all_tips: bool = False) -> "pd.DataFrame":
        """Marginal probabilities at the nodes and unknown tips; see `phylojax.ancestral_states`."""
        self._succeeded()
        return history.ancestral_states(
            self.likelihood, self.parameters, hidden=hidden, all_tips=all_tips
        )

    def simulate(self, num_characters: int = 1, *, seed: int | None = None) -> Characters:
        """New characters from the fitted model, on the fitted tree."""
        self._succeeded()
        if self.likelihood.root.kind == "fitzjohn":
            note("FitzJohn's root is no distribution, so this starts from its fitted weights.")
        model, weights = self.likelihood.model, self.likelihood.root_weights(self.parameters)
        return history.simulate(
            self.likelihood.tree,
            model,
            {name: self.parameters[name] for name in model.parameter_names},
            num_characters,
            root=dict(zip(model.states, weights.mean(1), strict=True)),
            seed=seed,
        )

    def _succeeded(self) -> Surface:
        if self._surface is None:
            raise InputError(f"The fit of {self.model} failed. {self.failure}")
        return self._surface


def _subject(names: list[str] | tuple[str, ...]) -> str:
    return f"{listing(names)} {'is' if len(names) == 1 else 'are'}"
