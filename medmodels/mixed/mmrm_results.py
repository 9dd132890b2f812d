"""The results of `mmrm`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, checked_options, choose
from medmodels.mixed._patterns import decorrelate
from medmodels.mixed.covariance import Kind
from medmodels.mixed.repeated import RepeatedFit, RepeatedProblem
from medmodels.mixed.small_sample import SmallSampleResults
from medmodels.numerics.arrays import Floats
from medmodels.results import Comparable, Customs, Facts, Spread

_MAX_SHOWN = 8


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class MMRMResults(SmallSampleResults):
    """A model of repeated measures. See `Results` for what every fit has.

    Attributes
    ----------
    covariance, correlation : DataFrame
        Between the visits, at a weight of 1. With groups, ``.loc[group]`` gives one's matrix. An
        entry that no subject informs is NaN.
    covariance_parameters : DataFrame
        The ``estimate`` and ``std_error`` of each. The correlation of AR(1) is for the step
        that the summary gives, and that of ``sp_exp`` for a distance of 1.
    scale : float
        The mean of the visits' variances.
    df : Series
        Each coefficient's degrees of freedom.
    reml : bool
        Whether `llf`, `aic` and `bic` are of the restricted likelihood.
    llf, aic, bic : float
        As in SAS: under REML only the covariance's parameters are counted, and BIC's
        sample size is `n_subjects`.
    """

    _customs = Customs(follows="mmrm")

    _problem: RepeatedProblem
    _fit: RepeatedFit
    _unit: float  # the variance that the solver takes as 1
    _constant: float  # the weights' part of the log-likelihood
    llf: float

    @property
    def n_subjects(self) -> int:
        return int(self._problem.patterns.counts.sum())

    @property
    def covariance(self) -> pd.DataFrame:
        return self._by_visits(self._matrices)

    @property
    def correlation(self) -> pd.DataFrame:
        return self._by_visits(self._correlations)

    @property
    def covariance_parameters(self) -> pd.DataFrame:
        covariance, spread = self._problem.covariance, self._fit.spread
        assert spread is not None
        point = covariance.at(self._fit.solution.coef)
        units = {Kind.SD: self._unit**0.5, Kind.ENTRY: self._unit}
        values = point.factors * [units.get(kind, 1) for kind in covariance.kinds]
        errors = np.abs(values * point.first) * np.linalg.norm(spread, axis=1)
        errors[covariance.at_bound(self._fit.solution.coef)] = np.nan
        numbers, names = zip(*covariance.names, strict=True)
        index: pd.Index[Any] = pd.Index(names, name="parameter")
        if groups := self._frame.groups:
            index = pd.MultiIndex.from_arrays([groups.index[list(numbers)], index])
        return pd.DataFrame({"estimate": values, "std_error": errors}, index)

    @checked_options
    def predict(
        self,
        newdata: Any = None,
        type: str = "response",
        *,
        interval: str | None = None,
        alpha: float = 0.05,
    ) -> pd.Series[float] | pd.DataFrame:
        """Predict the mean of all subjects with these covariates.

        Parameters
        ----------
        newdata, type, alpha
            As for `glm`.
        interval : {"confidence"}, optional
            Add standard errors and limits, by the fit's `ddf`.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.mmrm("distance ~ age + ar1(age | Subject)", mm.datasets.load("orthodont"))
        >>> fit.predict({"age": [10]}, interval="confidence").round(2)
             fit    se  lower  upper
        0  23.43  0.41  22.59  24.27
        """
        if interval is not None:
            choose("interval", interval, ("confidence",))
        return super().predict(newdata, type, interval=interval, alpha=alpha)

    @checked_options
    def residuals(self, type: str = "response") -> pd.Series[float]:
        """Residuals from the mean, for the rows that were fitted and in the data's order.

        Parameters
        ----------
        type : {"response", "pearson", "normalized"}
            As in R's mmrm. The second are divided by their standard deviations, and the third are
            also made uncorrelated with the subject's earlier ones.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.mmrm("distance ~ age + ar1(age | Subject)", mm.datasets.load("orthodont"))
        >>> fit.residuals("normalized").head(3).round(2).tolist()
        [1.51, -0.62, 1.72]
        """
        values, patterns = self._response.outcome.y - self._eta, self._problem.patterns
        if choose("type", type, ("response", "pearson", "normalized")) != "response":
            entries = self._unit * self._problem.covariance.at(self._fit.solution.coef).entries
            if type == "pearson":
                entries *= np.equal(*patterns.pairs[1:])
            ordered = (values * np.sqrt(self._response.precision))[patterns.rows]
            decorrelate(ordered, patterns, entries)
            values[patterns.rows] = ordered
        return self._by_row(values)

    @cached_property
    def _matrices(self) -> Floats:
        return self._unit * self._problem.covariance.matrices(self._fit.solution.coef)

    @property
    def _correlations(self) -> Floats:
        sds = np.sqrt(self._matrices.diagonal(axis1=1, axis2=2))
        return np.asarray(self._matrices / sds[:, None] / sds[:, :, None])

    def _by_visits(self, matrices: Floats) -> pd.DataFrame:
        visits, groups = self._problem.covariance.schedule.visits, self._frame.groups
        columns = pd.Index(visits.labels, name=visits.name, tupleize_cols=False)
        index = pd.MultiIndex.from_product([groups.index, columns]) if groups else columns
        return pd.DataFrame(np.concatenate(matrices), index, columns)

    @cached_property
    def _ml_llf(self) -> float:
        return self._maximum(self._problem) if self.reml else self.llf

    def _ml_llf_given(self, weights: Floats, values: Floats) -> float:
        return self._maximum(
            replace(self._problem, rows=self._problem.rows.holding(weights, values))
        )

    def _maximum(self, problem: RepeatedProblem) -> float:
        fit, _ = problem.fit(reml=False)
        if not fit.solution.converged:
            raise DataError(f"Refitted by ML, {self.formula} has no maximum. Use Wald tests.")
        return fit.llf + self._constant

    @property
    def _n_parameters(self) -> int:
        return len(self._fit.solution.coef) + (0 if self.reml else self._estimate.basis.rank)

    @property
    def _sample_size(self) -> int:
        return self.n_subjects

    def _comparable(self, unrestricted: bool = False) -> Comparable:
        assert self._frame.subject
        part, n_params = super()._comparable(unrestricted), len(self._fit.solution.coef)
        return part._replace(
            kind=f"repeated measures of {self._frame.subject.name}",
            n_params=n_params + (0 if part.is_restricted else self._estimate.basis.rank),
            size=self.n_subjects,
            spread=self._spread,
        )

    @property
    def _spread(self) -> Spread:
        covariance, groups = self._problem.covariance, self._frame.groups
        form, places, codes = (
            covariance.form,
            covariance.schedule.places,
            covariance.schedule.visits.codes,
        )
        if form.correlations == "distance" and places.shape[1] == 1:
            form = form._replace(correlations="decay")
        freedoms, premises = form.freedoms | ({f"by {groups.name}"} if groups else set()), set()
        if form.has_lags or form.correlations == "by step":
            premises.add(codes.tobytes())
        if form.has_lags:
            premises.add(((places - places[0]) / (np.ptp(places) or 1)).round(9).tobytes())
        return Spread(f"a covariance that is {self._structure}", freedoms, frozenset(premises))

    @property
    def _structure(self) -> str:
        covariance, groups = self._problem.covariance, self._frame.groups
        words = f"{covariance.form.title} in {covariance.schedule.visits.name}"
        return f"{words}, for each {groups.name}" if groups else words

    @property
    def _title(self) -> str:
        return (
            f"Mixed model for repeated measures, by {'REML' if self.reml else 'maximum likelihood'}"
        )

    def _setup(self) -> Facts:
        assert self._frame.subject
        schedule, sizes = self._problem.covariance.schedule, self._problem.patterns.sizes
        span = " to ".join(map(str, dict.fromkeys([sizes.min(), sizes.max()])))
        facts = {
            "Subjects": f"{self.n_subjects} of {self._frame.subject.name}, with {span} visits each",
            "Covariance": self._structure,
        }
        if len(schedule) <= 2 * _MAX_SHOWN:
            facts["Visits"] = ", ".join(map(schedule.label, range(len(schedule))))
        if self._problem.covariance.form.has_lags:
            facts["Lags"] = f"in steps of {schedule.step:g}" if schedule.step else "one a visit"
        return facts | self._test_facts()

    def _statistics(self) -> Facts:
        covariance, groups, facts = self._problem.covariance, self._frame.groups, {}
        factors = covariance.at(self._fit.solution.coef).factors
        owners = np.array([group for group, _ in covariance.names])
        for g, suffix in enumerate([f", {k}" for k in groups.factor.labels] if groups else [""]):
            is_sd = covariance.kinds == Kind.SD
            sds, rest = (
                factors[(owners == g) & is_sd] * self._unit**0.5,
                factors[(owners == g) & ~is_sd],
            )
            if covariance.form.correlations == "free":
                sds = np.sqrt(self._matrices[g].diagonal())
                rest = self._correlations[g][np.triu_indices(len(sds), 1)]
            facts[f"SD{suffix}"] = _brief(sds, ".4g")
            facts[f"Correlation{suffix}"] = _brief(rest, ".3f")
        return facts | self._likelihood_facts()

    def _notes(self) -> list[str]:
        note = (
            "A correlation is at the least value that this structure allows. That is a valid fit."
        )
        return [note] * bool(self._problem.covariance.at_bound(self._fit.solution.coef).any())

    def _glance(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("n_subjects", "llf", "aic", "bic")}


def _brief(values: Floats, style: str) -> str:
    values = values[np.isfinite(values)]
    if len(values) > _MAX_SHOWN:
        return f"from {values.min():{style}} to {values.max():{style}}"
    return ", ".join(format(value, style) for value in values.tolist()) or "none"
