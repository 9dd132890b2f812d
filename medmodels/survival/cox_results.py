"""The results of `coxph`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from medmodels.formula import Groups
from medmodels.numerics._symmetric import quadratic_form
from medmodels.results import Comparable, Facts, Test, describe_clusters
from medmodels.results.likelihood import HasLikelihood
from medmodels.survival.cohort import NullFit, Units
from medmodels.survival.hazard_results import HazardResults


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CoxResults(HazardResults, HasLikelihood):
    """A Cox model. See `Results` for what every fit has.

    Attributes
    ----------
    n_events : int
        The number of events, counting frequency weights.
    llf, llnull : float
        The log partial likelihood at the estimates and at zero.
    aic, bic : float
        As in R, where BIC's sample size is the number of events.
    tests : DataFrame
        The likelihood-ratio, Wald and score tests of all coefficients and, with a robust
        variance, the robust score test. Only it and the Wald test allow for clusters or weights.
    concordance, concordance_se : float
        Harrell's C within strata, and its standard error.
    robust : bool
        Whether the covariance is the sandwich.
    cov_naive : DataFrame
        The inverse of the information.
    """

    _subjects: Groups | None
    _units: Units
    _null: NullFit
    llf: float
    robust: bool

    @property
    def llnull(self) -> float:
        return self._null.value

    @property
    def _n_parameters(self) -> int:
        return self._estimate.basis.rank

    @property
    def _sample_size(self) -> int:
        return self.n_events

    @property
    def concordance(self) -> float:
        return self._concordance[0]

    @property
    def concordance_se(self) -> float:
        return self._concordance[1]

    @property
    def cov_naive(self) -> pd.DataFrame:
        return self._by_terms(replace(self._estimate, working_cov=self._bread).cov)

    @property
    def tests(self) -> pd.DataFrame:
        rows = {name: (t.statistic, t.df, t.pvalue) for name, t in self._tests.items()}
        return pd.DataFrame(rows.values(), list(rows), ["statistic", "df", "p_value"])

    @cached_property
    def _concordance(self) -> tuple[float, float]:
        cohort, risks = self._cohort, self._predictor.raw
        return cohort.concordance(risks(self._frame).take(cohort.sets.rows), self._units)

    @cached_property
    def _tests(self) -> dict[str, Test]:
        estimate, null = self._estimate, self._null
        statistics = {
            "Likelihood ratio": 2 * (self.llf - null.value),
            "Wald": self._wald_statistic,
            "Score": quadratic_form(null.information, null.gradient),
        }
        if self.robust:
            spread = self._units.outer_sum(self._cohort.scores(np.zeros_like(estimate.working)))
            statistics["Robust score"] = quadratic_form(spread, null.gradient)
        rank = estimate.basis.rank
        return {name: Test(value, rank) for name, value in statistics.items() if rank}

    @property
    def _title(self) -> str:
        return "Cox proportional hazards model"

    def _setup(self) -> Facts:
        frame, facts = self._frame, super()._setup()
        if self.robust:
            errors = describe_clusters(frame, self._subjects) if self._subjects else "robust"
            weighted = ", with sampling weights" if frame.weights is not None else ""
            facts["Standard errors"] = errors + weighted
        return facts

    def _statistics(self) -> Facts:
        value, error = self._concordance
        facts = {"Concordance": f"{value:.3f} (SE {error:.3f})" if value >= 0 else "no pairs"}
        weighted = self._frame.weights is not None
        if not weighted:  # sampling weights scale the likelihood, and the tests that rest on it
            facts["Log-likelihood"] = f"{self.llf:.3f} (AIC {self.aic:.2f})"
        for name, test in self._tests.items():
            if not self.robust or name in ("Wald", "Robust score"):
                facts[f"{name} test"] = str(test)
            elif not weighted:
                facts[f"{name} test"] = f"{test} (assumes independent rows)"
        return facts

    def _comparable(self, unrestricted: bool = False) -> Comparable:
        part = self._comparable_as(f"Cox, {self._cohort.ties} ties", self._frame.weights)
        return part._replace(llf=self.llf, is_robust=self.robust)

    def _glance(self) -> dict[str, Any]:
        names = ("n_events", "concordance", "concordance_se", "llf", "aic", "bic")
        return {name: getattr(self, name) for name in names}

    def _profile(self, column: int) -> Callable[[float], float]:
        if self.robust:
            return super()._profile(column)
        rest = self._cohort.without(self._frame.x, self._estimate.basis, column)
        values = self._frame.x[rest.sets.rows, column] - self._estimate.basis.centres[0, column]

        def statistic(value: float) -> float:
            fixed = replace(rest, offset=rest.offset + value * values)
            return 2 * (self.llf - fixed.fit().value)

        return statistic
