"""The response families as distributions, with R's constants and its use of weights."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln, digamma, gammaln, xlogy

from medmodels.errors import DataError
from medmodels.numerics._families import Variance
from medmodels.numerics._scan import all_among
from medmodels.numerics.arrays import Floats
from medmodels.numerics.families import Family


def log_likelihood(
    family: Family,
    y: Floats,
    weights: Floats,
    counts: Floats,
    trials: Floats,
    deviance: float,
    scale: float | None = None,
) -> float:
    """The maximised log-likelihood: that of the saturated model less half the scaled deviance.

    Rows occur `counts` times. Binomial `y` are shares of `trials`, which `weights` include.
    A gamma `scale` is by default the mean deviance, as in R.
    """
    total = weights * counts
    if family.name == "gaussian":
        n = counts.sum()
        with np.errstate(divide="ignore"):
            log_variance = np.log(2 * np.pi * deviance / n)
        return float((counts * np.log(weights)).sum() - n * (log_variance + 1)) / 2
    if family.name == "inverse_gaussian":
        n = total.sum()
        log_scale = np.log(2 * np.pi * deviance / n)
        return float(-n * (log_scale + 1) - 3 * (total * np.log(y)).sum()) / 2
    if family.name == "gamma":
        n = total.sum()
        shape = 1 / (scale or deviance / n)
        constant = shape * np.log(shape) - shape - gammaln(shape)
        return float(n * constant - shape * deviance / 2 - (total * np.log(y)).sum())
    if family.name == "binomial":
        if all_among(y, 0, 1):
            return -deviance / 2
        ways = -np.log1p(trials) - betaln(trials * y + 1, trials * (1 - y) + 1)
        saturated = ways / trials + _saturated_quasi(family, y)
    elif family.name == "poisson":
        saturated = _saturated_quasi(family, y) - gammaln(y + 1)
    else:
        assert family.theta is not None
        saturated = _saturated_quasi(family, y) - np.log(y + family.theta)
        saturated -= betaln(family.theta, y + 1)
    return float((total * saturated).sum()) - deviance / 2


def gamma_scale(mean_deviance: float) -> float:
    """The maximum likelihood scale, 1 / k, where 2 (log k - digamma k) is the mean deviance."""
    scale = mean_deviance
    for _ in range(60):  # the left side is between 1 and 2 times the scale, so this contracts
        scale *= mean_deviance / (2 * (-np.log(scale) - digamma(1 / scale)))
    return float(scale)


def draw(
    family: Family,
    mu: Floats,
    scale: float,
    weights: Floats,
    trials: Floats,
    rng: np.random.Generator,
) -> Floats:
    """Random responses with these means. Binomial ones are shares of their trials."""
    if family.name == "gaussian":
        return rng.normal(mu, np.sqrt(scale / weights))
    if not (mu >= 0).all() or (family.name == "binomial" and (mu > 1).any()):
        raise DataError(f"With the {family.link} link, some drawn effects give an impossible mean.")
    if family.name == "binomial":
        return rng.binomial(np.rint(trials).astype(np.int64), mu) / np.rint(trials)
    if family.name == "gamma":
        return rng.gamma(weights / scale, mu * scale / weights)
    if family.theta:
        mu = rng.gamma(family.theta, mu / family.theta)
    return rng.poisson(mu).astype(np.float64)


def quasi_likelihood(family: Family, y: Floats, weights: Floats, deviance: float) -> float:
    """The quasi-likelihood at unit scale, in the forms that Pan (2001) tabulates."""
    return float((weights * _saturated_quasi(family, y)).sum()) - deviance / 2


def _saturated_quasi(family: Family, y: Floats) -> NDArray[np.floating]:
    match family.variance:
        case Variance.BINOMIAL:
            return xlogy(y, y) + xlogy(1 - y, 1 - y)
        case Variance.MU:
            return xlogy(y, y) - y
        case Variance.MU_SQUARED:
            return -1 - xlogy(y > 0, y)
        case Variance.MU_CUBED:
            return np.divide(0.5, y, out=np.zeros_like(y), where=y > 0)
        case Variance.NEGATIVE_BINOMIAL:
            assert family.theta is not None
            return xlogy(y, y / (y + family.theta)) - family.theta * np.log1p(y / family.theta)
    return np.zeros_like(y)
