"""The limit of a fit whose objective keeps rising as some coefficients grow."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import eigh

from medmodels.numerics._symmetric import invert
from medmodels.numerics.arrays import Floats
from medmodels.numerics.basis import without_noise
from medmodels.numerics.estimate import Divergence
from medmodels.numerics.solution import Solution, Status

_VANISHED = 1e-5  # of the information at the start; a drifting iteration leaves about 1e-9


class Attempt(Protocol):
    """Where Newton's method ended, and the objective there."""

    @property
    def solution(self) -> Solution: ...
    @property
    def value(self) -> float: ...
    @property
    def information(self) -> Floats: ...


class Limit(NamedTuple):
    """The coefficients have gone far along the columns of `held`, and most of all along `way`.

    `bread` inverts the information that is left in the other directions.
    """

    coef: Floats
    value: float
    bread: Floats
    held: Floats
    way: Floats

    def divergence(self, transform: Floats, spread: Floats) -> Divergence:
        """How ``transform @ coef`` diverges."""
        null_space = without_noise(transform @ self.held, spread)
        way = without_noise((null_space @ self.way)[:, None], spread)[:, 0]
        cases = [way > 0, way < 0, null_space.any(axis=1)]
        return Divergence(null_space, way, np.select(cases, [np.inf, -np.inf, np.nan], 0.0))


def follow_drift(
    fit: Attempt, initial: Floats, refit: Callable[[Floats, Floats], Attempt]
) -> Limit | None:
    """Hold the directions that have lost their `initial` information, and fit the others.

    ``refit(coef, free)`` maximises over ``coef + free @ step``. Returns None if no direction has.
    """
    coef = fit.solution.coef
    held, free = np.empty((len(coef), 0)), np.eye(len(coef))
    while not fit.solution.converged:
        if not np.isfinite(fit.information).all():
            return None
        shares, directions = eigh(fit.information, free.T @ initial @ free)
        lost = shares < _VANISHED
        lost[0] |= fit.solution.status is Status.DRIFTING  # rows of little weight stop it early
        if not lost.any():
            return None
        held, free = np.hstack([held, free @ directions[:, lost]]), free @ directions[:, ~lost]
        fit = refit(coef, free)
        coef = coef + free @ fit.solution.coef
    # The columns of `held` are orthonormal under `initial`, so the way is a projection.
    bread = free @ invert(fit.information) @ free.T
    return Limit(coef, fit.value, bread, held, held.T @ initial @ coef)
