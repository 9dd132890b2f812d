"""Forecasts made again from each earlier origin, and the tuning that learns from their errors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from medmodels.errors import DataError, ModelWarning, warn
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.replicates import replicate_all
from medmodels.statespace.trends import Model, Projection, Targets, Windows

METHODS = ("fitted", "tuned", "tuned_in_sample", "baseline")
LIMITS = ["mean", "se", "lower", "upper"]
# Multipliers of the disturbances' variances against the noise's. Ties go to the one nearest 1.
_RATIOS = 10 ** (np.array(sorted(range(-12, 13), key=abs)) / 3)
_WINDOWS = 100  # in one job


@dataclass(frozen=True, repr=False)
class Backtest:
    """What each forecaster would have said from each origin, and how it did.

    Attributes
    ----------
    forecasts : DataFrame
        A row for each method, series and origin: the ``time`` forecast, what was ``observed``, and
        ``mean``, ``se``, ``lower`` and ``upper``.
    scores : DataFrame
        For each method and series: the number ``n`` of forecasts, their root mean squared error
        ``rmse``, the same relative to the observed values that are not zero, ``rmspe``, and the
        ``coverage`` of their intervals.
    """

    forecasts: pd.DataFrame
    _keys: list[str]

    @cached_property
    def scores(self) -> pd.DataFrame:
        rows = self.forecasts.dropna(subset="mean")
        observed, errors = rows["observed"], rows["mean"] - rows["observed"]
        parts = rows[self._keys].assign(
            rmse=errors**2,
            rmspe=(errors / observed.where(observed != 0)) ** 2,
            coverage=observed.between(rows["lower"], rows["upper"]),
        )
        groups = parts.groupby(self._keys, observed=True, sort=False)
        scores = groups.mean()
        scores[["rmse", "rmspe"]] **= 0.5
        scores.insert(0, "n", groups.size())
        return scores

    def __repr__(self) -> str:
        return repr(self.scores)


class Rehearsal:
    """Every observed time with `least` observations up to it and another `horizon` steps on."""

    def __init__(self, model: Model, horizon: int, least: int) -> None:
        grid, seen = model.grid, ~np.isnan(model.y)
        steps = np.arange(len(seen)) - grid.bounds[grid.owners]
        counts = seen.cumsum() - np.append(0, seen.cumsum())[grid.bounds[grid.owners]]
        is_followed = (steps + horizon < grid.lengths[grid.owners]) & np.roll(seen, -horizon)
        self.origins = np.flatnonzero(seen & (counts >= least) & is_followed)
        if not len(self.origins):
            raise DataError(
                f"No time has {least} observations up to it and another {horizon} steps later."
            )
        self.model, self.horizon = model, horizon
        self.windows = Windows(grid.owners[self.origins], steps[self.origins] + 1)
        self.targets = model.targets(
            self.windows, np.arange(len(self.origins)), steps[self.origins] + horizon
        )
        self.observed = model.y[self.origins + horizon]

    @cached_property
    def variances(self) -> Floats:
        parts = (slice(k, k + _WINDOWS) for k in range(0, len(self.origins), _WINDOWS))
        windows = [Windows(self.windows.series[own], self.windows.lengths[own]) for own in parts]
        return np.vstack([own[0] for own in replicate_all(self.model.fit, windows, "Backtest")])

    def project(self, method: str) -> Projection:
        if method == "baseline":
            return self.model.project_baseline(self.windows, self.targets)
        if method == "fitted":
            return self.model.project(self.windows, self.variances, self.targets)
        series = self.windows.series
        if method == "tuned":  # an origin knows only the errors of forecasts for times up to it
            known = (self.origins + self.horizon).searchsorted(self.origins, "right")
            ratios = self._best(series, known)
        else:
            ratios = self.best_ratios()[series]
        return project_tuned(self.model, self.windows, self.variances, ratios, self.targets)

    def best_ratios(self) -> Floats:
        """For each series, by all its errors."""
        series = np.arange(len(self.model.levels))
        return self._best(series, self.windows.series.searchsorted(series, "right"))

    def table(self, methods: list[str], alpha: float) -> Backtest:
        model, grid, series = self.model, self.model.grid, self.windows.series
        columns = {
            "origin": grid.times(series, self.windows.lengths - 1),
            "time": grid.times(series, self.targets.steps),
            "observed": self.observed,
        }
        keys = pd.DataFrame(columns)
        names = ["method"]
        if groups := grid.groups:
            names.append("series" if groups.name in (*names, *columns, *LIMITS) else groups.name)
            keys.insert(0, names[1], pd.Index(groups.factor.levels)[series])
        tables = {
            method: pd.concat(
                [keys, pd.DataFrame(model.describe(self.project(method), alpha), columns=LIMITS)],
                axis=1,
            )
            for method in methods
        }
        forecasts = pd.concat(tables, names=["method"]).reset_index(0).reset_index(drop=True)
        if (unscored := np.setdiff1d(model.whole.series, series)).size:
            warn(ModelWarning(f"There are too few times to score {grid.where(unscored)}."))
        if n_failed := forecasts["mean"].isna().sum():
            warn(
                ModelWarning(
                    f"{n_failed} of the {len(forecasts)} forecasts are missing and not scored: "
                    "the times up to their origins do not determine the model. Raise min_length."
                )
            )
        return Backtest(forecasts, names)

    @cached_property
    def _running_losses(self) -> Floats:
        """For each ratio, the sum of the squared errors before each origin, in its series' unit."""
        model, series = self.model, self.windows.series
        means = [
            project_tuned(model, self.windows, self.variances, np.array([ratio]), self.targets).mean
            for ratio in _RATIOS
        ]
        losses = np.nan_to_num((np.array(means) - self.observed) ** 2)
        losses /= np.bincount(series, losses.max(axis=0))[series] + 1e-300
        return np.pad(losses.cumsum(axis=1), [(0, 0), (1, 0)])

    def _best(self, series: Indices, stops: Indices) -> Floats:
        """By the errors of each series' origins before the stop."""
        losses = self._running_losses
        totals = losses[:, stops] - losses[:, self.windows.series.searchsorted(series)]
        return np.asarray(_RATIOS[(totals <= totals.min(axis=0) + 1e-10).argmax(axis=0)])


def project_tuned(
    model: Model, windows: Windows, variances: Floats, ratios: Floats, targets: Targets
) -> Projection:
    tuned = variances.copy()
    tuned[:, 1:] *= ratios[:, None]
    return model.project(windows, tuned, targets, rescale=True)
