"""The search for the maximum of a mixed model's likelihood."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from medmodels.numerics._newton import Objective
from medmodels.numerics._quasi_newton import Climber
from medmodels.numerics._symmetric import invert
from medmodels.numerics.arrays import Floats
from medmodels.numerics.effects import Structure
from medmodels.numerics.solution import Solution
from medmodels.numerics.threads import SERIAL_BLAS

_MANY_GROUPS = 100  # for each effect; with more, a guess at the information is good and pays
_FEW_GROUPS = 12  # for each effect; with fewer, the likelihood can have several maxima


class Peak(NamedTuple):
    """The best point found, the curvature there, and the derivatives of what was tracked."""

    solution: Solution
    value: float
    information: Floats
    slopes: Floats

    def spread(self, first: int = 0) -> Floats:
        """A root of the inverse information of the parameters from `first`, given the others.

        A singular fit has directions in which nothing changes, and these are left out.
        """
        sizes: Floats = np.abs(self.solution.coef[first:]).clip(1)
        values, axes = np.linalg.eigh(self.information[first:, first:] * sizes * sizes[:, None])
        known = values > max(1e-9 * values[-1], 1e-4 / sizes.max() ** 2)
        return np.asarray(sizes[:, None] * axes[:, known] / np.sqrt(values[known]))

    def leading_cov(self, p: int) -> Floats:
        """The first parameters' block of the inverse information."""
        shared = self.information[:p, p:] @ self.spread(first=p)
        return invert(self.information[:p, :p] - shared @ shared.T)


def find_peak(
    objective: Objective,
    structure: Structure,
    start: Floats,
    theta: slice,
    tracked: Floats,
    guess: Callable[[Floats], Floats] | None = None,
    is_rough: bool = False,
) -> Peak:
    """Climb from `start`, whose entries `theta` are the structure's. Ends evaluated at the peak."""
    fewest = min(g.n_levels / g.size for g in structure.groupings)
    near, guess = 1e-2 if is_rough else 2e-9 * fewest, guess if fewest > _MANY_GROUPS else None
    climber = Climber(objective, tracked, near, guess, is_rough)

    def climb(start: Floats) -> Peak:
        solution = climber.climb(start)
        return Peak(solution, objective.value, objective.information.copy(), climber.slopes.copy())

    with SERIAL_BLAS:
        peak = climb(start)
        if peak.solution.converged and fewest >= _FEW_GROUPS:
            return peak
        for other in _other_starts(structure):
            start = peak.solution.coef.copy() if np.isfinite(peak.value) else start.copy()
            start[theta] = other
            rival = climb(start)
            margin = 1e-8 if peak.solution.converged else -1e-6 if rival.solution.converged else 0
            if rival.value > peak.value + margin or not np.isfinite(peak.value):
                peak = rival
        objective.evaluate(peak.solution.coef)
    return peak


def approach_peak(objective: Objective, structure: Structure, start: Floats, theta: slice) -> Peak:
    """A start for `climb_again`."""
    if min(g.n_levels / g.size for g in structure.groupings) >= _FEW_GROUPS:
        climber = Climber(objective, np.empty(0), np.inf)
        if (solution := climber.approach(start)).converged:
            return Peak(solution, objective.value, objective.information.copy(), climber.slopes)
    return find_peak(objective, structure, start, theta, np.empty(0))


def climb_again(objective: Objective, start: Floats, information: Floats) -> Peak:
    """From near the peak of an objective that has changed a little."""
    climber = Climber(objective, np.empty(0), 1e-7, lambda _: information)
    solution = climber.climb(start)
    return Peak(solution, objective.value, objective.information.copy(), climber.slopes)


def _other_starts(structure: Structure) -> Iterator[Floats]:
    for size in (0.05, 1.0, 5.0):
        yield structure.theta([np.full(g.size, size) for g in structure.groupings])
