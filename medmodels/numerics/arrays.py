"""Names for the array types that pass between Python and the kernels, and a typed sum."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]


def tally(codes: Indices, weights: Floats, n_groups: int = 0) -> Floats:
    """The sum of the weights in each group."""
    return np.bincount(codes, weights, n_groups).astype(np.float64, copy=False)
