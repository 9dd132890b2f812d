import numpy as np
from numpy.typing import NDArray

from medmodels.numerics.arrays import Floats, Indices

def best_subsets(
    roots: Floats,
    target: Floats,
    rss: float,
    bounds: Indices,
    above: NDArray[np.uint64],
    n_best: int,
    max_terms: int,
    bars: Floats,
    budget: int,
) -> tuple[NDArray[np.uint64], Floats, bool]: ...
