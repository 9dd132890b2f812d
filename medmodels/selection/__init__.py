"""Tools that choose among the terms of a fit: by search, or by a penalty."""

from medmodels.selection.cholesky import CovarianceSelection, cholesky_covariance
from medmodels.selection.homotopy import LarsPath, lars
from medmodels.selection.outcome import Selection
from medmodels.selection.paths import PenalizedPath, penalized
from medmodels.selection.shrunk import PenalizedResults
from medmodels.selection.stepwise import StepwiseSelection, step
from medmodels.selection.subsets import SubsetSelection, best_subset

__all__ = [
    "CovarianceSelection",
    "LarsPath",
    "PenalizedPath",
    "PenalizedResults",
    "Selection",
    "StepwiseSelection",
    "SubsetSelection",
    "best_subset",
    "cholesky_covariance",
    "lars",
    "penalized",
    "step",
]
