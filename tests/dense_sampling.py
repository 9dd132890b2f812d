"""Outcome-dependent sampling from the textbook, with every validated-by-unvalidated matrix stored.

Scores are analytic; Hessians are their central differences. The parameters are the coefficients,
then log(sigma) or the thresholds. Links are the canonical ones.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, gammaln, ndtr


class Answer(NamedTuple):
    theta: np.ndarray
    cov: np.ndarray
    value: float


def density(family, y, eta, own):
    """f, and its derivatives in eta and in each of the family's own parameters."""
    if family == "gaussian":
        r = (y - eta) * np.exp(-own[0])
        f = np.exp(-0.5 * r * r - own[0]) / np.sqrt(2 * np.pi)
        return f, f * r * np.exp(-own[0]), [f * (r * r - 1)]
    if family == "poisson":
        f = np.exp(y * eta - np.exp(eta) - gammaln(y + 1))
        return f, f * (y - np.exp(eta)), []
    if family == "binomial":
        f = expit((2 * y - 1) * eta)
        return f, f * (1 - f) * (2 * y - 1), []
    edges = np.r_[-np.inf, own, np.inf]
    high, low = (expit(edges[y.astype(int) + step] - eta) for step in (1, 0))
    up, down = high * (1 - high), low * (1 - low)
    return high - low, down - up, [up * (y == k) - down * (y == k + 1) for k in range(len(own))]


def probability(family, cuts, k, eta, own):
    """The same for the probability of interval or category k."""
    if family == "gaussian":
        ends = np.r_[-1e10, cuts, 1e10][k : k + 2]
        z = (ends[:, None] - eta) * np.exp(-own[0])
        phi = np.exp(-0.5 * z * z) / np.sqrt(2 * np.pi)
        slope = (phi[0] - phi[1]) * np.exp(-own[0])
        return ndtr(z[1]) - ndtr(z[0]), slope, [z[0] * phi[0] - z[1] * phi[1]]
    values = np.arange(300 if family == "poisson" else k + 1)
    values = values[np.searchsorted(cuts, values) == k] if family == "poisson" else values[k:]
    f, slope, rest = density(family, values[:, None], eta, own)
    return f.sum(axis=0), slope.sum(axis=0), [part.sum(axis=0) for part in rest]


def complete(family, x, y, theta):
    """The ordinary log-likelihood and score of each row."""
    p = x.shape[1]
    f, slope, rest = density(family, y, x @ theta[:p], theta[p:])
    return np.log(f), np.column_stack([x * slope[:, None], *rest]) / f[:, None]


def jacobian(function, theta, step=1e-5):
    return np.array([function(theta + h) - function(theta - h) for h in np.eye(len(theta)) * step]).T / (2 * step)


def maximise(objective, start, size):
    """BFGS, then a Newton step. Returns the maximum and the inverse of the information."""

    def loss(theta):
        with np.errstate(all="ignore"):
            value, gradient = objective(theta)
        return (-value / size, -gradient / size) if np.isfinite(value) else (np.inf, 0 * theta)

    theta = minimize(loss, start, jac=True, options={"gtol": 1e-7}).x
    bread = np.linalg.inv(-jacobian(lambda at: objective(at)[1], theta))
    value, gradient = objective(theta)
    return theta + bread @ gradient, bread, value


def weighted_fit(family, x, y, weights):
    if family == "gaussian":
        coef = np.linalg.solve((x.T * weights) @ x, (x.T * weights) @ y)
        return np.append(coef, np.log(np.average((y - x @ coef) ** 2, weights=weights)) / 2)
    start = np.append(np.zeros(x.shape[1]), np.arange(y.max() if family == "ordinal" else 0))
    totals = lambda theta: [weights @ part for part in complete(family, x, y, theta)]  # noqa: E731
    return maximise(totals, start, weights.sum())[0]


def empirical(family, x, y, is_random, intervals, cuts=(), levels=None):
    """Zhou et al. (2002), for a design with a random sample in every level."""
    levels = np.zeros(len(y), dtype=int) if levels is None else levels
    sizes = np.zeros((levels.max() + 1, intervals.max() + 2))
    samples = np.where(is_random, 0, intervals + 1)
    np.add.at(sizes, (levels, samples), 1)
    supplements, p = np.argwhere(sizes[:, 1:]), x.shape[1]
    start = weighted_fit(family, x, y, np.ones(len(y)))
    q = len(start)

    def rows(theta):
        values, scores = complete(family, x, y, theta[:q])
        total, slopes = sizes[levels, 0], np.zeros((len(y), len(theta)))
        extra = np.zeros_like(slopes)
        for place, (level, k) in enumerate(supplements, q):
            f, slope, rest = probability(family, cuts, k, x @ theta[:p], theta[p:q])
            rate = (levels == level) * sizes[level, k + 1] * np.exp(-theta[place])
            total = total + rate * f
            slopes[:, :q] += rate[:, None] * np.column_stack([x * slope[:, None], *rest])
            slopes[:, place] = -rate * f
            own = (levels == level) & (samples == k + 1)
            values, extra[:, place] = values - own * theta[place], -1.0 * own
        extra[:, :q] = scores
        return values - np.log(total), extra - slopes / total[:, None]

    start = np.append(start, np.full(len(supplements), -1.0))
    theta, bread, value = maximise(lambda at: [part.sum(axis=0) for part in rows(at)], start, len(y))
    scores, groups = rows(theta)[1], levels * sizes.shape[1] + samples
    for group in np.unique(groups):
        scores[groups == group] -= scores[groups == group].mean(axis=0)
    return Answer(theta, bread @ scores.T @ scores @ bread, value)


