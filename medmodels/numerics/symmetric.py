"""Small positive definite matrices. A singular one gives NaN, for the caller to explain."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from medmodels.numerics.arrays import Floats


def solve(matrix: Floats, right: Floats) -> Floats:
    """``matrix^-1 right``."""
    if not len(matrix):
        return right.copy()
    _, solution, failed = lapack.dposv(matrix, right)
    return np.full(right.shape, np.nan) if failed else np.asarray(solution)


def invert(matrix: Floats) -> Floats:
    inverse = solve(matrix, np.eye(len(matrix)))
    return (inverse + inverse.T) / 2


def quadratic_form(matrix: Floats, vector: Floats) -> float:
    """``vector' matrix^-1 vector``; NaN also for a matrix that only rounding keeps regular."""
    if not len(matrix):
        return 0.0
    factor, solution, failed = lapack.dposv(matrix, vector)
    if failed or (factor.diagonal() ** 2 < 1e-12 * matrix.diagonal()).any():
        return np.nan
    return float(vector @ solution)
