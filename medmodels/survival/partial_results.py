"""What fits by partial likelihood share: tests, checks of proportionality, and curves."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, checked_options, flag, whole
from medmodels.formula import BAND, Groups, names_strata
from medmodels.numerics._symmetric import quadratic_form
from medmodels.numerics.arrays import Floats, Indices
from medmodels.results import Comparable, Facts, Test
from medmodels.results.wald import exponentiated, table_of_tests
from medmodels.survival.cohort import NullFit
from medmodels.survival.curves import Curves
from medmodels.survival.estimates import Census, Quantity
from medmodels.survival.intervals import Interval
from medmodels.survival.jumps import Jumps
from medmodels.survival.model_curves import ModelCurves
from medmodels.survival.profiles import complete_rows, read_profiles
from medmodels.survival.proportional_results import ProportionalResults
from medmodels.survival.proportionality import ProportionalityTest, check_proportionality
from medmodels.survival.timeline import Timeline, read_times
from medmodels.survival.units import Units, describe_robust, row_weights


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PartialResults(ProportionalResults):
    """A fit by partial likelihood. See `Results` for what every fit has.

    Attributes
    ----------
    n_events : int
        The number of events, counting frequency weights.
    tests : DataFrame
        Those of all the coefficients together. Only Wald's and the robust score test allow for
        clusters or weights.
    robust : bool
        Whether the covariance is the sandwich.
    cov_naive : DataFrame
        The inverse of the information.
    """

    _subjects: Groups | None
    _units: Units
    _null: NullFit
    _value: float
    robust: bool

    @property
    def cov_naive(self) -> pd.DataFrame:
        return self._by_terms(replace(self._estimate, working_cov=self._bread).cov)

    @property
    def tests(self) -> pd.DataFrame:
        return table_of_tests(self._tests)

    @checked_options
    def zph(
        self,
        transform: str | Callable[[Floats], Floats] = "km",
        terms: bool = True,
        robust: bool | None = None,
    ) -> ProportionalityTest:
        """Test whether each effect changes with time, by the score test of R's ``cox.zph``.

        Parameters
        ----------
        transform : {"km", "rank", "identity", "log"} or function
            The scale of time on which the change is linear. "km" is one minus the pooled survival.
        terms : bool
            Test each term's columns together, or else one by one.
        robust : bool, optional
            Take the score's variance from the sandwich. That is the default wherever the likelihood
            is not a true one: with sampling weights, and in `rates` and `finegray`.

        Returns
        -------
        ProportionalityTest
            Prints as its ``table``, and has a ``plot``.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.coxph("Surv(time, status) ~ karno + celltype", mm.datasets.load("veteran"))
        >>> fit.zph().table.round(3)
                  statistic  df  p_value
        karno        14.416   1    0.000
        celltype     14.066   3    0.003
        GLOBAL       23.650   4    0.000
        """
        self._check_has_time()
        robust = self._is_pseudo if robust is None else flag("robust", robust)
        if not robust and self._frame.weights is not None:
            raise DataError("With weights= the test is always robust.")
        units = self._units if robust else None
        fit = self._frame, self._follow_up, self._cohort, self._estimate
        return check_proportionality(*fit, self._bread, units, transform, flag("terms", terms))

    @checked_options
    def ratio_over_time(self, newdata: Any, times: Any, alpha: float = 0.05) -> pd.DataFrame:
        """The ratio of one row's hazard or rate to another's, which ``tt()`` terms let change.

        Parameters
        ----------
        newdata
            Two rows. The first is the reference.
        times : array_like
            Where to evaluate it.
        alpha : float
            One minus the level of the pointwise limits.

        Returns
        -------
        DataFrame
            By time: the ratio as ``fit``, the ``se`` of its log, ``lower`` and ``upper``.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.coxph("Surv(time, status) ~ sex + tt(sex, log(t))", mm.datasets.load("lung"))
        >>> fit.ratio_over_time({"sex": [1, 2]}, [30, 365])["fit"].round(2).tolist()
        [0.32, 0.69]
        """
        has_strata = newdata is not None and names_strata(self._frame, newdata)
        rows, grid = complete_rows(self._frame, newdata, has_strata), read_times(times)
        if len(rows.x) != 2:
            raise DataError("newdata must have two rows: the reference, and the one to compare.")
        if rows.strata is not None and np.ptp(rows.strata):
            raise DataError("The two rows are in different strata, whose hazards have no ratio.")
        first, second = (
            self._predictor.timed(np.tile(row, (len(grid), 1)), grid) for row in rows.x
        )
        gaps, offset = second - first, 0 if rows.offset is None else np.diff(rows.offset)
        errors = np.sqrt(self._estimate.variances(gaps))
        wald = self._reference.table(self._estimate.combine(gaps) + offset, errors, alpha)
        ratios, low, high = exponentiated(wald).values()
        values = np.column_stack([ratios, errors, low, high])
        return pd.DataFrame(values, pd.Index(grid, name="time"), BAND)

    @property
    def _is_pseudo(self) -> bool:
        """Whether the objective only gives an estimating equation."""
        return True

    def _jumps(self, ctype: int | None, robust: bool | None) -> Jumps:
        cohort = self._cohort
        if ctype is not None:
            cohort = replace(cohort, ties=("breslow", "efron")[whole("ctype", ctype, 1, 2) - 1])
        robust = self.robust if robust is None else flag("robust", robust)
        units = self._units if robust else None
        return Jumps(cohort, self._estimate, units, self._cohort, self._bread)

    def _curves(
        self,
        quantity: Quantity,
        newdata: Any,
        id: Any,
        interval: Interval,
        jumps: Jumps,
        start_time: Any = None,
    ) -> Curves:
        self._check_has_time()
        profiles = read_profiles(
            self._frame, self._predictor, self._timeline, newdata, id, start_time
        )
        census = self._census(profiles.strata) if id is start_time is None else None
        errors = "infinitesimal jackknife" if jumps.units else "model-based"
        return Curves(
            _title=f"Predicted {quantity}",
            _setup={"Model": self._call.text(self.formula), "Standard errors": errors},
            _estimates=ModelCurves(quantity, profiles, jumps, self._timeline, census),
            _levels=profiles.levels,
            _interval=interval,
        )

    def _census(self, strata: Indices) -> Census:
        return Census(self._timeline, row_weights(self._frame), self._observed, strata)

    @cached_property
    def _timeline(self) -> Timeline:
        return Timeline.of(self._follow_up)

    @cached_property
    def _tests(self) -> dict[str, Test]:
        estimate, null = self._estimate, self._null
        statistics = self._likelihood_tests()
        if self.robust:
            spread = self._units.outer_sum(self._cohort.scores(np.zeros_like(estimate.working)))
            statistics["Robust score"] = quadratic_form(spread, null.gradient)
        rank = estimate.basis.rank
        return {name: Test(value, rank) for name, value in statistics.items() if rank}

    def _likelihood_tests(self) -> dict[str, float]:
        return {"Wald": self._wald_statistic}

    def _setup(self) -> Facts:
        robust = describe_robust(self._frame, self._subjects) if self.robust else {}
        return super()._setup() | robust

    def _statistics(self) -> Facts:
        return {f"{name} test": str(test) for name, test in self._tests.items()}

    def _comparable(self, unrestricted: bool = False) -> Comparable:
        part = self._comparable_as(f"{self._title}, {self._cohort.ties} ties", self._frame.weights)
        return part._replace(is_robust=True)

    def _glance(self) -> dict[str, Any]:
        return {"n_events": self.n_events}
