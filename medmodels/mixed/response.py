"""A linear model's columns, in the form that keeps their cross-products accurate."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space

from medmodels.errors import DataError
from medmodels.formula import Response
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.basis import Basis, orthonormal_matrix

EXACT = "fit the response exactly, which leaves no residual variance"


class Standardised(NamedTuple):
    """The orthonormal `columns` are X and then the least-squares residuals.

    The response is ``X @ rough + unit * residuals``. Fitting the residuals in its place keeps a
    large mean out of the cross-products.
    """

    columns: Floats
    rough: Floats
    unit: float

    @classmethod
    def of(cls, x: Floats, y: Floats, rows: Indices, intercept: bool) -> tuple[Standardised, Basis]:
        joined = np.concatenate([x.T, y[None]]).T
        columns, basis = orthonormal_matrix(np.asfortranarray(joined), rows, intercept)
        if basis.aliased[-1]:
            raise DataError(f"The fixed effects {EXACT}.")
        unit, design = 1 / basis.transform[-1, -1], basis.without_last()
        kept = ~design.aliased
        rough = np.linalg.solve(design.transform[kept], -unit * basis.transform[:-1, -1][kept])
        return cls(columns, rough, float(unit)), design

    @property
    def x(self) -> Floats:
        return np.ascontiguousarray(self.columns[:, :-1])

    @property
    def y(self) -> Floats:
        response: Floats = self.columns @ np.append(self.rough, self.unit)
        return response

    def holding(self, weights: Floats, values: Floats) -> Standardised:
        """The model in which the coefficients have ``weights @ coef = values``."""
        x, y = self.x @ null_space(weights), self.y - self.x @ (np.linalg.pinv(weights) @ values)
        return self.of(x, y, np.arange(len(x)), intercept=False)[0]


def relative_weights(response: Response, rows: Indices) -> tuple[Floats, float]:
    """Only ratios of weights matter, so they get a mean of 1. The scale takes the old mean."""
    weights = response.precision.take(rows)
    weights /= (unit := float(weights.mean()))
    return weights, unit


def design_units(basis: Basis) -> float:
    """What R's restricted log-likelihood, which depends on the columns' units, has over ours."""
    return float(np.linalg.slogdet(basis.transform[~basis.aliased])[1]) if basis.rank else 0.0
