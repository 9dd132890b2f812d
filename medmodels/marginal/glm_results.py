"""The results of `lm` and `glm`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from medmodels.errors import DataError
from medmodels.marginal.glm_candidates import GLMCandidates
from medmodels.numerics._families import Variance, unit_deviances
from medmodels.numerics.arrays import Floats
from medmodels.numerics.irls import fit_scoring
from medmodels.numerics.likelihoods import gamma_scale, log_likelihood
from medmodels.numerics.regression import fit_rows
from medmodels.numerics.restricted import holding
from medmodels.results import (
    Comparable,
    Customs,
    Facts,
    Held,
    MeanResults,
    Reference,
    Test,
    describe_clusters,
)
from medmodels.results.likelihood import HasLikelihood


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class GLMResults(MeanResults, HasLikelihood):
    """A generalised linear model. See `Results` for what every fit has.

    Attributes
    ----------
    family : Family
        The family and its link.
    cov_type : str
        The kind of covariance. With clusters, "HC0" or "HC1" names the small-sample factor.
    scale : float
        The dispersion: 1 for binomial, Poisson and negative binomial models, else Pearson's.
    deviance, null_deviance : float
        Of the model, and of its intercept and offset alone.
    df_resid : int
        Observations less coefficients.
    llf, aic, bic : float
        As in R, which counts the scale and theta as parameters. NaN for quasi families.
    theta, theta_se : float or None
        The negative binomial shape and, if it was estimated, its standard error.
    """

    _customs = Customs(by_likelihood=True)

    _has_likelihood: bool
    _theta_estimated: bool
    _information: Floats
    deviance: float
    theta: float | None
    theta_se: float | None

    @property
    def df_resid(self) -> int:
        return self.nobs - self._estimate.basis.rank

    @cached_property
    def null_deviance(self) -> float:
        outcome, intercept = self._response.outcome, self._frame.design.intercept
        eta, family = outcome.offset, self.family
        if intercept and self._frame.offset is not None:
            if not (family.variance == Variance.MU and family.link == "log" and outcome.mean):
                return fit_scoring(family, np.ones((len(eta), 1)), outcome).deviance
            eta = eta - eta.max()  # the overall rate has a closed form
            eta -= np.log(np.average(np.exp(eta), weights=outcome.weights))
        if intercept:
            eta = eta + family.apply_link(np.array([outcome.mean]))
        return float((outcome.weights * unit_deviances(family, outcome.y, eta)).sum())

    @cached_property
    def llf(self) -> float:
        return self._llf_at(self.deviance)

    def _llf_at(self, deviance: float, scale: float | None = None) -> float:
        if not self._has_likelihood:
            return np.nan
        r = self._response
        rows = r.outcome.y, r.precision, r.counts, r.trials
        return log_likelihood(self.family, *rows, deviance, scale)

    @property
    def _n_parameters(self) -> int:
        return self._estimate.basis.rank + (self._theta_estimated or not self.family.has_unit_scale)

    @property
    def _title(self) -> str:
        return "Generalised linear model"

    @property
    def _reference(self) -> Reference:
        model_based = self.cov_type == "nonrobust" and not self.family.has_unit_scale
        return Reference(self.df_resid if model_based else None)

    def _setup(self) -> Facts:
        return super()._setup() | self._covariance_facts()

    def _covariance_facts(self) -> Facts:
        if self.cov_type == "nonrobust":
            return {}
        frame = self._frame
        errors = describe_clusters(frame, frame.subject) if frame.subject else "robust"
        return {"Standard errors": f"{errors} ({self.cov_type})"}

    def _statistics(self) -> Facts:
        null_df = self.nobs - self._frame.design.intercept
        facts = {
            "Deviance": f"{self.deviance:.6g} on {self.df_resid} df",
            "Null deviance": f"{self.null_deviance:.6g} on {null_df} df",
        }
        if not self.family.has_unit_scale:
            facts["Scale"] = f"{self.scale:.5g}"
        if self.theta is not None:
            error = f" (SE {self.theta_se:.4g})" if self.theta_se else ""
            facts["Theta"] = f"{self.theta:.5g}{error if self._theta_estimated else ' (fixed)'}"
        if self._has_likelihood:
            facts |= self._likelihood_facts()
        return facts

    def _comparable(self, unrestricted: bool = False) -> Comparable:
        shortfall = 0.0
        if self.family.name == "gamma":
            best = gamma_scale(self.deviance / self._response.outcome.total_weight)
            shortfall = self._llf_at(self.deviance, best) - self.llf
        part = super()._comparable()
        return part._replace(
            n_params=self._n_parameters,
            llf=self.llf,
            deviance=self.deviance,
            scale=0.0 if self.family.has_unit_scale else self.scale,
            is_robust=self.cov_type != "nonrobust",
            shortfall=shortfall,
            llf_at=self._llf_at,
        )

    def _glance(self) -> dict[str, Any]:
        names = ("df_resid", "deviance", "null_deviance", "scale", "llf", "aic", "bic")
        return {name: getattr(self, name) for name in names}

    def _candidates(self) -> GLMCandidates:
        return GLMCandidates(self)

    def _simulated(self, name: str, rng: np.random.Generator) -> tuple[str, dict[str, Floats]]:
        if self._frame.subject:
            raise DataError(
                "The fit does not say how a cluster's rows depend. Use method='subject'."
            )
        if np.isnan(self.llf) or self.family.name == "inverse_gaussian":
            return super()._simulated(name, rng)
        return self._as_response(name, self._draw(self._eta, rng))

    def _held(self, contrasts: Floats) -> Held | None:
        if self.cov_type != "nonrobust":
            return None
        kept, outcome = ~self._estimate.basis.aliased, self._response.outcome
        x, weights, rows = self._frame.x, contrasts[:, kept], np.arange(len(outcome.y))
        intercept = self._frame.design.intercept and not weights[:, :1].any()

        def statistic(values: Floats) -> float:
            point, free = (np.eye(len(kept))[:, kept] @ own for own in holding(weights, values))
            rest, shifted = (free.T @ x.T).T, replace(outcome, offset=outcome.offset + x @ point)
            try:
                deviance = fit_rows(rest, intercept, self.family, shifted, rows).scoring.deviance
            except DataError:  # no valid means have these values
                return np.inf
            if self.family.link == "cauchit" and free.size:  # it can have several maxima
                start = np.linalg.lstsq(free, self._estimate.finite - point)[0].astype(np.float64)
                other = fit_scoring(self.family, np.ascontiguousarray(rest), shifted, start=start)
                deviance = np.fmin(deviance, other.deviance)
            return (deviance - self.deviance) / self.scale

        return statistic


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class LMResults(GLMResults):
    """A linear model. It has all that `GLMResults` has, with `scale` the residual variance.

    Attributes
    ----------
    rsquared, rsquared_adj : float
        The share of the variance explained, about the mean if the model has an intercept.
    f_test : Test or None
        The Wald test of all coefficients but the intercept, robust if the errors are.
    """

    @property
    def rsquared(self) -> float:
        return 1 - self.deviance / self.null_deviance

    @property
    def rsquared_adj(self) -> float:
        return 1 - (1 - self.rsquared) * (self.nobs - self._frame.design.intercept) / self.df_resid

    @property
    def f_test(self) -> Test | None:
        # The working columns after the first span the same slopes as the design's.
        slopes, estimate = slice(int(self._frame.design.intercept), None), self._estimate
        if not len(gaps := estimate.working[slopes]):
            return None
        return self._reference.joint_test(gaps, estimate.working_cov[slopes, slopes])

    @property
    def _title(self) -> str:
        return "Linear model"

    @property
    def _reference(self) -> Reference:
        return Reference(self.df_resid)

    def _held(self, contrasts: Floats) -> Held | None:
        if self.cov_type != "nonrobust":
            return None
        return lambda values: len(values) * self._joint_test(contrasts, values).statistic

    def _profile_critical(self, alpha: float) -> float:
        return float(self._reference.critical(alpha))

    def _setup(self) -> Facts:
        return self._covariance_facts()

    def _statistics(self) -> Facts:
        facts = {"Residual SD": f"{self.scale**0.5:.5g} on {self.df_resid} df"}
        if test := self.f_test:
            facts["R-squared"] = f"{self.rsquared:.4f} (adjusted {self.rsquared_adj:.4f})"
            facts["All terms"] = str(test)
        return facts

    def _glance(self) -> dict[str, Any]:
        return {"rsquared": self.rsquared, "rsquared_adj": self.rsquared_adj, **super()._glance()}
