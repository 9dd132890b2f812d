"""The results of `aids_epidemic`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, checked_options, choose, listing, positive, whole
from medmodels.formula import new_rows
from medmodels.numerics.arrays import Floats, Indices, random_stream
from medmodels.results import Customs, Facts
from medmodels.results.plots import trend_plot
from medmodels.results.sampled import SampledResults, credible_limits
from medmodels.statespace.backtest import LIMITS
from medmodels.statespace.grid import count_steps, read_times
from medmodels.statespace.infection import MAX_CELLS, Counts, Course, Curve

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CAP = 0.99
_LABELS = {
    "infections": "Infections in a period",
    "infected": "Infections so far",
    "living": "Living with HIV, before AIDS",
    "cases": "Cases in a period",
}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class EpidemicResults(SampledResults):
    """The posterior of an infection curve. It has all that `SampledResults` has.

    Attributes
    ----------
    params : Series
        The log ratios of reporting.
    states : DataFrame
        ``bands()``, at 95%.
    diagnostics : DataFrame
        Covers the four `states` at every knot of the curve too.
    """

    _customs = Customs(is_regression=False)

    _curve: Curve
    _counts: Counts

    @property
    def states(self) -> pd.DataFrame:
        return self.bands()

    @checked_options
    def bands(self, alpha: float = 0.05) -> pd.DataFrame:
        """The expected course of the epidemic, in each period from the origin.

        Parameters
        ----------
        alpha : float
            One minus the level of the pointwise limits.

        Returns
        -------
        DataFrame
            The ``median``, ``lower`` and ``upper`` of: ``infections`` in the period; all those
            ``infected`` by its end; those then ``living`` with HIV but not AIDS; and its ``cases``.

        Examples
        --------
        >>> import medmodels as mm
        >>> from scipy.stats import gamma
        >>> yearly = mm.datasets.load("swiss_aids").groupby("year", as_index=False).sum()
        >>> law = gamma(4, scale=2.5)
        >>> fit = mm.aids_epidemic("cases ~ 1", yearly, time="year", incubation=law, seed=1)
        >>> fit.bands(0.5)["living"].columns.tolist()
        ['median', 'lower', 'upper']
        """
        index, tables = self._index(np.arange(self._curve.n_periods)), {}
        for name, draws in self._course()._asdict().items():
            values = np.column_stack([np.median(draws, axis=0), *credible_limits(draws, alpha)])
            tables[name] = pd.DataFrame(values, index, ["median", "lower", "upper"])
        return pd.concat(tables, axis=1)

    @checked_options
    def forecast(
        self,
        steps: int = 1,
        *,
        infections: float | None = None,
        alpha: float = 0.05,
        seed: int | np.random.Generator | None = None,
    ) -> pd.DataFrame:
        """Forecast the counts that follow the last, under complete and average reporting.

        Parameters
        ----------
        steps : int
            How many periods.
        infections : float, optional
            The number in each future period, so the forecast is a scenario. By default their last
            rate's median is held. With 0 it counts only those who are infected already.
        alpha : float
            One minus the level of the limits.
        seed : int or numpy.random.Generator, optional
            For the counts' own noise.

        Returns
        -------
        DataFrame
            ``mean``, ``se``, ``lower`` and ``upper``, by time. The first two cap the highest 1%
            of the draws, whose tail is too long for stable moments.

        Examples
        --------
        >>> import medmodels as mm
        >>> from scipy.stats import gamma
        >>> yearly = mm.datasets.load("swiss_aids").groupby("year", as_index=False).sum()
        >>> law = gamma(4, scale=2.5)
        >>> fit = mm.aids_epidemic("cases ~ 1", yearly, time="year", incubation=law, seed=1)
        >>> fit.forecast(2, infections=0, seed=1)["mean"].round(-2).to_dict()
        {1996: 200.0, 1997: 200.0}
        """
        n, ahead = self._curve.n_periods, whole("steps", steps, 1, MAX_CELLS)
        held = infections if infections in (None, 0) else positive("infections", infections)
        counts = self._draw(self._course(ahead, held).cases[:, n:], slice(None), seed)
        periods = n + np.arange(ahead)
        return pd.DataFrame(self._describe(counts, periods, alpha), self._index(periods), LIMITS)

    @checked_options
    def predict(
        self, newdata: Any = None, *, interval: str | None = None, alpha: float = 0.05
    ) -> pd.Series[float] | pd.DataFrame:
        """The posterior mean of the expected count, as reported.

        Parameters
        ----------
        newdata : optional
            Rows with the time and the covariates, from the origin on. By default the rows that
            were fitted. After those, infections are held as in `forecast`.
        interval : {"confidence"}, optional
            Add its standard deviation and credible limits. For a count itself, use `forecast`.
        alpha : float
            One minus the level of the limits.

        Examples
        --------
        >>> import medmodels as mm
        >>> from scipy.stats import gamma
        >>> yearly = mm.datasets.load("swiss_aids").groupby("year", as_index=False).sum()
        >>> law = gamma(4, scale=2.5)
        >>> fit = mm.aids_epidemic("cases ~ 1", yearly, time="year", incubation=law, seed=1)
        >>> fit.predict({"year": [1988]}).round(-2).tolist()
        [200.0]
        """
        rows, curve = new_rows(self._frame, newdata, with_roles=True), self._curve
        periods, name = self._counts.periods, self._frame.option_name("time")
        if newdata is not None:
            times = read_times(rows.roles["time"], name)
            periods = count_steps(times, np.full(len(times), curve.origin), curve.step, name)
            if (periods < 0).any():
                early = listing(times[periods < 0].tolist())
                raise DataError(f"{name} {early} is before the origin, {curve.origin:g}.")
        means = self._reported(periods, rows.x, rows.offset)
        if interval is None:
            return rows.series(self._capped(means, periods).mean(axis=0))
        choose("interval", interval, ("confidence",))
        return rows.band(self._describe(means, periods, alpha))

    @checked_options
    def residuals(self, type: str = "response") -> pd.Series[float]:
        """Residuals of the rows that were fitted, in the data's order.

        Parameters
        ----------
        type : {"response", "pearson"}
            The second are divided by the negative binomial's standard deviation.

        Examples
        --------
        >>> import medmodels as mm
        >>> from scipy.stats import gamma
        >>> yearly = mm.datasets.load("swiss_aids").groupby("year", as_index=False).sum()
        >>> law = gamma(4, scale=2.5)
        >>> fit = mm.aids_epidemic("cases ~ 1", yearly, time="year", incubation=law, seed=1)
        >>> bool(fit.residuals("pearson").abs().max() < 3)
        True
        """
        fitted = self.fittedvalues.to_numpy()
        gaps = self._counts.y - fitted
        if choose("type", type, ("response", "pearson")) == "pearson":
            gaps /= np.sqrt(fitted + np.mean(self._variation**2) * fitted**2).clip(1e-100)
        return self._by_row(gaps)

    @checked_options
    def simulate(
        self, n: int = 1, *, seed: int | np.random.Generator | None = None
    ) -> pd.DataFrame:
        """Draw new counts for the fitted rows, each set from another draw of the posterior.

        Parameters
        ----------
        n : int
            The number of data sets, each a column of the result.
        seed : int or numpy.random.Generator, optional
            For the draws.

        Examples
        --------
        >>> import medmodels as mm
        >>> from scipy.stats import gamma
        >>> yearly = mm.datasets.load("swiss_aids").groupby("year", as_index=False).sum()
        >>> law = gamma(4, scale=2.5)
        >>> fit = mm.aids_epidemic("cases ~ 1", yearly, time="year", incubation=law, seed=1)
        >>> fit.simulate(100, seed=1).shape
        (16, 100)
        """
        frame, rng = self._frame, random_stream(seed)
        means = self._reported(self._counts.periods, frame.x, frame.offset)
        chosen = rng.integers(len(means), size=whole("n", n, 1, 10**8 // self.nobs))
        return pd.DataFrame(self._draw(means[chosen], chosen, rng).T, frame.rows.labels)

    @checked_options
    def sensitivity(
        self, laws: Mapping[str, Any], at: float | None = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Refit under other incubation laws, which the counts can hardly tell apart.

        Parameters
        ----------
        laws : dict
            Names, and what ``incubation=`` takes.
        at : float, optional
            The period to compare them at; by default the last.
        alpha : float
            One minus the level of the limits.

        Returns
        -------
        DataFrame
            For each law, that period's row of `bands`; the sum of the squared Pearson residuals, at
            a Poisson variance; and whether the fit converged.

        Examples
        --------
        >>> import medmodels as mm
        >>> from scipy.stats import expon, gamma
        >>> yearly = mm.datasets.load("swiss_aids").groupby("year", as_index=False).sum()
        >>> laws = {"gamma": gamma(4, scale=2.5), "exponential": expon(scale=10)}
        >>> fit = mm.aids_epidemic(
        ...     "cases ~ 1", yearly, time="year", incubation=laws["gamma"], seed=1
        ... )
        >>> fit.sensitivity(laws, at=1985)["infected", "median"].round(-3).to_dict()
        {'gamma': 3000.0, 'exponential': 1000.0}
        """
        if not isinstance(laws, Mapping) or not laws:
            raise DataError("laws must be a dict of names and incubation laws.")
        times, rows = self._index(np.arange(self._curve.n_periods)), {}
        if at is not None and (np.ndim(at) or at not in times):
            raise DataError(f"at must be the start of a period, from {times[0]} to {times[-1]}.")
        for name, law in laws.items():
            fit = self.update(options={"incubation": law, "origin": self._curve.origin})
            rows[name] = fit.bands(alpha).loc[times[-1] if at is None else at].to_dict() | {
                ("fit", "pearson"): (fit.resid**2 / fit.fittedvalues.clip(1e-100)).sum(),
                ("fit", "converged"): fit.converged,
            }
        table = pd.DataFrame(list(rows.values()), list(rows))
        pairs: list[Any] = list(table.columns)
        return table.set_axis(pd.MultiIndex.from_tuples(pairs), axis=1)

    @checked_options
    def plot(
        self,
        alpha: float = 0.05,
        ax: Axes | None = None,
        state: str = "infections",
        forecast: pd.DataFrame | None = None,
    ) -> Axes:
        """Draw one of the `states` with its band.

        Parameters
        ----------
        alpha : float
            One minus the level of the band.
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.
        state : {"infections", "infected", "living", "cases"}
            The last is drawn over the observed counts.
        forecast : DataFrame, optional
            What `forecast` returned, to draw after the cases.

        Examples
        --------
        >>> import medmodels as mm
        >>> from scipy.stats import gamma
        >>> yearly = mm.datasets.load("swiss_aids").groupby("year", as_index=False).sum()
        >>> law = gamma(4, scale=2.5)
        >>> fit = mm.aids_epidemic("cases ~ 1", yearly, time="year", incubation=law, seed=1)
        >>> fit.plot(state="living").get_ylabel()
        'Living with HIV, before AIDS'
        """
        label, observed = _LABELS[choose("state", state, _LABELS)], None
        if state == "cases":
            observed = np.full(self._curve.n_periods, np.nan)
            observed[self._counts.periods] = self._counts.y
        elif forecast is not None:
            raise DataError("A forecast is of cases. Draw it with state='cases'.")
        return trend_plot(observed, pd.DataFrame(self.bands(alpha)[state]), forecast, label, ax)

    def _course(self, ahead: int = 0, held: float | None = None) -> Course:
        return self._curve.course(self._posterior.sample.pooled, ahead, held)

    def _capped(self, draws: Floats, periods: Indices) -> Floats:
        caps, is_ahead = np.full(len(periods), np.inf), periods >= self._curve.n_periods
        caps[is_ahead] = np.quantile(draws[:, is_ahead], _CAP, axis=0)
        return np.asarray(np.minimum(draws, caps))

    def _describe(self, draws: Floats, periods: Indices, alpha: float) -> Floats:
        capped = self._capped(draws, periods)
        moments = capped.mean(axis=0), capped.std(axis=0, ddof=1)
        return np.column_stack([*moments, *credible_limits(draws, alpha)])

    def _reported(self, periods: Indices, x: Floats, offset: Floats | None) -> Floats:
        """Draws of the rows' expected counts."""
        coef = self._working_draws @ self._estimate.transform.T
        ahead = max(0, int(periods.max(initial=0)) + 1 - self._curve.n_periods)
        centre = self._frame.x.mean(axis=0)
        average = np.exp(coef @ (self._frame.x - centre).T).mean(axis=1, keepdims=True)
        factors = np.exp(coef @ (x - centre).T + (0 if offset is None else offset)) / average
        return np.asarray(self._course(ahead).cases[:, periods] * factors)

    def _draw(self, means: Floats, draws: Indices | slice, seed: Any) -> Any:
        rng, squares = random_stream(seed), self._variation[draws, None] ** 2
        return rng.poisson(rng.gamma(1 / squares, means * squares))

    def _index(self, periods: Indices) -> pd.Index[Any]:
        return pd.Index(self._curve.times(periods), name=self._frame.option_name("time"))

    @property
    def _variation(self) -> Floats:
        return np.exp(self._posterior.sample.pooled[:, self._curve.n_sizes + 1])

    @property
    def _working_draws(self) -> Floats:
        return self._curve.reporting(self._posterior.sample.pooled)

    @property
    def _title(self) -> str:
        return "Back-calculation of an infection curve"

    @property
    def _ratio(self) -> str:
        return "Reporting ratio"

    def _setup(self) -> Facts:
        curve, name = self._curve, self._frame.option_name("time")
        doubt = ", with a prior about it" * curve.is_uncertain
        return {
            "Cases": f"{self._counts.y.sum():.0f}, in periods of {curve.step:g}",
            "Curve": f"from {name} {curve.origin:g}, knots {curve.stride * curve.step:g} apart",
            "Incubation": f"{curve.law.dist.name}, with a median of {curve.median:.4g}{doubt}",
        }

    def _statistics(self) -> Facts:
        course, facts = self._course(), {}
        for label, draws in (("Infected so far", course.infected), ("Living now", course.living)):
            limits = np.quantile(draws[:, -1], [0.5, 0.025, 0.975])
            facts[label] = "{:.0f} (95% from {:.0f} to {:.0f})".format(*limits)
        return facts | super()._statistics()

    def _notes(self) -> list[str]:
        return [
            "The counts say little of recent infections, which follow the prior, and all of the "
            "curve rests on the incubation law: see sensitivity()."
        ]
