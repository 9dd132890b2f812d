"""What the data say of the random effects, in a linear model or the linearisation of another."""

from typing import NamedTuple

import numpy as np

from medmodels.numerics._symmetric import invert
from medmodels.numerics.arrays import Floats
from medmodels.numerics.effects import Structure
from medmodels.numerics.threads import SERIAL_BLAS


class Posterior(NamedTuple):
    """On the scale of the standard normal effects u, and for a residual variance of 1.

    Attributes
    ----------
    covs
        For each factor, its groups' conditional covariances, given the coefficients.
    shrunk
        For each factor, the effects that each column of X would get if it were the response.
    effective_df
        The trace of the hat matrix.
    """

    covs: list[Floats]
    shrunk: list[Floats]
    effective_df: float

    @classmethod
    def of(cls, structure: Structure, theta: Floats, weights: Floats, x: Floats) -> Posterior:
        system, roots, p = structure.system(x), structure.flat_roots(theta), x.shape[1]
        with SERIAL_BLAS:
            covs, _ = system.inverse_at(roots, weights, np.zeros(p))
            joint_covs, border = system.inverse_at(roots, None, np.ones(p))
        split = len(border) - p
        shrunk = structure.split(-border[:split] @ invert(border[split:]))
        return cls(covs, shrunk, len(border) - sum(np.einsum("gjj->", c) for c in joint_covs))
