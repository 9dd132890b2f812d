"""Outcome-dependent sampling from the textbook, with every validated-by-unvalidated matrix stored.

Scores are analytic; Hessians are their central differences. The parameters are the coefficients,
then log(sigma) or the thresholds. Links are the canonical ones.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, gammaln, ndtr, ndtri
from scipy.stats import kurtosis, rankdata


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
    return np.array(
        [function(theta + h) - function(theta - h) for h in np.eye(len(theta)) * step]
    ).T / (2 * step)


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
    theta, bread, value = maximise(
        lambda at: [part.sum(axis=0) for part in rows(at)], start, len(y)
    )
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
    limits: tuple | None = None  # beyond which each row's outcome is censored


def make_nodes(shares, validated, intervals):
    """From each row's share in each node."""
    nodes = []
    for share in shares.T:
        totals, sampled = (np.bincount(intervals, share * own) for own in (1, validated))
        masses = (share * (totals / np.where(sampled, sampled, np.inf))[intervals])[validated]
        rows, donors = np.flatnonzero(share * ~validated), np.flatnonzero(masses)
        own, total = share[validated][donors], masses.sum()
        nodes.append(Node(rows, share[rows], donors, own, masses[donors] / total, total))
    return nodes


class Study:
    """`x` is the design, with NaN where it is unknown. Each row borrows within its cell."""

    def __init__(self, family, x, y, intervals, cells):
        self.family, self.y, self.intervals = family, y, intervals
        self.validated, self.costly = ~np.isnan(x).any(axis=1), np.isnan(x).any(axis=0)
        self.seen, self.cells, self.p = x[self.validated], cells, x.shape[1]
        self.own, self.lent = np.where(self.costly, 0, x), self.seen * self.costly
        self.nodes = make_nodes(cells[:, None] == np.unique(cells), self.validated, intervals)
        self.trend = None

    def weights(self):
        totals = np.zeros(len(self.seen))
        for node in self.nodes:
            totals[node.donors] += node.masses * node.represented
        return totals

    def pilot(self):
        return weighted_fit(self.family, self.seen, self.y[self.validated], self.weights())

    def smooth_over(self, known, bandwidth):
        """The kernel and the trend of the manual, for one costly column."""
        v, dummies = self.validated, self.cells[:, None] == np.unique(self.cells)

        def regress(columns):
            weights = self.weights()
            means = (dummies[v].T * weights) @ columns[v] / (weights @ dummies[v])[:, None]
            columns = columns - dummies @ means
            inverse = np.linalg.inv((columns[v].T * weights) @ columns[v])
            return columns, inverse, inverse @ (columns[v].T * weights) @ self.lent

        known = known.clip(known[v].min(axis=0), known[v].max(axis=0))
        is_heavy = kurtosis(known, fisher=False) > 5
        scores = ndtri((rankdata(known[:, is_heavy], axis=0) - 0.5) / len(known))
        known = np.hstack([known, scores])
        columns, _, slopes = regress(known)
        index, shares, count = known @ slopes[:, self.costly][:, 0], [], int(1 / bandwidth)
        for cell in dummies.T:
            ordered = np.sort(index[cell & v])
            nearest = np.searchsorted((ordered[1:] + ordered[:-1]) / 2, index)
            places = np.clip((nearest + 0.5) / len(ordered) * count - 0.5, 0, count - 1)
            shares += [cell * np.maximum(1 - abs(places - g), 0).round(9) for g in range(count)]
        self.nodes = make_nodes(np.column_stack(shares), v, self.intervals)
        ordered, tail = np.sort(index[v]), int(0.15 * v.sum())
        inner = index.clip(ordered[tail], ordered[-tail - 1])
        weights = self.weights()
        for regressors in (np.column_stack([known, inner * (2 * index - inner)]), known):
            columns, inverse, slopes = regress(regressors)
            lent = self.lent - columns[v] @ slopes
            means = (dummies[v].T * weights) @ lent / (weights @ dummies[v])[:, None]
            residuals = lent - dummies[v] @ means
            error = np.linalg.norm(weights * (columns[v] @ inverse[-1]) * residuals.sum(axis=1))
            if abs(slopes[-1].sum()) > 2 * error:
                break
        self.own, self.lent = self.own + columns @ slopes, lent
        self.trend = columns, inverse, residuals

    def censor(self):
        """A Gaussian outcome, past the last of 60 residuals that enough donors could explain."""
        theta = self.pilot()
        enough = 12 / min(1, 7 * len(self.lent) / len(self.y)) ** 0.5
        coef, sigma = theta[:-1], np.exp(theta[-1])

        def reach(effects, masses):
            points = np.linspace(masses @ effects, effects.max() + 6, 60)
            posterior = masses * np.exp(-0.5 * (points[:, None] - effects) ** 2)
            sizes = posterior.sum(axis=1) ** 2 / (posterior**2).sum(axis=1)
            last = np.flatnonzero(sizes >= min(enough, sizes.max() / 2))[-1]
            return np.inf if last == 59 else points[last]

        for g, node in enumerate(self.nodes):
            eta, effects = self.own[node.rows] @ coef, self.lent[node.donors] @ coef / sigma
            limits = (eta + side * sigma * reach(side * effects, node.masses) for side in (-1, 1))
            self.nodes[g] = node._replace(limits=tuple(limits))

    def mixture(self, node, theta, masses, shift=0):
        """The value, its gradient, that gradient's derivative in each mass, and f / f_hat."""
        own, lent, y = self.own[node.rows], self.lent[node.donors], self.y[node.rows]
        eta = (own @ theta[: self.p])[:, None] + lent @ theta[: self.p] + shift
        f, slope, rest = density(self.family, y[:, None], eta, theta[self.p :])
        for k, limits in enumerate(node.limits or ()):
            for j in np.flatnonzero(y > limits if k else y < limits):
                tail = probability(self.family, [limits[j]], k, eta[j], theta[self.p :])
                f[j], slope[j], (rest[0][j],) = tail
        mixed = f @ masses
        scale = node.weights / mixed
        scores = own * (slope @ masses)[:, None] + slope @ (lent * masses[:, None])
        scores = np.column_stack([scores, *(part @ masses for part in rest)]) / mixed[:, None]
        pulls = slope.T @ (own * scale[:, None]) + lent * (scale @ slope)[:, None]
        pulls = np.column_stack([pulls, *(scale @ part for part in rest)])
        pulls -= f.T @ (scores * scale[:, None])
        return node.weights @ np.log(mixed), node.weights @ scores, pulls, (f, mixed)

    def best_masses(self, node, theta, shift):
        """By Newton's method."""
        masses, total = node.masses.copy(), node.weights.sum() + node.shares.sum()
        f = self.mixture(node, theta, masses, shift)[3][0]
        for _ in range(100):
            ratios = f / (f @ masses)[:, None]
            slope = node.shares / masses + node.weights @ ratios - total
            curvature = (ratios.T * node.weights) @ ratios + np.diag(node.shares / masses**2)
            step = np.linalg.solve(curvature, slope)
            masses += step / max(1, 2 * (-step / masses).max())
            if not step @ slope > 1e-14:
                return masses
        return masses

    def objective(self, theta, profiled, tilt=0, slopes=None):
        """`slopes` are a change in the trend of the linear predictor."""
        rows = complete(self.family, self.seen, self.y[self.validated], theta)
        value, gradient = rows[0].sum() + np.sum(tilt * theta), rows[1].sum(axis=0) + tilt
        for node in self.nodes:
            shift, masses = 0, node.masses
            if slopes is not None:
                moved = self.trend[0] @ slopes
                shift = moved[node.rows, None] - moved[self.validated][node.donors]
            if profiled:
                masses = self.best_masses(node, theta, shift)
                value += node.shares @ np.log(masses * node.shares.sum() / node.shares)
            own, slope, *_ = self.mixture(node, theta, masses, shift)
            value, gradient = value + own, gradient + slope
        return value, gradient

    def centring(self, node):
        """Turns the donors' values into gaps from their strata's means, each of full variance."""
        intervals = self.intervals[self.validated][node.donors]
        together = (intervals[:, None] == intervals) * node.shares
        gaps = np.eye(len(intervals)) - together / together.sum(axis=1, keepdims=True)
        kept = (gaps**2).sum(axis=1, keepdims=True)
        return np.where(kept > 1e-3, gaps / np.sqrt(kept.clip(1e-3)), 0), kept[:, 0] <= 1e-3

    def noise(self, theta, profiled, with_trend=True):
        """B: the variance that the choice of donors adds to the score."""
        influence, moves = np.zeros((2, len(self.seen), len(theta)))
        if self.trend and with_trend:
            columns, inverse, residuals = self.trend
            columns, zero = columns[self.validated], np.zeros(len(inverse))
            response = jacobian(lambda at: self.objective(theta, profiled, slopes=at)[1], zero)
            leverage = self.weights() * np.einsum("ij,jk,ik->i", columns, inverse, columns)
            errors = residuals @ theta[: self.p] / np.sqrt(np.maximum(1 - leverage, 0.1))
            moves = errors[:, None] * columns @ inverse @ response.T
        for node in self.nodes:
            values = moves[node.donors] * node.represented
            values += 0 if profiled else self.mixture(node, theta, node.masses)[2]
            gaps, alone = self.centring(node)
            influence[node.donors] += node.masses[:, None] * (gaps + np.diag(alone)) @ values
        return influence.T @ influence

    def fit(self, profiled=False, tilt=0):
        """Weaver and Zhou (2005) or, if `profiled`, semiparametric maximum likelihood."""
        objective = partial(self.objective, profiled=profiled, tilt=tilt)
        theta, bread, value = maximise(objective, self.pilot(), len(self.y))
        return Answer(theta, bread + bread @ self.noise(theta, profiled) @ bread, value)

    def tilt(self, theta):
        """The gradient of the net loss to the donors' noise."""

        def loss(at):
            information = -jacobian(lambda point: self.objective(point, False)[1], at, 1e-4)
            total = -np.trace(np.linalg.solve(information, self.noise(at, False, False)))
            for node in self.nodes:
                f, mixed = self.mixture(node, at, node.masses)[3]
                errors = f @ self.centring(node)[0].T * node.masses / mixed[:, None]
                total += node.weights @ (errors**2).sum(axis=1)
            return total / 2

        return jacobian(loss, theta, 1e-3)
