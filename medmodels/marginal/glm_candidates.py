"""The smaller models within an `lm` or a `glm`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from medmodels.marginal.robust import Fitted, robust_meat
from medmodels.numerics._families import unit_deviances
from medmodels.numerics._irls import QuasiLikelihood
from medmodels.numerics._newton import Objective
from medmodels.numerics._products import cross_product
from medmodels.numerics._symmetric import invert
from medmodels.numerics.arrays import Floats, Indices, Mask
from medmodels.numerics.estimate import Estimate
from medmodels.numerics.families import Family, resolve_family
from medmodels.numerics.irls import Outcome, fit_scoring
from medmodels.numerics.losses import Errors, LeastSquares, Loss
from medmodels.results import Candidates, MeanResults, Results, Trial

if TYPE_CHECKING:
    from medmodels.marginal.glm_results import GLMResults

_BATCH = 500_000  # linear predictors at a time


@dataclass(frozen=True)
class Deviance(Loss):
    """That of independent rows. They are the caller's in some `order`."""

    family: Family
    z: Floats
    outcome: Outcome
    order: Indices | slice

    def columns(self, free: Floats | None) -> Floats:
        return self.z if free is None else self.z @ free

    def objective(self, free: Floats | None = None) -> Objective:
        rows = self.outcome
        return QuasiLikelihood(self.family, self.columns(free), rows.y, rows.weights, rows.offset)

    def predictors(self, coefs: Floats) -> Floats:
        return np.asarray(coefs @ self.z.T + self.outcome.offset)

    def deviances(self, coefs: Floats) -> Floats:
        y, weights, step = self.outcome.y, self.outcome.weights, _BATCH // len(self.z) + 1
        batches = (self.predictors(coefs[k : k + step]) for k in range(0, len(coefs), step))
        return np.array(
            [weights @ unit_deviances(self.family, y, eta) for b in batches for eta in b]
        )

    def start(self, free: Floats) -> Floats:
        return fit_scoring(self.family, self.columns(free), self.outcome, rough=True).solution.coef

    def split(self, held: Mask) -> tuple[Loss, Callable[[Floats], Floats]]:
        own = held[self.order]
        part = replace(self, z=self.z[own], outcome=self.outcome.take(np.flatnonzero(own)))
        rest = replace(self.outcome, weights=np.where(own, 0, self.outcome.weights))
        return replace(self, outcome=rest), part.deviances


class MeanCandidates(Candidates):
    """What they share with those of a GEE."""

    def __init__(self, full: MeanResults) -> None:
        super().__init__(full)
        self.mean, self.outcome, self.scale = full, full._response.outcome, full.scale
        self.weights, self.is_normal = self.outcome.weights, full.family.name == "gaussian"

    @cached_property
    def z(self) -> Floats:
        return np.asarray(np.matmul(self.frame.x, self.transform, order="C"))

    @property
    def gram(self) -> Floats:
        return cross_product(self.z, self.weights)

    @property
    def unit(self) -> float:
        if self.mean.family.has_unit_scale:
            return self.outcome.total_weight / self.n_rows
        return self.scale

    def shrunk(self, estimate: Estimate, bread: Floats) -> Results:
        return replace(self.mean, _estimate=estimate, warnings=())


class GLMCandidates(MeanCandidates):
    def __init__(self, full: GLMResults) -> None:
        super().__init__(full)
        self.full = full
        self.criteria = (
            *["qic"] * (full.cov_type != "nonrobust"),
            *["aic", "bic"] * full._has_likelihood,
            *["cp"] * (not full._theta_estimated),
            *["ric", "cv", "score"],
        )
        if self.is_normal and full.family.link == "identity":
            best = full._estimate.working
            self.loss = LeastSquares.of(best, full._information, full.deviance, self._errors)
            self.criteria += ("press",)
        else:
            self.loss = self.independent

    @cached_property
    def independent(self) -> Deviance:
        return Deviance(self.full.family, self.z, self.outcome, slice(None))

    @property
    def least_squares(self) -> LeastSquares | None:
        return self.loss if isinstance(self.loss, LeastSquares) else None

    @property
    def gram(self) -> Floats:
        return self.full._information if self.least_squares else super().gram

    def likelihood(self, free: Floats) -> tuple[float, float]:
        full, family = self.full, self.full.family
        if self.least_squares:
            misfit, llf = self.likelihood_at(
                self.loss.deviances((free @ self.loss.start(free))[None])
            )
            return float(misfit[0]), float(llf[0])
        if full._theta_estimated:
            fit = fit_scoring(self._open_family, self.z @ free, self.outcome)
            value = replace(full, family=fit.family, warnings=())._llf_at(fit.deviance)
            return -2 * value, value
        deviance = -2 * self.solve(free).objective.value
        if family.has_unit_scale:
            return deviance, full.llf - (deviance - full.deviance) / 2
        return deviance / self.scale, full._llf_at(deviance)

    def likelihood_at(self, deviances: Floats) -> tuple[Floats, Floats]:
        full = self.full
        return deviances / self.scale, full.llf - full.nobs / 2 * np.log(deviances / full.deviance)

    def measure(self, criterion: str, free: Floats) -> float:
        if criterion != "press":
            return super().measure(criterion, free)
        errors, subjects = self._errors(free), self.subjects
        if subjects:
            left = errors.left_out(subjects.factor.codes, self.frame.subject_counts(subjects))
        else:
            left = errors.left_out(None, self.frame.counts)
        return float(self.weights @ left**2)

    def meat(self, at: Trial) -> Floats:
        if self.full.cov_type == "nonrobust":
            return self.scale * at.objective.information
        eta, rows = self.independent.predictors(at.coef), np.arange(len(self.z))
        fitted = Fitted(self.full.family, rows, self.z, self.outcome, eta, len(at.coef))
        return robust_meat(self.frame, fitted, invert(at.objective.information), self.full.cov_type)

    @property
    def _open_family(self) -> Family:
        options = self.full._call.options
        return resolve_family(options["family"], options["link"])

    def _errors(self, free: Floats | None = None) -> Errors:
        coef = self.full._estimate.working if free is None else free @ self.loss.start(free)
        residuals = self.outcome.y - self.independent.predictors(coef)
        columns = np.column_stack([self.independent.columns(free), residuals])
        return Errors(columns, columns * self.weights[:, None], np.arange(len(columns)))
