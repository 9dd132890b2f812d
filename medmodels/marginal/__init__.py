"""Models for a population's mean: linear, generalised linear, and estimating equations."""

from medmodels.marginal.criteria import qic
from medmodels.marginal.feasible import correlation_range
from medmodels.marginal.gee_fit import gee
from medmodels.marginal.gee_results import GEEResults
from medmodels.marginal.generators import correlated_binary, correlated_poisson
from medmodels.marginal.glm_fit import glm, lm
from medmodels.marginal.glm_results import GLMResults, LMResults
from medmodels.marginal.mvprobit_fit import mvprobit
from medmodels.marginal.mvprobit_results import ProbitResults
from medmodels.marginal.partial_linear_fit import partial_linear
from medmodels.marginal.partial_linear_results import PartialLinearResults

__all__ = [
    "GEEResults",
    "GLMResults",
    "LMResults",
    "PartialLinearResults",
    "ProbitResults",
    "correlated_binary",
    "correlated_poisson",
    "correlation_range",
    "gee",
    "glm",
    "lm",
    "mvprobit",
    "partial_linear",
    "qic",
]
