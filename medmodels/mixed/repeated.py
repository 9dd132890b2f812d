"""The likelihood of repeated measures, with its exact derivatives (Lindstrom and Bates, 1988).

In the notation of _patterns.pyx, let F be the covariance of the coefficients b, and e = (-b, 1).
K is e e', plus F under REML. With P_j the products, the observed information is

    sum tr(V_i A V_j (C - n A / 2)) - (P_i e)' F (P_j e) - [tr(F P_i F P_j) / 2 under REML],

less the gradient's product with the second derivatives of V.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from medmodels.mixed._patterns import PatternSums
from medmodels.mixed.covariance import Covariance, Kind
from medmodels.mixed.patterns import Patterns
from medmodels.mixed.response import Standardised
from medmodels.numerics._newton import Objective, maximize
from medmodels.numerics._symmetric import quadratic_form
from medmodels.numerics.arrays import Floats
from medmodels.numerics.solution import Solution, Status

_TOLERANCE = 1e-14  # on the squared step in standard errors
_MAX_ITERATIONS = 200
_NEAR = 3.0  # the squared step within which Newton's method takes over from scoring
_MAX_SCORING = 6
_LONGEST = 3.0
_MAX_TURNS = 6
_FLAT = 1e-7


class RepeatedLikelihood(Objective):
    """Far from the maximum, and where it is not concave, its information is the expected one."""

    def __init__(self, problem: RepeatedProblem, reml: bool) -> None:
        covariance, columns = problem.covariance, problem.rows.columns
        super().__init__(len(covariance.kinds), is_hessian=True)
        self.covariance, self.reml, self.p = covariance, reml, columns.shape[1] - 1
        self.sums = PatternSums(columns, problem.patterns, len(covariance.pairs.groups))
        self.n = float(problem.patterns.counts @ problem.patterns.sizes) - reml * self.p
        self.evaluations, self.is_observed = 0, False

    def _moments(self, frequencies: Floats) -> Floats:
        """The mean product of the least-squares residuals, for each entry."""
        _, later, earlier = self.covariance.pairs
        identity, last = 1.0 * (later == earlier), np.eye(1, self.p + 1, self.p)
        self.sums.invert(identity)
        return np.asarray(self.sums.slopes(last.T @ last) * (1 + identity) / frequencies + identity)

    def search(self, frequencies: Floats) -> Solution:
        """Find the highest maximum, and end evaluated there."""
        moments = self._moments(frequencies)
        best, value = self.climb(self.covariance.start(moments, frequencies))
        turns = self.covariance.turns(moments)
        turns.sort(key=lambda turn: -np.nan_to_num(self._profile(best.coef * turn), nan=-np.inf))
        for turn in turns[:_MAX_TURNS]:
            rival, height = self.climb(best.coef * turn)
            if height > value + 1e-8:
                best, value = rival, height
        return best._replace(coef=self.climb(best.coef)[0].coef) if turns else best

    def climb(self, start: Floats) -> tuple[Solution, float]:
        """The end, and its value if it is a maximum."""
        self.evaluations, self.is_observed = 0, False
        self.evaluate(start)
        if np.isnan(self.value):
            return Solution(start, Status.BLOCKED, 0), -np.inf
        solution = maximize(self, start, _TOLERANCE, _MAX_ITERATIONS)
        if solution.converged and self.is_observed:
            # REML can be flat where the full likelihood is not, and then only rounding curves it.
            margin = self.information - _FLAT * self._expected(self.point.jacobian)
            if not lapack.dpotrf(margin)[1]:
                return solution, self.value
        self.is_observed = False
        return solution, -np.inf

    def _profile(self, theta: Floats) -> float:
        """The value, at the best coefficients. `root` is the inverse of the factor of `cross`."""
        self.point, p = self.covariance.at(theta), self.p
        log_determinant, cross = self.sums.invert(self.point.entries)
        factor, failed = lapack.dpotrf(cross)
        if failed or not np.isfinite(log_determinant):
            return np.nan
        self.root = lapack.dtrtri(factor)[0]
        log_determinant += 2 * self.reml * np.log(factor.diagonal()[:p]).sum()
        return -float(log_determinant + factor[p, p] ** 2 + self.n * np.log(2 * np.pi)) / 2

    def evaluate(self, coef: Floats) -> int:
        self.value = self._profile(coef)
        if np.isnan(self.value):
            return 0
        p, point, root = self.p, self.point, self.root
        self.cov, errors = root[:p, :p] @ root[:p, :p].T, root[:, p] / root[p, p]
        self.coef, k = -errors[:p], np.outer(errors, errors)
        k[:p, :p] += self.reml * self.cov
        slopes, jacobian = self.sums.slopes(k), point.jacobian
        self.gradient[:], self.evaluations = jacobian @ slopes, self.evaluations + 1
        if not self.is_observed and self.evaluations < _MAX_SCORING:
            self.information[:] = self._expected(jacobian)
            if not quadratic_form(self.information, self.gradient) < _NEAR:
                return 0
        sums, halves = self.sums.curvature(jacobian, True)
        products = halves.reshape(-1, p + 1, p + 1)
        products = products + products.mT
        self.turned = self.cov @ products[:, :p, :p]
        pulls = (products @ errors)[:, :p] @ root[:p, :p]
        observed = sums @ jacobian.T - pulls @ pulls.T - point.curvature(slopes)
        if self.reml:
            observed -= np.tensordot(self.turned, self.turned.mT, ((1, 2), (1, 2))) / 2
        self.is_observed = not lapack.dpotrf(observed)[1]
        self.information[:] = observed if self.is_observed else self._hedged(observed, jacobian)
        return 0

    def _expected(self, jacobian: Floats) -> Floats:
        """With a damping that keeps a step from ending where a correlation is flat at its bound."""
        damping = np.abs(self.gradient) * (self.covariance.kinds != Kind.ENTRY) / _LONGEST
        return np.asarray(self.sums.curvature(jacobian, False)[0] @ jacobian.T + np.diag(damping))

    def _hedged(self, observed: Floats, jacobian: Floats) -> Floats:
        """The size of the observed curvature in each direction, or a tenth of the expected."""
        root, failed = lapack.dpotrf(expected := self._expected(jacobian))
        if failed or not np.isfinite(observed).all():
            return expected
        inverse = lapack.dtrtri(root)[0]
        values, axes = np.linalg.eigh(inverse.T @ observed @ inverse)
        axes = root.T @ axes
        return np.asarray((axes * np.abs(values).clip(0.1)) @ axes.T)


class RepeatedFit(NamedTuple):
    """In the response's units. The parameters have the covariance ``spread @ spread.T``.

    `changes` are the derivatives of `cov`, that of `coef`, along the columns of `spread`. Both are
    None unless the fit ended at a maximum.
    """

    solution: Solution
    llf: float
    coef: Floats
    cov: Floats
    spread: Floats | None
    changes: Floats | None


@dataclass(frozen=True)
class RepeatedProblem:
    """The `rows` are those of the patterns, each times the root of its weight and its frequency."""

    rows: Standardised
    patterns: Patterns
    covariance: Covariance

    def fit(self, reml: bool) -> tuple[RepeatedFit, PatternSums]:
        """Also returns the sums, evaluated at the estimates."""
        with np.errstate(all="ignore"):  # a trial step may leave the domain
            likelihood = RepeatedLikelihood(self, reml)
            solution = likelihood.search(self.patterns.frequencies)
        unit, spread, changes = self.rows.unit, None, None
        if solution.converged and likelihood.is_observed:
            factor = lapack.dpotrf(likelihood.information)[0]
            spread = lapack.dtrtri(factor)[0]
            slopes = likelihood.turned @ (unit**2 * likelihood.cov)
            changes = np.tensordot(spread.T, slopes, 1)
        llf = likelihood.value - likelihood.n * float(np.log(unit))
        coef, cov = self.rows.rough + unit * likelihood.coef, unit**2 * likelihood.cov
        return RepeatedFit(solution, llf, coef, cov, spread, changes), likelihood.sums

    def second_order(self, fit: RepeatedFit, sums: PatternSums, is_linear: bool) -> Floats:
        """Kenward and Roger's sum of W_ij (Q_ij - R_ij / 4). A linear structure has no R."""
        assert fit.spread is not None
        theta = fit.solution.coef
        jacobian = fit.spread.T @ self.covariance.at(theta).jacobian
        bend = 0 * jacobian[0] if is_linear else -self.covariance.bend(theta, fit.spread) / 4
        return sums.second_order(jacobian, bend)[:-1, :-1] / self.rows.unit**2
