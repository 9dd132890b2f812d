"""An objective on a flat within its domain."""

from __future__ import annotations

import numpy as np

from medmodels.numerics._newton import Objective
from medmodels.numerics.arrays import Floats


class Restricted(Objective):
    """As a function of the step in ``point + free @ step``."""

    def __init__(self, whole: Objective, point: Floats, free: Floats) -> None:
        super().__init__(free.shape[1], whole.is_hessian)
        self.whole, self.point, self.free = whole, point, free

    def evaluate(self, coef: Floats) -> int:
        self.whole.evaluate(self.point + self.free @ coef)
        self.value = self.whole.value
        with np.errstate(invalid="ignore"):  # outside the domain, which the value shows
            self.gradient[:] = self.whole.gradient @ self.free
            self.information[:] = self.free.T @ self.whole.information @ self.free
        return 0


def holding(
    weights: Floats, value: float, best: Floats | None = None, cov: Floats | None = None
) -> tuple[Floats, Floats]:
    """A point where ``weights @ point`` has a value, and the directions that keep it so.

    Given the `best` point and its `cov`, it is the best such point of a quadratic.
    """
    pivot, axes = np.abs(weights).argmax(), np.eye(len(weights))
    free = np.delete(axes - np.outer(axes[pivot], weights / weights[pivot]), pivot, axis=1)
    if best is None or cov is None:
        return axes[pivot] * value / weights[pivot], free
    return best + cov @ weights * (value - weights @ best) / (weights @ cov @ weights), free