class Node(NamedTuple):
    """Unvalidated `rows` with `weights`; and `donors`, among the validated, with their masses."""

    rows: np.ndarray
    weights: np.ndarray
    donors: np.ndarray
    shares: np.ndarray
    masses: np.ndarray
    represented: float


def make_nodes(shares, validated, intervals):
    """From each row's share in each node."""
    nodes = []
    for share in shares.T:
        totals, sampled = (np.bincount(intervals, share * own) for own in (1, validated))
        masses = (share * (totals / np.where(sampled, sampled, np.inf))[intervals])[validated]
        rows, donors = np.flatnonzero(share * ~validated), np.flatnonzero(masses)
        own = share[validated][donors]
        nodes.append(Node(rows, share[rows], donors, own, masses[donors] / masses.sum(), masses.sum()))
    return nodes


class Study:
    """`x` is the design, with NaN where it is unknown. Each row borrows within its cell."""

    def __init__(self, family, x, y, intervals, cells):
        self.family, self.y, self.intervals = family, y, intervals
        self.validated, self.costly = ~np.isnan(x).any(axis=1), np.isnan(x).any(axis=0)
        self.seen, self.cells = x[self.validated], cells
        self.own, self.lent = np.where(self.costly, 0, x), self.seen * self.costly
        self.nodes = make_nodes(cells[:, None] == np.unique(cells), self.validated, intervals)

    def weights(self):
        totals = np.zeros(len(self.seen))
        for node in self.nodes:
            totals[node.donors] += node.masses * node.represented
        return totals

    def smooth_over(self, known, bandwidth):
        """The kernel and the trend of the manual, for one costly column."""
        v, dummies = self.validated, self.cells[:, None] == np.unique(self.cells)

        def trend(columns):
            root = np.sqrt(self.weights())[:, None]
            regressors = np.hstack([columns, dummies])[v] * root
            return columns @ np.linalg.lstsq(regressors, self.lent * root)[0][: columns.shape[1]]

        index, shares = trend(known)[:, self.costly][:, 0], []
        for cell in dummies.T:
            ordered, count = np.sort(index[cell & v]), int(1 / bandwidth)
            nearest = np.searchsorted((ordered[1:] + ordered[:-1]) / 2, index)
            places = np.clip((nearest + 0.5) / len(ordered) * count - 0.5, 0, count - 1)
            shares += [cell * np.maximum(1 - abs(places - g), 0).round(9) for g in range(count)]
        self.nodes = make_nodes(np.column_stack(shares), v, self.intervals)
        ordered, tail = np.sort(index[v]), int(0.15 * v.sum())
        inner = index.clip(ordered[tail], ordered[-tail - 1])
        shift = trend(np.column_stack([known, inner * (2 * index - inner)]))
        self.own, self.lent = self.own + shift, self.lent - shift[v]
        return self

    def mixture(self, node, theta, masses):
        """The value, its gradient, that gradient's derivative in each mass, and f / f_hat."""
        p, own, lent = self.own.shape[1], self.own[node.rows], self.lent[node.donors]
        eta = (own @ theta[:p])[:, None] + lent @ theta[:p]
        f, slope, rest = density(self.family, self.y[node.rows, None], eta, theta[p:])
        mixed = f @ masses
        scale = node.weights / mixed
        scores = np.column_stack(
            [own * (slope @ masses)[:, None] + slope @ (lent * masses[:, None])]
            + [part @ masses for part in rest]
        ) / mixed[:, None]
        pulls = np.column_stack(
            [slope.T @ (own * scale[:, None]) + lent * (scale @ slope)[:, None]]
            + [scale @ part for part in rest]
        ) - f.T @ (scores * scale[:, None])
        return node.weights @ np.log(mixed), node.weights @ scores, pulls, (f, mixed)

    def maximise(self, masses_at):
        y = self.y[self.validated]

        def objective(theta):
            value, gradient = (part.sum(axis=0) for part in complete(self.family, self.seen, y, theta))
            for node in self.nodes:
                masses = masses_at(node, theta)
                own, slope, *_ = self.mixture(node, theta, masses)
                value += own + node.shares @ np.log(masses * node.shares.sum() / node.shares) * (
                    masses is not node.masses
                )
                gradient += slope
            return value, gradient

        start = weighted_fit(self.family, self.seen, y, self.weights())
        return maximise(objective, start, len(self.y))

    def estimated(self):
        """Weaver and Zhou (2005). The covariance is that for cells alone."""
        theta, bread, value = self.maximise(lambda node, theta: node.masses)
        filling = 0
        for node in self.nodes:
            moves = self.mixture(node, theta, node.masses)[2] * node.masses[:, None]
            intervals = self.intervals[self.validated][node.donors]
            for k in np.flatnonzero(np.bincount(intervals) > 1):
                filling += (intervals == k).sum() * np.cov(moves[intervals == k].T)
        return Answer(theta, bread + bread @ filling @ bread, value)

    def maximum_likelihood(self):
        """The profile likelihood, with the masses found by Newton's method."""

        def best_masses(node, theta):
            masses, total = node.masses.copy(), node.weights.sum() + node.shares.sum()
            f = self.mixture(node, theta, masses)[3][0]
            for _ in range(100):
                ratios = f / (f @ masses)[:, None]
                slope = node.shares / masses + node.weights @ ratios - total
                curvature = (ratios.T * node.weights) @ ratios + np.diag(node.shares / masses**2)
                step = np.linalg.solve(curvature, slope)
                masses += step / max(1, 2 * (-step / masses).max())
                if not step @ slope > 1e-14:
                    break
            return masses

        return Answer(*self.maximise(best_masses))
