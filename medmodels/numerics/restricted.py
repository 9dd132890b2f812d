"""An objective on a flat within its domain, or under a quadratic penalty."""

import numpy as np
from scipy.linalg import qr

from medmodels.numerics._newton import Objective
from medmodels.numerics.arrays import Floats


class Restricted(Objective):
    """As a function of the step in ``point + free @ step``."""

    def __init__(self, whole: Objective, point: Floats, free: Floats) -> None:
        super().__init__(free.shape[1], whole.is_hessian)
        self.whole, self.point, self.free = whole, point, free

    def evaluate(self, coef: Floats) -> int:
        self.whole.skips_information = self.skips_information
        self.whole.evaluate(self.point + self.free @ coef)
        self.value = self.whole.value
        with np.errstate(invalid="ignore"):  # outside the domain, which the value shows
            self.gradient[:] = self.whole.gradient @ self.free
            if not self.skips_information:
                self.information[:] = self.free.T @ self.whole.information @ self.free
        return 0


class Penalised(Objective):
    """Less ``coef @ penalty @ coef / 2``. The owner may change `penalty` between evaluations."""

    def __init__(self, whole: Objective, penalty: Floats) -> None:
        super().__init__(len(penalty), whole.is_hessian)
        self.whole, self.penalty, self.last = whole, penalty, np.full(len(penalty) + 1, np.nan)

    def evaluate(self, coef: Floats) -> int:
        whole, pull = self.whole, self.penalty @ coef
        if not np.array_equal(coef, self.last):
            whole.evaluate(coef)
            self.last = np.array(coef)
        # An estimating equation has no value, with a penalty or without.
        self.value, self.noise = whole.value and whole.value - float(pull @ coef) / 2, whole.noise
        self.gradient[:], self.information[:] = (
            whole.gradient - pull,
            whole.information + self.penalty,
        )
        return 0


def holding(
    weights: Floats, values: Floats, best: Floats | None = None, cov: Floats | None = None
) -> tuple[Floats, Floats]:
    """A point where ``weights @ point`` has some values, and the directions that keep it so.

    The rows of `weights` are independent. Each direction moves one free coordinate by 1. Given the
    `best` point and its `cov`, the point is the best such one of a quadratic.
    """
    pivots, axes = qr(weights, mode="r", pivoting=True)[1][: len(weights)], np.eye(weights.shape[1])
    solver = axes[:, pivots] @ np.linalg.inv(weights[:, pivots])
    free = np.delete(axes - solver @ weights, pivots, axis=1)
    if best is None or cov is None:
        return solver @ values, free
    ways = cov @ weights.T
    return best + ways @ np.linalg.solve(weights @ ways, values - weights @ best), free
