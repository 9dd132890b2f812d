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

__all__ = [
    "GEEResults",
    "GLMResults",
    "LMResults",
    "ProbitResults",
    "correlated_binary",
    "correlated_poisson",
    "correlation_range",
    "gee",
    "glm",
    "lm",
    "mvprobit",
    "qic",
]
