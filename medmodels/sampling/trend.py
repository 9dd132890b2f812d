"""The trend of the costly columns in the continuous variables, within cells.

A donor's value is moved along this trend to the row that borrows it (Hyndman, Bashtannyk and
Grunwald, 1996). That takes the leading bias out of the kernel, and covers the directions that the
kernel leaves out.
"""

from dataclasses import dataclass

import numpy as np

from medmodels.numerics._rows import group_sums
from medmodels.numerics.arrays import Floats, Indices, Mask, tally

_STRAIGHT = 0.15  # the share of the validated rows at each end where the trend does not bend


@dataclass(frozen=True)
class Trend:
    """A regression among the validated rows, with their `weights` and an intercept for each cell.

    `whitening` turns the continuous variables into the `regressors`, whose weighted cross-products
    are the identity.
    """

    whitening: Floats
    slopes: Floats
    regressors: Floats
    residuals: Floats
    weights: Floats

    def direction(self, among: Mask) -> tuple[Floats, float]:
        """The variables' first canonical variate with some costly columns, and its correlation."""
        slopes, residuals = self.slopes[:, among], self.residuals[:, among]
        explained = slopes @ _whitening(
            slopes.T @ slopes + (residuals.T * self.weights) @ residuals
        )
        if not explained.size:
            return np.zeros(len(self.whitening)), 0.0
        variates, correlations, _ = np.linalg.svd(explained, full_matrices=False)
        return self.whitening @ variates[:, 0], float(correlations[0])

    def needs_last(self, among: Mask, counts: Floats) -> bool:
        """Whether the last variable's slope is two standard errors from zero, for some column."""
        effects = (self.regressors @ self.whitening[-1])[:, None] * self.residuals[:, among]
        variances = (self.weights**2 / counts) @ effects**2
        return bool(((self.whitening[-1] @ self.slopes[:, among]) ** 2 > 4 * variances).any())

    def influence(self, coef: Floats, counts: Floats) -> Floats:
        """How each row moves ``slopes @ coef``, for each subject that it stands for."""
        leverage = self.weights / counts * np.vecdot(self.regressors, self.regressors)
        residuals = self.residuals @ coef / np.sqrt(np.maximum(1 - leverage, 0.1))
        return np.asarray(self.regressors * residuals[:, None])


def fit_trend(known: Floats, costly: Floats, cells: Indices, weights: Floats) -> Trend:
    """Regress the `costly` columns of the validated rows on their `known` ones."""
    if not known.size:
        return Trend(np.empty((0, 0)), costly[:0], known, costly, weights)
    both = np.hstack([known, costly])
    shares = (weights / tally(cells, weights)[cells])[:, None]
    gaps = both - group_sums(both * shares, cells, int(cells.max()) + 1)[cells]
    gaps *= np.abs(gaps).max(axis=0) > 1e-11 * np.abs(both).max(axis=0)  # or is only rounding
    regressors, targets = np.hsplit(gaps, [known.shape[1]])
    whitening = _whitening((regressors.T * weights) @ regressors)
    regressors = regressors @ whitening
    slopes = (regressors.T * weights) @ targets
    return Trend(whitening, slopes, regressors, targets - regressors @ slopes, weights)


def bend(index: Floats, seen: Indices, counts: Floats) -> Floats:
    """The square of `index`, continued in straight lines where the validated rows thin out."""
    order = seen[index[seen].argsort()]
    below = counts[order].cumsum()
    tail = _STRAIGHT * below[-1]
    ends = below.searchsorted(tail, "right"), below.searchsorted(below[-1] - tail, "left")
    inner = index.clip(*index[order[list(ends)]])
    return np.asarray(inner * (2 * index - inner))


def _whitening(products: Floats) -> Floats:
    """What turns `products` into the identity, less the columns that are zero or dependent."""
    sizes = np.where(products.diagonal() > 0, products.diagonal(), np.inf) ** -0.5
    values, vectors = np.linalg.eigh(products * sizes * sizes[:, None])
    kept = values > 1e-10
    return np.asarray(vectors[:, kept] * sizes[:, None] / np.sqrt(values[kept]))
