"""Generalised linear models by iteratively reweighted least squares."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, zeta

from medmodels.errors import DataError
from medmodels.numerics._families import Variance, inverse_link, variance_of
from medmodels.numerics._irls import QuasiLikelihood
from medmodels.numerics._newton import maximize
from medmodels.numerics._scan import all_among, all_finite
from medmodels.numerics._symmetric import solve
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.families import FAMILIES, Family
from medmodels.numerics.solution import Solution, Status

_TOLERANCE = 1e-15  # on the squared step in standard errors
_ROUGH_TOLERANCE = 1e-3
_MAX_ITERATIONS = 200
_MAX_THETA = 1e7  # beyond it the likelihood cannot be told from the Poisson one


@dataclass(frozen=True)
class Outcome:
    """A response with its weights and offset, row for row."""

    y: Floats
    weights: Floats
    offset: Floats

    def take(self, rows: Indices) -> Outcome:
        if len(rows) == len(self.y) and (rows[1:] > rows[:-1]).all():
            return self
        return Outcome(self.y.take(rows), self.weights.take(rows), self.offset.take(rows))

    @cached_property
    def total_weight(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def mean(self) -> float:
        return float(np.einsum("i,i", self.weights, self.y)) / self.total_weight


class Scoring(NamedTuple):
    """A fit in the coordinates of the working matrix. `family` holds an estimated theta."""

    solution: Solution
    family: Family
    information: Floats
    deviance: float
    pearson: float
    is_exact: bool  # whether the residuals are no more than rounding
    suspect_below: float | None = None  # set if rows at an edge have squared residuals below it
    theta_se: float | None = None


def fit_scoring(
    family: Family, z: Floats, outcome: Outcome, rough: bool = False, start: Floats | None = None
) -> Scoring:
    """Maximise the quasi-likelihood over the coefficients of `z`, and over theta if it is open.

    A `rough` fit is a start for another. It still goes far enough to show separation.
    """
    if family.variance == Variance.NEGATIVE_BINOMIAL and family.theta is None:
        return _fit_negative_binomial(family, z, outcome)
    return _fit(family, z, outcome, start, rough)


def _fit(
    family: Family, z: Floats, outcome: Outcome, start: Floats | None, rough: bool = False
) -> Scoring:
    objective = QuasiLikelihood(family, z, outcome.y, outcome.weights, outcome.offset)
    objective.observed = not family.is_canonical
    if start is None:
        start = _start(objective, family, z, outcome)
    else:
        objective.evaluate(start)
    unit = _unit(family, outcome)
    tolerance = unit * (_ROUGH_TOLERANCE if rough else _TOLERANCE)
    solution = maximize(objective, start, tolerance, _MAX_ITERATIONS)
    if objective.observed:  # standard errors come from the expected information, as in R
        objective.observed, last_step = False, solve(objective.information, objective.gradient)
        objective.evaluate(solution.coef)
        if solution.converged and not np.isfinite(objective.value):  # that step crossed an edge
            solution = solution._replace(coef=solution.coef - 2 * last_step)
            objective.evaluate(solution.coef)
    is_exact = objective.pearson <= 1e3 * objective.noise
    # A separated row's squared residual is at most the decrement at which the iteration ends.
    bar = unit * (10 * _ROUGH_TOLERANCE if rough else 1e-4) if solution.converged else np.inf
    deviance, pearson = -2 * objective.value, objective.pearson
    suspect_below = bar if objective.closest < min(bar, 1e299) else None
    return Scoring(
        solution, family, objective.information, deviance, pearson, is_exact, suspect_below
    )


def _unit(family: Family, outcome: Outcome) -> float:
    """A scale against which to judge a step: that of the mean alone, or 1 if that is known."""
    n = len(outcome.y)
    if family.has_unit_scale:
        return outcome.total_weight / n
    variance = variance_of(family, outcome.mean)
    spread = float((outcome.weights * (outcome.y - outcome.mean) ** 2).sum())
    return spread / variance / n if variance > 0 else 0.0


def _start(objective: QuasiLikelihood, family: Family, z: Floats, outcome: Outcome) -> Floats:
    """Evaluate the objective at valid starting coefficients, and return them."""
    mean = outcome.mean
    if mean == 0 or (mean == 1 and family.variance == Variance.BINOMIAL):  # separation leaves this
        mean = 0.5
    level = family.apply_link(np.array([mean]))[0]
    # One yes or no says nothing of its own mean. Other responses start halfway to theirs.
    is_binary = all_among(outcome.y, 0, 1)
    eta = np.full_like(outcome.y, level) if is_binary else family.apply_link((outcome.y + mean) / 2)
    if not all_finite(eta):
        eta = np.where(np.isfinite(eta), eta, level)
    objective.evaluate_start(eta)
    start = solve(objective.information, objective.gradient)
    objective.evaluate(start)
    if np.isfinite(objective.value):
        return start
    # Some links reach means that the family forbids. A flat predictor avoids them, once it is
    # shifted past the offset that lies nearest the edge.
    for shift in (outcome.offset.max(), outcome.offset.min()):
        start = solve(z.T @ z, z.sum(axis=0) * (level - shift))
        objective.evaluate(start)
        if np.isfinite(objective.value):
            return start
    raise DataError(
        f"No coefficients were found that give every row a mean allowed by the family ({family}). "
        "Check the range of the response, add an intercept, or use the family's default link."
    )


def _fit_negative_binomial(family: Family, z: Floats, outcome: Outcome) -> Scoring:
    """Alternate between the coefficients and theta. They are orthogonal, so few rounds do."""
    poisson = fit = _fit(replace(FAMILIES["poisson"], link=family.link), z, outcome, None)
    y, weights = outcome.y, outcome.weights
    values, codes = np.unique(y, return_inverse=True)
    shape = _ShapeLikelihood(y, weights, values, np.bincount(codes, weights).astype(np.float64))

    def means(fit: Scoring) -> Floats:
        return inverse_link(family, np.einsum("ij,j", z, fit.solution.coef) + outcome.offset)[0]

    mu = means(fit)
    excess = (weights * ((y - mu) ** 2 - y)).sum()  # twice the score for 1/theta at zero
    theta = float((weights * mu**2).sum() / excess) if excess > 0 else np.inf
    iterations = 0
    for _ in range(_MAX_ITERATIONS):
        previous = theta
        theta, se = shape.maximize(theta, mu)
        if theta > _MAX_THETA:
            return poisson
        # Outliers can drag a Poisson fit far away, so it is no start for the coefficients.
        start = None if fit is poisson else fit.solution.coef
        fit = _fit(replace(family, theta=theta), z, outcome, start)
        iterations += fit.solution.iterations
        status = fit.solution.status
        if abs(theta - previous) < 1e-7 * se or status is not Status.CONVERGED:
            break
        mu = means(fit)
    else:
        status = Status.EXHAUSTED
    return fit._replace(solution=Solution(fit.solution.coef, status, iterations), theta_se=se)


class _ShapeLikelihood(NamedTuple):
    """The negative binomial likelihood in theta. Gamma functions are needed once a count."""

    y: Floats
    weights: Floats
    values: Floats
    totals: Floats

    def maximize(self, theta: float, mu: Floats) -> tuple[float, float]:
        """Return theta and its standard error, by Newton steps on its logarithm."""
        low, high, curvature = 0.0, np.inf, np.nan
        for _ in range(100):
            if theta > _MAX_THETA:
                break
            score, curvature = self._derivatives(theta, mu)
            low, high = (theta, high) if score > 0 else (low, theta)
            bend = theta * curvature - score
            step = np.clip(score / bend, -2, 2) if bend > 0 else np.sign(score)
            theta *= np.exp(step)
            if abs(step) < 1e-5:  # what remains is its square
                break
            if not low < theta < high:
                theta = np.sqrt(low * high)
        return float(theta), float(1 / np.sqrt(abs(curvature)))

    def _derivatives(self, theta: float, mu: Floats) -> tuple[float, float]:
        inverse = 1 / (mu + theta)
        gap = (mu - self.y) * inverse
        score = (self.totals * (digamma(self.values + theta) - digamma(theta))).sum()
        score += (self.weights * (gap - np.log1p(mu / theta))).sum()
        curvature = (self.totals * (zeta(2, theta) - zeta(2, self.values + theta))).sum()
        curvature += (self.weights * inverse * (gap - mu / theta)).sum()
        return float(score), float(curvature)
