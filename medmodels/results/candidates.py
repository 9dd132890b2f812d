"""What a model supplies to the tools that choose among its terms.

Coefficients are in the coordinates of the full fit. A smaller model is the subspace that the
columns of a matrix `free` span, so all share one design, one set of rows and one scale.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from operator import methodcaller
from threading import Lock
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from medmodels.errors import DataError
from medmodels.formula import Groups
from medmodels.numerics._newton import Objective, maximize
from medmodels.numerics._symmetric import invert, solve
from medmodels.numerics.arrays import Floats
from medmodels.numerics.estimate import Estimate
from medmodels.numerics.losses import LeastSquares, Loss
from medmodels.numerics.restricted import Penalised

if TYPE_CHECKING:
    from medmodels.results.base import Results

_TOLERANCE = 1e-9  # on the squared last step in standard errors, which is still taken
_MAX_ITERATIONS = 200
_RIDGE = 1e-8  # of the information on orthonormal columns


class Trial(NamedTuple):
    """A smaller model's coefficients, and its objective where it was last evaluated."""

    coef: Floats
    objective: Objective


class Candidates(ABC):
    """The models that a fit's terms can make.

    Attributes
    ----------
    criteria, tunings
        The names of those that apply to a search and to a penalty. The first is the default.
    transform
        Turns the coefficients into those of the design.
    best
        The full fit's, if they are finite.
    subjects
        The groups of rows that are independent of each other, if not the rows themselves.
    weights
        Each row's in the standard deviations of the columns. A penalty is per unit of their sum.
    scale
        That of the full fit, by which every deviance is divided.
    is_normal
        Whether the deviance is a sum of squares.
    """

    criteria: tuple[str, ...]
    tunings: tuple[str, ...] = ("bic1", "bic2", "gcv", "cv", "cv1se")
    loss: Loss
    weights: Floats
    scale = 1.0
    is_normal = False

    def __init__(self, full: Results) -> None:
        self.lock = Lock()  # its kernels keep their last results, and workers may be threads
        self.fit, self.frame, estimate = full, full._frame, full._estimate
        self.subjects: Groups | None = self.frame.subject
        self.transform = estimate.basis.transform if estimate.divergence else estimate.transform
        self.best = estimate.working if full.converged else None

    def __reduce__(self) -> tuple[Any, ...]:
        """Its kernels do not pickle, so a worker makes them again."""
        return methodcaller("_candidates"), (self.fit,)

    @property
    @abstractmethod
    def gram(self) -> Floats:
        """The weighted products of the columns."""

    @abstractmethod
    def meat(self, at: Trial) -> Floats:
        """The variance of the whole score, by the full fit's rule."""

    @abstractmethod
    def shrunk(self, estimate: Estimate, bread: Floats) -> Results:
        """The full fit with other coefficients. Only its predictions and residuals hold."""

    @property
    def least_squares(self) -> LeastSquares | None:
        """The loss, if every smaller model is fitted by it."""
        return None

    @property
    def n_rows(self) -> float:
        return self.frame.n_observations

    @property
    def n_subjects(self) -> float:
        return self.frame.count_subjects(self.subjects) if self.subjects else self.n_rows

    @property
    def unit(self) -> float:
        """The deviance that one standard error is worth."""
        return self.scale

    def likelihood(self, free: Floats) -> tuple[float, float]:
        """A model's deviance over the scale, and its log-likelihood."""
        value = self.solve(free).objective.value
        return -2 * value / self.scale, value

    def likelihood_at(self, deviances: Floats) -> tuple[Floats, Floats]:
        """The same, from the deviances of `least_squares`."""
        raise NotImplementedError

    def measure(self, criterion: str, free: Floats) -> float:
        """One of the family's own criteria. All robust fits have QIC."""
        coef, objective = self.solve(free)
        at = self.at(coef)
        trace = np.vdot(invert(objective.information), free.T @ self.meat(at) @ free)
        return 2 * float(trace - at.objective.value) / self.scale

    def objective(self, free: Floats | None = None) -> Objective:
        """As the loss's, unless there is more to estimate than the coefficients."""
        return self.loss.objective(free)

    def at(self, coef: Floats) -> Trial:
        """With the objective of all the coefficients, which the next call overwrites."""
        self._whole.evaluate(coef)
        return Trial(coef, self._whole)

    def solve(self, free: Floats, loss: Loss | None = None) -> Trial:
        """Fit a model, to another `loss` if one is given. It starts from the full fit."""
        objective = loss.objective(free) if loss else self.objective(free)
        if loss and loss is not self.loss:  # a level that these rows lack is put at the average
            ridge = np.full(free.shape[1], _RIDGE * self._mean_information(free))
            ridge[: self.frame.design.intercept] = 0
            objective = Penalised(objective, np.diag(ridge))
        for is_warm in (True, False)[self.best is None :]:
            start = self._nearest(free) if is_warm else (loss or self.loss).start(free)
            try:
                objective.evaluate(start)
                solution = maximize(objective, start, _TOLERANCE * self.unit, _MAX_ITERATIONS)
            except DataError:
                continue
            if solution.converged and np.isfinite(objective.value):
                return Trial(free @ solution.coef, objective)
        raise DataError("The fit did not converge.")

    def _mean_information(self, free: Floats) -> float:
        return float(np.vdot(free, self._information @ free)) / max(free.shape[1], 1)

    def _nearest(self, free: Floats) -> Floats:
        assert self.best is not None
        pulls = free.T @ self._information
        return solve(pulls @ free, pulls @ self.best)

    @cached_property
    def _whole(self) -> Objective:
        return self.objective()

    @cached_property
    def _information(self) -> Floats:
        return self.at(
            np.zeros(self.transform.shape[1]) if self.best is None else self.best
        ).objective.information.copy()
