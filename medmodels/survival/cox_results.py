"""The results of `coxph`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import xlogy

from medmodels.errors import DataError, checked_options, choose, flag
from medmodels.formula import Groups, NewRows, Surv, new_rows
from medmodels.numerics._products import linear_predictor
from medmodels.numerics._rows import group_sums
from medmodels.numerics._symmetric import quadratic_form
from medmodels.numerics.arrays import Floats
from medmodels.numerics.basis import working_matrix
from medmodels.results import Facts, Results, Test
from medmodels.survival.baseline import Baseline
from medmodels.survival.cohort import Cohort, NullFit, Units
from medmodels.survival.follow_up import FollowUp


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CoxResults(Results):
    """A Cox model. See `Results` for what every fit has.

    Attributes
    ----------
    n_events : int
        The number of events, counting frequency weights.
    llf, llnull : float
        The log partial likelihood at the estimates and at zero.
    aic, bic : float
        As in R, where BIC's sample size is the number of events.
    tests : DataFrame
        The likelihood-ratio, Wald and score tests of all coefficients and, with a robust
        variance, the robust score test. Only it and the Wald test allow for clusters or weights.
    concordance, concordance_se : float
        Harrell's C within strata, and its standard error.
    robust : bool
        Whether the covariance is the sandwich.
    cov_naive : DataFrame
        The inverse of the information.
    """

    _follow_up: FollowUp
    _cohort: Cohort
    _subjects: Groups | None
    _units: Units
    _null: NullFit
    _bread: Floats
    llf: float
    robust: bool

    @cached_property
    def n_events(self) -> int:
        return int(self._cohort.deaths.sum())

    @property
    def llnull(self) -> float:
        return self._null.value

    @property
    def aic(self) -> float:
        return 2 * self._estimate.basis.rank - 2 * self.llf

    @property
    def bic(self) -> float:
        return float(np.log(self.n_events)) * self._estimate.basis.rank - 2 * self.llf

    @property
    def concordance(self) -> float:
        return self._concordance[0]

    @property
    def concordance_se(self) -> float:
        return self._concordance[1]

    @property
    def cov_naive(self) -> pd.DataFrame:
        return self._by_terms(replace(self._estimate, working_cov=self._bread).cov)

    @property
    def tests(self) -> pd.DataFrame:
        rows = {name: (t.statistic, t.df, t.pvalue) for name, t in self._tests.items()}
        return pd.DataFrame(rows.values(), list(rows), ["statistic", "df", "p_value"])

    @checked_options
    def predict(
        self,
        newdata: Any = None,
        type: str = "lp",
        *,
        reference: str = "strata",
        times: Any = None,
        interval: str | None = None,
        alpha: float = 0.05,
    ) -> pd.Series[float] | pd.DataFrame:
        """Predict for new rows, with the levels, knots and centres of the fit.

        Parameters
        ----------
        newdata : optional
            By default the rows that were fitted. A row with a missing value gives NaN.
        type : {"lp", "risk", "expected", "survival"}
            The linear predictor; its exponential; the expected number of events in the row's
            follow-up; or the probability of none. The last two need the columns of the response,
            unless `times` is given.
        reference : {"strata", "sample", "zero"}
            What "lp" and "risk" are relative to, as in R: the means of the row's stratum, those
            of the whole sample, or zero. The sample means leave 0/1 columns at zero.
        times : array_like, optional
            Give "expected" or "survival" from the origin to each of these times, with the row's
            covariates held fixed. Past a stratum's last follow-up the result is NaN.
        interval : {"confidence"}, optional
            Add standard errors and limits to "lp" or "risk".
        alpha : float
            One minus the level of the limits.

        Returns
        -------
        Series or DataFrame
            With `times`, a column for each. With an interval, the columns ``fit``, ``se``,
            ``lower`` and ``upper``.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.coxph("Surv(time, status) ~ sex", mm.datasets.load("lung"))
        >>> fit.predict({"sex": [1, 2]}, "survival", times=[180, 365]).round(3)
        time  180.0  365.0
        0     0.668  0.330
        1     0.789  0.521
        """
        kind = choose("type", type, ("lp", "risk", "expected", "survival"))
        choose("reference", reference, ("strata", "sample", "zero"))
        if kind in ("expected", "survival"):
            if interval is not None:
                raise DataError("An interval is available for type='lp' and type='risk'.")
            expected = self._expected_events(newdata, times)
            return expected if kind == "expected" else np.exp(-expected)  # type: ignore[return-value]
        if times is not None:
            raise DataError("times= goes with type='survival' or type='expected'.")

        rows = new_rows(self._frame, newdata, with_strata=reference == "strata")
        centres = np.zeros((1, rows.x.shape[1])) if reference == "zero" else self._means[None]
        groups = np.zeros(1, dtype=np.intp)
        if reference == "strata" and rows.strata is not None:
            centres, groups = self._stratum_means, rows.strata
        offset = 0.0 if rows.offset is None else rows.offset
        estimate = self._estimate
        if interval is None and not estimate.divergence:
            lp = estimate.combine(rows.x) - (centres @ estimate.finite)[groups] + offset
        else:
            x = rows.x - centres[groups]
            lp = estimate.combine(x) + offset
        if interval is None:
            return rows.series(_exp(lp) if kind == "risk" else lp)
        choose("interval", interval, ("confidence",))
        inverse = None if kind == "lp" else lambda lp: (_exp(lp),) * 2
        return self._with_interval(rows, lp, estimate.variances(x), alpha, inverse)

    @checked_options
    def basehaz(self, centered: bool = True) -> pd.DataFrame:
        """The cumulative baseline hazard, by the fit's rule for ties.

        Parameters
        ----------
        centered : bool
            At the sample means of the covariates and the offset (0/1 columns stay at zero), as in
            R; or, if false, where all of them are zero.

        Returns
        -------
        DataFrame
            ``hazard`` at each distinct ``time`` of follow-up, and ``strata`` if there are any.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.coxph("Surv(time, status) ~ age", mm.datasets.load("lung"))
        >>> fit.basehaz().head(2).round(4)
           hazard  time
        0  0.0043   5.0
        1  0.0174  11.0
        """
        frame, follow_up, level = self._frame, self._follow_up, 0.0
        if flag("centered", centered):
            level = float(self._means @ self._estimate.finite)
            if frame.offset is not None:
                level += float(np.average(frame.offset, weights=self._weights))
        n_times = len(follow_up.times)
        if follow_up.strata is None:
            strata, stops = None, np.flatnonzero(np.bincount(follow_up.stop))
        else:
            strata, stops = np.divmod(
                np.unique(follow_up.strata * n_times + follow_up.stop), n_times
            )
        times = follow_up.times[stops]
        columns: dict[str, Any] = {
            "hazard": _exp(self._baseline.log_hazard(strata, None, times) + level),
            "time": times,
        }
        if frame.strata and strata is not None:
            columns["strata"] = pd.Categorical.from_codes(
                strata, pd.Index(frame.strata.factor.labels)
            )
        return pd.DataFrame(columns)

    @checked_options
    def residuals(self, type: str = "martingale") -> pd.Series[float] | pd.DataFrame:
        """Residuals of the rows that were fitted, in the data's order.

        Parameters
        ----------
        type : {"martingale", "deviance", "score", "dfbeta"}
            As in R, where only "dfbeta" includes the sampling weights. The last two have a
            column for each coefficient.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.coxph("Surv(time, status) ~ age", mm.datasets.load("lung"))
        >>> fit.residuals("deviance").head(3).round(3).tolist()
        [0.142, -0.291, -2.323]
        """
        kind = choose("type", type, ("martingale", "deviance", "score", "dfbeta"))
        if kind in ("martingale", "deviance"):
            died, expected = self._follow_up.died, self._swept[0]
            values = died - expected
            if kind == "deviance":
                values = np.sign(values) * np.sqrt(np.abs(2 * (values + xlogy(died, expected))))
            return self._by_row(values)

        cohort, estimate, frame = self._cohort, self._estimate, self._frame
        if cohort.ties == "exact":
            raise DataError(f"A fit with exact ties has no {kind} residuals.")
        kept = ~estimate.basis.aliased
        transform, scores = estimate.transform[kept], cohort.scores(estimate.working)
        if kind == "score":
            scores = scores @ np.linalg.inv(transform) / cohort.weights[:, None]
        else:
            scores = scores @ (self._bread @ transform.T)
            scores /= 1 if cohort.counts is None else cohort.counts[:, None]
        table = np.zeros(frame.x.shape)
        table[np.ix_(cohort.sets.rows, kept)] = scores
        table[:, ~estimate.estimable] = np.nan
        return pd.DataFrame(table, frame.rows.labels, frame.design.names)

    def _expected_events(self, newdata: Any, times: Any) -> pd.Series[float] | pd.DataFrame:
        if newdata is None and times is None:
            return self._by_row(self._swept[0])
        rows = new_rows(self._frame, newdata, with_response=times is None)
        lp = self._raw_predictor(rows)
        if times is None:
            span = rows.response
            assert isinstance(span, Surv)
            return rows.series(
                _exp(lp + self._baseline.log_hazard(rows.strata, span.start, span.stop))
            )

        grid = _read_times(times)
        follow_up = self._follow_up
        n_strata, groups = follow_up.n_strata, follow_up.strata
        strata = None if groups is None else np.repeat(np.arange(n_strata), len(grid))
        curves = self._baseline.log_hazard(strata, None, np.tile(grid, n_strata)).reshape(
            n_strata, -1
        )
        last = np.zeros(n_strata, dtype=np.intp)
        np.maximum.at(
            last, np.zeros_like(follow_up.stop) if groups is None else groups, follow_up.stop
        )
        curves[grid > follow_up.times[last, None]] = np.nan
        values = _exp(lp[:, None] + (curves if rows.strata is None else curves[rows.strata]))
        return pd.DataFrame(rows.spread(values), rows.index, pd.Index(grid, name="time"))

    def _raw_predictor(self, rows: NewRows) -> Floats:
        lp = linear_predictor(rows.x, self._estimate.finite)
        return lp if rows.offset is None else lp + rows.offset

    @cached_property
    def _swept(self) -> tuple[Floats, Floats]:
        """Each row's expected events, and the log of the hazard's jumps in the sweep's terms."""
        cohort = self._cohort
        sweep = cohort.sweep()
        sweep.run(self._estimate.working)
        expected = np.zeros(self._frame.rows.n_used)
        expected[cohort.sets.rows] = sweep.expected / cohort.weights
        return expected, sweep.log_hazard

    @cached_property
    def _baseline(self) -> Baseline:
        sets, estimate = self._cohort.sets, self._estimate
        centres = np.repeat(estimate.basis.means @ estimate.finite, np.diff(sets.blocks))
        order = len(sets.times) - 1 - np.argsort(sets.strata[::-1], kind="stable")
        return Baseline(sets.times[order], sets.strata[order], (self._swept[1] - centres)[order])

    @property
    def _weights(self) -> Floats | None:
        weights, counts = self._frame.weights, self._frame.counts
        return counts if weights is None else weights if counts is None else weights * counts

    @cached_property
    def _means(self) -> Floats:
        x = self._frame.x
        # R leaves sampling weights out of this reference point for start-stop data.
        weights = self._weights if self._follow_up.start is None else self._frame.counts
        means = x.mean(axis=0) if weights is None else weights @ x / weights.sum()
        for j in np.flatnonzero(_is_indicator(x[:100])).tolist():
            means[j] *= not _is_indicator(x[:, j])
        return np.asarray(means)

    @cached_property
    def _stratum_means(self) -> Floats:
        x, weights, follow_up = self._frame.x, self._weights, self._follow_up
        assert follow_up.strata is not None
        sums = group_sums(
            x if weights is None else x * weights[:, None], follow_up.strata, follow_up.n_strata
        )
        return sums / np.bincount(follow_up.strata, weights)[:, None]

    @cached_property
    def _concordance(self) -> tuple[float, float]:
        predictor = self._raw_predictor(new_rows(self._frame, None))[self._cohort.sets.rows]
        return self._cohort.concordance(predictor, self._units)

    @cached_property
    def _tests(self) -> dict[str, Test]:
        estimate, null = self._estimate, self._null
        statistics = {
            "Likelihood ratio": 2 * (self.llf - null.value),
            "Wald": np.nan
            if estimate.divergence
            else quadratic_form(estimate.working_cov, estimate.working),
            "Score": quadratic_form(null.information, null.gradient),
        }
        if self.robust:
            scores = self._cohort.scores(np.zeros_like(estimate.working))
            statistics["Robust score"] = quadratic_form(
                self._units.outer_sum(scores), null.gradient
            )
        rank = estimate.basis.rank
        return {name: Test(value, rank) for name, value in statistics.items() if rank}

    @property
    def _title(self) -> str:
        return "Cox proportional hazards model"

    @property
    def _ratio(self) -> str:
        return "Hazard ratio"

    def _setup(self) -> Facts:
        frame = self._frame
        assert isinstance(frame.response, Surv)
        facts = [
            ("Events", f"{self.n_events}, where {frame.response.event}"),
            ("Ties", "exact" if self._cohort.ties == "exact" else self._cohort.ties.title()),
        ]
        if frame.strata:
            facts.append(("Strata", f"{len(frame.strata)} of {frame.strata.name}"))
        if self.robust:
            errors = "robust"
            if subjects := self._subjects:
                errors = (
                    f"cluster-robust, {frame.count_subjects(subjects)} clusters of {subjects.name}"
                )
            facts.append(
                (
                    "Standard errors",
                    errors + ", with sampling weights" * (frame.weights is not None),
                )
            )
        return facts

    def _statistics(self) -> Facts:
        value, error = self._concordance
        facts = [
            (
                "Concordance",
                "no pairs to compare" if np.isnan(value) else f"{value:.3f} (SE {error:.3f})",
            )
        ]
        weighted = self._frame.weights is not None
        if not weighted:  # sampling weights scale the likelihood, and the tests that rest on it
            facts.append(("Log-likelihood", f"{self.llf:.3f} (AIC {self.aic:.2f})"))
        for name, test in self._tests.items():
            is_naive = self.robust and name in ("Likelihood ratio", "Score")
            if not (is_naive and weighted):
                facts.append((f"{name} test", f"{test}{' (assumes independent rows)' * is_naive}"))
        return facts

    def _glance(self) -> dict[str, Any]:
        names = ("n_events", "concordance", "concordance_se", "llf", "aic", "bic")
        return {name: getattr(self, name) for name in names}

    def _profile(self, column: int) -> Callable[[float], float]:
        if self.robust:
            return super()._profile(column)
        x, cohort = self._frame.x, self._cohort
        others = ~self._estimate.basis.aliased
        others[column] = False
        rows = cohort.sets.rows
        z, _ = working_matrix(np.asfortranarray(x[:, others]), rows, blocks=cohort.sets.block_rows)

        def statistic(value: float) -> float:
            fixed = replace(cohort, z=z, offset=cohort.offset + value * x[rows, column])
            return 2 * (self.llf - fixed.fit().value)

        return statistic


def _exp(values: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.exp(values)


def _is_indicator(x: Floats) -> Any:
    return ((x == 0) | (np.abs(x) == 1)).all(axis=0)


def _read_times(times: Any) -> Floats:
    grid = np.atleast_1d(times)
    if grid.ndim != 1 or grid.dtype.kind not in "iuf" or not np.isfinite(grid).all():
        raise DataError("times must be finite numbers, in the unit of the follow-up.")
    return grid.astype(np.float64)
