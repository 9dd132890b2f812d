"""Confidence limits from a profile likelihood."""

from collections.abc import Callable

import numpy as np
lazy from scipy.optimize import brentq

from medmodels.numerics.arrays import Floats

# The likelihood-ratio statistic, as a function of the values that some contrasts are held at.
Held = Callable[[Floats], float]

_MAX_STEPS, _MAX_SECANTS = 60, 6
_CLOSE = 3e-5  # in standard errors. One more secant step leaves about its square


def profile_limits(
    statistic: Callable[[float], float], estimate: float, unit: float, critical: float
) -> list[float]:
    """Where the likelihood-ratio `statistic` of one coefficient reaches `critical` squared.

    `unit` is the size of a modest step. An infinite estimate has a limit on its other side, and
    one that can go either way (NaN) has none.
    """

    def excess(value: float) -> float:  # close to linear, so the root is found in few refits
        return float(np.sqrt(np.clip(statistic(value), 0, 1e12))) - critical

    def interpolated(way: int) -> float | None:
        """The distance over the statistic's root is nearly constant, so a secant soon finds it."""
        distance, last_root, last_ratio = critical * unit, 0.0, unit
        for _ in range(_MAX_SECANTS):
            root = excess(estimate + way * distance) + critical
            if not critical / 2 < root < 2 * critical or root == last_root:
                break
            ratio = distance / root
            better = critical * (
                ratio + (critical - root) * (ratio - last_ratio) / (root - last_root)
            )
            if abs(root - critical) < _CLOSE:
                return estimate + way * better
            distance, last_root, last_ratio = max(better, distance / 2), root, ratio
        return None

    def limit(way: int) -> float:
        if np.isfinite(estimate) and (found := interpolated(way)) is not None:
            return found
        inside, step = estimate, way * critical * unit
        if np.isnan(estimate) or estimate == way * np.inf:
            return way * np.inf
        if np.isinf(estimate):
            starts = (-step * (2.0**k - 1) for k in range(_MAX_STEPS))
            inside = next((value for value in starts if excess(value) < 0), np.nan)
        for _ in range(_MAX_STEPS):
            if excess(inside + step) > 0:
                return float(brentq(excess, inside, inside + step, xtol=1e-8 * unit))
            inside, step = inside + step, 2 * step
        return way * np.inf

    return [limit(-1), limit(1)]
