"""Models whose `rate` is the expected number of changes in a unit of branch length."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

from phylojax.data.names import listing
from phylojax.errors import InputError
from phylojax.models import mk as index_models
from phylojax.models.closed_forms import jumps_to_frequencies
from phylojax.models.model import ClosedForm, Model, Process, States, state_names
from phylojax.models.parameters import Parameter, Positive, Values, distribution, shares

BASES = "A", "C", "G", "T"
_RATE = Parameter("rate")


@dataclass(frozen=True, repr=False)
class OneRate(Model):
    chain: Model

    def rates(self, values: Values) -> Any:
        pattern = self.chain.rate_matrix(dict.fromkeys(self.chain.parameter_names, 1.0))
        return values["rate"] * pattern / -pattern.diagonal().mean()

    @property
    def is_symmetric(self) -> bool:
        return self.chain.is_symmetric

    @property
    def closed_form(self) -> ClosedForm | None:
        return self.chain.closed_form


@dataclass(frozen=True, repr=False)
class Reversible(Model):
    exchanges: Model
    """Symmetric rates, which the target's frequency multiplies."""

    def rates(self, values: Values) -> Any:
        return self.rates_at(distribution("freq", self.states, values), values)

    def rates_at(self, frequencies: Any, values: Values) -> Any:
        """With zeros on the diagonal."""
        rates = self.exchanges.rates(values) * frequencies
        return values["rate"] * rates / (frequencies[:, None] * rates).sum()

    def process(self, values: Values) -> Process:
        stationary = distribution("freq", self.states, values)
        return super().process(values)._replace(stationary=stationary[None])

    @property
    def closed_form(self) -> ClosedForm | None:
        return jumps_to_frequencies if self.exchanges.is_symmetric else None


def one_rate(chain: Model) -> Model:
    """The Mk form of any chain, such as Tarasov's Mk-SMM: all its parameters equal, an equal root,
    and one parameter, `rate`, which is the mean over states of the rate of change."""
    chain.require_chain("a one-rate form")
    if not all(parameter.domain == _RATE.domain for parameter in chain.parameters):
        raise InputError(f"{chain.name} has parameters that are not rates, so it has no Mk form.")
    name = f"Mk({chain.name})"
    return OneRate(name, chain.states, chain.emits, (_RATE,), chain, traits=chain.traits)


def lewis_mk(states: States, ordered: bool = False) -> Model:
    """Mk (Lewis 2001): ER, scaled so that `rate` means the same whatever the number of states."""
    return one_rate(equal_steps(states, ordered)).named("Mk")


def equal_steps(states: States, ordered: bool) -> Model:
    return index_models.ordered(states, "ER") if ordered else index_models.equal_rates(states)


def f81(states: States, ordered: bool = False) -> Model:
    """Changes in proportion to the target's frequency, `freq:<state>`; a stationary root."""
    return _reversible("F81", equal_steps(states, ordered).fix({"rate": 1.0}))


def directional(states: States, ordered: bool = False) -> Model:
    """F81 with root frequencies of their own (Klopfstein, Vilhelmsen & Ronquist 2015)."""
    return _reversible("DIRECTIONAL", equal_steps(states, ordered).fix({"rate": 1.0}), "estimated")


def jukes_cantor(states: States = BASES) -> Model:
    """JC: Mk for DNA."""
    return lewis_mk(states).named("JC")


def hky(states: States = BASES) -> Model:
    """F81 in which transitions, A<->G and C<->T, are `kappa` times as fast."""
    names = state_names(states)
    if sorted(name.upper().replace("U", "T") for name in names) != list(BASES):
        raise InputError(f"HKY is for the four bases, but the states are {listing(names)}.")
    is_purine = [name.upper() in "AG" for name in names]
    index = [["kappa" if a == b else "other" for b in is_purine] for a in is_purine]
    return _reversible("HKY", index_models.from_index(index, names).fix({"other": 1.0}))


def gtr(states: States = BASES) -> Model:
    """F81 with an exchange rate for each pair, like "A<->C", relative to that of the last pair."""
    names = state_names(states)
    *_, last = combinations(names, 2)
    return _reversible("GTR", index_models.symmetric(names).fix({"<->".join(last): 1.0}))


def _reversible(name: str, exchanges: Model, root: str = "stationary") -> Model:
    states = exchanges.states
    ratios = (Parameter(ratio, Positive()) for ratio in exchanges.parameter_names)
    parameters = (_RATE, *ratios, *shares("freq", states))
    return Reversible(name, states, states, parameters, exchanges, root=root)
