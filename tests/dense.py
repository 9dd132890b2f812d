"""The estimators as textbooks state them: slow, dense and obvious."""

from itertools import combinations

import numpy as np
from scipy import optimize, special

INVERSE_LINKS = {
    "identity": (lambda eta: eta, np.ones_like),
    "log": (np.exp, np.exp),
    "logit": (special.expit, lambda eta: special.expit(eta) * special.expit(-eta)),
}


def cox_loglik(beta, x, start, stop, status, strata, weights, ties):
    eta, total = x @ beta, 0.0
    for stratum, time in set(zip(strata[status == 1], stop[status == 1], strict=True)):
        at_risk = (strata == stratum) & (start < time) & (stop >= time)
        dead = at_risk & (stop == time) & (status == 1)
        d = dead.sum()
        total += weights[dead] @ eta[dead]
        if ties == "exact":
            total -= special.logsumexp([sum(subset) for subset in combinations(eta[at_risk], d)])
            continue
        for step in range(d):
            shares = weights * (1 - dead * step / d * (ties == "efron"))
            total -= weights[dead].mean() * special.logsumexp(eta[at_risk], b=shares[at_risk])
    return total


def derivatives(function, at, step=1e-3):
    """Gradient and Hessian by central differences."""
    units = step * np.eye(len(at))

    def slope(point):
        def span(u):
            return function(point + u) - function(point - u)

        return np.array([(8 * span(u) - span(2 * u)) / (12 * step) for u in units])

    return slope(at), np.array([(slope(at + u) - slope(at - u)) / (2 * step) for u in units])


def concordance(score, start, stop, status, strata, weights):
    dies = (status == 1)[:, None]
    comparable = dies & (strata[:, None] == strata) & (start < stop[:, None])
    comparable &= (stop > stop[:, None]) | ((stop == stop[:, None]) & (status == 0))
    pairs = comparable * np.outer(weights, weights)
    return (pairs * (1 + np.sign(score[:, None] - score)) / 2).sum() / pairs.sum()


def gee(x, y, ids, times, link, variance, corstr, beta, lost_df=0, scale=None):
    """Returns the coefficients, both covariances, the scale, and the correlation by times."""
    mean, slope = INVERSE_LINKS[link]
    clusters = [np.flatnonzero(ids == i) for i in np.unique(ids)]
    j, k = np.array([pair for rows in clusters for pair in combinations(rows, 2)]).T
    for _ in range(500):
        mu = mean(x @ beta)
        pearson = (y - mu) / np.sqrt(variance(mu))
        phi = scale or pearson @ pearson / (len(y) - lost_df)
        correlation = _moments(corstr, pearson[j] * pearson[k] / phi, times[j], times[k], lost_df)
        information, scores = 0, []
        for rows in clusters:
            r = np.array(
                [[correlation(s, t) if s != t else 1 for s in times[rows]] for t in times[rows]]
            )
            spread = np.sqrt(variance(mu[rows]))
            d = slope(x[rows] @ beta)[:, None] * x[rows]
            weighted = np.linalg.solve(phi * r * np.outer(spread, spread), d)
            information = information + d.T @ weighted
            scores.append(weighted.T @ (y[rows] - mu[rows]))
        naive, scores = np.linalg.inv(information), np.array(scores)
        step = naive @ scores.sum(axis=0)
        beta = beta + step
        if np.abs(step).max() < 1e-11:
            return beta, naive @ scores.T @ scores @ naive, naive, phi, correlation
    raise AssertionError("the dense GEE did not converge")


def _moments(corstr, products, first, second, lost_df):
    lags = np.abs(first - second)
    step = lags.min()

    def mean(pairs):
        return products[pairs].sum() / (pairs.sum() - lost_df)

    if corstr == "independence":
        return lambda s, t: 0
    if corstr == "exchangeable":
        alpha = mean(lags > 0)
        return lambda s, t: alpha
    if corstr == "ma1":
        alpha = mean(lags == step)
        return lambda s, t: alpha * (abs(s - t) == step)
    if corstr == "toeplitz":
        table = {lag: mean(lags == lag) for lag in set(lags)}
        return lambda s, t: table[abs(s - t)]
    if corstr == "unstructured":
        low, high = np.minimum(first, second), np.maximum(first, second)
        table = {
            (s, t): mean((low == s) & (high == t)) for s, t in set(zip(low, high, strict=True))
        }
        return lambda s, t: table[min(s, t), max(s, t)]
    if lost_df:
        alpha = mean(lags == step) ** (1 / step)
    else:
        lowest = -0.999 if (lags % 1 == 0).all() and (lags % 2).any() else 1e-9
        alpha = optimize.brentq(
            lambda a: ((products - a**lags) * lags * a ** (lags - 1)).sum(),
            lowest,
            0.999,
            xtol=1e-14,
        )
    return lambda s, t: alpha ** abs(s - t)
