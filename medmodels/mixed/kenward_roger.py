"""The small-sample adjustment of Kenward and Roger (1997), in their notation."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from medmodels.mixed.satterthwaite import Satterthwaite
from medmodels.numerics._symmetric import invert
from medmodels.numerics.arrays import Floats
from medmodels.results import Reference


@dataclass(frozen=True)
class KenwardRoger(Satterthwaite):
    """For one contrast the degrees of freedom are Satterthwaite's.

    `second_order` is the sum of W_ij (Q_ij - R_ij / 4).
    """

    words: ClassVar[str] = "Kenward and Roger's errors and degrees of freedom"

    second_order: Floats

    @property
    def adjusted(self) -> Floats:
        """The covariance that allows for the estimation of the variances."""
        cov, changes = self.cov, self.changes
        gain = cov @ self.second_order @ cov - (changes @ invert(cov) @ changes).sum(axis=0)
        return np.asarray(cov + gain + gain.T)

    def joint(self, contrasts: Floats) -> Reference:
        """The F distribution whose first two moments match those of the scaled statistic."""
        if (size := len(contrasts)) == 1:
            return super().joint(contrasts)
        shares = invert(contrasts @ self.cov @ contrasts.T) @ contrasts @ self.changes @ contrasts.T
        a1, a2 = (shares.trace(axis1=1, axis2=2) ** 2).sum(), (shares * shares.mT).sum()
        if (
            abs(size * a2 - a1) < 1e-9 * a1
        ):  # the test is exact; at 2 or 4 df, what follows is 0 / 0
            return Reference(float(2 * size / a2))
        b, g = (a1 + 6 * a2) / (2 * size), ((size + 1) * a1 - (size + 4) * a2) / ((size + 2) * a2)
        c1, c2, c3 = np.array([g, size - g, size + 2 - g]) / (3 * size + 2 * (1 - g))
        inverse_mean = 1 - a2 / size
        rho = (inverse_mean / (1 - c2 * b)) ** 2 * (1 + c1 * b) / (1 - c3 * b) / size
        df = 4 + (size + 2) / (size * rho - 1)
        scale = df * inverse_mean / (df - 2)
        return Reference(float(df), shrinkage=float(scale) if min(df, scale) > 0 else np.nan)
