"""Ranks of real numbers, exact or with the ties that rounding broke restored."""

import numpy as np

from medmodels.numerics._ranks import rank_in_order, rank_whole_numbers
from medmodels.numerics._scan import all_finite
from medmodels.numerics.arrays import Floats, Indices

_TIME_TOLERANCE = float(np.sqrt(np.finfo(float).eps))


def rank(values: Floats) -> tuple[Indices, Floats]:
    """The distinct values in rising order, after each value's place among them (-1 for NaN)."""
    if (ranked := rank_whole_numbers(values)) is not None:
        return ranked
    order, ordered = _sort(values)
    ranks, count = rank_in_order(ordered, order)
    return ranks, ordered[:count]


def rank_times(times: Floats) -> tuple[Indices, Floats]:
    """As `rank` for finite times, merging those that differ by no more than `time_tolerance`."""
    if (ranked := rank_whole_numbers(times)) is not None:
        return ranked
    ranks, distinct = rank(times)
    apart = distinct[1:] - distinct[:-1] > time_tolerance(distinct)
    if apart.all() or (distinct == np.rint(distinct)).all():  # whole numbers are not rounded
        return ranks, distinct
    is_new = np.concatenate(([True], apart))
    return (is_new.cumsum(dtype=np.intp) - 1)[ranks], distinct[is_new]


def time_tolerance(ordered: Floats) -> float:
    """A tolerance relative to a typical time.

    That is a median, which a long tail cannot inflate; or the range, for times far from zero.
    """
    typical = float(max(abs(ordered[len(ordered) // 2]), abs(ordered[len(ordered) // 4])))
    return max(_TIME_TOLERANCE * min(typical, float(ordered[-1] - ordered[0])), 1e-12 * typical)


def _sort(values: Floats) -> tuple[Indices, Floats]:
    if len(values) < 2000 or not all_finite(values):
        order = values.argsort()
        return order, values[order]
    # Sorting is much faster than arg-sorting, so carry each position in a value's last bits.
    position_bits = (1 << len(values).bit_length()) - 1
    keys = values.view(np.int64) & ~position_bits
    keys |= np.arange(len(values))
    keys.view(np.float64).sort()
    keys &= position_bits
    ordered = values.take(keys)
    if (ordered[1:] < ordered[:-1]).any():
        # Only near neighbours are out of place, and a merge sort mends that in one pass.
        mended = ordered.argsort(kind="stable")
        return keys[mended], ordered[mended]
    return keys, ordered
