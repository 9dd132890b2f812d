"""What models share whose hazard is a smooth function of both time and the covariates."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd

from medmodels.errors import DataError, checked_options, choose
from medmodels.formula import BAND, Design, Frame, new_rows
from medmodels.numerics.arrays import Floats, tally
from medmodels.results import Customs, Facts, Results
from medmodels.results.likelihood import HasLikelihood
from medmodels.results.plots import hazard_plot
from medmodels.survival.follow_up import as_surv, describe_events, read_follow_up
from medmodels.survival.profiles import complete_rows
from medmodels.survival.rounding import is_rounded, periods
from medmodels.survival.timeline import read_times

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_POINTS = 10_000_000
_GRID = 100


class Spells(NamedTuple):
    """Each row is at risk from `start` to `stop`, `counts` times over."""

    start: Floats
    stop: Floats
    died: Floats
    counts: Floats

    @classmethod
    def of(cls, frame: Frame) -> Spells:
        follow_up = read_follow_up(frame, None)
        times, stop = follow_up.times, follow_up.times[follow_up.stop]
        if times[0] < 0 or len(np.unique(stop[follow_up.died])) < 10:
            raise DataError(
                "This model needs times of zero or more, and events at 10 times or more."
            )
        if not stop[follow_up.died].all():
            raise DataError(
                "An event at time zero has no time at risk. If times are completed days or "
                "months, add a half."
            )
        start = 0 * stop if follow_up.start is None else times[follow_up.start]
        counts = np.ones(len(stop)) if frame.counts is None else frame.counts
        return cls(start, stop, follow_up.died.astype(np.float64), counts)

    @property
    def unit(self) -> float:
        """The time at risk for each event."""
        return float(self.counts @ (self.stop - self.start) / (self.counts @ self.died))

    def scaled(self) -> tuple[Spells, float]:
        """With times in that `unit`, and what this adds to a log-likelihood."""
        unit = self.unit
        shift = float(self.counts @ self.died * np.log(unit))
        return self._replace(start=self.start / unit, stop=self.stop / unit), shift

    @property
    def n_subjects(self) -> float:
        """A row that starts at a time when another was censored is taken to continue it."""
        times, codes = np.unique([self.start, self.stop], return_inverse=True)
        start, stop = codes.reshape(2, -1)
        ends = tally(stop, self.counts * (1 - self.died), len(times))
        continued = np.minimum(ends, tally(start, self.counts, len(times)))[times > 0]
        return float(self.counts.sum() - continued.sum())

    def brackets(self) -> Floats | None:
        """If times are rounded, the period of each death: its start in one row, and its end."""
        times, codes = np.unique(self.stop, return_inverse=True)
        deaths, died = tally(codes, self.counts * self.died), self.died > 0
        if not is_rounded(deaths):
            return None
        lengths = periods(times, deaths, tally(codes, self.counts) - deaths, self.start.min())
        ends = times[deaths > 0]
        if np.isclose(2 * lengths[0], gap := np.median(lengths)):  # they are the periods' middles
            ends, lengths = ends + gap / 2, np.full(len(ends), gap)
        own = (deaths > 0).cumsum()[codes[died]] - 1
        starts, entries = (ends - lengths)[own], self.start[died]
        return np.array([np.maximum(starts, entries), ends[own]])

    def quantiles(self, values: Floats, shares: Floats) -> Floats:
        """Those of some values among the events."""
        weights = self.died * self.counts
        return np.asarray(np.quantile(values, shares, weights=weights, method="inverted_cdf"))


def named(frame: Frame, names: list[str]) -> Frame:
    """The frame of a fit whose coefficients are not those of the design's columns."""
    return replace(frame, design=Design(False, (), names, {}))


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SurfaceResults(Results, HasLikelihood):
    """`_source` is the frame as the formula made it."""

    _customs = Customs(is_regression=False)

    _source: Frame
    llf: float

    @abstractmethod
    def _log_hazard(self, x: Floats, times: Floats) -> tuple[Floats, Floats]:
        """For each row at its own time, with its variance."""

    @abstractmethod
    def _cumulative(self, x: Floats, start: Floats, stop: Floats) -> Floats: ...

    @property
    def n_events(self) -> int:
        return int(self._spells.died @ self._spells.counts)

    @checked_options
    def hazard(self, newdata: Any, times: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """The hazard of each new row over time, with pointwise limits that take the knots as given.

        Parameters
        ----------
        newdata
            A row for each curve.
        times : array_like, optional
            By default 100, up to the time by which 95% of the events have come.
        alpha : float
            One minus the level of the limits, which are set on the log scale.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.hare("Surv(time, status) ~ karno", mm.datasets.load("veteran"))
        >>> fit.hazard({"karno": [40, 80]}, 30).round(4)
                  hazard      se   lower   upper
        row time
        0   30.0  0.0173  0.0021  0.0137  0.0220
        1   30.0  0.0043  0.0006  0.0033  0.0056
        """
        rows, spells = complete_rows(self._source, newdata, False), self._spells
        last = spells.quantiles(spells.stop, np.array([0.95]))[0]
        grid = np.linspace(spells.start.min(), last, _GRID + 1)[1:] if times is None else times
        x, at = self._crossed(rows.x, grid := read_times(grid))
        logs, variances = self._log_hazard(x, at)
        margins = self._reference.critical(alpha) * np.sqrt(variances)
        values, lower, upper = np.exp(np.minimum([logs, logs - margins, logs + margins], 700))
        band = np.column_stack([values, values * np.sqrt(variances), lower, upper])
        levels: list[Any] = [rows.index.repeat(len(grid)), at]
        index = pd.MultiIndex.from_arrays(levels, names=[rows.index.name or "row", "time"])
        return pd.DataFrame(band, index, ["hazard", *BAND[1:]])

    @checked_options
    def plot_hazard(self, newdata: Any, alpha: float = 0.05, ax: Axes | None = None) -> Axes:
        """Draw `hazard` for some new rows.

        Parameters
        ----------
        newdata, alpha
            As in `hazard`.
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.hare("Surv(time, status) ~ karno", mm.datasets.load("veteran"))
        >>> fit.plot_hazard({"karno": [40, 80]}).get_ylabel()
        'Hazard'
        """
        table = self.hazard(newdata, alpha=alpha)
        curves = (table[k : k + _GRID] for k in range(0, len(table), _GRID))
        labels = table.index.get_level_values(0)[::_GRID]
        names = labels if labels.is_unique else range(len(labels))
        bands = {str(k): own.droplevel(0) for k, own in zip(names, curves, strict=True)}
        return hazard_plot(bands, str(table.index.names[0]), ax)

    @checked_options
    def predict(
        self, newdata: Any = None, type: str = "survival", *, times: Any = None
    ) -> pd.Series[float] | pd.DataFrame:
        """Predict survival, or the expected number of events.

        Parameters
        ----------
        newdata : optional
            By default the rows that were fitted. A row with a missing value gives NaN.
        type : {"survival", "expected"}
        times : array_like, optional
            From zero to each of these, as a column each, with NaN past the last follow-up. By
            default over each row's own follow-up, for which it needs the columns of the response.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.hare("Surv(time, status) ~ karno", mm.datasets.load("veteran"))
        >>> fit.predict({"karno": [40, 80]}, times=[30, 180]).round(2)
        time  30.0   180.0
        0      0.59   0.04
        1      0.88   0.46
        """
        is_survival = choose("type", type, ("survival", "expected")) == "survival"
        rows = new_rows(self._source, newdata, with_response=times is None)
        if times is None:
            span = as_surv(rows.response, "")
            values = self._cumulative(
                rows.x, 0 * span.stop if span.start is None else span.start, span.stop
            )
            return rows.series(np.exp(-values) if is_survival else values)
        x, at = self._crossed(rows.x, grid := read_times(times))
        values = self._cumulative(x, 0 * at, at).reshape(-1, len(grid))
        values[:, grid > self._spells.stop.max()] = np.nan
        values = rows.spread(np.exp(-values) if is_survival else values)
        return pd.DataFrame(values, rows.index, pd.Index(grid, name="time"))

    def residuals(self) -> pd.Series[float]:
        """The martingale residuals of the rows that were fitted.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.hare("Surv(time, status) ~ karno", mm.datasets.load("veteran"))
        >>> bool(abs(fit.residuals().sum()) < 1e-6)
        True
        """
        spells = self._spells
        return self._by_row(
            spells.died - self._cumulative(self._source.x, spells.start, spells.stop)
        )

    @property
    def _sample_size(self) -> int:
        return round(self._spells.n_subjects)

    @property
    def _spells(self) -> Spells:
        return Spells.of(self._source)

    @staticmethod
    def _crossed(x: Floats, times: Floats) -> tuple[Floats, Floats]:
        if times.min(initial=0) < 0 or len(x) * len(times) > MAX_POINTS:
            raise DataError(f"times cannot be negative, or make over {MAX_POINTS:,} with the rows.")
        return x.repeat(len(times), axis=0), np.tile(times, len(x))

    def _setup(self) -> Facts:
        return {"Events": describe_events(self._source, self.n_events)}

    def _comparable(self, unrestricted: bool = False) -> NoReturn:
        raise DataError(
            "Each of these fits has its own knots, so they are not nested. Compare aic."
        )

    def _glance(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("n_events", "llf", "aic", "bic")}
