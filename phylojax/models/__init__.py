"""Models: from named parameters to a rate matrix over named states. They know no tree."""

from phylojax.models.chromosomes import chromosomes
from phylojax.models.conditioning import conditioned
from phylojax.models.custom import from_function, from_matrix
from phylojax.models.dollo import stochastic_dollo
from phylojax.models.hidden import covarion, hidden_rates
from phylojax.models.lumping import lump
from phylojax.models.mk import (
    all_rates_different,
    equal_rates,
    from_index,
    irreversible,
    ordered,
    precursor,
    symmetric,
)
from phylojax.models.model import Model
from phylojax.models.normalised import directional, f81, gtr, hky, jukes_cantor, lewis_mk, one_rate
from phylojax.models.parameters import Domain, Integer, Parameter, Positive, Probability, Rate, Real
from phylojax.models.recording import tip_error
from phylojax.models.regimes import clade_regimes, epoch_regimes
from phylojax.models.speciation import cladogenetic, diversification
from phylojax.models.strings import parse
from phylojax.models.structured import (
    correlated,
    embedded,
    inapplicable_unless,
    independent,
    switch_on,
    synchronous,
    trait,
)
from phylojax.models.variation import (
    beta_frequencies,
    gamma_rates,
    invariant_sites,
    lognormal_rates,
    mixture,
    with_multiplier,
)

__all__ = [
    "Domain",
    "Integer",
    "Model",
    "Parameter",
    "Positive",
    "Probability",
    "Rate",
    "Real",
    "all_rates_different",
    "beta_frequencies",
    "chromosomes",
    "clade_regimes",
    "cladogenetic",
    "conditioned",
    "correlated",
    "covarion",
    "directional",
    "diversification",
    "embedded",
    "epoch_regimes",
    "equal_rates",
    "f81",
    "from_function",
    "from_index",
    "from_matrix",
    "gamma_rates",
    "gtr",
    "hidden_rates",
    "hky",
    "inapplicable_unless",
    "independent",
    "invariant_sites",
    "irreversible",
    "jukes_cantor",
    "lewis_mk",
    "lognormal_rates",
    "lump",
    "mixture",
    "one_rate",
    "ordered",
    "parse",
    "precursor",
    "stochastic_dollo",
    "switch_on",
    "symmetric",
    "synchronous",
    "tip_error",
    "trait",
    "with_multiplier",
]
