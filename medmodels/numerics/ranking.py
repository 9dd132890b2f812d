"""Ranks of real numbers, exact or with the ties that rounding broke restored."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from medmodels.numerics.arrays import Floats, Indices

TIME_TOLERANCE = float(np.sqrt(np.finfo(float).eps))


class Ranking(NamedTuple):
    """Values in rising order: ``values[order]`` is ``distinct[ranks]``."""

    order: Indices
    ranks: Indices
    distinct: Floats

    def codes(self) -> Indices:
        """The rank of each value, in the order in which they came."""
        codes = np.empty_like(self.ranks)
        codes[self.order] = self.ranks
        return codes


def rank(values: Floats) -> Ranking:
    """Rank finite values; equal values share a rank."""
    order, ordered = _sort(values)
    is_new = np.empty(len(values), dtype=bool)
    is_new[0] = True
    np.not_equal(ordered[1:], ordered[:-1], out=is_new[1:])
    ranks = is_new.cumsum(dtype=np.intp)
    ranks -= 1
    return Ranking(order, ranks, ordered[is_new])


def rank_times(times: Floats) -> Ranking:
    """Rank times, merging those that differ by less than a tolerance relative to a typical time.

    The typical time is a median, which a long tail cannot inflate. Whole numbers carry no
    rounding error and are never merged.
    """
    ranking = order, ranks, distinct = rank(times)
    typical = max(abs(distinct[len(distinct) // 2]), abs(distinct[len(distinct) // 4]))
    apart = distinct[1:] - distinct[:-1] > TIME_TOLERANCE * typical
    if apart.all() or (distinct == np.rint(distinct)).all():
        return ranking
    is_new = np.concatenate(([True], apart))
    return Ranking(order, (is_new.cumsum(dtype=np.intp) - 1)[ranks], distinct[is_new])


def _sort(values: Floats) -> tuple[Indices, Floats]:
    if len(values) < 2000:
        order = values.argsort()
        return order, values[order]
    # Sorting is much faster than arg-sorting, so carry each position in a value's last bits.
    position_bits = (1 << len(values).bit_length()) - 1
    keys = values.view(np.int64) & ~position_bits
    keys |= np.arange(len(values))
    keys.view(np.float64).sort()
    keys &= position_bits
    ordered = values[keys]
    if (ordered[1:] < ordered[:-1]).any():
        # Only near neighbours are out of place, and a merge sort mends that in one pass.
        mended = ordered.argsort(kind="stable")
        return keys[mended], ordered[mended]
    return keys, ordered
