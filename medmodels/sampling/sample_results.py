"""What the fits to outcome-dependent samples share."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, checked_options, choose
from medmodels.formula import Frame, Response, new_rows
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.estimate import Estimate
from medmodels.numerics.restricted import holding
from medmodels.results import (
    Call,
    Facts,
    Held,
    MeanResults,
    alias_warnings,
    convergence_warnings,
    divergence_warning,
)
from medmodels.results.likelihood import HasLikelihood
from medmodels.results.links import RELATIVE, Link
from medmodels.sampling._law import Kind, interval_probabilities
from medmodels.sampling.law import Law
from medmodels.sampling.maximum import Likelihood, Maximum
from medmodels.sampling.misfit import find_misfit
from medmodels.sampling.subjects import Coordinates


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SampleResults(MeanResults, HasLikelihood):
    """A regression that allows for sampling on the outcome. It describes the population.

    Attributes
    ----------
    family : Family
        The family and its link.
    scale : float
        The residual variance of a Gaussian model; otherwise 1.
    thresholds : DataFrame
        For an ordinal outcome, the ``estimate`` and ``std_error`` of each.
    llf, aic, bic : float
        The log-likelihood with the covariates' distribution profiled out, or NaN if the estimator
        has none. Its constant makes it the ordinary one for a simple random sample.
    """

    _law: Law
    _cautions: tuple[str, ...]
    _origin: Floats  # the constant that the working columns take from the linear predictor
    _drifts: Floats  # the directions in which the parameters diverge
    llf: float

    @abstractmethod
    def _likelihood(self) -> Likelihood: ...

    @property
    @abstractmethod
    def _population(self) -> tuple[Indices, Floats] | None:
        """Rows and weights that mimic the population, if the fit relies on the outcome's law."""

    @property
    def _n_parameters(self) -> int:
        return self._estimate.basis.rank + self._law.n_own

    @property
    def thresholds(self) -> pd.DataFrame:
        if self._law.kind != Kind.ORDINAL:
            raise AttributeError("Only an ordinal model has thresholds.")
        weights, estimate = self._threshold_weights, self._estimate
        errors = np.sqrt(np.abs(np.vecdot(weights @ estimate.working_cov, weights)))
        table = np.column_stack([weights @ estimate.working, errors])
        table[
            (np.abs(weights @ self._drifts) > 1e-6 * np.abs(self._drifts).max(axis=0)).any(axis=1)
        ] = np.nan
        names = [f"{low}|{high}" for low, high in pairwise(self._law.labels)]
        return pd.DataFrame(table, names, ["estimate", "std_error"])

    @cached_property
    def _threshold_weights(self) -> Floats:
        return np.eye(self._law.n_own, len(self._origin)) + self._origin

    @property
    def _own(self) -> Floats:
        """The law's own parameters, for the design as the user gave it."""
        return np.asarray(self._threshold_weights @ self._estimate.working)

    @property
    def fittedvalues(self) -> Any:
        return self.predict()

    @checked_options
    def predict(
        self,
        newdata: Any = None,
        type: str = "response",
        *,
        interval: str | None = None,
        alpha: float = 0.05,
    ) -> pd.Series[float] | pd.DataFrame:
        """Predict the population's mean, or the probabilities of an ordinal outcome's categories.

        Parameters
        ----------
        newdata : optional
            By default the rows that were fitted. A row that lacks a covariate gives NaN.
        type, interval, alpha
            As for `glm`. An ordinal model has an interval for ``type="link"`` alone.

        Returns
        -------
        Series or DataFrame

        Examples
        --------
        >>> import medmodels as mm
        >>> wilms = mm.datasets.load("nwtco")
        >>> fit = mm.ods(
        ...     "stage ~ factor(histol)",
        ...     wilms,
        ...     srs="in.subcohort",
        ...     subset="in.subcohort | stage == 4",
        ...     family="ordinal",
        ... )
        >>> fit.predict({"histol": [1, 2]}).round(2)
              1     2     3     4
        0  0.42  0.25  0.24  0.10
        1  0.28  0.24  0.31  0.16
        """
        if self._law.kind != Kind.ORDINAL or choose("type", type, ("response", "link")) == "link":
            return super().predict(newdata, type, interval=interval, alpha=alpha)
        if interval is not None:
            raise DataError("An ordinal model has an interval for type='link' alone.")
        rows = new_rows(self._frame, newdata)
        probabilities = self._probabilities(rows.x, rows.offset)
        return pd.DataFrame(rows.spread(probabilities), rows.index, self._law.labels)

    @checked_options
    def residuals(self, type: str = "response") -> pd.Series[float]:
        """Residuals from the population's model; NaN in a row that lacks a covariate.

        The sample is not the population, so they need not average zero.

        Parameters
        ----------
        type : {"response", "pearson", "deviance", "working"}
            As for `glm`. An ordinal model has the first alone: the probability of a lower
            category less that of a higher one (Li and Shepherd, 2012).

        Examples
        --------
        >>> import medmodels as mm
        >>> wilms = mm.datasets.load("nwtco").query("`in.subcohort` or rel == 1")
        >>> fit = mm.ods("rel ~ factor(histol)", wilms, srs="in.subcohort", family="binomial")
        >>> fit.residuals().head(3).round(2).tolist()
        [-0.1, 0.9, -0.36]
        """
        if self._law.kind != Kind.ORDINAL:
            return super().residuals(type).mask(np.isnan(self._eta))
        choose("type", type, ("response",))
        sides = np.sign(self._response.outcome.y[:, None] - np.arange(self._law.n_intervals))
        return self._by_row(
            np.vecdot(self._probabilities(self._frame.x, self._frame.offset), sides)
        )

    def _probabilities(self, x: Floats, offset: Floats | None) -> Floats:
        """Of each interval of the outcome."""
        estimate = self._estimate
        eta = x @ estimate.finite + (0 if offset is None else offset)
        found = interval_probabilities(self._law, eta, self._own)
        found[np.isnan(eta)] = np.nan
        return found

    def _setup(self) -> Facts:
        facts = {"Family": str(self.family)}
        if self._law.kind == Kind.ORDINAL:
            facts["Order"] = " < ".join(self._law.labels)
        return facts | super()._setup()

    def _statistics(self) -> Facts:
        facts = {}
        if self._law.kind == Kind.GAUSSIAN:
            facts["Residual SD"] = f"{self.scale**0.5:.5g}"
        elif self._law.kind == Kind.ORDINAL:
            for name, value, error in self.thresholds.itertuples():
                facts[f"Threshold {name}"] = f"{value:.4f} (SE {error:.4f})"
        return facts | (self._likelihood_facts() if np.isfinite(self.llf) else {})

    def _notes(self) -> list[str]:
        return [*self._cautions, *self._misfit()]

    def _misfit(self) -> list[str]:
        if not (population := self._population) or not self.converged:
            return []
        (rows, weights), response = population, self._response
        y, eta, counts = response.outcome.y[rows], self._eta[rows], response.counts[rows]
        if not (misfit := find_misfit(self._law, y, eta, weights, counts)):
            return []
        return [
            f"Caution: {misfit}. This estimator relies on the outcome's distribution, and may be "
            "biased. Transform the outcome or make it ordinal; twophase's method='weighted' needs "
            "only the mean to be right."
        ]

    def _glance(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("scale", "llf", "aic", "bic")}

    def _held(self, contrasts: Floats) -> Held | None:
        if np.isnan(self.llf):
            return None
        estimate, likelihood = self._estimate, self._likelihood()
        weights, is_known = contrasts @ estimate.transform, estimate.variances(contrasts) >= 0
        cov = estimate.working_cov if is_known.all() else np.eye(len(estimate.working))

        def statistic(values: Floats) -> float:
            best = likelihood.maximise_within(*holding(weights, values, estimate.working, cov))
            return 2 * (self.llf - best) if np.isfinite(best) else np.inf

        return statistic

    @property
    def _link(self) -> Link:
        return RELATIVE if self._law.kind == Kind.ORDINAL else super()._link


