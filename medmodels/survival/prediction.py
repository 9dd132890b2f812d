"""What a fitted Cox model says of rows: their risk, their hazard and their expected events."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from medmodels.formula import Clock, Frame, NewRows, Surv
from medmodels.numerics._products import linear_predictor
from medmodels.numerics._rows import group_sums
from medmodels.numerics.arrays import Floats, Indices, Mask, tally
from medmodels.numerics.estimate import Estimate
from medmodels.numerics.ranking import rank
from medmodels.survival.baseline import Baseline
from medmodels.survival.cohort import Cohort
from medmodels.survival.follow_up import FollowUp
from medmodels.survival.units import row_weights


def exp(values: Floats) -> Floats:
    """A hazard at covariates far from the data can be beyond float64, and is then infinite."""
    with np.errstate(over="ignore"):
        return np.exp(values)


@dataclass(frozen=True)
class Predictor:
    frame: Frame
    follow_up: FollowUp
    cohort: Cohort
    estimate: Estimate

    def raw(self, rows: NewRows | Frame) -> Floats:
        """The uncentred linear predictor, which the baseline goes with."""
        lp = linear_predictor(rows.x, self.estimate.finite)
        return lp if rows.offset is None else lp + rows.offset

    def centred(self, rows: NewRows, reference: str) -> Floats:
        """The linear predictor, relative to a `reference` as in R."""
        centres, groups = self._centres(rows, reference)
        lp = self.estimate.combine(rows.x) - (centres @ self.estimate.finite)[groups]
        return np.asarray(lp if rows.offset is None else lp + rows.offset)

    def gaps(self, rows: NewRows, reference: str) -> Floats:
        """The rows' columns, less those of the `reference`."""
        centres, groups = self._centres(rows, reference)
        own: Floats = centres[groups]
        return rows.x - own

    def expected(self, rows: NewRows) -> Floats:
        """The cumulative hazard over each row's own follow-up."""
        span = rows.response
        assert isinstance(span, Surv)
        return exp(self.raw(rows) + self._baseline.log_hazard(rows.strata, span.start, span.stop))

    def expected_by(self, rows: NewRows, times: Floats) -> Floats:
        """The cumulative hazard up to each of `times`; NaN past a stratum's last follow-up."""
        strata, stops = self._stops
        n_strata = self.follow_up.n_strata
        grid = np.repeat(np.arange(n_strata), len(times)), None, np.tile(times, n_strata)
        curves = self._baseline.log_hazard(*grid).reshape(n_strata, -1)
        last = stops[strata.searchsorted(np.arange(n_strata), "right") - 1]
        curves[times > last[:, None]] = np.nan
        return exp(
            self.raw(rows)[:, None] + (curves if rows.strata is None else curves[rows.strata])
        )

    def baseline_table(self, centered: bool) -> tuple[Indices, Floats, Floats]:
        """The stratum, time and cumulative hazard at each distinct end of follow-up."""
        level = self.means @ self.estimate.finite + self.mean_offset if centered else 0
        strata, stops = self._stops
        return strata, stops, exp(self._baseline.log_hazard(strata, None, stops) + level)

    @property
    def fitted_events(self) -> Floats:
        """The expected events of the fit's own rows, where Efron's rule spares tied deaths some."""
        return self._swept[0]

    def _centres(self, rows: NewRows, reference: str) -> tuple[Floats, Indices | int]:
        """Diverging columns are left uncentred, or every row would be infinite."""
        if reference == "strata" and rows.strata is not None:
            return self._stratum_means * (self.estimate.estimable & self._is_fixed), rows.strata
        return self.means[None] * self.estimate.estimable * (reference != "zero"), 0

    @cached_property
    def _swept(self) -> tuple[Floats, Floats]:
        swept, weights = self.cohort.swept(self.estimate.working), self._weights
        expected = tally(self.cohort.sets.rows, swept.expected, self.frame.rows.n_used)
        return expected if weights is None else expected / weights, swept.log_hazard

    @cached_property
    def _baseline(self) -> Baseline:
        sets, estimate = self.cohort.sets, self.estimate
        centres = np.repeat(estimate.basis.centres @ estimate.finite, np.diff(sets.blocks))
        order = sets.rising
        return Baseline(sets.times[order], sets.strata[order], (self._swept[1] - centres)[order])

    @cached_property
    def _stops(self) -> tuple[Indices, Floats]:
        times, stop, strata = self.follow_up.times, self.follow_up.stop, self.follow_up.strata
        _, keys = rank((stop if strata is None else strata * len(times) + stop).astype(np.float64))
        strata, stop = np.divmod(keys.astype(np.intp), len(times))
        return strata, times[stop]

    @property
    def clock(self) -> Clock | None:
        return self.cohort.clock

    def timed(self, x: Floats, times: Floats) -> Floats:
        """Rows of the design, each at its own time."""
        if not self.clock:
            return x
        x = np.array(x, order="F")
        x[:, self.clock.columns] = self.clock.values(x[:, self.clock.columns], times)
        return x

    @property
    def mean_offset(self) -> float:
        offset = self.frame.offset
        return 0.0 if offset is None else float(np.average(offset, weights=self._weights))

    @property
    def _weights(self) -> Floats | None:
        return row_weights(self.frame)

    @property
    def _is_fixed(self) -> Mask:
        return ~np.isin(np.arange(self.frame.x.shape[1]), self.clock.columns if self.clock else [])

    @cached_property
    def means(self) -> Floats:
        """R's reference point. It leaves out sampling weights for start-stop data."""
        x = self.frame.x
        weights = self._weights if self.follow_up.start is None else self.frame.counts
        means: Floats = x.mean(axis=0) if weights is None else weights @ x / weights.sum()
        for j in np.flatnonzero(_is_indicator(x[:100])).tolist():
            means[j] *= not _is_indicator(x[:, j])
        return means * self._is_fixed if self.clock else means

    @cached_property
    def _stratum_means(self) -> Floats:
        x, weights, strata = self.frame.x, self._weights, self.follow_up.strata
        assert strata is not None
        weighted = x if weights is None else x * weights[:, None]
        totals = np.bincount(strata, weights)
        return group_sums(weighted, strata, len(totals)) / totals[:, None]


def _is_indicator(x: Floats) -> Any:
    return ((x == 0) | (np.abs(x) == 1)).all(axis=0)
