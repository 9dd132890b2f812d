"""Models for a population's mean: linear, generalised linear, and estimating equations."""

from medmodels.marginal.criteria import qic
from medmodels.marginal.gee_fit import gee
from medmodels.marginal.gee_results import GEEResults
from medmodels.marginal.glm_fit import glm, lm
from medmodels.marginal.glm_results import GLMResults, LMResults

__all__ = ["GEEResults", "GLMResults", "LMResults", "gee", "glm", "lm", "qic"]
