"""State-space models of disease over time."""

from medmodels.statespace.backtest import Backtest
from medmodels.statespace.trend_fit import local_trend
from medmodels.statespace.trend_results import LocalTrendResults

__all__ = ["Backtest", "LocalTrendResults", "local_trend"]
