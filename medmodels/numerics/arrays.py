"""Names for the array types that pass between Python and the kernels, and typed helpers."""

import reprlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from medmodels.errors import DataError

type Floats = NDArray[np.float64]
type Indices = NDArray[np.intp]
type Mask = NDArray[np.bool_]


def tally(codes: Indices, weights: Floats | None, n_groups: int = 0) -> Floats:
    """The sum of the weights in each group."""
    return np.bincount(codes, weights, n_groups).astype(np.float64, copy=False)


def random_stream(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except TypeError, ValueError:
        raise DataError(
            f"seed must be a whole number of 0 or more, or a Generator, not {reprlib.repr(seed)}."
        ) from None


def as_numbers(what: str, values: object) -> Floats:
    """An option's values as a new array."""
    try:
        return np.array(values).astype(np.float64, casting="same_kind")
    except TypeError, ValueError:
        raise DataError(f"{what} must be given as numbers, not {reprlib.repr(values)}.") from None


def spans(starts: Indices, stops: Indices) -> tuple[Indices, Indices]:
    """The ranges between `starts` and `stops` end to end, after their bounds."""
    bounds = np.zeros(len(starts) + 1, dtype=np.intp)
    np.cumsum(stops - starts, out=bounds[1:])
    return bounds, np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], stops - starts)
