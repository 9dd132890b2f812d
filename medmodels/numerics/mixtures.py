"""The tail of a weighted sum of chi-squared variables."""

import numpy as np

from medmodels.numerics.arrays import Floats

_STEP = 0.04
_PATH = np.arange(0, 40, _STEP)
_FAR = 60  # the fall in the log of the integrand at which the path ends


def mixture_tail(weights: Floats, statistic: float) -> float:
    """P(sum of weights times chi2_1 > statistic), for weights that are not negative.

    It is Bromwich's integral on a hyperbola through the saddle point, where the trapezoid rule
    keeps its relative accuracy far into the tail.
    """
    if not (top := weights.max()) * statistic > 0:
        return 1.0 if statistic <= 0 or top <= 0 else np.nan
    weights, x = weights.clip(0) / top, statistic / top

    def log_integrand(s: Floats) -> Floats:
        return np.asarray(-np.log(1 - 2 * np.outer(s, weights)).sum(axis=1) / 2 - s * x - np.log(s))

    trials = 0.5 / (1 + np.exp(np.linspace(-12, 6, 91)))
    saddle = trials[log_integrand(trials).argmin()]
    width = min(saddle, 0.5 - saddle)
    # The path leans so that exp(-s x) falls; but the less, the more factors that makes rise.
    lean = min(0.5, 3 / len(weights) ** 0.5)
    falls = lean * (np.cosh(_PATH) - 1)
    t = _PATH[: falls.searchsorted(_FAR / max(x * width, 1e-300)) + 1]
    path = saddle + width * (1j * np.sinh(t) + falls[: len(t)])
    terms = (np.exp(log_integrand(path)) * width * (1j * np.cosh(t) + lean * np.sinh(t))).imag
    return float(np.clip((terms.sum() - terms[0] / 2) * _STEP / np.pi, 0, 1))
