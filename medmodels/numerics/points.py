"""Fixed, evenly spread points for integrals in several dimensions."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from medmodels.numerics.arrays import Floats


@lru_cache(maxsize=8)
def sobol_points(dimension: int, n: int) -> Floats:
    """Strictly inside the unit cube, and the same in every call. `n` is a power of two."""
    from scipy.stats import qmc  # slow to import

    points = qmc.Sobol(dimension, seed=0).random(n) + 2.0**-31 if dimension else np.empty((1, 0))
    points.flags.writeable = False
    return points
