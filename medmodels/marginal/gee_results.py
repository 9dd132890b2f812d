"""The results of `gee`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, checked_options, positive
from medmodels.marginal.clustered import ClusteredResults
from medmodels.marginal.feasible import Margins
from medmodels.marginal.gee_candidates import GEECandidates
from medmodels.marginal.leverage import CORRECTIONS
from medmodels.marginal.panel import Panel
from medmodels.marginal.quadratic import METHODS
from medmodels.numerics._irls import QuasiLikelihood
from medmodels.numerics.arrays import Floats
from medmodels.numerics.likelihoods import quasi_likelihood
from medmodels.results import Comparable, Criteria, Facts, Reference, check_same_data


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class GEEResults(ClusteredResults):
    """A marginal model fitted by estimating equations. See `Results` for what every fit has.

    Attributes
    ----------
    family : Family
        The family and its link.
    scale : float
        The dispersion: the mean squared Pearson residual, unless it was fixed. The methods other
        than moments first make the residuals uncorrelated.
    alpha : float or Series
        The parameter of an exchangeable, AR(1) or MA(1) correlation, and 0 under independence.
        For the others, a Series by lag or by pair of visits. AR(1)'s is per unit of time.
    alpha_se, alpha_se_conditional : float
        Its standard error, under quasi-least squares or Gaussian estimation. The second takes the
        coefficients and the scale as known, as the tables of Chaganty and Mav (2008) do.
    feasible_range : DataFrame
        The ``lower`` and ``upper`` values of each parameter that pairs of binary or Poisson
        responses with the fitted means allow.
    working_correlation : DataFrame
        Over the distinct visits or, with no `time`, over the positions in the largest cluster.
    cov_robust, cov_naive : DataFrame
        Those without a correction. `cov_params` gives the one that `cov_type` names.
    n_clusters : int
        The number of clusters, counting frequency weights.
    """

    _covs: Mapping[str, Floats]
    _df: int  # clusters less coefficients, among those that are not separated
    _panel: Panel
    _ordered: Floats | None  # the panel's linear predictor, if its responses are binary or Poisson

    @property
    def alpha_se_conditional(self) -> float | pd.Series[float]:
        own = replace(self._correlation, errors=self._correlation.conditional_errors)
        return self._by_parameter(own.errors_per_unit)

    @property
    def working_correlation(self) -> pd.DataFrame:
        return self._matrix

    @property
    def cov_robust(self) -> pd.DataFrame:
        return self._cov("robust")

    @property
    def cov_naive(self) -> pd.DataFrame:
        return self._cov("naive")

    @property
    def feasible_range(self) -> pd.DataFrame:
        if not (margins := self._margins):
            raise DataError(
                "Only an estimated correlation of binary or Poisson responses, without weights, "
                "has one."
            )
        limits = {
            name: replace(self._correlation, alpha=margins.limits(name == "lower")).per_unit
            for name in ("lower", "upper")
        }
        return pd.DataFrame(limits, self._correlation.alpha_labels)

    @checked_options
    def qic(self, scale: float | None = None) -> pd.Series[float]:
        """Pan's quasi-likelihood information criterion. To compare fits, use `medmodels.qic`.

        Parameters
        ----------
        scale : float, optional
            What the quasi-likelihood is divided by. By default 1 for the binomial, Poisson and
            negative binomial families, and the fit's own `scale` for the others.

        Returns
        -------
        Series
            ``QIC``; ``QICu``, whose penalty is the number of coefficients; ``CIC``, the trace in
            QIC's penalty; ``quasi_likelihood``; ``params``; and the ``scale`` used.

        References
        ----------
        Pan (2001), Biometrics 57, 120-125. Hin and Wang (2009), Statistics in Medicine 28, 642-658.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.gee("resp ~ age + smoke | id", mm.datasets.load("ohio"), family="binomial")
        >>> fit.qic().round(2)
        QIC                 1829.48
        QICu                1825.89
        CIC                    4.80
        quasi_likelihood    -909.94
        params                 3.00
        scale                  1.00
        dtype: float64
        """
        if scale is None:
            is_free = self._call.options["scale"] is None
            scale = 1.0 if self.family.has_unit_scale and is_free else self.scale
        scale = positive("scale", scale)
        quasi, trace = (part / scale for part in self._qic_parts)
        rank = self._estimate.basis.rank
        return pd.Series(
            {
                "QIC": 2 * (trace - quasi),
                "QICu": 2 * (rank - quasi),
                "CIC": trace,
                "quasi_likelihood": quasi,
                "params": rank,
                "scale": scale,
            }
        )

    @cached_property
    def _qic_parts(self) -> tuple[float, float]:
        """At unit scale: the quasi-likelihood, and tr(independence information @ sandwich)."""
        frame, outcome = self._frame, self._response.outcome
        rows = np.flatnonzero(np.isfinite(self._eta))
        fitted = outcome.take(rows)
        z = np.matmul(frame.x, self._estimate.transform, order="C")
        z = z if len(rows) == len(z) else z[rows]
        independence = QuasiLikelihood(self.family, z, fitted.y, fitted.weights, fitted.offset)
        independence.evaluate(self._estimate.working)
        quasi = quasi_likelihood(self.family, outcome.y, outcome.weights, -2 * independence.value)
        return quasi, float((independence.information * self._covs["robust"]).sum())

    @property
    def _margins(self) -> Margins | None:
        if self._ordered is None or not len(self._correlation.alpha):
            return None
        return Margins(self._panel, self._correlation, self._ordered, self.family)

    def _notes(self) -> list[str]:
        if not (margins := self._margins):
            return []
        correlation, alpha = self._correlation, self._correlation.alpha
        limits = margins.limits(False, alpha.clip(0))
        if (alpha < 0).any():
            limits = np.where(alpha < 0, margins.limits(True), limits)
        if (beyond := np.abs(alpha) - np.abs(limits)).max() <= 0:
            return []
        j, law = beyond.argmax(), "binary" if margins.law == "binomial" else "Poisson"
        name, limit = correlation.alpha_labels[j], replace(correlation, alpha=limits).per_unit[j]
        return [
            f"Caution: no {law} responses with these means have this working correlation. The "
            f"limit for {name} is {limit:.3g}. Robust standard errors do not need it to be right."
        ]

    def _cov(self, kind: str) -> pd.DataFrame:
        return self._by_terms(replace(self._estimate, working_cov=self._covs[kind]).cov)

    @property
    def _title(self) -> str:
        return "Generalised estimating equations"

    @property
    def _reference(self) -> Reference:
        return Reference(self._df if self.cov_type in CORRECTIONS else None)

    @staticmethod
    def _criteria(fits: Sequence[Any]) -> Criteria:
        scale = common_scale(fits)
        table = pd.DataFrame([fit.qic(scale) for fit in fits])
        values = {name: table[name].tolist() for name in ("QIC", "QICu")}
        return Criteria(values, [f"QIC is on a scale of {scale:.5g}."])

    def _setup(self) -> Facts:
        errors = "robust" if self.cov_type == "robust" else "naive (trusting the working model)"
        if df := self._reference.df:
            errors = f"robust, with {CORRECTIONS[self.cov_type]} correction and t on {df} df"
        return super()._setup() | {"Standard errors": errors}

    def _statistics(self) -> Facts:
        text, method = self._correlation_text, self._call.options["method"]
        text += f", by {METHODS[method]}" * (self._correlation.errors is not None)
        fixed = "" if self._call.options["scale"] is None else " (fixed)"
        facts = {"Working correlation": text, "Scale": f"{self.scale:.5g}{fixed}"}
        if self.family.theta:
            facts["Theta"] = f"{self.family.theta:.5g}"
        return facts

    def _comparable(self, unrestricted: bool = False) -> Comparable:
        part = super()._comparable()
        return part._replace(kind=f"GEE, {part.kind}", is_robust=True)

    def _candidates(self) -> GEECandidates:
        return GEECandidates(self, common_scale([self]))

    def _glance(self) -> dict[str, Any]:
        criteria = self.qic()
        return {
            "n_clusters": self.n_clusters,
            "max_cluster_size": int(self._sizes.max()),
            "scale": self.scale,
            **{name: criteria[name] for name in ("QIC", "QICu", "CIC")},
            "qic_scale": criteria["scale"],
        }


def common_scale(fits: Sequence[GEEResults]) -> float:
    """That of the largest fit. Refuses fits whose QIC do not compare."""
    outcomes = [fit._response.outcome for fit in fits]
    check_same_data([fit._frame for fit in fits], [(o.y, o.weights) for o in outcomes])
    if len({(fit.family.variance, fit.family.theta) for fit in fits}) > 1:
        raise DataError(
            "QIC compares fits that have the same variance function. For negative binomial "
            "fits, give them all one theta with family=negative_binomial(theta)."
        )
    largest = max(fits, key=lambda fit: fit._estimate.basis.rank)
    return 1.0 if largest._response.is_binary else largest.scale
