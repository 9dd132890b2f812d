"""A parametric model's rows, and the search for its maximum."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from medmodels.numerics._newton import Objective, maximize
from medmodels.numerics._symmetric import quadratic_form, solve
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.restricted import Restricted
from medmodels.numerics.solution import Solution, Status
from medmodels.survival._parametric import Likelihood
from medmodels.survival.laws import Bounds, Law

_TOLERANCE = 1e-15  # on the squared step in standard errors
_MAX_ITERATIONS = 100
_MAX_HALVINGS = 30


class Maximum(NamedTuple):
    solution: Solution
    value: float
    information: Floats


@dataclass(frozen=True)
class Problem:
    """The parameters are the coefficients of `z`, then each stratum's theta unless it is `fixed`.

    `unit` is a typical sampling weight, which scales the likelihood.
    """

    law: Law
    bounds: Bounds
    z: Floats
    weights: Floats
    offset: Floats
    strata: Indices
    n_strata: int
    fixed: float | None
    unit: float

    @property
    def width(self) -> int:
        return int(self.z.shape[1] + self.n_strata * (self.fixed is None))

    @cached_property
    def constant(self) -> float:
        """What takes the likelihood from the log times to the times."""
        exact = self.weights * (self.bounds.codes == 1)
        return -float(exact @ self.bounds.y) if self.law.is_logged else 0

    def thetas(self, coef: Floats) -> Floats:
        return coef[self.z.shape[1] :] if self.fixed is None else np.full(self.n_strata, self.fixed)

    def terms(self, coef: Floats) -> Floats:
        """Each row's own, without its weight."""
        eta = self.z @ coef[: self.z.shape[1]] + self.offset
        return self.law.times(self.bounds).terms(eta, self.thetas(coef)[self.strata])

    def scores(self, coef: Floats) -> Floats:
        p, slopes = self.z.shape[1], self.terms(coef)[:, 1:3] * self.weights[:, None]
        scores = np.zeros((len(slopes), self.width))
        scores[:, :p] = self.z * slopes[:, :1]
        if self.fixed is None:
            scores[np.arange(len(slopes)), p + self.strata] = slopes[:, 1]
        return scores

    def likelihood(self) -> Objective:
        rows = self.z, self.weights, self.offset, self.strata
        whole = Likelihood(self.law.times(self.bounds), *rows, self.n_strata)
        if self.fixed is None:
            return whole
        point = np.append(np.zeros(self.width), self.thetas(np.empty(0)))
        return Restricted(whole, point, np.eye(len(point), self.width))

    def start(self) -> Floats:
        """Least squares as if no time were censored; or a hazard that rises in a straight line."""
        bounds = self.bounds
        y = bounds.y if bounds.upper is None else (bounds.y + bounds.upper) / 2
        shares = self.weights * self.law.informs(bounds.y)
        shares /= shares.sum()
        if not self.law.has_scale:
            exposure = (y**2 - (0 if bounds.start is None else bounds.start**2)) / 2
            y = np.full(len(y), np.log(shares @ (bounds.codes > 0) / (shares @ exposure)))
        weighted, y = self.z.T * shares, y - self.offset
        gram = weighted @ self.z
        gaps = (y - self.z @ solve(gram, weighted @ y)) * (shares > 0)
        # A scale this wide leaves no row so far out that it decides the first steps.
        spread = max(math.sqrt(shares @ gaps**2), np.abs(gaps).max() / 6, 1e-300)
        theta = math.log(spread) if self.law.has_scale else 0
        if self.law.errors == "extreme" and bounds.upper is None:
            # The level at which as many events are expected as were seen.
            y = y + spread * math.log(
                shares @ np.exp(gaps / spread) / (shares @ (bounds.codes > 0))
            )
        coef = solve(gram, weighted @ y)
        return np.append(coef, np.full(self.width - len(coef), theta))

    def fit(self, point: Floats, free: Floats | None = None) -> Maximum:
        """From a point, or else over ``point + free @ step``."""
        likelihood, start = self.likelihood(), point
        if free is not None:
            likelihood, start = Restricted(likelihood, point, free), np.zeros(free.shape[1])
        guarded = _Concave(likelihood)
        guarded.evaluate(start)
        if not np.isfinite(guarded.value):
            return Maximum(Solution(start, Status.BLOCKED, 0), -np.inf, guarded.information)
        drift = max(1e-9, 1e-12 * len(self.z)) * self.unit
        solution = maximize(guarded, start, _TOLERANCE * self.unit, _MAX_ITERATIONS, drift)
        return Maximum(solution, guarded.value, likelihood.information.copy())

    def climb(self) -> Maximum:
        """A fixed scale far below the data's is approached by halves, each from the last fit."""
        point = replace(self, fixed=None).start()
        if self.fixed is None:
            return self.fit(point)
        coef = point[: self.width]
        for theta in np.arange(point[-1], self.fixed + 0.5, -math.log(2))[:_MAX_HALVINGS]:
            if (found := replace(self, fixed=theta).fit(coef)).solution.converged:
                coef = found.solution.coef
        return self.fit(coef)

    def information(self, coef: Floats) -> Floats:
        """At any point, made positive."""
        (guarded := _Concave(self.likelihood())).evaluate(coef)
        return guarded.information

    def null(self, has_intercept: bool) -> Problem:
        return replace(self, z=np.ones((len(self.z), int(has_intercept))))


class _Concave(Objective):
    """Far from the maximum, a direction that curves upwards is treated as curving down."""

    def __init__(self, whole: Objective) -> None:
        super().__init__(len(whole.gradient), True)
        self.whole = whole

    def evaluate(self, coef: Floats) -> int:
        whole = self.whole
        whole.evaluate(coef)
        self.value, self.gradient[:], self.information[:] = (
            whole.value,
            whole.gradient,
            whole.information,
        )
        if math.isnan(quadratic_form(whole.information, whole.gradient)):
            if not np.abs(whole.information).max() < 1e140:
                self.value = -np.inf
                return 0
            scales = np.sqrt(np.abs(whole.information.diagonal())).clip(1e-70)
            values, vectors = np.linalg.eigh(whole.information / np.outer(scales, scales))
            vectors = vectors * scales[:, None]
            self.information[:] = vectors * np.abs(values).clip(1e-3) @ vectors.T
        return 0
