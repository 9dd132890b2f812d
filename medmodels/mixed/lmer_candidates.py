"""The smaller models within a linear mixed model. All have its random effects."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from medmodels.errors import DataError
from medmodels.mixed.linear import LinearFit, LinearProblem
from medmodels.mixed.response import Standardised
from medmodels.numerics._products import cross_product
from medmodels.numerics._symmetric import invert
from medmodels.numerics.arrays import Floats, tally
from medmodels.numerics.estimate import Estimate
from medmodels.numerics.losses import LeastSquares
from medmodels.results import Candidates, Results, Trial, convergence_warnings

if TYPE_CHECKING:
    from medmodels.mixed.lmer_results import LMMResults


class LMMCandidates(Candidates):
    """The loss is that of generalised least squares, at the full fit's variances."""

    is_normal = True

    def __init__(self, full: LMMResults) -> None:
        super().__init__(full)
        self.full, fit, problem = full, full._fit, full._problem
        self.weights, self.scale = tally(full._components.effects.rows, problem.weights), fit.scale
        deviance = fit.scale * (len(problem.weights) - full.reml * len(fit.coef))
        self.loss = LeastSquares.of(fit.coef, fit.scale * invert(fit.cov), deviance, full._errors)
        self.criteria = ("aic", "bic", "ric", "caic")
        if problem.structure.n_nested < len(problem.structure.groupings):
            self.tunings = ("bic2", "gcv")
        else:
            self.criteria += ("press", "cv")
            self.subjects = full._components.effects.factors[-1].groups

    @property
    def gram(self) -> Floats:
        return cross_product(self.full._problem.rows.x, self.full._problem.weights)

    def likelihood(self, free: Floats) -> tuple[float, float]:
        full = self.full
        llf = self._refit(free, False)[1].llf + full._ml_llf - full._ml.llf
        return -2 * llf, llf

    def measure(self, criterion: str, free: Floats) -> float:
        full, (problem, fit, transform) = self.full, self._refit(free, self.full.reml)
        theta = full._components.without_noise(fit.peak.solution.coef)
        basis = replace(full._estimate.basis, transform=self.transform @ transform)
        smaller = replace(
            full,
            _estimate=Estimate(basis, basis.transform, fit.coef, fit.cov),
            _components=replace(full._components, theta=theta, scale=fit.scale),
            _modes=fit.modes,
            _problem=problem,
            _fit=fit,
            scale=full.scale * fit.scale / self.scale,
            warnings=(),
        )
        return smaller.press() if criterion == "press" else smaller.caic()

    def meat(self, at: Trial) -> Floats:
        return self.scale * at.objective.information

    def shrunk(self, estimate: Estimate, bread: Floats) -> Results:
        full, change = self.full, estimate.working - self.full._fit.coef
        shifts = [(own @ change).ravel() for own in full._posterior.shrunk]
        modes = full._modes - np.concatenate(shifts)
        return replace(full, _estimate=estimate, _modes=modes, warnings=())

    def _refit(self, free: Floats, reml: bool) -> tuple[LinearProblem, LinearFit, Floats]:
        problem, start = self.full._problem, (self.full._fit if reml else self.full._ml).peak
        x, y = problem.rows.x @ free, problem.rows.y
        rows, basis = Standardised.of(x, y, np.arange(len(y)), intercept=False)
        fit = (problem := replace(problem, rows=rows)).fit(reml, start.solution.coef)
        if failures := convergence_warnings(fit.peak.solution):
            raise DataError(str(failures[0]))
        return problem, fit, free @ basis.transform
