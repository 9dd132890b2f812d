"""A local trend as generalised least squares, with the whole covariance matrix."""

import numpy as np
from scipy.special import gammaln


def loadings(times, order):
    """For each disturbance, what one at each step adds to the level at each time."""
    lags = times[:, None] - np.arange(1, times.max() + 1)
    return [(lags >= 0) * lags**power for power in range(order + 1)]


def covariance(times, variances):
    parts = loadings(times, len(variances) - 2)
    return sum(w * part @ part.T for w, part in zip(variances[1:], parts, strict=True))


def regression(times, y, x, variances, extra=0):
    """The log-likelihood; the coefficients of `x` and their covariance; and at every time the mean
    and variance of the level plus the covariates' part. `y` is NaN where it is not seen.
    """
    k, seen = len(variances) - 1, ~np.isnan(y)
    design, signal = np.hstack([np.vander(times, k, True), x]), covariance(times, variances)
    signal = (
        signal + design[:, :k] @ design[:, :k].T / 1000
    )  # lost in the flat prior; keeps it regular
    total = (signal + np.diag(variances[0] + extra + 0.0 * times))[np.ix_(seen, seen)]
    fixed, inverse = design[seen], np.linalg.inv(total)
    cov = np.linalg.inv(fixed.T @ inverse @ fixed)
    coef = cov @ fixed.T @ inverse @ y[seen]
    gaps, weights = y[seen] - fixed @ coef, signal[:, seen] @ inverse
    left = design - weights @ fixed
    variance = np.diag(signal - weights @ signal[seen] + left @ cov @ left.T)
    logs = np.linalg.slogdet(total)[1] - np.linalg.slogdet(cov)[1]
    value = -((seen.sum() - len(coef)) * np.log(2 * np.pi) + logs + gaps @ inverse @ gaps) / 2
    return (
        value + np.log(2) * (k == 3),
        coef[k:],
        cov[k:, k:],
        design @ coef + weights @ gaps,
        variance,
    )


def laplace(times, y, x, offset, variances):
    """The same for counts, at the mode of the linear predictor."""
    eta = np.log(y + 0.5)
    for _ in range(30):
        mu = np.exp(eta)
        working = eta - offset + (y - mu) / mu
        value, coef, cov, mean, variance = regression(times, working, x, variances, 1 / mu)
        eta = offset + mean + (working - mean) * variances[0] / (variances[0] + 1 / mu)
    rest = y * eta - mu - gammaln(y + 1) + (np.log(2 * np.pi / mu) + (y - mu) ** 2 / mu) / 2
    return value + rest.sum(), coef, cov, mean + offset, variance
