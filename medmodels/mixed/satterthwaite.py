"""Satterthwaite's degrees of freedom (Giesbrecht and Burns, 1985; Fai and Cornelius, 1996)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from medmodels.numerics.arrays import Floats
from medmodels.numerics.threads import by_blocks
from medmodels.results import Reference


@dataclass(frozen=True)
class Satterthwaite:
    """How uncertain the covariance `cov` of the coefficients is.

    `changes` are its derivatives in variance parameters that are uncorrelated, with variance 1.
    """

    words: ClassVar[str] = "Satterthwaite's degrees of freedom"

    cov: Floats
    changes: Floats

    def df(self, contrasts: Floats) -> Floats:
        """For each row: twice its squared variance over the variance of that variance."""
        return by_blocks(self._df, contrasts, contrasts.shape[1] * len(self.changes))

    def _df(self, contrasts: Floats) -> Floats:
        variances = np.vecdot(contrasts @ self.cov, contrasts)
        changes = np.vecdot(contrasts @ self.changes, contrasts)
        shares = changes / np.where(variances > 0, variances, 1)
        return np.asarray(2 / np.maximum((shares * shares).sum(axis=0), 1e-300))

    def joint(self, contrasts: Floats) -> Reference:
        """That of an F test, from the df of uncorrelated combinations of its rows."""
        _, axes = np.linalg.eigh(contrasts @ self.cov @ contrasts.T)
        each = self.df(axes.T @ contrasts)
        if np.ptp(each) < 1e-8 or each.min() <= 2:
            return Reference(float(each.mean() if np.ptp(each) < 1e-8 else 2))
        mean = (each / (each - 2)).mean()
        return Reference(float(2 * mean / (mean - 1)))
