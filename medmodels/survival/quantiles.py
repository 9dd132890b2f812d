"""The times at which falling step functions reach given levels."""

from __future__ import annotations

import numpy as np

from medmodels.numerics.arrays import Floats
from medmodels.survival._cumulate import first_at_most
from medmodels.survival.estimates import Estimates

_ROUNDING = 1.5e-8  # a product of many shares misses a level that it reaches exactly


def crossings(curves: Estimates, values: Floats, levels: Floats) -> Floats:
    """By curve and level, the middle of the stretch at that level; NaN if it is not reached."""
    margins = np.concatenate([levels + _ROUNDING, levels - _ROUNDING])
    places = first_at_most(values, curves.bounds, margins)
    reached, passed = places[:, : len(levels)], places[:, len(levels) :]
    passed = np.where(passed < 0, curves.bounds[1:, None] - 1, passed)
    passed = np.where(np.abs(levels - 0.5) % 1 == 0.5, reached, passed)  # nothing lies beyond all
    return np.where(reached < 0, np.nan, (curves.times[reached] + curves.times[passed]) / 2).ravel()
