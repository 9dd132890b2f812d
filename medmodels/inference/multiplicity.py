"""P-values and simultaneous intervals for a family of contrasts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from medmodels.errors import spelled
from medmodels.inference.extremes import Largest
from medmodels.numerics.arrays import Floats
from medmodels.results import Reference

METHODS = {
    "none": "",
    "tukey": "Tukey's method",
    "dunnett": "Dunnett's method",
    "mvt": "the multivariate t",
    "holm": "Holm's method",
    "hochberg": "Hochberg's method",
    "fdr": "Benjamini and Hochberg's method",
    "bonferroni": "Bonferroni's method",
    "sidak": "Sidak's method",
    "scheffe": "Scheffe's method",
}
STEPWISE = ("holm", "hochberg", "fdr")  # these have no intervals, and borrow Bonferroni's
_SPELLINGS = {**{name: name for name in METHODS}, "bh": "fdr", "dunnettx": "dunnett"}


def read_method(adjust: object) -> str:
    return spelled("adjust", adjust, _SPELLINGS)


@dataclass(frozen=True)
class Contrasts:
    """One family: its covariance, and each member's degrees of freedom."""

    method: str
    cov: Floats
    df: Floats

    def pvalues(self, statistics: Floats) -> Floats:
        method, m, plain = self.method, len(self.df), Reference(self.df).pvalues(statistics)
        if method == "none" or m == 1:
            return plain
        if self._largest:
            return self._largest.pvalues(statistics, self.df)
        if method == "scheffe":
            return np.asarray(
                special.fdtrc(self._rank, self._finite_df, statistics**2 / self._rank)
            )
        if method == "sidak":
            return np.asarray(-special.expm1(special.xlog1py(m, -plain)))
        if method == "bonferroni":
            return np.minimum(m * plain, 1)
        # statsmodels has these too, but its Holm runs the garbage collector, for many milliseconds.
        order, ranks, adjusted = plain.argsort(), np.arange(1, m + 1), np.empty(m)
        scaled = np.minimum(plain[order] * (m / ranks if method == "fdr" else ranks[::-1]), 1)
        from_above = np.minimum.accumulate(scaled[::-1])[::-1]
        adjusted[order] = np.maximum.accumulate(scaled) if method == "holm" else from_above
        return adjusted

    def critical(self, alpha: float) -> Floats:
        method, m, plain = self.method, len(self.df), Reference(self.df).critical(alpha)
        if method == "none" or m == 1:
            return np.asarray(plain)
        if self._largest:
            return self._largest.critical(alpha, self.df)
        if method == "scheffe":
            return np.sqrt(self._rank * special.fdtri(self._rank, self._finite_df, 1 - alpha))
        each = -np.expm1(np.log1p(-alpha) / m) if method == "sidak" else alpha / m
        return np.asarray(Reference(self.df).critical(each))

    @cached_property
    def _largest(self) -> Largest | None:
        if self.method == "tukey":
            return Largest.of_pairs(int(np.ceil((1 + np.sqrt(1 + 8 * len(self.df))) / 2)))
        return Largest.of(self._correlation) if self.method in ("dunnett", "mvt") else None

    @property
    def _correlation(self) -> Floats:
        sds = np.sqrt(self.cov.diagonal())
        return self.cov / sds / sds[:, None]

    @property
    def _rank(self) -> int:
        return int(np.linalg.matrix_rank(self._correlation, 1e-9, hermitian=True))

    @property
    def _finite_df(self) -> Floats:
        return np.minimum(self.df, 1e10)
