"""The saturating hazard of Yuan et al., fitted to a cumulative hazard by least squares."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
lazy from scipy.optimize import least_squares

from medmodels.errors import DataError, FormulaError, checked_options
from medmodels.formula import Frame, Grammar, new_rows, numeric
from medmodels.numerics.arrays import Floats
from medmodels.numerics.basis import Basis
from medmodels.numerics.estimate import Estimate
from medmodels.results import Call, Comparable, Customs, Facts, Reference, Results
from medmodels.survival.laws import Law

_GRAMMAR = Grammar("saturating_curve", frozenset(), baseline=True)
_RATES = np.sinh(np.linspace(-3, 7, 41))  # b times the last time, to start from


@checked_options
def saturating_curve(
    formula: str,
    data: Any,
    *,
    subset: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> SaturatingResults:
    """Smooth a cumulative hazard by that of the hazard (a / b) (1 - exp(-b t)).

    The points of a cumulative hazard are far from independent, so the errors here only describe the
    curve's fit. For inference, use ``survreg(dist="saturating")``.

    Parameters
    ----------
    formula : str
        As in ``hazard ~ time``. A point at which the hazard has not risen is left out.
    data, subset, missing, env
        As in `lm`.

    Returns
    -------
    SaturatingResults

    References
    ----------
    Yuan, Hong and Shyr (2007), in Hong and Shyr (eds), Quantitative Medical Data Analysis.

    Examples
    --------
    >>> import medmodels as mm
    >>> cox = mm.coxph("Surv(time / 365, status) ~ 1", mm.datasets.load("lung"))
    >>> mm.saturating_curve("hazard ~ time", cox.basehaz()).params.round(1).to_dict()
    {'a': 3.6, 'b': 2.8}
    """
    call = Call.of(saturating_curve, locals())
    frame = call.frame(_GRAMMAR)
    times, hazard = _read_points(frame)
    last = times.max()

    def shape(rate: float) -> Floats:
        return np.asarray(_curve(times / last, rate)[0])

    def gaps(rate: Floats) -> Floats:  # at the best a, which is linear
        own = shape(rate[0])
        return np.asarray((hazard - own * (own @ hazard) / (own @ own)) / hazard.max())

    start = min(_RATES[:, None], key=lambda rate: float(gaps(rate) @ gaps(rate)))
    found = least_squares(gaps, start, "3-point", xtol=1e-14, ftol=None, gtol=1e-14)
    if not _RATES[0] < found.x[0] < _RATES[-1]:
        raise DataError(
            "The hazard does not rise from zero to a plateau: b has no finite estimate."
        )
    values, slopes = _curve(times, b := found.x[0] / last)
    a = values @ hazard / (values @ values)
    jacobian, residuals = np.column_stack([values, a * slopes]), hazard - a * values
    cov = np.linalg.inv(jacobian.T @ jacobian) * (residuals @ residuals) / (len(times) - 2)
    two = np.eye(2)
    basis = Basis(two, np.zeros(2, dtype=bool), two[:, :0], two[:0], np.ones(2), False)
    return SaturatingResults(
        _call=call,
        _frame=replace(frame, design=replace(frame.design, names=["a", "b"], blocks=())),
        _rows=frame,
        _estimate=Estimate(basis, two, np.array([a, b]), cov),
        _points=hazard,
        sse=float(residuals @ residuals),
        converged=bool(found.success),
        iterations=found.nfev,
        warnings=(),
    )


def _read_points(frame: Frame) -> tuple[Floats, Floats]:
    """Those at which the hazard has risen."""
    if frame.x.shape[1] != 1 or frame.design.levels or frame.response is None:
        raise FormulaError("The formula is the cumulative hazard on the time, as in hazard ~ time.")
    order = frame.x[:, 0].argsort(kind="stable")
    times = frame.x[order, 0]
    hazard = numeric(frame.response, frame.response_name, "saturating_curve")[order]
    rises = np.diff(hazard, prepend=0)
    if times[0] < 0 or (rises < 0).any():
        raise DataError(
            f"{frame.response_name} must rise from zero with {frame.design.names[0]}, as the "
            "cumulative hazard of one stratum does."
        )
    if len(np.unique(times[rises > 0])) < 3:
        raise DataError("The curve needs three times at which the hazard rises.")
    return times[rises > 0], hazard[rises > 0]


def _curve(times: Floats, b: float) -> Floats:
    """The cumulative hazard for a = 1, and its slope in b."""
    return -Law.read("saturating").terms(times, 0, np.zeros(1), np.array([b]))[[0, 2]]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SaturatingResults(Results):
    """A least-squares curve, whose `params` are a and b. See `Results` for what every fit has.

    Attributes
    ----------
    sse, rmse, rsquared, rsquared_adj : float
        Over the points at which the hazard rises. R-squared is about their mean.
    """

    _customs = Customs(is_regression=False)

    _rows: Frame
    _points: Floats
    sse: float

    @property
    def nobs(self) -> int:
        return len(self._points)

    @property
    def rmse(self) -> float:
        return float(np.sqrt(self.sse / (self.nobs - 2)))

    @property
    def rsquared(self) -> float:
        return float(1 - self.sse / self._points.var() / self.nobs)

    @property
    def rsquared_adj(self) -> float:
        return float(1 - self.rmse**2 / self._points.var(ddof=1))

    @checked_options
    def predict(self, newdata: Any = None) -> pd.Series[float]:
        """The smooth cumulative hazard, at the times of `newdata` or else of the data.

        Examples
        --------
        >>> import medmodels as mm
        >>> points = {"time": [1, 2, 3, 4], "hazard": [0.37, 1.14, 2.05, 3.02]}
        >>> mm.saturating_curve("hazard ~ time", points).predict({"time": [5]}).round(1).tolist()
        [4.0]
        """
        rows, (a, b) = new_rows(self._rows, newdata), self._estimate.working
        return rows.series(a * _curve(rows.x[:, 0].clip(0), b)[0])

    def residuals(self) -> pd.Series[float]:
        """The data's cumulative hazard less the smooth one.

        Examples
        --------
        >>> import medmodels as mm
        >>> points = {"time": [1, 2, 3, 4], "hazard": [0.37, 1.14, 2.05, 3.02]}
        >>> bool(mm.saturating_curve("hazard ~ time", points).residuals().abs().max() < 0.01)
        True
        """
        return self._by_row(np.asarray(self._rows.response) - self.predict().to_numpy())

    @property
    def _reference(self) -> Reference:
        return Reference(self.nobs - 2)

    @property
    def _title(self) -> str:
        return "Saturating hazard, by least squares"

    def _setup(self) -> Facts:
        return {"Points": f"{self.nobs} at which the hazard rises"}

    def _statistics(self) -> Facts:
        (a, b), adjusted = self._estimate.working, f"adjusted {self.rsquared_adj:.4f}"
        return {
            "Plateau, a / b": f"{a / b:.4g}" if b > 0 else "none",
            "Squared error": f"{self.sse:.4g} (RMSE {self.rmse:.4g})",
            "R-squared": f"{self.rsquared:.4f} ({adjusted})",
        }

    def _notes(self) -> list[str]:
        return [
            "The errors treat the points as independent, which those of a cumulative hazard are "
            "not. For inference, use survreg(dist='saturating')."
        ]

    def _glance(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("sse", "rmse", "rsquared", "rsquared_adj")}

    def _comparable(self, unrestricted: bool = False) -> Comparable:
        raise DataError("anova needs likelihoods. Use survreg(dist='saturating').")
