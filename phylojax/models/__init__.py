"""Models: from named parameters to a rate matrix over named states. They know no tree."""

from phylojax.models.custom import from_function, from_matrix
from phylojax.models.hidden import covarion, hidden_rates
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
from phylojax.models.parameters import Domain, Parameter, Positive, Probability, Rate, Real
from phylojax.models.strings import parse

__all__ = [
    "Domain",
    "Model",
    "Parameter",
    "Positive",
    "Probability",
    "Rate",
    "Real",
    "all_rates_different",
    "covarion",
    "equal_rates",
    "from_function",
    "from_index",
    "from_matrix",
    "hidden_rates",
    "irreversible",
    "ordered",
    "parse",
    "precursor",
    "symmetric",
]
