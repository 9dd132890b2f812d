"""A linear mixed model for censored responses, in plain NumPy."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_ndtr, logsumexp, roots_hermitenorm


def likelihood(point, x, z, groups, limit, side, points=15):
    """With its gradient. `side` is -1, 0 or 1 for left-censored, measured and right-censored.

    A point is beta, the lower triangle of the effects' root, and log sigma. The nodes lie about the
    posterior of each group's effects given its measured rows.
    """
    p, q, n = x.shape[1], z.shape[1], groups.max() + 1
    root, sd, seen = np.zeros((q, q)), np.exp(point[-1]), side == 0
    root[np.tril_indices(q)] = point[p:-1]
    v, errors = z @ root / sd, (limit - x @ point[:p]) / sd

    def by_group(rows):
        return np.add.reduceat(rows, groups.searchsorted(np.arange(n)))

    covs = np.linalg.inv(np.eye(q) + by_group(v[:, :, None] * (v * seen[:, None])[:, None]))
    means = covs @ by_group(v * (errors * seen)[:, None])[:, :, None]
    nodes, weights = roots_hermitenorm(points)
    picks = np.indices([points] * q).reshape(q, -1)
    u = means + (factors := np.linalg.cholesky(covs)) @ nodes[picks]
    e = errors[:, None] - np.einsum("ij,ijk->ik", v, u[groups])
    terms, scores = -(e**2) / 2 - np.log(2 * np.pi) / 2, e.copy()
    tails = log_ndtr(-side[~seen, None] * e[~seen])
    scores[~seen] = side[~seen, None] * np.exp(terms[~seen] - tails)
    terms[~seen] = tails
    logs = (np.log(weights / weights.sum()) + nodes**2 / 2)[picks].sum(axis=0)
    logs = logs + by_group(terms) - (u**2).sum(axis=1) / 2
    totals = logsumexp(logs, axis=1)
    scores *= np.exp(logs - totals[:, None])[groups]
    by_root = z.T @ np.einsum("ik,ijk->ij", scores, u[groups]) / sd
    gradient = [*(scores.sum(axis=1) @ x / sd), *by_root[np.tril_indices(q)], (scores * e).sum()]
    gradient[-1] -= seen.sum()
    value = totals.sum() + np.log(factors.diagonal(0, 1, 2)).sum() - seen.sum() * np.log(sd)
    return value, np.array(gradient)


def fit(x, z, groups, limit, side, points=15):
    """The estimates, their covariance and the log-likelihood. Rows are sorted by group."""

    def loss(point):
        value, gradient = likelihood(point, x, z, groups, limit, side, points)
        return -value / len(x), -gradient / len(x)

    beta = np.linalg.lstsq(x, limit)[0]
    sd = (limit - x @ beta).std() / 1.5
    root = np.diag(sd / np.sqrt((z**2).mean(axis=0)))[np.tril_indices(z.shape[1])]
    best = minimize(loss, [*beta, *root, np.log(sd)], jac=True, options={"gtol": 1e-6})
    steps = 1e-5 * np.eye(len(best.x))
    information = np.array([loss(best.x + step)[1] - best.jac for step in steps]) * len(x) / 1e-5
    return best.x, np.linalg.inv((information + information.T) / 2), -best.fun * len(x)
