"""Kenward and Roger (1997) and the corrected sandwiches, with matrices of all rows by all rows."""

import numpy as np
from scipy.linalg import fractional_matrix_power


def restricted_llf(x, y, v, reml=True):
    inverse, p = np.linalg.inv(v), x.shape[1] * reml
    information = x.T @ inverse @ x
    errors = y - x @ np.linalg.solve(information, x.T @ inverse @ y)
    logs = np.linalg.slogdet(v)[1] + reml * np.linalg.slogdet(information)[1]
    return -(logs + errors @ inverse @ errors + (len(y) - p) * np.log(2 * np.pi)) / 2


def kenward_roger(x, v, derivatives):
    """The adjusted covariance and each df, for a V that is linear in its parameters."""
    inverse = np.linalg.inv(v)
    cov = np.linalg.inv(x.T @ inverse @ x)
    projection = inverse - inverse @ x @ cov @ x.T @ inverse
    moved = [projection @ d for d in derivatives]
    w = np.linalg.inv([[np.sum(a * b.T) / 2 for a in moved] for b in moved])
    pulled = [d @ inverse @ x for d in derivatives]
    p = [-x.T @ inverse @ own for own in pulled]
    total = sum(
        w[i, j] * (pulled[i].T @ inverse @ pulled[j] - p[i] @ cov @ p[j])
        for i, j in np.ndindex(w.shape)
    )
    slopes = np.array([np.diag(cov @ own @ cov) for own in p])
    return cov + 2 * cov @ total @ cov, 2 * np.diag(cov) ** 2 / np.diag(slopes.T @ w @ slopes)


def corrected_sandwich(method, clusters):
    """From each cluster's D, V and residuals, by the papers' own formulas."""
    bread = np.linalg.inv(sum(d.T @ np.linalg.solve(v, d) for d, v, _ in clusters))
    scores = []
    for d, v, r in clusters:
        solved = np.linalg.solve(v, d)
        if method == "fay-graubard":
            shares = np.minimum(0.75, np.diag(d.T @ solved @ bread))
            scores.append(solved.T @ r / np.sqrt(1 - shares))
        else:
            power = -1 if method == "mancl-derouen" else -0.5
            left = np.eye(len(r)) - d @ bread @ solved.T
            scores.append(solved.T @ fractional_matrix_power(left, power).real @ r)
    return bread @ np.transpose(scores) @ scores @ bread
