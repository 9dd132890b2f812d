"""A mixed Cox model by nonparametric maximum likelihood (Vaida and Xu, 2000).

The baseline has a jump at each event time. For given coefficients and variances, accelerated EM
finds the jumps: they are the Cox model's, with each row's log posterior mean frailty as an offset.
What is left is a profile likelihood with an exact gradient, whose curvature allows for the missing
information (Murphy and van der Vaart, 2000). It is on the scale of the partial likelihood.
"""

import numpy as np

from medmodels.numerics._acceleration import Accelerator
from medmodels.numerics._newton import Objective
from medmodels.numerics.arrays import Floats, tally
from medmodels.numerics.search import find_peak
from medmodels.results.components import Components
from medmodels.survival.frailty import FrailtyFit, FrailtyProblem
from medmodels.survival.frailty_laws import Law


class Profile(Objective):
    """A function of the coefficients and then theta."""

    def __init__(self, problem: FrailtyProblem, law: Law) -> None:
        self.problem, self.cohort, self.law, self.p = (
            problem,
            problem.cohort,
            law,
            problem.cohort.width,
        )
        super().__init__(self.p + len(law.structure.places), is_hessian=True)
        self.sweep, self.logs = problem.sweep(), np.zeros(len(law.events))
        self.accelerator = Accelerator(len(self.logs))

    def evaluate(self, coef: Floats) -> int:
        point, cohort = np.array(coef), self.cohort
        self.fixed, self.theta = cohort.fixed_part(point[: self.p]), point[self.p :]
        logs, is_done = self.accelerator.run(self._step, self.logs, 2e-12, limit=300)
        if not is_done:
            self.value = np.nan
            return 0
        self.logs = logs
        self.gradient[: self.p] = (cohort.events - self.sweep.expected) @ cohort.z
        self.gradient[self.p :] = self.integral.gradient
        return 0

    def fit(self, start: Floats) -> FrailtyFit:
        p, law = self.p, self.law
        peak = find_peak(
            self, law.structure, np.append(np.zeros(p), start), slice(p, None), start[:0]
        )
        coef, theta = peak.solution.coef[:p], Components.without_noise(peak.solution.coef[p:])
        spread, (means, covs) = peak.spread(), law.effects(theta, self.exposures)
        cov, offsets = spread[:p] @ spread[:p].T, self.logs[law.cells]
        return FrailtyFit(
            peak.solution, peak.value, coef, cov, theta, spread[p:], means, covs, offsets
        )

    def _step(self, logs: Floats) -> tuple[float, Floats]:
        law = self.law
        np.add(self.fixed, logs.take(law.cells), out=self.problem.predictor)
        partial = self.sweep.run(logs[:0])
        self.exposures = tally(law.cells, self.sweep.expected, len(logs)) * np.exp(-logs)
        self.integral = law.integrate(self.theta, self.exposures)
        self.value = partial + self.integral.value + float(law.events @ (1 - logs))
        return self.value, np.log(self.integral.means) - logs
