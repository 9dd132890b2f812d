"""A study's rows as the kernels want them, and the map from their parameters to the user's."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from medmodels.errors import DataError
from medmodels.formula import Frame
from medmodels.numerics._rows import group_order
from medmodels.numerics._symmetric import solve
from medmodels.numerics.arrays import Floats, Indices, tally
from medmodels.numerics.basis import Basis, Blocks, working_matrix
from medmodels.sampling._law import Kind
from medmodels.sampling._mixture import Mixture
from medmodels.sampling.law import Law


@dataclass(frozen=True)
class Subjects:
    """The parameters are the law's own, then one for each column of the row-major `z`."""

    law: Law
    z: Floats
    y: Floats
    intervals: Indices
    offset: Floats
    counts: Floats

    def take(self, rows: Indices, z: Floats) -> Subjects:
        """Some rows, with another design."""
        return Subjects(
            self.law, z, self.y[rows], self.intervals[rows], self.offset[rows], self.counts[rows]
        )

    def by_interval(self, rows: Indices) -> Indices:
        """The order that sorts `rows` by their interval."""
        return group_order(self.intervals[rows], self.law.n_intervals)[0]

    def likelihood(self, rows: Indices, weights: Floats) -> Mixture:
        """The ordinary likelihood of `rows`, which are sorted by interval."""
        return Mixture(self, rows, weights)

    def guess(self, rows: Indices, weights: Floats, rank: int) -> Floats:
        """Least squares for a Gaussian outcome; otherwise, the fit of the weighted mean alone."""
        law, z, y = self.law, self.z[rows, :rank], self.y[rows]
        share, own = weights / weights.sum(), np.empty(0)
        target = -self.offset[rows]
        if law.kind == Kind.ORDINAL:
            below = tally(self.intervals[rows], share).cumsum()[:-1]
            return np.concatenate([law.family.apply_link(below) - share @ target, np.zeros(rank)])
        target += y if law.kind == Kind.GAUSSIAN else law.family.apply_link(np.array([share @ y]))
        coef = solve((z.T * share) @ z, (z.T * share) @ target)
        if law.kind == Kind.GAUSSIAN:
            variance = share @ (target - z @ coef) ** 2
            if not variance > 1e-24 * (share @ target**2):
                raise DataError(
                    "The model fits the rows with a full set of covariates exactly, so there is no "
                    "variance to estimate. Use fewer terms."
                )
            own = np.log([variance]) / 2
        return np.concatenate([own, coef])


class Coordinates(NamedTuple):
    """The working columns are ``x @ transform - origin``.

    In them, each spline's penalty is a weighted sum of squares; `penalties` has the weights.
    """

    basis: Basis
    transform: Floats
    origin: Floats
    penalties: dict[str, Floats]


def working_coordinates(frame: Frame, law: Law, rows: Indices) -> tuple[Floats, Coordinates]:
    """Well-conditioned columns for `rows`, which have the whole design."""
    # An ordinal model's thresholds absorb a constant, as a baseline hazard does.
    whole = Blocks(np.array([0, len(rows)]), np.array([0])) if law.kind == Kind.ORDINAL else None
    z, basis = working_matrix(
        frame.x, rows, intercept=frame.design.intercept, blocks=whole, orthonormal=True
    )
    transform, penalties = basis.transform, dict[str, Floats]()
    if frame.splines:
        rotation, penalties = _diagonal_penalties(frame, basis)
        z, transform = z @ rotation, transform @ rotation
    origin = basis.centres[0] @ transform if whole else np.zeros(basis.rank)
    return z, Coordinates(basis, transform, origin, penalties)


def _diagonal_penalties(frame: Frame, basis: Basis) -> tuple[Floats, dict[str, Floats]]:
    """The basis of Demmler and Reinsch (1975). In it no penalty is too heavy for the arithmetic."""
    columns = np.arange(len(basis.aliased))
    curved = {label: columns[span][1:] for label, (_, span) in frame.splines.items()}
    curved = {label: own[~basis.aliased[own]] for label, own in curved.items()}
    penalised = basis.transform[np.concatenate(list(curved.values()))]
    size, start = len(penalised), 0
    rotation, triangle = np.linalg.qr(penalised.T, mode="complete")
    inverse = solve_triangular(triangle[:size], rotation[:, :size].T).T
    penalties = {}
    for label, own in curved.items():
        span = slice(start, start := start + len(own))
        rotation[:, span], lengths, _ = np.linalg.svd(inverse[:, span], full_matrices=False)
        penalties[label] = np.zeros(basis.rank)
        penalties[label][span] = lengths**-2.0
    return np.asarray(rotation), penalties