def sample_fields(
    call: Call,
    frame: Frame,
    law: Law,
    response: Response,
    coordinates: Coordinates,
    fit: Maximum,
    cov: Floats,
) -> dict[str, Any]:
    """The fields of `SampleResults` that follow from the maximum, with its warnings."""
    basis, coef = coordinates.basis, fit.solution.coef
    columns = slice(law.n_own, law.n_own + basis.rank)
    transform, origin = np.zeros((len(basis.aliased), len(coef))), np.zeros(len(coef))
    transform[:, columns], origin[columns] = coordinates.transform, coordinates.origin
    warnings, divergence = alias_warnings(frame, basis), None
    if fit.limit and law.kind != Kind.GAUSSIAN:
        divergence = fit.limit.divergence(transform, basis.spread)
    if divergence and divergence.null_space.any():
        cause = "the data are separated, as when a group has no events"
        warnings.append(divergence_warning(frame, divergence, cause))
    elif fit.limit or not np.isfinite(cov).all():
        raise DataError(
            "The likelihood has no maximum: this sample does not identify the model. It needs more "
            "subjects, above all in the random sample, or fewer terms."
        )
    else:
        warnings += convergence_warnings(fit.solution)
    return {
        "_call": call,
        "_frame": frame,
        "_estimate": Estimate(basis, transform, coef, cov, divergence),
        "_response": response,
        "_law": law,
        "_origin": origin,
        "_drifts": fit.limit.held if fit.limit else np.empty((len(coef), 0)),
        "converged": fit.solution.converged,
        "iterations": fit.solution.iterations,
        "warnings": tuple(warnings),
        "family": law.family,
        "cov_type": "design-based",
        "scale": float(np.exp(2 * coef[0])) if law.kind == Kind.GAUSSIAN else 1.0,
    }
