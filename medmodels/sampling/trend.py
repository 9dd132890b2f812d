"""The linear trend of the costly columns in the continuous variables, within cells.

A donor lends its residual from this trend, not its raw value (Hyndman, Bashtannyk and Grunwald,
1996). That takes the leading bias out of the kernel, and covers the directions that it leaves out.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from medmodels.numerics._rows import group_sums
from medmodels.numerics.arrays import Floats, Indices, Mask


@dataclass(frozen=True)
class Trend:
    """A weighted regression on the validated rows, which `residuals` are for.

    `columns` are the continuous variables of all rows: centred in cells, and with weighted
    cross-products among the validated rows that are the identity.
    """

    columns: Floats
    means: Floats  # of the costly columns, in each cell
    slopes: Floats
    residuals: Floats

    def index(self, weights: Floats, among: Mask) -> Floats:
        """The combination of `columns` most correlated with one of the costly ones `among` all."""
        slopes, residuals = self.slopes[:, among], self.residuals[:, among]
        products = slopes.T @ slopes + (residuals.T * weights) @ residuals
        explained = slopes @ _whitening(products, weights.sum() * self.means[:, among] ** 2)
        if not explained.size:
            return np.zeros(len(self.columns))
        return np.asarray(self.columns @ np.linalg.svd(explained, full_matrices=False)[0][:, 0])


def fit_trend(
    known: Floats, costly: Floats, cells: Indices, validated: Mask, weights: Floats
) -> Trend:
    own, n_cells = cells[validated], int(cells.max()) + 1
    share = (weights / np.bincount(own, weights)[own])[:, None]
    means, centres = (group_sums(v * share, own, n_cells) for v in (costly, known[validated]))
    columns = known - centres[cells]
    seen = columns[validated]
    change = _whitening((seen.T * weights) @ seen, weights.sum() * centres**2)
    seen, centred = seen @ change, costly - means[own]
    slopes = (seen.T * weights) @ centred
    return Trend(columns @ change, means, slopes, centred - seen @ slopes)


def _whitening(products: Floats, removed: Floats) -> Floats:
    """What turns `products` into the identity, less columns that are dependent or are only the
    rounding of the squares that centring `removed`.
    """
    varies = products.diagonal() > 1e-22 * removed.max(axis=0)
    sizes = np.where(varies, products.diagonal(), np.inf) ** -0.5
    values, vectors = np.linalg.eigh(products * sizes * sizes[:, None])
    kept = values > 1e-10
    return np.asarray(vectors[:, kept] * sizes[:, None] / np.sqrt(values[kept]))
