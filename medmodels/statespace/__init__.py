"""State-space models of disease over time."""

from medmodels.statespace.backtest import Backtest
from medmodels.statespace.chain import EpidemicChain
from medmodels.statespace.epidemic_fit import aids_epidemic
from medmodels.statespace.epidemic_results import EpidemicResults
from medmodels.statespace.incubation import IncubationPrior
from medmodels.statespace.pathways import Pathway, PathwayMixture
from medmodels.statespace.stage_fit import carcinogenesis
from medmodels.statespace.stage_results import (
    CarcinogenesisPosterior,
    CarcinogenesisResults,
    StageResults,
)
from medmodels.statespace.trend_fit import local_trend
from medmodels.statespace.trend_results import LocalTrendResults

__all__ = [
    "Backtest",
    "CarcinogenesisPosterior",
    "CarcinogenesisResults",
    "EpidemicChain",
    "EpidemicResults",
    "IncubationPrior",
    "LocalTrendResults",
    "Pathway",
    "PathwayMixture",
    "StageResults",
    "aids_epidemic",
    "carcinogenesis",
    "local_trend",
]
