"""Profile-likelihood intervals for variance components.

A limit is the most extreme value that a component takes where the log-likelihood is within its
critical distance of the maximum. Posed so, it needs no parametrisation of its own.
"""

from collections.abc import Callable
from functools import lru_cache
from itertools import islice

import numpy as np
lazy from scipy.optimize import minimize

from medmodels.numerics._newton import Objective
from medmodels.numerics.arrays import Floats

_TRIES = 6  # starts, of which the first two that end on the region are kept


def profile_range(
    objective: Objective,
    best: Floats,
    information: Floats,
    quantity: Callable[[Floats], float],
    critical: float,
) -> tuple[float, float]:
    """The least and greatest `quantity`; NaN where the search does not end on the region."""
    # In standard errors the region is close to a ball.
    values, axes = np.linalg.eigh(information)
    spread = axes / np.sqrt(np.maximum(np.abs(values), 1 / (1 + (best**2).max())))

    @lru_cache(maxsize=1)
    def likelihood(point: tuple[float, ...]) -> tuple[float, Floats]:
        objective.evaluate(best + spread @ point)
        if not np.isfinite(objective.value):
            return -1e10, -np.array(point)
        return objective.value, objective.gradient @ spread

    def value_at(point: Floats) -> float:
        return quantity(best + spread @ point)

    origin = np.zeros(len(best))
    floor = likelihood(tuple(origin))[0] - critical**2 / 2
    scale = 1 + abs(floor)  # so that the search asks for no more digits than the likelihood has
    inside = {
        "type": "ineq",
        "fun": lambda point: (likelihood(tuple(point))[0] - floor) / scale,
        "jac": lambda point: likelihood(tuple(point))[1] / scale,
    }
    # On the boundary the gradient vanishes at the maximum, so the searches start to its side.
    starts = np.vstack([np.eye(len(best)), -np.eye(len(best))]) + 0.1 / np.sqrt(len(best))
    probes = np.array([value_at(start) for start in starts])
    estimate, size = value_at(origin), np.ptp(probes) or 1.0

    def search(sign: int, start: Floats) -> float | None:
        # Levelled off: a variance rises so steeply that steps would run far out of the region.
        point = minimize(  # type: ignore[call-overload]
            lambda point: np.arcsinh(sign * (value_at(point) - estimate) / size),
            start,
            method="SLSQP",
            jac="3-point",
            constraints=inside,
            options={"ftol": 1e-12, "maxiter": 200},
        ).x
        is_inside = likelihood(tuple(point))[0] > floor - 1e-6 - 1e-11 * scale - objective.noise
        return sign * value_at(point) if is_inside else None

    def extreme(sign: int) -> float:
        ends = (search(sign, start) for start in starts[np.argsort(sign * probes)[:_TRIES]])
        found = list(islice((end for end in ends if end is not None), 2))
        return sign * min(sign * estimate, *found) if found else np.nan

    return extreme(1), extreme(-1)
