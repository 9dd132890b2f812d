"""The maximum of a multistage model's likelihood, its information, and its profiles."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import null_space

from medmodels.numerics._quasi_newton import Climber
from medmodels.numerics.arrays import Floats
from medmodels.numerics.solution import Solution
from medmodels.statespace._stages import Stages
from medmodels.statespace.stages import Groups

_NUDGE = 1e-5  # for central differences of the gradient


def climb(density: Stages, starts: Floats) -> Solution:
    """The highest maximum."""
    solutions = map(Climber(density, np.empty(0), 1e-2).climb, starts)
    return max(solutions, key=lambda found: _height(density, found.coef) + 1e-6 * found.converged)


def information_at(density: Stages, point: Floats) -> Floats:
    def gradient(at: Floats) -> Floats:
        density.evaluate(at)
        return density.gradient.copy()

    nudges = _NUDGE * np.eye(len(point))
    changes = np.array([gradient(point - h) - gradient(point + h) for h in nudges])
    return np.asarray((changes + changes.T) / (4 * _NUDGE))


def profile(groups: Groups, best: Floats, cov: Floats, weights: Floats) -> Callable[[float], float]:
    """The likelihood-ratio statistic for a value of ``weights @ point``."""
    top, free = _height(groups.likelihood(), best), null_space(weights[None])
    along = cov @ weights / (weights @ cov @ weights)

    def statistic(value: float) -> float:
        point = best + along * (value - weights @ best)
        if not free.size:
            return 2 * (top - _height(groups.likelihood(), point))
        held = groups._replace(maps=groups.maps @ free, fixed=groups.fixed + groups.maps @ point)
        density, starts = held.likelihood(), np.array([0 * best, best - point]) @ free
        return 2 * (top - _height(density, climb(density, starts).coef))

    return statistic


def _height(density: Stages, point: Floats) -> float:
    density.evaluate(point)
    return float(np.nan_to_num(density.value, nan=-np.inf, neginf=-np.inf))
