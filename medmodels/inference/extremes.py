"""The law of the largest of several absolute t statistics that share one estimate of variance.

For normal statistics, the chance that the largest exceeds w is tabulated as a multiple of the
chance for one. That multiple is smooth and lies between 1 and their number, so p-values keep their
relative accuracy in the tail. It is then averaged over the estimate of variance.
"""

from functools import lru_cache

import numpy as np
from scipy import special

from medmodels.errors import DataError
from medmodels.numerics.arrays import Floats
from medmodels.numerics.points import sobol_points
from medmodels.results import Reference

MAX_CORRELATED = 100
_STEP = 1 / 128
_GRID = np.arange(0, 16, _STEP)
_NODES = np.linspace(0, 1, 128)
_NORMAL = 1e9  # degrees of freedom that stand for infinity


class Largest:
    """`multiples` are over `_GRID`, and `size` is the number of statistics."""

    def __init__(self, multiples: Floats, size: int) -> None:
        self.logs, self.size = np.log(multiples), size

    @classmethod
    def of_pairs(cls, n_means: int) -> Largest:
        """Tukey's: all the differences of independent means of one variance."""
        return cls(_range_multiples(n_means), n_means * (n_means - 1) // 2)

    @classmethod
    def of(cls, correlation: Floats) -> Largest:
        """By quasi-Monte Carlo on fixed points. The correlation may be singular.

        Given Z_j = t, the others are r t + E. All are smaller than t once it passes a threshold
        that depends on E alone. So the largest has the density 2 phi(t) sum_j P(threshold_j < t).
        """
        if (m := len(correlation)) > MAX_CORRELATED:
            raise DataError(
                f"The multivariate t takes {MAX_CORRELATED} contrasts at once, not {m:,}. Use "
                "adjust='holm'."
            )
        passed, rng = np.zeros(len(_GRID) + 1), np.random.default_rng(0)
        for row in correlation:
            others = np.abs(row) < 1 - 1e-9
            places = _thresholds(correlation[np.ix_(others, others)], row[others], rng) / _STEP
            whole, weight = places.astype(np.intp), 1 / len(places) / (m - others.sum())
            passed += weight * np.bincount(whole, 1 + whole - places, len(passed))
            passed += weight * np.bincount(whole + 1, places - whole, len(passed))
        tails = special.ndtr(-np.append(_GRID, np.inf))
        totals = (passed.cumsum()[:-1] * -np.diff(tails))[::-1].cumsum()[::-1] / tails[:-1]
        # The whole must be 1. Its small error arises where the thresholds are low.
        blame = (totals[-1] - totals) / max(totals[-1] - totals[0], 1e-9)
        return cls(totals - (totals[0] - 1) * blame, m)

    def pvalues(self, statistics: Floats, df: Floats) -> Floats:
        sizes, df = np.abs(statistics).clip(max=1e8), np.minimum(df, _NORMAL)
        # The log of the estimated SD, about its most likely value given such a statistic.
        df_, spread = df[:, None], 6.5 / np.sqrt(df[:, None])
        low, high = -spread - 18 / df_, np.log1p(2 * spread + spread**2) / 2
        logs = low + (high - low) * _NODES - np.log1p(sizes[:, None] ** 2 / df_) / 2
        points = sizes[:, None] * np.exp(logs)
        weights = df_ * (logs - np.expm1(2 * logs) / 2) + special.log_ndtr(-points)
        weights = np.exp(weights - weights.max(axis=1, keepdims=True))
        multiples = np.vecdot(weights, np.exp(np.interp(points, _GRID, self.logs)))
        adjusted: Floats = Reference(df).pvalues(sizes) * multiples / weights.sum(axis=1)
        return adjusted.clip(max=1)

    def critical(self, alpha: float, df: Floats) -> Floats:
        """By secants in the log of the unadjusted level, in which the adjusted is near linear."""
        df, places = np.unique(np.minimum(df, _NORMAL), return_inverse=True)

        def point(level: Floats) -> tuple[Floats, Floats]:
            size = -special.stdtrit(df, np.exp(level) / 2)
            return size, np.log(self.pvalues(size, df) / alpha)

        level, slope = np.full(len(df), np.log(alpha / self.size)), np.ones(len(df))
        size, gap = point(level)
        for _ in range(30):
            if np.abs(gap).max() < 1e-8:
                break
            step, before = np.minimum(-gap / slope, np.log(alpha) - level), gap
            size, gap = point(level := level + step)
            slope = np.divide(gap - before, step, out=slope, where=np.abs(step) > 1e-10)
        return np.asarray(size[places])


@lru_cache(maxsize=32)
def _range_multiples(n_means: int) -> Floats:
    """Given the largest mean z, the chance that another is more than w sqrt(2) below it."""
    half = _GRID[:, None] / np.sqrt(2)
    z = half + np.arange(-7, 7, 0.125)
    below = special.ndtr(z)
    with np.errstate(divide="ignore"):
        apart = -np.expm1((n_means - 1) * np.log1p(-special.ndtr(z - 2 * half) / below))
    density = n_means * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) * below ** (n_means - 1)
    return np.asarray(0.125 * np.vecdot(density, apart) / (2 * special.ndtr(-_GRID)))


def _thresholds(correlation: Floats, r: Floats, rng: np.random.Generator) -> Floats:
    """Draws of the least t for which ``|r t + E| <= t`` in every element."""
    values, axes = np.linalg.eigh(correlation - np.outer(r, r))
    root = (axes * np.sqrt(values.clip(0)))[:, values > 1e-12]
    rank = root.shape[1]
    root = root @ np.linalg.qr(rng.normal(size=(rank, rank)))[0]  # so that errors do not add up
    loads = np.vstack([root / (1 - r)[:, None], root / (-1 - r)[:, None]])
    return np.asarray((loads @ _normal_points(rank)).max(axis=0, initial=0).clip(max=_GRID[-1]))


@lru_cache(maxsize=4)
def _normal_points(dimension: int) -> Floats:
    points = sobol_points(dimension, 2 ** min(11 + dimension, 16))
    return np.ascontiguousarray(special.ndtri(points).T)
