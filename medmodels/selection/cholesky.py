"""A covariance over visits, chosen through the regression of each visit on the earlier ones."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, checked_options
from medmodels.formula import order_rows, read_visits
from medmodels.marginal import GEEResults, lm
from medmodels.numerics.arrays import Floats
from medmodels.results import Facts, Summary
from medmodels.results.summary import PrintsSummary
from medmodels.selection.paths import penalized
from medmodels.selection.penalties import Penalty
from medmodels.selection.plots import triangle_plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_VISITS = 100


@checked_options
def cholesky_covariance(
    fit: GEEResults,
    *,
    penalty: str = "scad",
    criterion: str | None = None,
    lambdas: Any = None,
    shape: float | None = None,
    folds: int | None = None,
    seed: int | np.random.Generator | None = None,
) -> CovarianceSelection:
    """Find which earlier visits each visit's residual depends on, and the covariance that follows.

    Any coefficients give a positive definite matrix (Pourahmadi, 1999), so a penalty can choose
    them, visit by visit.

    Parameters
    ----------
    fit : GEEResults
        A fit with ``time=``, whose Pearson residuals are used. A subject counts up to their first
        missed visit.
    penalty, criterion, lambdas, shape, folds, seed
        As in `penalized`. With ``lambdas=0`` complete data give the sample covariance.

    Returns
    -------
    CovarianceSelection

    Examples
    --------
    >>> import medmodels as mm
    >>> fit = mm.gee("Reaction ~ Days | Subject", mm.datasets.load("sleepstudy"), time="Days")
    >>> mm.cholesky_covariance(fit).coefficients.iloc[:4, :4].round(2)
    Days     0     1     2    3
    Days
    0     0.00  0.00  0.00  0.0
    1     0.76  0.00  0.00  0.0
    2     0.00  0.66  0.00  0.0
    3     0.00  0.00  1.09  0.0
    """
    if not (isinstance(fit, GEEResults) and (visits := read_visits(fit._frame))):
        raise DataError("cholesky_covariance takes a fit of gee that has time=.")
    frame, m, name = fit._frame, len(visits.labels), str(Penalty.read(penalty, shape))
    assert frame.subject
    if not 1 < m <= MAX_VISITS:
        raise DataError(
            f"{visits.name} has {m:,} distinct values, and needs from 2 to {MAX_VISITS}. Use the "
            "planned visit as time."
        )
    order_rows(frame, frame.subject, visits)  # refuses a repeated visit
    residuals = np.full((len(frame.subject), m), np.nan)
    residuals[frame.subject.factor.codes, visits.codes] = fit.residuals("pearson").to_numpy()
    counts = frame.subject_counts(frame.subject)
    is_unbroken = np.logical_and.accumulate(np.isfinite(residuals), axis=1)
    seen = is_unbroken * (1.0 if counts is None else counts[:, None])
    if (few := seen.sum(axis=0) <= np.arange(m) + 1).any():
        t = int(few.argmax())
        raise DataError(
            f"Only {seen[:, t].sum():.0f} subjects were seen at every visit up to {visits.name} "
            f"{visits.labels[t]}, which is too few for its regression. Use fewer visits."
        )
    coefficients, innovations = np.zeros((m, m)), np.empty(m)
    for t in range(m):
        own, weights = residuals[seen[:, t] > 0, : t + 1], seen[seen[:, t] > 0, t]
        if t:
            data = {f"visit{j + 1}": column for j, column in enumerate(own.T)}
            full = lm(f"visit{t + 1} ~ 0 + .", data, freq_weights=weights)
            tuning = {"lambdas": lambdas, "shape": shape, "folds": folds, "seed": seed}
            path = penalized(full, penalty=penalty, criterion=criterion, **tuning)
            coefficients[t, :t] = path.fit._estimate.finite
        errors = own[:, t] - own[:, :t] @ coefficients[t, :t]
        innovations[t] = np.average(errors**2, weights=weights)
    facts = {"Fit": fit._text, "Penalty": name}
    facts["Rows"] = f"{seen.sum():.0f} of {fit.nobs} come before any missed visit"
    index = pd.Index(visits.labels, name=visits.name)
    return CovarianceSelection(fit, facts, index, coefficients, innovations)


@dataclass(frozen=True, repr=False, eq=False)
class CovarianceSelection(PrintsSummary):
    """A covariance L^-1 D L^-T over visits. It prints as its summary.

    Attributes
    ----------
    coefficients : DataFrame
        A row for each visit's regression on the earlier ones. L is the identity less this.
    innovations : Series
        The variance that each regression leaves, which is D's diagonal.
    cov, corr : DataFrame
        The covariance of the Pearson residuals, and their correlation.
    fit : GEEResults
        The fit again, with `corr` as its working correlation.
    """

    _full: GEEResults
    _facts: Facts
    _visits: pd.Index[Any]
    _coefficients: Floats
    _innovations: Floats

    @property
    def coefficients(self) -> pd.DataFrame:
        return pd.DataFrame(self._coefficients, self._visits, self._visits, copy=True)

    @property
    def innovations(self) -> pd.Series[float]:
        return pd.Series(self._innovations, self._visits, copy=True)

    @property
    def cov(self) -> pd.DataFrame:
        root = np.linalg.inv(np.eye(len(self._visits)) - self._coefficients)
        root *= np.sqrt(self._innovations)
        return pd.DataFrame(root @ root.T, self._visits, self._visits)

    @property
    def corr(self) -> pd.DataFrame:
        cov = self.cov.to_numpy()
        sds = np.sqrt(cov.diagonal())
        return pd.DataFrame(cov / sds / sds[:, None], self._visits, self._visits)

    @cached_property
    def fit(self) -> GEEResults:
        return self._full.update(options={"corstr": self.corr.to_numpy()})

    def summary(self) -> Summary:
        """Each visit's innovation, and the earlier visits that it depends on.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.gee("Reaction ~ Days | Subject", mm.datasets.load("sleepstudy"), time="Days")
        >>> print(mm.cholesky_covariance(fit).summary())
        Cholesky covariance selection
        ...
        """
        table, visits = [[str(self._visits.name), "Depends on", "Innovation SD"]], self._visits
        for visit, row, variance in zip(visits, self._coefficients, self._innovations, strict=True):
            earlier = ", ".join(f"{visits[j]} ({row[j]:.3g})" for j in np.flatnonzero(row).tolist())
            table.append([str(visit), earlier, f"{variance**0.5:#.4g}"])
        return Summary("Cholesky covariance selection", self._facts, table, {}, [], 2)

    @checked_options
    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the coefficients as a triangle, with those that are zero left blank.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.gee("Reaction ~ Days | Subject", mm.datasets.load("sleepstudy"), time="Days")
        >>> mm.cholesky_covariance(fit).plot().get_xlabel()
        'Earlier Days'
        """
        return triangle_plot(self.coefficients, ax)
