"""Anderson's acceleration of an iteration that climbs, such as EM (Walker and Ni, 2011)."""

from collections.abc import Callable

import numpy as np

from medmodels.numerics._symmetric import solve
from medmodels.numerics.arrays import Floats

_DEPTH = 8


class Accelerator:
    """It remembers its last moves, which serve again for a problem that has changed a little."""

    def __init__(self, size: int) -> None:
        self.targets, self.steps = np.zeros((2, _DEPTH, size))
        self.count = 0

    def run(
        self,
        update: Callable[[Floats], tuple[float, Floats]],
        point: Floats,
        tolerance: float,
        limit: int = 1000,
    ) -> tuple[Floats, bool]:
        """`update` gives a point's value and its plain step.

        Returns the last point that it was given, and whether its step was under the `tolerance`.
        """
        (value, step), share = update(point), 1.0
        for _ in range(limit):
            if not np.abs(step).max(initial=0) > tolerance:
                return point, bool(np.isfinite(value))
            trial = point + share * step - self._correction(step)
            with np.errstate(all="ignore"):  # a trial may overshoot
                found, further = update(trial)
            if found >= value - 1e-12 * abs(value) - 1e-10 and np.isfinite(further).all():
                self._remember(trial - point, further - step)
                point, value, step, share = trial, found, further, 1.0
            elif self.count:
                self.count = 0
            else:
                share /= 3
        update(point)
        return point, False

    def _correction(self, step: Floats) -> Floats | float:
        if not (n := min(self.count, _DEPTH)):
            return 0.0
        steps = self.steps[:n]
        weights = solve(steps @ steps.T + 1e-9 * np.eye(n), steps @ step)
        return np.asarray(weights @ self.targets[:n])

    def _remember(self, move: Floats, change: Floats) -> None:
        if size := float(np.sqrt(change @ change)):
            self.steps[self.count % _DEPTH] = change / size
            self.targets[self.count % _DEPTH] = (move + change) / size
            self.count += 1
