"""From a design matrix X to the well-conditioned, full-rank matrix Z that solvers work on.

Solvers use normal equations, which are fast but square the condition number. Centring removes
the usual cause. Where columns are still nearly dependent, a QR decomposition finds the aliased
ones and rotates the rest to be orthogonal.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from medmodels.errors import DataError
from medmodels.numerics._products import cross_product, divide_rows
from medmodels.numerics._rows import centre_blocks, gather_rows
from medmodels.numerics._screen import screen_columns
from medmodels.numerics.arrays import Floats, Indices, Mask
from medmodels.numerics.threads import own_threads

_QR_ROWS = 20_000


class Blocks(NamedTuple):
    """Runs of rows, each with one typical row to be its centre."""

    bounds: Indices
    anchors: Indices


@dataclass(frozen=True)
class Basis:
    """The map between the coefficients of Z and those of X.

    Attributes
    ----------
    transform
        Turns coefficients of Z into coefficients of X. Aliased columns have rows of zeros.
    aliased
        Which columns of X are combinations of earlier ones.
    null_space
        One column for each aliased column: a combination of X's columns that vanishes.
    centres
        What was subtracted from X, one row for each block of rows.
    spread
        The root mean square of each column of X after centring, or before if it is constant.
    """

    transform: Floats
    aliased: Mask
    null_space: Floats
    centres: Floats
    spread: Floats
    is_rotated: bool

    def without_last(self) -> Basis:
        """That of all columns but the last, which is not aliased."""
        kept = self.transform[:-1, :-1], self.aliased[:-1], self.null_space[:-1]
        return Basis(*kept, self.centres[:, :-1], self.spread[:-1], self.is_rotated)

    def without_first(self) -> Basis:
        """That of the centred columns after the intercept, in an orthonormal basis."""
        kept = self.transform[1:, 1:], self.aliased[1:], self.null_space[1:]
        return Basis(*kept, self.centres[:, 1:], self.spread[1:], self.is_rotated)

    @property
    def rank(self) -> int:
        return int(self.transform.shape[1])


def working_matrix(
    x: Floats,
    rows: Indices,
    *,
    intercept: bool = False,
    blocks: Blocks | None = None,
    orthonormal: bool = False,
) -> tuple[Floats, Basis]:
    """Return Z for the given `rows` of column-major `x`, and its basis.

    With `intercept`, the first column is ones and absorbs the centres of the others. With
    `blocks`, the model itself absorbs a constant in each.
    """
    p = x.shape[1]
    centre = np.zeros(p)
    if intercept:  # a sample's medians: an outlier cannot move them, and sparse columns stay so
        sample = np.sort(x[rows[:: len(rows) // 64 + 1], 1:], axis=0)
        centre[1:] = sample[len(sample) // 2]
    z = gather_rows(x, rows, centre)
    centres = centre[None] if blocks is None else centre_blocks(z, *blocks)
    bounds = np.array([0, len(rows)]) if blocks is None else blocks.bounds
    factor = cross_product(z)
    is_clear, negligible, spread = screen_columns(factor, centres, bounds)
    if is_clear:
        aliased, transform, null_space = np.zeros(p, dtype=bool), np.eye(p), np.empty((p, 0))
        if orthonormal:
            divide_rows(transform, factor, len(rows) ** 0.5)
            divide_rows(z, factor, len(rows) ** 0.5)
    elif np.isfinite(spread).all():
        aliased, transform, null_space = _rotation(z, negligible)
        transform *= len(rows) ** 0.5 if orthonormal else 1
        z = z @ transform
    else:
        raise DataError("A column of the design has values too large to square. Rescale it.")
    if intercept:
        transform[0] -= centre @ transform
        null_space[0] -= centre @ null_space
    return z, Basis(
        transform, aliased, without_noise(null_space, spread), centres, spread, not is_clear
    )


def orthonormal_matrix(x: Floats, rows: Indices, intercept: bool) -> tuple[Floats, Basis]:
    """As `working_matrix`, with uncorrelated columns of mean square 1."""
    if intercept and x.shape[1] == 1:
        one = np.ones((1, 1))
        return np.ones((len(rows), 1)), Basis(
            one, np.zeros(1, bool), one[:, :0], 0 * one, one[0], False
        )
    with own_threads(len(rows), x.shape[1]):
        return working_matrix(x, rows, intercept=intercept, orthonormal=True)


def rebalancing(information: Floats) -> Floats | None:
    """A change of basis for an information that the fit's weights have made nearly singular."""
    factor, failed = lapack.dpotrf(information) if len(information) > 1 else (information, True)
    if failed or not (factor.diagonal() ** 2 < 1e-5 * information.diagonal()).any():
        return None
    return np.asarray(solve_triangular(factor, np.eye(len(factor)), check_finite=False))


def without_noise(directions: Floats, spread: Floats) -> Floats:
    """Set to zero the entries of each column that only rounding made otherwise."""
    if not directions.size:
        return directions
    size = np.abs(directions) * spread[:, None]
    return np.where(size > 1e-6 * size.max(axis=0), directions, 0.0)


def _rotation(z: Floats, negligible: Floats) -> tuple[Mask, Floats, Floats]:
    """Gram-Schmidt on the triangular factor of Z, passing over columns with nothing left."""
    n, p = z.shape
    r = np.empty((0, p))
    for start in range(0, n, _QR_ROWS):
        r = np.asarray(np.linalg.qr(np.vstack([r, z[start : start + _QR_ROWS]]), mode="r"))

    q = np.zeros((p, len(r)))
    loadings = np.zeros((p, p))
    aliased = np.ones(p, dtype=bool)
    rank = 0
    for j in range(p):
        rest = r[:, j].copy()
        for _ in range(2):  # the second round restores orthogonality
            part = q[:rank] @ rest
            rest -= part @ q[:rank]
            loadings[:rank, j] += part
        length = np.linalg.norm(rest)
        if length > negligible[j] and rank < len(r):
            q[rank], loadings[rank, j], aliased[j] = rest / length, length, False
            rank += 1

    transform = np.zeros((p, rank))
    if rank:
        transform[~aliased] = solve_triangular(loadings[:rank, ~aliased], np.eye(rank))
    null_space = np.eye(p)[:, aliased] - transform @ loadings[:rank, aliased]
    return aliased, transform, null_space
