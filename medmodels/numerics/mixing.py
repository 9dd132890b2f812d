"""How well chains have mixed, by the ranks of their halves (Vehtari et al., 2021)."""

from functools import lru_cache

import numpy as np
from scipy.special import ndtri
lazy from arviz_stats.base import array_stats

from medmodels.numerics.arrays import Floats
from medmodels.numerics.ranking import rank


def measure_mixing(draws: Floats) -> tuple[float, float]:
    """R-hat and the bulk effective size of chains by draws.

    ArviZ's own ranking takes several times as long as the two statistics do.
    """
    if not np.isfinite(draws).all():
        return np.nan, np.nan
    half = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :half], draws[:, -half:]])
    gaps = np.abs(halves - np.median(halves))
    bulk, tails = _normal_scores(halves), _normal_scores(gaps)
    r_hats = (array_stats.rhat(scores, method="identity") for scores in (bulk, tails))
    return float(max(r_hats)), float(array_stats.ess(bulk, method="identity"))


def _normal_scores(values: Floats) -> Floats:
    """Blom's, with ties at their mean rank."""
    codes, _ = rank(values.ravel())
    counts = np.bincount(codes)
    below = counts.cumsum() - counts
    scores: Floats = _scores_of_ranks(values.size)[2 * below + counts - 1]
    return scores[codes].reshape(values.shape)


@lru_cache(maxsize=1)
def _scores_of_ranks(n: int) -> Floats:
    """For the ranks 1, 1.5, 2 and so on."""
    ranks = np.arange(2, 2 * n + 1) / 2
    scores: Floats = ndtri((ranks - 3 / 8) / (n + 1 / 4))
    return scores
