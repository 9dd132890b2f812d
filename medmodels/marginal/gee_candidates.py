"""The smaller models within a GEE."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from medmodels.errors import DataError
from medmodels.marginal._gee import EstimatingEquations
from medmodels.marginal.correlation import Structure
from medmodels.marginal.equations import build_equations, build_structure
from medmodels.marginal.glm_candidates import Deviance, MeanCandidates
from medmodels.marginal.leverage import CORRECTIONS, corrected_scores
from medmodels.numerics._irls import QuasiLikelihood
from medmodels.numerics._symmetric import invert
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.likelihoods import quasi_likelihood
from medmodels.numerics.sandwich import meat
from medmodels.results import Trial

if TYPE_CHECKING:
    from medmodels.marginal.gee_results import GEEResults


@dataclass(frozen=True)
class Correlated(Deviance):
    """The deviance is that of independence, and the equations have a fixed correlation."""

    bounds: Indices
    structure: Structure

    def objective(self, free: Floats | None = None) -> EstimatingEquations:
        rows = self.columns(free), self.outcome, self.bounds
        return EstimatingEquations(self.family, *rows, self.structure.inverse, lambda *_: None)


class GEECandidates(MeanCandidates):
    criteria = ("qic", "qicu", "gcp", "cv", "score")
    loss: Correlated

    def __init__(self, full: GEEResults, scale: float) -> None:
        super().__init__(full)
        if self.best is None or not full._correlation.is_definite:
            raise DataError(f"The full fit must be sound first. {full.warnings[-1]}")
        self.full, self.scale, self.panel = full, scale, full._panel
        rows, held = self.panel.rows, build_structure(self.panel, self.frame.options)
        own = self.z[rows], self.outcome.take(rows), rows, self.panel.bounds
        self.loss = Correlated(full.family, *own, held)
        self._equations(None, held).evaluate(self.best)
        self.counts = self.panel.counts(self.frame)

    @property
    def unit(self) -> float:
        return self.full.scale

    def objective(self, free: Floats | None = None) -> EstimatingEquations:
        return self._equations(free, None if self.panel.lost_df else self._structure)

    def measure(self, criterion: str, free: Floats) -> float:
        (coef, equations), independent = self.solve(free), self._independent
        assert isinstance(equations, EstimatingEquations)
        independent.evaluate(coef)
        misfit = -2 * (self._saturated + independent.value) / self.scale
        if criterion == "qicu":
            return misfit + 2 * len(free.T)
        information, bread = free.T @ independent.information @ free, invert(equations.information)
        if criterion == "gcp":
            pearson = independent.pearson / self.scale
            return pearson - self.n_rows + 2 * float(np.vdot(information, bread))
        cov = bread @ meat(equations.scores, self.counts) @ bread
        return misfit + 2 * float(np.vdot(information, cov)) / self.scale

    def meat(self, at: Trial) -> Floats:
        kind, equations = self.full.cov_type, at.objective
        assert isinstance(equations, EstimatingEquations)
        if kind == "naive":
            return self.full.scale * equations.information
        scores = equations.scores
        if kind in CORRECTIONS:
            whole, name = invert(equations.information), partial(self.panel.name, self.frame)
            scores = corrected_scores(kind, equations, whole, self.transform, self.counts, name)
        return meat(scores, self.counts)

    def _equations(self, free: Floats | None, structure: Structure | None) -> EstimatingEquations:
        loss, options, panel = self.loss, self.frame.options, self.panel
        if panel.lost_df and free is not None:
            panel = replace(panel, lost_df=free.shape[1])
        structure = structure or build_structure(panel, options)
        rows = loss.columns(free), loss.outcome, panel
        return build_equations(loss.family, *rows, structure, options["scale"])

    @cached_property
    def _structure(self) -> Structure:
        return build_structure(self.panel, self.frame.options)

    @cached_property
    def _independent(self) -> QuasiLikelihood:
        rows = self.loss.outcome
        return QuasiLikelihood(self.loss.family, self.loss.z, rows.y, rows.weights, rows.offset)

    @cached_property
    def _saturated(self) -> float:
        return quasi_likelihood(self.loss.family, self.outcome.y, self.outcome.weights, 0.0)
