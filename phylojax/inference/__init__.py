"""Estimating parameters and comparing models."""

from phylojax.inference.comparison import compare
from phylojax.inference.each import fit_each
from phylojax.inference.fitting import fit, fit_all
from phylojax.inference.result import Fit

__all__ = ["Fit", "compare", "fit", "fit_all", "fit_each"]
