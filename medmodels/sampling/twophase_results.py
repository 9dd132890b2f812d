"""The results of `twophase`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError
from medmodels.numerics.arrays import Floats, Indices
from medmodels.results import Comparable, Facts
from medmodels.results.splines import HasSplines
from medmodels.sampling.checks import Choice
from medmodels.sampling.cohort import Cohort
from medmodels.sampling.estimators import SemiparametricML
from medmodels.sampling.maximum import Likelihood
from medmodels.sampling.sample_results import SampleResults
from medmodels.sampling.smoothing import Smooth

_TITLES = {
    "estimated": "estimated likelihood",
    "ml": "semiparametric maximum likelihood",
    "weighted": "inverse probability weighting",
}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class TwoPhaseResults(HasSplines, SampleResults):
    """A regression in a two-phase study. It has all that `SampleResults` has.

    Attributes
    ----------
    method : str
        The estimator.
    nobs, n_validated : int
        The size of the cohort, and of the sample with the costly columns.
    safeguards : tuple of str
        The safeguards that were applied, in words.
    smoothing : DataFrame
        For each ``pspline()``, its effective degrees of freedom ``df`` (1 for a straight line)
        and the ``lambda`` of its penalty.
    """

    _cohort: Cohort
    _smooths: dict[str, Smooth]
    method: str
    n_validated: int
    safeguards: tuple[str, ...]

    @property
    def smoothing(self) -> pd.DataFrame:
        rows = [(smooth.df, smooth.multiplier) for smooth in self._smooths.values()]
        return pd.DataFrame(rows, list(self._smooths), ["df", "lambda"])

    @property
    def _title(self) -> str:
        return f"Two-phase regression, by {_TITLES[self.method]}"

    @property
    def _population(self) -> tuple[Indices, Floats] | None:
        cohort, phases = self._cohort, self._frame.phases
        assert phases
        if self.method == "ml" and not self._law.is_categorical:  # it needs no true strata
            choice = Choice(cohort.nodes.home, phases.validated, cohort.subjects.counts)
            if choice.depends_on(cohort.subjects.y, bar=3):
                return None
        return None if self.method == "weighted" else (cohort.seen, cohort.nodes.weights)

    def _likelihood(self) -> Likelihood:
        return SemiparametricML(self._cohort).likelihood

    def _setup(self) -> Facts:
        phases = self._frame.phases
        assert phases
        validated = f"{self.n_validated} of {self.nobs}, with {', '.join(phases.names)}"
        if partly := int(self._response.counts[phases.incomplete].sum()):
            validated += f"; {partly} with only some of them count as not validated"
        facts = super()._setup() | {"Validated": validated} | self._cohort.facts
        return facts | ({"Safeguards": "; ".join(self.safeguards)} if self.safeguards else {})

    def _statistics(self) -> Facts:
        curves = {
            label: f"{smooth.df:.2f} effective df (lambda {smooth.multiplier:.4g})"
            for label, smooth in self._smooths.items()
        }
        return curves | super()._statistics()

    def _glance(self) -> dict[str, Any]:
        return {"n_validated": self.n_validated, **super()._glance()}

    def _comparable(self, unrestricted: bool = False) -> Comparable:
        phases, outcome = self._frame.phases, self._response.outcome
        assert phases
        if self._smooths:
            raise DataError(
                "anova has no test for a penalised spline. To test a curve against a line, fit it "
                "with ns()."
            )
        kind = f"two-phase {self.family}, {self.method}, in {', '.join(sorted(phases.names))}"
        response = outcome.y, outcome.weights, phases.validated.astype(np.float64)
        return Comparable(
            kind,
            response,
            self._n_parameters,
            self.nobs,
            is_robust=True,
            has_baseline=self.family.name == "ordinal",
        )
