"""Satterthwaite's degrees of freedom (Giesbrecht and Burns, 1985; Fai and Cornelius, 1996)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from medmodels.numerics.arrays import Floats


@dataclass(frozen=True)
class Satterthwaite:
    """How uncertain the covariance `cov` of the coefficients is.

    `changes` are its derivatives in variance parameters that are uncorrelated, with variance 1.
    A residual variance that was profiled out adds an uncertainty of its own, on `df_resid`.
    """

    cov: Floats
    changes: Floats
    df_resid: float

    @classmethod
    def of(cls, cov: Floats, slopes: Floats, spread: Floats, df_resid: float) -> Satterthwaite:
        """From the derivatives of `cov` in parameters whose covariance is ``spread @ spread.T``."""
        changes = spread.T @ slopes
        return cls(cov, changes.reshape(len(changes), *cov.shape), df_resid)

    def df(self, contrasts: Floats) -> Floats:
        """For each row: twice its squared variance over the variance of that variance."""
        variances = np.vecdot(contrasts @ self.cov, contrasts)
        changes = np.vecdot(contrasts @ self.changes, contrasts)
        shares = changes / np.where(variances > 0, variances, 1)
        return np.asarray(1 / ((shares * shares).sum(axis=0) / 2 + 1 / self.df_resid))

    def joint_df(self, contrasts: Floats) -> float:
        """The denominator of an F test, from those of uncorrelated combinations of its rows."""
        _, axes = np.linalg.eigh(contrasts @ self.cov @ contrasts.T)
        each = self.df(axes.T @ contrasts)
        if np.ptp(each) < 1e-8 or each.min() <= 2:
            return float(each.mean() if np.ptp(each) < 1e-8 else 2)
        mean = (each / (each - 2)).mean()
        return float(2 * mean / (mean - 1))
