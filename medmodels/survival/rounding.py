"""Event times that were rounded, or found at visits."""

import numpy as np

from medmodels.numerics.arrays import Floats

_TIED = 2  # rows at one time, above which it is taken to be a visit
_SILENCE = 4  # a gap of so many times its neighbours is a spell without events, and not one period


def is_rounded(deaths: Floats) -> bool:
    """From the number at each distinct time."""
    return bool(np.median(deaths[deaths > 0]) > _TIED)


def periods(times: Floats, deaths: Floats, censored: Floats, origin: float) -> Floats:
    """For each of the rising `times` that has deaths, how long it is since the visit before."""
    is_visit = ((deaths > 0) | (censored > _TIED)) & (times > origin)
    gaps = np.diff(times[is_visit], prepend=origin)
    around = np.pad(gaps, 1, "reflect")
    usual = np.maximum(around[:-2], around[2:])
    return np.where(gaps > _SILENCE * usual, usual, gaps)[deaths[is_visit] > 0]
