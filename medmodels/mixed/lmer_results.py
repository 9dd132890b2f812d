"""The results of `lmer`."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from medmodels.errors import DataError
from medmodels.mixed.linear import LinearFit, LinearProblem
from medmodels.mixed.lmer_candidates import LMMCandidates
from medmodels.mixed.mixed_results import MixedResults, Surface
from medmodels.mixed.posterior import Posterior
from medmodels.mixed.small_sample import SmallSampleResults
from medmodels.numerics._quasi_newton import Climber
from medmodels.numerics.arrays import Floats
from medmodels.numerics.losses import Errors
from medmodels.results import Customs, Facts
from medmodels.results.components import Components


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class LMMResults(SmallSampleResults, MixedResults):
    """A linear mixed model. It has all that `MixedResults` has.

    Attributes
    ----------
    scale : float
        The residual variance.
    reml : bool
        Whether `llf`, `aic` and `bic` are of the restricted likelihood. They then compare only
        fits with the same fixed effects; `medmodels.anova` refits where it must.
    df : Series
        Each coefficient's degrees of freedom.
    """

    _customs = Customs(follows="lmerTest")

    _problem: LinearProblem
    _fit: LinearFit

    def press(self) -> float:
        """The weighted sum of squared errors when each subject is predicted from all the others.

        The variance parameters stay at their estimates (Liu et al., 1999). A subject is a group of
        the outermost factor, so crossed designs have none.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.lmer("Reaction ~ Days + (Days | Subject)", mm.datasets.load("sleepstudy"))
        >>> round(fit.press())
        442909
        """
        problem, fit, structure = self._problem, self._fit, self._problem.structure
        if structure.n_nested < len(structure.groupings):
            raise DataError("PRESS leaves out whole subjects, and a crossed design has none.")
        errors = self._errors().left_out(structure.groupings[-1].codes)
        return float((problem.weights * errors**2).sum()) * self.scale / fit.scale

    def _errors(self) -> Errors:
        problem, structure, theta = self._problem, self._problem.structure, self._components.theta
        x = problem.rows.x
        columns = np.column_stack([x, problem.rows.y - x @ self._fit.coef])
        # V^-1 times the columns is what is left of them once their random effects are taken out.
        solved = columns.copy()
        solved[:, :-1] -= structure.random_part(theta, self._posterior.shrunk)
        solved[:, -1] -= structure.random_part(theta, structure.split(self._modes))
        solved *= problem.weights[:, None]
        return Errors(columns, solved, self._components.effects.rows)

    def _candidates(self) -> LMMCandidates:
        return LMMCandidates(self)

    @cached_property
    def _posterior(self) -> Posterior:
        problem = self._problem
        return Posterior.of(
            problem.structure, self._components.theta, problem.weights, problem.rows.x
        )

    @cached_property
    def _ml(self) -> LinearFit:
        return self._problem.fit(False, self._fit.peak.solution.coef) if self.reml else self._fit

    def _surface(self) -> Surface:
        objective, square = (
            self._problem.likelihood(False, with_scale=True),
            self._problem.rows.unit**2,
        )
        start = np.append(self._ml.peak.solution.coef, np.log(self._ml.scale / square) / 2)
        best = Climber(objective, np.empty(0), near=1e-8).climb(start).coef

        def components(point: Floats) -> Components:
            return replace(
                self._components, theta=point[:-1], scale=square * float(np.exp(2 * point[-1]))
            )

        return Surface(objective, best, objective.information.copy(), components)

    @property
    def _ml_llf(self) -> float:
        return self._ml.llf + float(np.log(self._problem.weights).sum()) / 2

    def _ml_llf_given(self, weights: Floats, values: Floats) -> float:
        problem = replace(self._problem, rows=self._problem.rows.holding(weights, values))
        return problem.fit(False, self._ml.peak.solution.coef).llf + self._ml_llf - self._ml.llf

    def _residual_variance(self) -> float:
        return self._components.scale

    def _conditional_llf(self) -> float:
        variances = self.scale / self._response.precision
        terms = (
            np.log(2 * np.pi * variances) + (self._response.outcome.y - self._eta) ** 2 / variances
        )
        return -float((self._response.counts * terms).sum()) / 2

    @property
    def _n_parameters(self) -> int:
        return self._estimate.basis.rank + len(self._components.theta) + 1

    @property
    def _title(self) -> str:
        return f"Linear mixed model, by {'REML' if self.reml else 'maximum likelihood'}"

    def _setup(self) -> Facts:
        return self._bar_facts() | self._test_facts()

    def _statistics(self) -> Facts:
        residual = {"Residual SD": f"{self.scale**0.5:.5g}"}
        return super()._statistics() | residual | self._likelihood_facts()
