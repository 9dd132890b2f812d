"""A model's deviance as a function of its coefficients alone, on all its rows or on some."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from medmodels.errors import DataError
from medmodels.numerics._newton import Objective
from medmodels.numerics._rows import group_order
from medmodels.numerics._symmetric import invert, solve
from medmodels.numerics.arrays import Floats, Indices, Mask


class Loss(ABC):
    """Any variances and correlations are held fixed."""

    is_quadratic: ClassVar[bool] = False

    @abstractmethod
    def objective(self, free: Floats | None = None) -> Objective:
        """A function of the step in ``free @ step``; by default, of the coefficients."""

    @abstractmethod
    def deviances(self, coefs: Floats) -> Floats:
        """One for each row of `coefs`."""

    @abstractmethod
    def start(self, free: Floats) -> Floats:
        """A step that owes nothing to other fits."""

    @abstractmethod
    def split(self, held: Mask) -> tuple[Loss, Callable[[Floats], Floats]]:
        """The loss without some of the caller's rows, and the deviance that those add."""


class Quadratic(Objective):
    """One that has the `height`, `slope` and `information` at zero."""

    def __init__(self, height: float, slope: Floats, information: Floats) -> None:
        super().__init__(len(slope), is_hessian=True)
        self.height, self.slope, self.information[:] = height, slope, information

    def evaluate(self, coef: Floats) -> int:
        self.gradient[:] = self.slope - self.information @ coef
        self.value = self.height + float((self.slope + self.gradient) @ coef) / 2
        return 0


class Errors(NamedTuple):
    """The `columns` of a linear model and then its residuals; and `solved`, V^-1 times those.

    Each row is one of the caller's `rows`.
    """

    columns: Floats
    solved: Floats
    rows: Indices

    def left_out(self, subjects: Indices | None, counts: Floats | None = None) -> Floats:
        """The residuals when each subject, or each row, is predicted from all the others.

        The weights in `solved` stand for `counts` copies of each, of which one is left out.
        """
        x, errors = self.columns[:, :-1], self.columns[:, -1]
        loads = self.solved[:, :-1] @ invert(x.T @ self.solved[:, :-1])
        if subjects is None:
            rests = 1 - np.vecdot(x, loads) / (1 if counts is None else counts)
            _check_others_remain(rests)
            return np.asarray(errors / rests)
        loads /= 1 if counts is None else counts[subjects, None]
        order, bounds = group_order(subjects, int(subjects.max()) + 1)
        sizes, found = np.diff(bounds), np.empty(len(errors))
        for size in np.unique(sizes[sizes > 0]).tolist():
            rows = order[bounds[:-1][sizes == size, None] + np.arange(size)]
            found[rows] = _deleted(x[rows], loads[rows], errors[rows][:, :, None])[:, :, 0]
        return found


def _deleted(x: Floats, loads: Floats, errors: Floats) -> Floats:
    """(I - H)^-1 `errors`, for a stack of H = x loads'. The smaller of two systems is solved."""
    is_short = x.shape[1] <= x.shape[2]
    hats = x @ loads.mT if is_short else loads.mT @ x
    # The traces sum to the number of coefficients, so few can hide an eigenvalue of 1.
    _check_others_remain(1 - np.linalg.eigvals(hats[hats.trace(0, 1, 2) > 0.5]).real)
    rests = np.eye(hats.shape[1]) - hats
    if is_short:
        return np.asarray(np.linalg.solve(rests, errors))
    return np.asarray(errors + x @ np.linalg.solve(rests, loads.mT @ errors))


def _check_others_remain(shares: Floats) -> None:
    if not shares.min(initial=1) > 1e-9:
        raise DataError("PRESS is undefined: one subject alone determines a coefficient.")


@dataclass(frozen=True)
class LeastSquares(Loss):
    """``products`` are those of the `Errors` at `centre`. The rows are read only for a split."""

    is_quadratic = True

    centre: Floats
    products: Floats
    read_errors: Callable[[], Errors]

    @classmethod
    def of(
        cls, best: Floats, information: Floats, deviance: float, errors: Callable[[], Errors]
    ) -> LeastSquares:
        products = np.zeros((len(best) + 1, len(best) + 1))
        products[:-1, :-1], products[-1, -1] = information, deviance
        return cls(best, products, errors)

    @property
    def least(self) -> float:
        """The deviance at `centre`."""
        return float(self.products[-1, -1])

    @cached_property
    def errors(self) -> Errors:
        return self.read_errors()

    def objective(self, free: Floats | None = None) -> Quadratic:
        at_zero = np.append(self.centre, 1)
        slope, information = self.products[:-1] @ at_zero, self.products[:-1, :-1]
        if free is not None:
            slope, information = slope @ free, free.T @ information @ free
        return Quadratic(-float(at_zero @ self.products @ at_zero) / 2, slope, information)

    def deviances(self, coefs: Floats) -> Floats:
        gaps = np.column_stack([self.centre - coefs, np.ones(len(coefs))])
        return np.asarray(np.vecdot(gaps @ self.products, gaps))

    def start(self, free: Floats) -> Floats:
        objective = self.objective(free)
        return solve(objective.information, objective.slope)

    def split(self, held: Mask) -> tuple[Loss, Callable[[Floats], Floats]]:
        own = held[self.errors.rows]
        part = replace(self, products=self.errors.columns[own].T @ self.errors.solved[own])
        return replace(self, products=self.products - part.products), part.deviances
