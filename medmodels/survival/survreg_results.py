"""The results of `survreg`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, checked_options, choose
from medmodels.formula import Groups, NewRows, new_rows
from medmodels.numerics._symmetric import invert, quadratic_form
from medmodels.numerics.arrays import Floats, Indices, as_numbers, tally
from medmodels.numerics.restricted import holding
from medmodels.results import Comparable, Customs, Facts, Held, Results, Spread, Test
from medmodels.results.likelihood import HasLikelihood
from medmodels.survival.follow_up import as_surv, count_events, describe_events
from medmodels.survival.parametric import Problem
from medmodels.survival.prediction import exp
from medmodels.survival.timeline import read_times
from medmodels.survival.units import describe_robust

_KINDS = ("right-censored", "exact", "left-censored", "in an interval")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SurvregResults(Results, HasLikelihood):
    """A parametric model of censored times. See `Results` for what every fit has.

    Attributes
    ----------
    scale : float or Series
        That of the errors, by stratum if there are any. A Weibull's shape is its inverse.
    ancillary : DataFrame
        The ``estimate`` and ``std_error`` of each estimated log scale; or of the saturating
        hazard's rate b. Its a is the exponential of the intercept.
    cov_all : DataFrame
        The covariance of the coefficients and those together.
    llf, llnull, aic, bic : float
        Of the times themselves, so that they compare across laws. The null model has no terms.
    robust : bool
        Whether the covariance is the sandwich.
    """

    _customs = Customs(by_likelihood=True)

    _problem: Problem
    _subjects: Groups | None
    _bread: Floats
    _value: float
    robust: bool

    @property
    def llf(self) -> float:
        return self._value + self._problem.constant

    @cached_property
    def llnull(self) -> float:
        null = self._problem.null(self._frame.design.intercept).climb()
        return null.value + self._problem.constant if null.solution.converged else np.nan

    @property
    def scale(self) -> float | pd.Series[float]:
        if not self._problem.law.has_scale:
            raise AttributeError("The saturating hazard has no scale. Its b is in ancillary.")
        scales, strata = np.exp(self._thetas), self._frame.strata
        return pd.Series(scales, strata.index) if strata else float(scales[0])

    @property
    def ancillary(self) -> pd.DataFrame:
        names, *values = self._ancillary
        return pd.DataFrame(np.column_stack(values), names, ["estimate", "std_error"])

    @property
    def cov_all(self) -> pd.DataFrame:
        names, transform = self._frame.design.names + self._ancillary[0], self._transform
        return pd.DataFrame(transform @ self._estimate.working_cov @ transform.T, names, names)

    @checked_options
    def predict(
        self,
        newdata: Any = None,
        type: str = "response",
        *,
        p: Any = None,
        times: Any = None,
        interval: str | None = None,
        alpha: float = 0.05,
    ) -> pd.Series[float] | pd.DataFrame:
        """Predict for new rows.

        Parameters
        ----------
        newdata : optional
            By default the rows that were fitted. A row with a missing value gives NaN.
        type : {"response", "lp", "quantile", "mean", "survival"}
            As in R, the first is the linear predictor on the scale of time. That is a Weibull's
            63rd percentile, and the median of the symmetric laws. The saturating hazard gives its
            median.
        p : float or array_like, optional
            For "quantile", the shares that have had the event; by default a half.
        times : float or array_like, optional
            For "survival".
        interval : {"confidence"}, optional
            Add standard errors and limits, for all but the mean. A list of `p` or `times` is then
            the first level of the index.
        alpha : float
            One minus the level of the limits.

        Returns
        -------
        Series or DataFrame
            A column for each of a list of `p` or `times`; or ``fit``, ``se``, ``lower`` and
            ``upper``.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.survreg("Surv(time, status) ~ sex", mm.datasets.load("lung"))
        >>> fit.predict({"sex": [1, 2]}, "quantile", p=[0.25, 0.5]).round()
        p   0.25   0.50
        0  140.0  272.0
        1  208.0  405.0
        """
        kind = choose("type", type, ("response", "lp", "quantile", "mean", "survival"))
        if (p is not None and kind != "quantile") or (times is not None) != (kind == "survival"):
            raise DataError("p= goes with type='quantile', and type='survival' needs times=.")
        law = self._problem.law
        kind = "quantile" if kind == "response" and not law.has_scale else kind
        rows = new_rows(self._frame, newdata, with_strata=kind not in ("response", "lp"))
        eta = self._estimate.combine(rows.x) + (0 if rows.offset is None else rows.offset)
        strata = np.zeros(len(eta), dtype=np.intp) if rows.strata is None else rows.strata
        theta, given = (
            self._thetas[strata],
            times if kind == "survival" else 0.5 if p is None else p,
        )
        grid = read_times(given) if kind == "survival" else np.atleast_1d(as_numbers("p", given))
        if kind == "quantile" and (grid.ndim > 1 or not ((grid > 0) & (grid < 1)).all()):
            raise DataError("p must be shares between 0 and 1.")
        columns = (
            pd.Index(grid, name="p" if kind == "quantile" else "time") if np.ndim(given) else None
        )
        if interval is not None:
            choose("interval", interval, ("confidence",))
            if kind == "mean":
                raise DataError("The mean has no interval.")
            bands = [self._band(rows, kind, one, eta, strata, alpha) for one in grid[:, None]]
            return pd.concat(bands, keys=columns) if np.ndim(given) else bands[0]
        if kind == "quantile":
            values = law.to_time(law.quantile(grid, eta[:, None], theta[:, None]))
        elif kind == "survival":
            values = np.exp(self._log_survival(grid, eta[:, None], theta[:, None])[0])
        else:
            plain = eta if kind == "lp" else law.to_time(eta)
            return rows.series(law.mean(eta, theta) if kind == "mean" else plain)
        if not np.ndim(given):
            return rows.series(values.ravel())
        return pd.DataFrame(rows.spread(values.reshape(len(eta), len(grid))), rows.index, columns)

    @checked_options
    def residuals(self, type: str = "response") -> pd.Series[float] | pd.DataFrame:
        """Residuals of the rows that were fitted, in the data's order.

        Parameters
        ----------
        type : {"response", "deviance", "working", "dfbeta"}
            As in R. The first takes a censored time as it stands, and an interval at its likeliest
            point. The last has a column for each coefficient and each of `ancillary`.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.survreg("Surv(time, status) ~ sex", mm.datasets.load("lung"))
        >>> fit.residuals("deviance").head(3).round(2).tolist()
        [-0.21, 0.33, 2.8]
        """
        kind, problem = (
            choose("type", type, ("response", "deviance", "working", "dfbeta")),
            self._problem,
        )
        estimate, frame, law, codes = self._estimate, self._frame, problem.law, problem.bounds.codes
        if kind == "response":
            return self._by_row(law.to_time(self._centres) - self.fittedvalues.to_numpy())
        if kind == "dfbeta":
            values = problem.scores(estimate.working) @ (self._bread @ self._transform.T)
            values /= 1 if frame.counts is None else frame.counts[:, None]
            return pd.DataFrame(values, frame.rows.labels, frame.design.names + self._ancillary[0])
        value, slope, _, bend = problem.terms(estimate.working).T[:4]
        if kind == "working":
            return self._by_row(np.divide(slope, -bend, out=0 * slope, where=bend != 0))
        if not law.has_scale or problem.bounds.start is not None:
            raise DataError("Deviance residuals need a law with a scale, and no start times.")
        best = law.times(problem.bounds).terms(self._centres, self._thetas[problem.strata])[:, 0]
        gaps = np.where(codes % 2 == 1, best, 0) - value
        return self._by_row(np.sign(slope) * np.sqrt(2 * gaps.clip(0)))

    @property
    def _transform(self) -> Floats:
        """From the working parameters to the coefficients and the ancillary ones."""
        estimate = self._estimate
        own = np.where(estimate.estimable[:, None], estimate.transform, np.nan)
        return np.vstack([own, np.eye(self._problem.width)[estimate.basis.rank :]])

    @property
    def _thetas(self) -> Floats:
        return self._problem.thetas(self._estimate.working)

    @property
    def _ancillary(self) -> tuple[list[str], Floats, Floats]:
        estimate, strata = self._estimate, self._frame.strata
        name, own = (
            "Log(scale)" if self._problem.law.has_scale else "b",
            slice(estimate.basis.rank, None),
        )
        names = [f"{name}, {label}" for label in strata.factor.labels] if strata else [name]
        values = estimate.working[own]
        return names[: len(values)], values, np.sqrt(estimate.working_cov.diagonal()[own])

    @property
    def _centres(self) -> Floats:
        """The linear predictor under which each exact time or interval is likeliest."""
        bounds, scales = self._problem.bounds, np.exp(self._thetas)[self._problem.strata]
        if bounds.upper is None:
            return bounds.y
        centres, own = bounds.y.copy(), bounds.codes == 3
        widths = (bounds.upper[own] - bounds.y[own]) / scales[own]
        is_skewed = self._problem.law.errors == "extreme"
        shifts = widths + np.log(-np.expm1(-widths) / widths) if is_skewed else widths / 2
        centres[own] += scales[own] * shifts
        return centres

    def _log_survival(self, times: Floats, eta: Floats, theta: Floats) -> Floats:
        """With its derivatives."""
        law = self._problem.law
        y = law.from_time(times.clip(1e-300) if law.is_positive else times)
        return law.terms(y, 0, eta.clip(-1e100, 1e100), theta)

    def _band(
        self, rows: NewRows, kind: str, grid: Floats, eta: Floats, strata: Indices, alpha: float
    ) -> pd.DataFrame:
        """Limits by the delta method: on the law's own scale, or on that of log(-log(survival))."""
        law, theta, estimate = self._problem.law, self._thetas[strata], self._estimate
        centre, by_eta, by_theta = eta, np.ones(len(eta)), np.zeros(len(eta))
        inverse = _exponential if law.is_logged and kind != "lp" else None
        with np.errstate(divide="ignore", invalid="ignore"):
            if kind == "survival":
                value, by_eta, by_theta = self._log_survival(grid, eta, theta)[:3]
                centre = np.log(-value)
                by_eta, by_theta = (np.where(value < 0, by / value, 0) for by in (by_eta, by_theta))
                inverse = _from_log_hazard
            elif kind == "quantile":
                centre = law.quantile(grid, eta, theta)
                (value, *changes), density = (
                    law.terms(centre, code, eta, theta)[:3] for code in (0, 1)
                )
                hazard = np.exp(density[0] - value) * (1 if law.has_scale else centre)
                by_eta, by_theta = np.array(changes) / hazard
                centre, inverse = (
                    (centre, inverse) if law.has_scale else (np.log(centre), _exponential)
                )
        slopes = rows.x @ estimate.transform * by_eta[:, None]
        if self._problem.fixed is None:
            slopes[np.arange(len(eta)), estimate.basis.rank + strata] = by_theta
        variances = np.vecdot(slopes @ estimate.working_cov, slopes) + 0 * estimate.variances(
            rows.x
        )
        return self._with_interval(rows, centre, variances, alpha, inverse)

    @property
    def _n_parameters(self) -> int:
        return self._problem.width

    @property
    def _title(self) -> str:
        return f"{self._problem.law.title} model for censored times"

    @property
    def _ratio(self) -> str | None:
        law = self._problem.law
        return "Time ratio" if law.is_logged else None if law.has_scale else "Hazard ratio"

    def _setup(self) -> Facts:
        frame = self._frame
        counts = tally(self._problem.bounds.codes.astype(np.intp), frame.counts, len(_KINDS))
        kinds = ", ".join(f"{n:.0f} {kind}" for n, kind in zip(counts, _KINDS, strict=True) if n)
        facts = {"Events": describe_events(frame), "Times": kinds}
        return facts | (describe_robust(frame, self._subjects) if self.robust else {})

    def _statistics(self) -> Facts:
        problem, estimate, facts = self._problem, self._estimate, {}
        for name, value, error in zip(*self._ancillary, strict=True):
            scale = f"; scale {np.exp(value):.4g}" * problem.law.has_scale
            facts[name] = f"{value:.4g} (SE {error:.3g}){scale}"
        if problem.fixed is not None:
            facts["Scale"] = f"{np.exp(problem.fixed):g}, fixed"
        if self._frame.weights is None:
            facts |= self._likelihood_facts()
        slopes = slice(self._frame.design.intercept, estimate.basis.rank)
        if (df := slopes.stop - slopes.start) and not self.robust:
            facts["Likelihood ratio test"] = str(Test(2 * (self.llf - self.llnull), df))
        elif df and not estimate.divergence:
            wald = quadratic_form(estimate.working_cov[slopes, slopes], estimate.working[slopes])
            facts["Wald test"] = str(Test(wald, df))
        return facts

    def _glance(self) -> dict[str, Any]:
        likelihood = {name: getattr(self, name) for name in ("llf", "aic", "bic")}
        return {"n_events": count_events(self._frame), **likelihood}

    def _comparable(self, unrestricted: bool = False) -> Comparable:
        frame, problem = self._frame, self._problem
        law, spread = problem.law, Spread("one scale", frozenset(["scale"]))
        if frame.strata:
            spread = Spread(f"scales by {frame.strata.name}", spread.freedoms | {frame.strata.name})
        if problem.fixed is not None:
            spread = Spread(f"a scale of {np.exp(problem.fixed):g}")
        kind = f"{law.errors} law of the {'log ' * law.is_logged}time"
        span = as_surv(frame.response, "")
        vectors = span.start, span.stop, span.status, span.upper, problem.weights
        response = [vector for vector in vectors if vector is not None]
        llf = self.llf if frame.weights is None else np.nan
        part = Comparable(kind, response, problem.width, self.nobs, llf)
        return part._replace(is_robust=self.robust, spread=spread, measure="censored times")

    def _held(self, contrasts: Floats) -> Held | None:
        if self.robust:
            return None
        estimate, problem = self._estimate, self._problem
        best = problem.start() if estimate.divergence else estimate.working
        cov = invert(problem.information(best))

        def statistic(values: Floats) -> float:
            held = problem.fit(*holding(contrasts @ estimate.transform, values, best, cov))
            return 2 * (self._value - held.value)

        return statistic


def _exponential(logs: Floats) -> tuple[Floats, Floats]:
    return exp(logs), exp(logs)


def _from_log_hazard(logs: Floats) -> tuple[Floats, Floats]:
    return np.exp(-exp(logs)), np.exp(logs - exp(logs))
