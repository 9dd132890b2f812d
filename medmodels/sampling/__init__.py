"""Regression when who is measured depends on the outcome, and the planning of such studies."""

from medmodels.sampling.drawing import ods_sample
from medmodels.sampling.ods_fit import ods
from medmodels.sampling.ods_results import ODSResults
from medmodels.sampling.planning import ods_plan
from medmodels.sampling.sample_results import SampleResults
from medmodels.sampling.twophase_fit import twophase
from medmodels.sampling.twophase_results import TwoPhaseResults

__all__ = [
    "ODSResults",
    "SampleResults",
    "TwoPhaseResults",
    "ods",
    "ods_plan",
    "ods_sample",
    "twophase",
]
