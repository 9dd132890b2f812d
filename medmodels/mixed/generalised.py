"""A generalised linear mixed model in the solver's terms."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, digamma, gammaln, xlogy

from medmodels.errors import DataError
from medmodels.mixed._laplace import Laplace
from medmodels.numerics._families import Variance, pearson_residuals
from medmodels.numerics._marginal import MarginalLikelihood
from medmodels.numerics._moments import moment_variances
from medmodels.numerics._quadrature import Quadrature
from medmodels.numerics.arrays import Floats
from medmodels.numerics.effects import Structure
from medmodels.numerics.families import PROBABILITY_LINKS, Family
from medmodels.numerics.irls import Outcome
from medmodels.numerics.points import hermite_grid
from medmodels.numerics.search import Peak, find_peak


class GeneralisedFit(NamedTuple):
    peak: Peak
    modes: Floats


@dataclass(frozen=True)
class GeneralisedProblem:
    """The solver's rows. A point is the coefficients, then theta, then any shape's parameter."""

    structure: Structure
    family: Family
    x: Floats
    outcome: Outcome
    nagq: int

    @property
    def has_shape(self) -> bool:
        is_count = self.family.variance == Variance.NEGATIVE_BINOMIAL
        return self.family.name == "gamma" or (is_count and self.family.theta is None)

    @property
    def theta(self) -> slice:
        return slice(self.x.shape[1], self.x.shape[1] + len(self.structure.places))

    def shape(self, parameter: float) -> tuple[float, float]:
        """The gamma shape or the negative binomial theta, and the derivative of its logarithm."""
        if self.family.name == "gamma":
            return float(np.exp(min(parameter, 50))), 1.0
        theta = 1 / (parameter**2 + 1e-8)
        return theta, -2 * parameter * theta

    def likelihood(self) -> MarginalLikelihood:
        saturated = self._saturated() if self.has_shape else None
        arguments = self.family, self.x, self.outcome, self.structure, saturated
        if len(self.structure.groupings) > 1:
            return Laplace(*arguments)
        return Quadrature(*arguments, *hermite_grid(self.nagq, self.structure.groupings[0].size))

    def start(self, plain: Family, fixed: Floats) -> Floats:
        """A first point, from the predictor `fixed` of a `plain` fit without random effects."""
        outcome, structure = self.outcome, self.structure
        residuals, slopes = pearson_residuals(plain, outcome.y, fixed + outcome.offset)
        weights = outcome.weights
        if is_gamma := self.family.name == "gamma":
            weights = weights / (dispersion := np.mean(weights * residuals**2))
        scores, weights = weights * slopes * residuals, weights * slopes**2
        variances = [moment_variances(g, scores, weights) for g in structure.groupings]
        # Other links allow only small effects before a mean leaves its range.
        largest = 1.0 if plain.link in ("log", *PROBABILITY_LINKS) else 0.01
        variances = [np.clip(variance, largest / 100, largest) for variance in variances]
        coef = np.einsum("ij,i->j", self.x, fixed) / np.einsum("ij,ij->j", self.x, self.x)
        if plain.link == "logit":  # averaging flattens a logistic curve (Zeger et al., 1988)
            inflation = 1 + 0.35 * sum(variance.sum() for variance in variances)
            coef, variances = coef * np.sqrt(inflation), [v * inflation for v in variances]
        theta = structure.theta([np.sqrt(variance) for variance in variances])
        shape = [-np.log(dispersion) if is_gamma else 0.5] * self.has_shape
        return np.concatenate([coef, theta, shape])

    def fit(self, start: Floats) -> GeneralisedFit:
        if self.nagq > 1:  # Laplace's approximation is a cheap way to get near
            start = replace(self, nagq=1).fit(start).peak.solution.coef
        likelihood = self.likelihood()
        peak = find_peak(likelihood, self.structure, start, self.theta, np.empty(0))
        if not np.isfinite(peak.value):
            raise DataError(
                f"No random effects were found that keep every mean in range ({self.family}). "
                "Use the log or the logit link."
            )
        return GeneralisedFit(peak, likelihood.modes)

    def _saturated(self) -> Callable[[float], tuple[float, float, float, float]]:
        """The part of the log-likelihood that depends on the shape alone, with its derivative."""
        y, codes = np.unique(self.outcome.y, return_inverse=True)
        totals = np.bincount(codes, self.outcome.weights)
        n, logs = totals.sum(), xlogy(totals, y + (y == 0)).sum()

        def gamma(parameter: float) -> tuple[float, float, float, float]:
            k, chain = self.shape(parameter)
            return (
                k,
                chain,
                n * (k * np.log(k) - k - gammaln(k)) - logs,
                n * k * (np.log(k) - digamma(k)),
            )

        def negative_binomial(parameter: float) -> tuple[float, float, float, float]:
            k, chain = self.shape(parameter)
            value = xlogy(y, y / (y + k)) - k * np.log1p(y / k) - np.log(y + k) - betaln(k, y + 1)
            slope = digamma(y + k) - digamma(k) - np.log1p(y / k)
            return k, chain, float(totals @ value), k * float(totals @ slope)

        return gamma if self.family.name == "gamma" else negative_binomial
