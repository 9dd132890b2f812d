"""The results of `coxph` with ``pspline()`` terms."""

from dataclasses import dataclass
from functools import cached_property
from typing import NoReturn

import numpy as np
import pandas as pd
from scipy.linalg import eigvalsh

from medmodels.errors import DataError, checked_options, choose
from medmodels.numerics._symmetric import quadratic_form
from medmodels.numerics.arrays import Floats, Mask
from medmodels.numerics.mixtures import mixture_tail
from medmodels.numerics.restricted import holding
from medmodels.results import Facts, Held, Test
from medmodels.results.splines import HasSplines
from medmodels.results.summary import format_p
from medmodels.survival.cox_results import CoxResults
from medmodels.survival.smooth_cox import SmoothCohort, term_dfs


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SmoothCoxResults(HasSplines, CoxResults):
    """An additive or partially linear Cox model. It has all that `CoxResults` has.

    Attributes
    ----------
    smoothing : DataFrame
        For each ``pspline()``, its effective degrees of freedom ``df`` (1 for a straight line), the
        ``lambda`` of its penalty, and R's ``theta``.
    effective_df : float
        The sum of the terms', which `aic` and `bic` count. `llf` is without the penalty.
    """

    _cohort: SmoothCohort

    @property
    def llf(self) -> float:
        coef = self._estimate.working
        return self._value + float(coef @ self._cohort.penalty @ coef) / 2

    @property
    def effective_df(self) -> float:
        return sum(self._dfs.values())

    @property
    def smoothing(self) -> pd.DataFrame:
        lambdas = self._cohort.lambdas
        dfs = [self._dfs[label] for label in self._frame.splines]
        table = {"df": dfs, "lambda": lambdas, "theta": lambdas / (1 + lambdas)}
        return pd.DataFrame(table, list(self._frame.splines))

    @checked_options
    def spline_tests(self, test: str = "wald") -> pd.DataFrame:
        """Test that each curve is flat, and that it is straight (Gray, 1994).

        Parameters
        ----------
        test : {"wald", "lr", "score"}
            All three use the penalised likelihood. Only Wald's allows for clusters or weights.

        Returns
        -------
        DataFrame
            The ``statistic`` is referred to a weighted sum of chi-squared variables, whose mean is
            ``df``. The p-values take the smoothness as given.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.coxph("Surv(time, status) ~ pspline(karno)", mm.datasets.load("veteran"))
        >>> fit.spline_tests().round(3)
                                   statistic   df  p_value
        term           hypothesis
        pspline(karno) no effect      51.675  4.0    0.000
                       linear          4.540  3.0    0.186
        """
        if choose("test", test, ("wald", "lr", "score")) != "wald" and self.robust:
            raise DataError("With a robust variance, only test='wald' holds.")
        found = self._spline_tests(test)
        index = pd.MultiIndex.from_tuples(found, names=["term", "hypothesis"])
        return pd.DataFrame(list(found.values()), index, ["statistic", "df", "p_value"])

    def _spline_tests(self, test: str) -> dict[tuple[str, str], tuple[float, float, float]]:
        found = {}
        for label, block in zip(self._frame.splines, self._cohort.blocks, strict=True):
            found[label, "no effect"] = self._test_zero(block, test)
            found[label, "linear"] = self._test_zero(block & self._frame.penalised, test)
        return found

    def _test_zero(self, columns: Mask, test: str) -> tuple[float, float, float]:
        estimate, bread, cohort = self._estimate, self._bread, self._cohort
        rows = estimate.transform[columns]
        naive = bread @ self._information @ bread
        noise = estimate.working_cov if self.robust else naive
        cov = rows @ bread @ rows.T
        if np.isnan(statistic := quadratic_form(cov, rows @ estimate.working)):
            return np.nan, np.nan, np.nan
        if test != "wald":
            point, free = holding(rows, np.zeros(len(rows)))
            smaller, objective = cohort.fit(point, free), cohort.likelihood()
            objective.evaluate(free @ smaller.solution.coef)
            score = quadratic_form(objective.information, objective.gradient)
            statistic = score if test == "score" else 2 * (self._value - smaller.value)
        weights = np.asarray(eigvalsh(rows @ noise @ rows.T, cov), dtype=np.float64)
        # A robust variance would otherwise leave the unit of the weights in both figures.
        df = float(np.trace(np.linalg.solve(cov, rows @ naive @ rows.T)))
        return statistic * df / weights.sum(), df, mixture_tail(weights, statistic)

    @cached_property
    def _dfs(self) -> dict[str, float]:
        estimate, aliased = self._estimate, self._estimate.basis.aliased
        terms = {
            block.label: estimate.transform[block.columns][~aliased[block.columns]]
            for block in self._frame.design.blocks
        }
        dfs = term_dfs(terms.values(), self._information, self._cohort.penalty.diagonal())
        return dict(zip(terms, dfs.tolist(), strict=True))

    @cached_property
    def _information(self) -> Floats:
        objective = self._cohort.likelihood()
        objective.evaluate(self._estimate.working)
        return objective.information - self._cohort.penalty

    @property
    def _n_parameters(self) -> float:
        return self.effective_df

    @cached_property
    def _tests(self) -> dict[str, Test]:
        statistic = 2 * (self.llf - self.llnull)
        return {"Likelihood ratio": Test(statistic, round(self.effective_df, 2))}

    def _statistics(self) -> Facts:
        tests, facts = self._spline_tests("wald"), {}
        for label in self._frame.splines:
            df = self._dfs[label]
            flat, straight = (format_p(tests[label, k][2]) for k in ("no effect", "linear"))
            facts[label] = f"{df:.2f} effective df; p for no effect {flat}, for a line {straight}"
        return facts | super()._statistics()

    def _held(self, contrasts: Floats) -> Held | None:
        return None

    def _comparable(self, unrestricted: bool = False) -> NoReturn:
        raise DataError("A penalised spline has no test between fits. Use spline_tests, or aic.")

    def _candidates(self) -> NoReturn:
        raise DataError("Terms cannot be chosen beside a pspline(). Use ns().")
