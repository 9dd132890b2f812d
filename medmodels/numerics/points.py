"""Fixed points for integrals."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy.special import roots_hermitenorm
lazy from scipy.stats import qmc

from medmodels.errors import DataError
from medmodels.numerics.arrays import Floats

MAX_NODES = 20_000


@lru_cache(maxsize=8)
def sobol_points(dimension: int, n: int) -> Floats:
    """Strictly inside the unit cube, and the same in every call. `n` is a power of two."""
    points = qmc.Sobol(dimension, seed=0).random(n) + 2.0**-31 if dimension else np.empty((1, 0))
    points.flags.writeable = False
    return points


def hermite_grid(nagq: int, size: int) -> tuple[Floats, Floats]:
    """Gauss-Hermite nodes for `size` standard normal effects, and log(weight) + node'node / 2."""
    if nagq**size > MAX_NODES:
        raise DataError(
            f"nagq={nagq} with {size} effects makes {nagq**size:,} nodes, past the limit of "
            f"{MAX_NODES:,}."
        )
    points, weights = roots_hermitenorm(nagq)
    picks = np.indices([nagq] * size).reshape(size, -1).T
    logs = np.log(weights / weights.sum()) + points**2 / 2
    return np.ascontiguousarray(points[picks]), logs[picks].sum(axis=1)


def normal_average(function: Callable[[Floats], Floats], variances: Floats) -> Floats:
    """The mean of a bounded, smooth function of normal effects about zero.

    The trapezoid rule converges geometrically here, for a step that suits the widest spread.
    """
    spread = np.sqrt(variances)
    nodes = np.arange(-8, 8, 0.4 / np.nanmax(spread, initial=1))
    weights = np.exp(-(nodes**2) / 2)
    terms = (weight * function(node * spread) for node, weight in zip(nodes, weights, strict=True))
    return np.asarray(sum(terms) / weights.sum())
