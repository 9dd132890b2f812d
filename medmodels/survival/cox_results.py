"""The results of `coxph`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from medmodels.errors import DataError, checked_options
from medmodels.numerics._symmetric import quadratic_form
from medmodels.numerics.arrays import Floats
from medmodels.numerics.restricted import holding
from medmodels.results import Comparable, Customs, Facts, Held, Reference
from medmodels.results.likelihood import HasLikelihood
from medmodels.survival.cox_candidates import CoxCandidates
from medmodels.survival.curves import Curves
from medmodels.survival.firth import FirthCohort, Profiled
from medmodels.survival.intervals import Interval
from medmodels.survival.partial_results import PartialResults

_ROUGH = 1e-10  # a tolerance for fits of which only the value is wanted


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CoxResults(PartialResults, HasLikelihood):
    """A Cox model. It has all that `PartialResults` has.

    Attributes
    ----------
    llf, llnull : float
        The log partial likelihood at the estimates and at zero, with Firth's penalty if it has
        that.
    aic, bic : float
        As in R, where BIC's sample size is the number of events.
    concordance, concordance_se : float
        Harrell's C within strata, and its standard error. They are NaN with ``tt()``.
    """

    _customs = Customs(by_likelihood=True)

    @property
    def llf(self) -> float:
        return self._value

    @property
    def llnull(self) -> float:
        return self._null.value

    @property
    def concordance(self) -> float:
        return self._concordance[0]

    @property
    def concordance_se(self) -> float:
        return self._concordance[1]

    @checked_options
    def survfit(
        self,
        newdata: Any = None,
        *,
        id: str | None = None,
        start_time: float | None = None,
        conf_type: str = "log",
        conf_int: float = 0.95,
        ctype: int | None = None,
        robust: bool | None = None,
    ) -> Curves:
        """Predict survival curves, with limits that allow for the coefficients' errors.

        Parameters
        ----------
        newdata : optional
            A row for each curve; by default the point at which `basehaz` is centred. Without the
            columns of the strata, a row has a curve in every stratum.
        id : str, optional
            The column of `newdata` that joins rows into paths of changing covariates. Each row then
            needs the start and the stop of the fit's response.
        start_time, conf_type, conf_int
            As in `medmodels.survfit`.
        ctype : {1, 2}, optional
            Breslow's or Efron's hazard; by default that of the fit's rule for ties.
        robust : bool, optional
            Take the errors from the infinitesimal jackknife, as a robust fit does by default. False
            gives R's, in which the baseline's part assumes independent rows.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.coxph("Surv(time, status) ~ sex", mm.datasets.load("lung"))
        >>> fit.survfit({"sex": [1, 2]}).at(365).iloc[:, :4].round(3)
                   survival     se  lower  upper
        row time
        0   365.0     0.335  0.041  0.263  0.427
        1   365.0     0.526  0.051  0.436  0.635
        """
        interval, jumps = Interval.read(conf_type, conf_int), self._jumps(ctype, robust)
        return self._curves("survival", newdata, id, interval, jumps, start_time)

    @property
    def _n_parameters(self) -> float:
        return self._estimate.basis.rank

    @property
    def _sample_size(self) -> int:
        return self.n_events

    @property
    def _is_pseudo(self) -> bool:
        return self._frame.weights is not None

    @property
    def _is_penalised(self) -> bool:
        return isinstance(self._cohort, FirthCohort)

    @cached_property
    def _concordance(self) -> tuple[float, float]:
        cohort, risks = self._cohort, self._predictor.raw
        if cohort.clock:
            return np.nan, np.nan
        return cohort.concordance(risks(self._frame).take(cohort.sets.rows), self._units)

    def _likelihood_tests(self) -> dict[str, float]:
        null = self._null
        tests = {"Likelihood ratio": 2 * (self.llf - null.value), "Wald": self._wald_statistic}
        score = {"Score": quadratic_form(null.information, null.gradient)}
        return tests if self._is_penalised else tests | score

    @property
    def _title(self) -> str:
        return "Cox proportional hazards model"

    def _inference(self, alpha: float) -> Reference:
        if not self._is_penalised:
            return super()._inference(alpha)
        known = enumerate(self._estimate.estimable)
        statistics = [self._profile(j)(0) if is_known else np.nan for j, is_known in known]
        return Profiled(None, np.array(statistics), self.conf_int(alpha, "profile").to_numpy())

    def _notes(self) -> list[str]:
        note = (
            "With Firth's penalty. z, p and the limits are from the penalised profile likelihood."
        )
        return [note] * self._is_penalised

    def _statistics(self) -> Facts:
        (value, error), facts = self._concordance, {}
        if not self._cohort.clock:
            facts["Concordance"] = f"{value:.3f} (SE {error:.3f})" if value >= 0 else "no pairs"
        return facts | self._test_facts()

    def _test_facts(self) -> Facts:
        weighted, facts = self._frame.weights is not None, {}
        if self._is_penalised:
            facts["Penalised log-likelihood"] = f"{self.llf:.3f}"
        elif not weighted:  # sampling weights scale the likelihood, and the tests that rest on it
            facts |= self._likelihood_facts()
        for name, test in self._tests.items():
            if not self.robust or name in ("Wald", "Robust score"):
                facts[f"{name} test"] = str(test)
            elif not weighted:
                facts[f"{name} test"] = f"{test} (assumes independent rows)"
        return facts

    def _comparable(self, unrestricted: bool = False) -> Comparable:
        if self._is_penalised:
            raise DataError(
                "Each of Firth's fits has its own penalty, so their likelihoods do not compare. "
                "Use the larger fit's summary, or its wald_test."
            )
        part = self._comparable_as(f"Cox, {self._cohort.ties} ties", self._frame.weights)
        return part._replace(llf=np.nan if self._is_pseudo else self.llf, is_robust=self.robust)

    def _glance(self) -> dict[str, Any]:
        names = ("n_events", "concordance", "concordance_se", "llf", "aic", "bic")
        return {name: getattr(self, name) for name in names}

    def _candidates(self) -> CoxCandidates:
        return CoxCandidates(self)

    def _held(self, contrasts: Floats) -> Held | None:
        if self.robust:
            return None
        estimate = self._estimate
        near = (estimate.working, estimate.working_cov) if self._is_penalised else ()

        def statistic(values: Floats) -> float:
            point, free = holding(contrasts @ estimate.transform, values, *near)
            return 2 * (self.llf - self._cohort.fit(point, free, _ROUGH).value)

        return statistic
