"""A trend's variances from the autocovariances of its differences (Ghosh et al., 2008)."""

from itertools import product

import numpy as np

from medmodels.numerics.arrays import Floats, Indices, tally
from medmodels.statespace.grid import Grid


def moment_variances(
    y: Floats, grid: Grid, order: int, starts: Indices, lengths: Indices
) -> Floats:
    """For each window, the variances of 0 or more that fit its autocovariances best.

    They solve the moment equations exactly wherever that gives none below zero.
    """
    k, owners = order + 1, grid.owners
    differences = np.append(np.diff(y, k), [np.nan] * k)
    differences[owners != np.roll(owners, -k)] = np.nan
    sizes = tally(owners, np.nan_to_num(differences**2)).clip(1e-300)
    differences /= np.sqrt(sizes)[owners]  # so that running sums lose no small series
    covariances, pairs = np.empty((2, len(starts), k + 1))
    for lag in range(k + 1):
        products, stops = (
            differences * np.roll(differences, -lag),
            starts + (lengths - k - lag).clip(0),
        )
        for out, values in ((covariances, np.nan_to_num(products)), (pairs, ~np.isnan(products))):
            running = np.append(0, values.cumsum())
            out[:, lag] = running[stops] - running[starts]
    # Without gaps the divisor is the number of differences, at every lag.
    count = pairs[:, :1]
    covariances *= (count - np.arange(k + 1)).clip(0) / np.maximum(pairs * count, 1)
    variances = _non_negative(_patterns(k), covariances) * sizes[owners[starts], None]
    variances[count[:, 0] < 2] = np.nan
    return np.pad(variances, [(0, 0), (0, 3 - k)])


def _patterns(k: int) -> Floats:
    """The autocovariances of k-th differences, in a column for a unit of each variance."""
    times = np.arange(-k, k + 2)
    responses = [times == 0, *((times >= 0) * times**power for power in range(k))]
    kernels = np.diff(np.array(responses, dtype=np.float64), k)
    return np.array([np.correlate(c, c, "full")[len(c) - 1 :][: k + 1] for c in kernels]).T


def _non_negative(patterns: Floats, targets: Floats) -> Floats:
    """Least squares for many targets at once, over each of the few faces of the orthant."""
    best, least = np.zeros_like(targets), (targets**2).sum(axis=1)
    for face in product([0, 1], repeat=patterns.shape[1]):
        found = targets @ np.linalg.pinv(patterns * face).T * face
        misfit = ((targets - found @ patterns.T) ** 2).sum(axis=1)
        better = (found >= 0).all(axis=1) & (misfit < least)
        best[better], least[better] = found[better], misfit[better]
    return best
