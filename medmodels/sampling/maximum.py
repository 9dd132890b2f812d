"""The maximum of a sum of log-likelihoods that need not be concave, less a penalty."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from medmodels.numerics._newton import Objective, maximize
from medmodels.numerics._symmetric import invert
from medmodels.numerics.arrays import Floats, Mask
from medmodels.numerics.drift import Limit, follow_drift
from medmodels.numerics.solution import Solution, Status
from medmodels.numerics.threads import run_chunks

_TOLERANCE = 1e-13  # on the squared step in standard errors, for each subject
_DRIFT = 1e-10
_MAX_ITERATIONS = 100


class Maximum(NamedTuple):
    """`information` includes the penalty, and `bread` is its inverse where it has one."""

    solution: Solution
    value: float
    information: Floats
    bread: Floats
    limit: Limit | None = None


@dataclass(frozen=True)
class Likelihood:
    """The sum of `parts`, each a function of the leading parameters, over `n` subjects.

    A part may take more parameters than there are. Those are held at zero.
    """

    parts: Sequence[Objective]
    n: float
    is_large: bool = False  # whether the parts are worth a thread each
    constant: float = 0.0
    tilt: Floats | None = None  # the gradient of a linear term

    def evaluate(self, coef: Floats) -> tuple[float, Floats, Floats]:
        """The value, gradient and information. The last two cover the held parameters too."""
        size = max(len(coef), *(len(part.gradient) for part in self.parts))
        padded = np.concatenate([coef, np.zeros(size - len(coef))])

        def run(k: int) -> None:
            self.parts[k].evaluate(padded[: len(self.parts[k].gradient)])

        run_chunks(run, len(self.parts), self.is_large)
        value, gradient, information = self.constant, np.zeros(size), np.zeros((size, size))
        if self.tilt is not None:
            value, gradient[: len(coef)] = value + float(self.tilt @ coef), self.tilt
        for part in self.parts:
            width = len(part.gradient)
            value += part.value
            gradient[:width] += part.gradient
            information[:width, :width] += part.information
        return value, gradient, information

    def maximise(self, start: Floats, penalty: Floats | None = None) -> Maximum:
        """Maximise the value less ``penalty @ coef**2 / 2``, to its limit if it has no maximum.

        The parts are left evaluated there.
        """
        fit, initial = self._climb(start, np.eye(len(start)), penalty)
        fit = fit._replace(solution=fit.solution._replace(coef=start + fit.solution.coef))
        if fit.solution.converged or not np.isfinite(initial).all():
            return fit
        limit = follow_drift(fit, initial, lambda coef, free: self._climb(coef, free, penalty)[0])
        if not limit:
            return fit
        solution = fit.solution._replace(coef=limit.coef)
        return Maximum(solution, limit.value, fit.information, limit.bread, limit)

    def maximise_within(self, origin: Floats, free: Floats) -> float:
        """The highest value at ``origin + free @ step``."""
        return self._climb(origin, free, None)[0].value

    def _climb(
        self, origin: Floats, free: Floats, penalty: Floats | None
    ) -> tuple[Maximum, Floats]:
        """The best step, and the information before it."""
        objective = _Slice(
            self, origin, free, np.zeros(len(origin)) if penalty is None else penalty
        )
        start = np.zeros(free.shape[1])
        with np.errstate(all="ignore"):  # a trial step may leave the domain
            objective.evaluate(start)
            initial = objective.information.copy()
            solution = maximize(
                objective, start, _TOLERANCE * self.n, _MAX_ITERATIONS, _DRIFT * self.n
            )
        if solution.converged and not objective.is_concave:
            solution = solution._replace(status=Status.SINGULAR)
        information = objective.curvature
        return Maximum(solution, objective.value, information, invert(information)), initial


class _Slice(Objective):
    """Where the function curves upwards, `information` has those signs turned, so steps climb."""

    def __init__(self, whole: Likelihood, origin: Floats, free: Floats, penalty: Floats) -> None:
        super().__init__(free.shape[1], is_hessian=True)
        self.whole, self.origin, self.free, self.penalty = whole, origin, free, penalty
        self.ridge = (free.T * penalty) @ free

    def evaluate(self, step: Floats) -> int:
        coef, free, p = self.origin + self.free @ step, self.free, len(self.origin)
        value, gradient, information = self.whole.evaluate(coef)
        self.value = value - float(self.penalty @ coef**2) / 2
        self.gradient[:] = (gradient[:p] - self.penalty * coef) @ free
        self.information[:] = self.curvature = free.T @ information[:p, :p] @ free + self.ridge
        self.is_concave = not len(step) or not lapack.dpotrf(self.curvature)[1]
        if not self.is_concave and np.isfinite(self.value) and np.isfinite(self.curvature).all():
            sizes = np.sqrt(np.abs(self.curvature).diagonal().clip(1e-100))
            values, vectors = np.linalg.eigh(
                (self.curvature / sizes / sizes[:, None]).clip(-1e9, 1e9)
            )
            vectors *= sizes[:, None]
            self.information[:] = (vectors * np.maximum(np.abs(values), 1e-3)) @ vectors.T
        return 0


def efficient_scores(information: Floats, own: Mask) -> Floats:
    """The matrix that takes from the scores of some parameters what the others' explain.

    The information may be singular, as under separation.
    """
    sizes = np.sqrt(np.abs(information.diagonal()[~own])).clip(1e-100)[:, None]
    rest, partial = information[~own] / sizes, np.eye(len(own))[own]
    partial[:, ~own] = -(np.linalg.lstsq(rest[:, ~own] / sizes.T, rest[:, own])[0] / sizes).T
    return partial
