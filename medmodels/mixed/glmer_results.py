"""The results of `glmer`."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import null_space

from medmodels.mixed.generalised import GeneralisedFit, GeneralisedProblem
from medmodels.mixed.mixed_results import MixedResults, Surface
from medmodels.mixed.posterior import Posterior
from medmodels.numerics._families import (
    inverse_link,
    pearson_residuals,
    unit_deviances,
    variance_of,
)
from medmodels.numerics.arrays import Floats
from medmodels.numerics.likelihoods import log_likelihood
from medmodels.results import Comparable, Facts, Held
from medmodels.results.components import Components

_LATENT_VARIANCES = {"logit": np.pi**2 / 3, "probit": 1.0, "cloglog": np.pi**2 / 6}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class GLMMResults(MixedResults):
    """A generalised linear mixed model. It has all that `MixedResults` has.

    Attributes
    ----------
    family : Family
        The family and its link.
    scale : float
        The reciprocal of the gamma shape; 1 in other families.
    theta : float or None
        The negative binomial shape.
    llf : float
        The marginal log-likelihood, with all its constants: it compares across `nagq` and with
        `glm`.
    """

    _problem: GeneralisedProblem
    _fit: GeneralisedFit
    _has_shape: bool

    @property
    def theta(self) -> float | None:
        return np.inf if self._has_shape and self.family.name == "poisson" else self.family.theta

    @cached_property
    def _posterior(self) -> Posterior:
        problem, eta = self._problem, self._eta[self._components.effects.rows]
        _, slopes = pearson_residuals(self.family, problem.outcome.y, eta)
        weights = problem.outcome.weights * slopes**2 / self.scale
        return Posterior.of(problem.structure, self._components.theta, weights, problem.x)

    def _surface(self) -> Surface:
        def components(point: Floats) -> Components:
            return replace(self._components, theta=point[self._problem.theta])

        peak = self._fit.peak
        return Surface(self._problem.likelihood(), peak.solution.coef, peak.information, components)

    def _held(self, contrasts: Floats) -> Held | None:
        problem, peak, estimate = self._problem, self._fit.peak, self._estimate
        if estimate.divergence:
            return None
        weights = contrasts @ estimate.transform
        others, along = null_space(weights), problem.x @ np.linalg.pinv(weights)
        start = np.concatenate([estimate.working @ others, peak.solution.coef[len(others) :]])
        x = problem.x @ others

        def statistic(values: Floats) -> float:
            outcome = replace(problem.outcome, offset=problem.outcome.offset + along @ values)
            return 2 * (peak.value - replace(problem, x=x, outcome=outcome).fit(start).peak.value)

        return statistic

    def _comparable(self, unrestricted: bool = False) -> Comparable:
        return super()._comparable()._replace(nagq=self._problem.nagq)

    def _residual_variance(self) -> float:
        family, mean = self.family, self._response.outcome.mean
        if family.link in _LATENT_VARIANCES:
            return _LATENT_VARIANCES[family.link]
        slope = inverse_link(family, family.apply_link(np.array([mean])))[1][0]
        variance = float(self.scale * variance_of(family, mean) / slope**2)
        return float(np.log1p(variance)) if family.link == "log" else variance

    def _conditional_llf(self) -> float:
        r, y = self._response, self._response.outcome.y
        deviance = float((r.outcome.weights * unit_deviances(self.family, y, self._eta)).sum())
        return log_likelihood(self.family, y, r.precision, r.counts, r.trials, deviance, self.scale)

    @property
    def _n_parameters(self) -> int:
        return self._estimate.basis.rank + len(self._components.theta) + self._has_shape

    @property
    def _title(self) -> str:
        nagq = self._problem.nagq
        method = "Laplace's approximation" if nagq == 1 else f"{nagq}-point adaptive quadrature"
        return f"Generalised linear mixed model, by {method}"

    def _setup(self) -> Facts:
        return super()._setup() | self._bar_facts()

    def _statistics(self) -> Facts:
        facts = super()._statistics()
        if self.family.name == "gamma":
            facts["Scale"] = f"{self.scale:.5g}"
        if self.theta:
            facts["Theta"] = f"{self.theta:.5g}{'' if self._has_shape else ' (fixed)'}"
        return facts | self._likelihood_facts()
