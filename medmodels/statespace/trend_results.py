"""The results of `local_trend`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, checked_options, choose, listing, whole
from medmodels.formula import Frame, NewRows, new_rows
from medmodels.formula.values import label_of
from medmodels.numerics.arrays import Floats, Indices, Mask, as_numbers, random_stream, tally
from medmodels.numerics.families import Family
from medmodels.results import Comparable, Customs, Facts, Results
from medmodels.results.likelihood import HasLikelihood
from medmodels.results.plots import trend_plot
from medmodels.statespace.backtest import LIMITS, METHODS, Backtest, Rehearsal, project_tuned
from medmodels.statespace.grid import MAX_TIMES, read_times, with_exposure
from medmodels.statespace.trends import STATES, Model, Projection, Smoothed, Targets

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHORTEST = 7  # observations in the first window of a backtest
_SHOWN = 10  # series in a summary


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class LocalTrendResults(Results, HasLikelihood):
    """A local trend for each series. See `Results` for what every fit has.

    Attributes
    ----------
    params : Series
        The covariates' coefficients; with several series, each has its own.
    variances : Series or DataFrame
        Of the ``noise``, and of the disturbances to the ``level``, ``slope`` and ``curvature`` in
        one step. With several series, a row for each.
    states : DataFrame
        The smoothed states and their standard errors at every time, gaps included. The level is
        that at covariates and offset of zero; in a Poisson model, that of the log rate.
    llf, aic, bic : float
        The diffuse likelihood, summed over the series. Like a restricted one, it compares only fits
        of the same order and covariates.
    """

    _customs = Customs(is_regression=False)

    _rows: Frame  # with the design of one series
    _model: Model
    _variances: Floats
    _smoothed: Smoothed
    _kept: Mask
    family: Family

    @property
    def llf(self) -> float:
        return float(self._smoothed.llf.sum())

    @property
    def variances(self) -> pd.Series[float] | pd.DataFrame:
        names, groups = ["noise", *STATES][: self._model.order + 2], self._model.grid.groups
        values = self._variances[:, : len(names)]
        if not groups:
            return pd.Series(values[0], names, copy=True)
        return pd.DataFrame(
            values, pd.Index(groups.factor.levels, name=groups.name), names, copy=True
        )

    @property
    def states(self) -> pd.DataFrame:
        model, grid, k = self._model, self._model.grid, self._model.order + 1
        series, found = grid.owners, self._smoothed.states[:, :6].copy()
        steps = np.arange(len(series)) - grid.bounds[series]
        bare = Targets(series, steps, np.zeros_like(model.x), np.zeros(len(series)))
        found[:, 0], found[:, 3] = model.signal(model.whole, self._smoothed, bare)
        names = [*STATES[:k], *(f"{name}_se" for name in STATES[:k])]
        values = np.hstack([found[:, :k], np.sqrt(found[:, 3 : 3 + k])])
        return pd.DataFrame(values, self._index(series, steps), names)

    @checked_options
    def forecast(
        self,
        steps: int = 1,
        newdata: Any = None,
        *,
        method: str = "fitted",
        total: Any = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Forecast the observations that follow each series' last.

        Parameters
        ----------
        steps : int
            How many.
        newdata : optional
            For a model with covariates, an offset or an exposure: their values at those times, in
            rows that also have the time and the series.
        method : {"fitted", "tuned", "baseline"}
            The model as fitted; with the ratio of its variances that would have forecast best at
            this many steps; or a fixed polynomial plus an autoregression. See `backtest`.
        total : array_like or DataFrame, optional
            What the series must sum to at each step, such as the forecast of a national fit. Each
            step's forecasts, errors and limits are scaled in proportion.
        alpha : float
            One minus the level of the limits, which take the variances as known.

        Returns
        -------
        DataFrame
            ``mean``, ``se``, ``lower`` and ``upper``, by time or by series and time.

        Examples
        --------
        >>> import medmodels as mm
        >>> yearly = mm.datasets.load("testisdk").groupby("P", as_index=False).sum()
        >>> fit = mm.local_trend("D ~ 1", yearly, time="P", family="poisson", exposure="Y", order=1)
        >>> fit.forecast(1, {"P": [1997], "Y": [2.6e6]}).round(1)
               mean    se  lower  upper
        P
        1997  313.9  21.9  272.0  358.0
        """
        model, horizon = self._model, whole("steps", steps, 1, MAX_TIMES // 10)
        self._check_methods([choose("method", method, ("fitted", "tuned", "baseline"))])
        series = np.repeat(model.whole.series, horizon)
        ahead = (model.grid.lengths[:, None] + np.arange(horizon)).ravel()
        targets = self._future(series, ahead, newdata)
        if method == "baseline":
            found = model.project_baseline(model.whole, targets)
        elif method == "tuned":
            ratios = self._rehearsal(horizon, None).best_ratios()
            found = project_tuned(model, model.whole, self._variances, ratios, targets)
        else:
            found = model.project(model.whole, self._variances, targets)
        values = model.describe(found, alpha)
        if total is not None:
            values *= self._scaling(values[:, 0], total, horizon)[:, None]
        return pd.DataFrame(values, self._index(series, ahead), LIMITS)

    @checked_options
    def backtest(
        self,
        steps: int = 3,
        *,
        methods: Any = None,
        min_length: int | None = None,
        alpha: float = 0.05,
    ) -> Backtest:
        """Refit at every earlier time, forecast from there, and score the forecasts.

        Parameters
        ----------
        steps : int
            How far ahead each forecast is.
        methods : str or list of str, optional
            By default "fitted", "tuned" and "baseline"; a Poisson model has the first alone.
            "tuned" uses only the errors known at each origin. "tuned_in_sample" uses them all, as
            Ghosh et al. do, which flatters it.
        min_length : int, optional
            The observations in the first fit: by default 7, and one more for each covariate.
        alpha : float
            One minus the level of the limits.

        Returns
        -------
        Backtest
            Has ``forecasts`` and ``scores``, and prints as the latter.

        Examples
        --------
        >>> import medmodels as mm
        >>> yearly = mm.datasets.load("testisdk").groupby("P", as_index=False).sum()
        >>> mm.local_trend("D ~ 1", yearly, time="P").backtest(3, min_length=15).scores.round(2)
                   n   rmse  rmspe  coverage
        method
        fitted    37  20.25   0.10      0.84
        tuned     37  23.09   0.11      0.81
        baseline  37  19.92   0.10      0.78
        """
        if methods is None or not np.size(methods):
            methods = ["fitted"] if self._model.is_poisson else ["fitted", "tuned", "baseline"]
        chosen = [choose("methods", name, METHODS) for name in np.ravel(methods).tolist()]
        self._check_methods(chosen)
        return self._rehearsal(whole("steps", steps, 1, MAX_TIMES), min_length).table(chosen, alpha)

    @checked_options
    def predict(
        self,
        newdata: Any = None,
        type: str = "response",
        *,
        interval: str | None = None,
        alpha: float = 0.05,
    ) -> pd.Series[float] | pd.DataFrame:
        """The trend plus the covariates' part, given all the data: smoothed, or else forecast.

        Parameters
        ----------
        newdata : optional
            Rows with the time and the series, from the series' first time on. By default the rows
            that were fitted. A row with a missing value gives NaN.
        type : {"response", "link"}
            They differ in a Poisson model, where the first is the exponential of the second.
        interval : {"confidence"}, optional
            Add standard errors and limits for the trend. For an observation, use `forecast`.
        alpha : float
            One minus the level of the limits.

        Examples
        --------
        >>> import medmodels as mm
        >>> yearly = mm.datasets.load("testisdk").groupby("P", as_index=False).sum()
        >>> fit = mm.local_trend("D ~ 1", yearly.query("P != 1970"), time="P")
        >>> fit.predict({"P": [1970]}, interval="confidence").round(1)
             fit   se  lower  upper
        0  150.0  4.8  140.6  159.3
        """
        is_logged = (
            choose("type", type, ("response", "link")) == "response" and self._model.is_poisson
        )
        rows = new_rows(self._rows, newdata, with_roles=True)
        found = self._fitted if newdata is None else self._project(self._targets(rows))
        if interval is None:
            return rows.series(np.exp(found.mean) if is_logged else found.mean.copy())
        choose("interval", interval, ("confidence",))
        inverse = (lambda eta: (np.exp(eta),) * 2) if is_logged else None
        return self._with_interval(rows, found.mean, found.variance, alpha, inverse)

    @checked_options
    def residuals(self, type: str = "response") -> pd.Series[float]:
        """Residuals of the rows that were fitted, in the data's order.

        Parameters
        ----------
        type : {"response", "standardized"}
            The gap from the smoothed trend; or the gap from what all the other times predict, over
            its standard deviation. The second shows outliers even where the noise is zero.

        Examples
        --------
        >>> import medmodels as mm
        >>> yearly = mm.datasets.load("testisdk").groupby("P", as_index=False).sum()
        >>> residuals = mm.local_trend("D ~ 1", yearly, time="P").residuals("standardized")
        >>> int((residuals.abs() > 2.9).sum())
        1
        """
        places = self._model.grid.places
        if choose("type", type, ("response", "standardized")) == "standardized":
            return self._by_row(self._smoothed.residuals[places])
        return self._by_row(self._model.y[places] - self.fittedvalues.to_numpy())

    @checked_options
    def simulate(
        self, n: int = 1, *, seed: int | np.random.Generator | None = None
    ) -> pd.DataFrame:
        """Draw new series for the fitted rows, from each one's estimated first state.

        Parameters
        ----------
        n : int
            The number of data sets, each a column of the result.
        seed : int or numpy.random.Generator, optional
            For the draws.

        Examples
        --------
        >>> import medmodels as mm
        >>> yearly = mm.datasets.load("testisdk").groupby("P", as_index=False).sum()
        >>> mm.local_trend("D ~ 1", yearly, time="P").simulate(100, seed=1).shape
        (54, 100)
        """
        rng, count = random_stream(seed), whole("n", n, 1, 10**9 // len(self._model.y))
        draws = self._model.simulate(self._variances, self._smoothed, count, rng)
        return pd.DataFrame(draws, self._rows.rows.labels)

    @checked_options
    def plot(
        self,
        alpha: float = 0.05,
        ax: Axes | None = None,
        forecast: pd.DataFrame | None = None,
        series: Any = None,
    ) -> Axes:
        """Draw a series with its smoothed trend and band.

        Parameters
        ----------
        alpha : float
            One minus the level of the band.
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.
        forecast : DataFrame, optional
            What `forecast` returned, to draw with its limits.
        series : optional
            Which one; by default the first.

        Examples
        --------
        >>> import medmodels as mm
        >>> yearly = mm.datasets.load("testisdk").groupby("P", as_index=False).sum()
        >>> fit = mm.local_trend("D ~ 1", yearly, time="P")
        >>> fit.plot(forecast=fit.forecast(5)).get_xlabel()
        'P'
        """
        grid, number, label = self._model.grid, 0, self._rows.response_name
        if groups := grid.groups:
            labels = groups.factor.labels
            number = (
                0 if series is None else labels.index(choose("series", label_of(series), labels))
            )
            label += f", {groups.name} {labels[number]}"
            forecast = (
                None
                if forecast is None
                else forecast.loc[[groups.factor.levels[number]]].droplevel(0)
            )
        rows = np.flatnonzero(grid.series == number)
        rows = rows[grid.places[rows].argsort()]
        trend = pd.DataFrame(self.predict(interval="confidence", alpha=alpha)).iloc[rows]
        times = grid.times(grid.series[rows], grid.places[rows] - grid.bounds[number])
        trend = trend.set_axis(pd.Index(times, name=grid.name))
        return trend_plot(self._model.y[grid.places[rows]], trend, forecast, label, ax)

    @cached_property
    def _fitted(self) -> Projection:
        model, grid = self._model, self._model.grid
        own = model.targets(model.whole, grid.series, grid.places - grid.bounds[grid.series])
        return Projection(
            *model.signal(model.whole, self._smoothed, own), self._variances[grid.series, 0]
        )

    def _project(self, targets: Targets) -> Projection:
        return self._model.project(self._model.whole, self._variances, targets)

    def _targets(self, rows: NewRows) -> Targets:
        grid, series = self._model.grid, np.zeros(len(rows.x), dtype=np.intp)
        if grid.groups and rows.subject:
            series = rows.subject.conformed(grid.groups.factor.levels, grid.groups.name).codes
        times = read_times(rows.roles["time"], grid.name)
        if (early := (steps := grid.steps(series, times)) < 0).any():
            raise DataError(
                f"{grid.name} {listing(times[early].tolist())} is before its series began."
            )
        offset = np.zeros(len(times)) if rows.offset is None else rows.offset
        if "exposure" in rows.roles:
            offset = with_exposure(
                offset, rows.roles["exposure"], self._rows.option_name("exposure")
            )
        return Targets(series, steps, rows.x[:, self._kept], offset)

    def _future(self, series: Indices, steps: Indices, newdata: Any) -> Targets:
        frame, grid = self._rows, self._model.grid
        if newdata is frame.offset is None and not (frame.x.size or "exposure" in frame.roles):
            return Targets(series, steps, np.empty((len(steps), 0)), np.zeros(len(steps)))
        needed = "covariates" if frame.x.size else "exposure" if frame.offset is None else "offset"
        if newdata is None:
            raise DataError(f"A forecast needs the future {needed}. Give them by time, in newdata.")
        given = self._targets(new_rows(frame, newdata, with_roles=True))
        keys = pd.Index(given.windows * 2 * MAX_TIMES + given.steps)
        if not keys.is_unique:
            raise DataError(f"newdata has several rows for one {grid.name} of a series.")
        found = keys.get_indexer(pd.Index(series * 2 * MAX_TIMES + steps))
        if (lacking := np.flatnonzero(found < 0)[:1]).size:
            time = grid.times(series[lacking], steps[lacking])[0]
            raise DataError(
                f"newdata has no complete row for {grid.name} {time} in "
                f"{grid.where(series[lacking])}."
            )
        return Targets(series, steps, given.x[found], given.offset[found])

    def _scaling(self, means: Floats, total: Any, horizon: int) -> Floats:
        grid = self._model.grid
        if isinstance(total, pd.DataFrame):
            times = grid.times(np.zeros(horizon, np.intp), grid.lengths[0] + np.arange(horizon))
            if "mean" not in total or total.index.tolist() != times.tolist():
                raise DataError(f"total must be a forecast for {listing(times.tolist())}.")
            total = total["mean"]
        totals = np.atleast_1d(as_numbers("total", total))
        if totals.shape != (horizon,) or not ((totals > 0) & (totals < np.inf)).all():
            raise DataError(f"total must be {horizon} positive numbers, one for each step.")
        if np.ptp(grid.origins + grid.step * grid.lengths) > grid.step / 2:
            raise DataError("The series end at different times, so their forecasts have no total.")
        if (means < 0).any():
            raise DataError("A forecast is negative, so it has no share. Use family='poisson'.")
        steps = np.arange(len(means)) % horizon
        return np.asarray((totals / tally(steps, means))[steps])

    def _rehearsal(self, horizon: int, least: int | None) -> Rehearsal:
        model, p = self._model, self._model.x.shape[1]
        fewest = model.order + 3 + p
        least = _SHORTEST + p if least is None else whole("min_length", least, fewest, MAX_TIMES)
        return Rehearsal(model, horizon, least)

    def _check_methods(self, methods: list[str]) -> None:
        if self._model.is_poisson and set(methods) != {"fitted"}:
            raise DataError("The tuned and baseline forecasters are for family='gaussian'.")

    def _index(self, series: Indices, steps: Indices) -> pd.Index[Any]:
        grid = self._model.grid
        times = pd.Index(grid.times(series, steps), name=grid.name, copy=False)
        if not (groups := grid.groups):
            return times
        return pd.MultiIndex.from_arrays(
            [pd.Index(groups.factor.levels, name=groups.name)[series], times]
        )

    @property
    def _n_parameters(self) -> int:
        model = self._model
        return len(model.levels) * (2 * model.order + 3 + int(self._kept.sum()))

    @property
    def _title(self) -> str:
        return f"Local {('level', 'linear trend', 'quadratic trend')[self._model.order]} model"

    @property
    def _ratio(self) -> str | None:
        return "Rate ratio" if self._model.is_poisson else None

    def _setup(self) -> Facts:
        model, grid = self._model, self._model.grid
        last = (grid.origins + grid.step * (grid.lengths - 1)).max()
        gaps = f"; {len(model.y) - self.nobs} missing" * (len(model.y) > self.nobs)
        facts = {
            "Family": str(self.family),
            "Times": f"{grid.name} {grid.origins.min():g} to {last:g}{gaps}",
        }
        if groups := grid.groups:
            facts["Series"] = f"{len(groups)} of {groups.name}, each fitted by itself"
        return facts

    def _statistics(self) -> Facts:
        model, groups = self._model, self._model.grid.groups
        names, facts = ["noise", *STATES][: model.order + 2], {}
        labels = [f", {label}" for label in groups.factor.labels[:_SHOWN]] if groups else [""]
        for label, row in zip(labels, self._variances[:_SHOWN, : len(names)].tolist(), strict=True):
            facts[f"Variances{label}"] = ", ".join(map("{} {:.5g}".format, names, row, strict=True))
        if len(self._variances) > _SHOWN:
            facts["Variances, others"] = "see fit.variances"
        return facts | self._likelihood_facts()

    def _glance(self) -> dict[str, Any]:
        return {"n_series": len(self._variances), "llf": self.llf, "aic": self.aic, "bic": self.bic}

    def _comparable(self, unrestricted: bool = False) -> Comparable:
        raise DataError(
            "anova cannot compare diffuse likelihoods. Test a covariate with wald_test, and choose "
            "the order with backtest."
        )
