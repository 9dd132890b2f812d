"""A monotone partial likelihood: one that keeps rising as some coefficients grow."""

from __future__ import annotations

import numpy as np
from scipy.linalg import eigh

from medmodels.numerics.arrays import Floats
from medmodels.numerics.basis import Basis, without_noise
from medmodels.numerics.estimate import Divergence

_VANISHED = 1e-5  # of the information at zero; a drifting iteration leaves about 1e-9


def find_divergence(
    information: Floats, initial: Floats, coef: Floats, basis: Basis
) -> tuple[Divergence, Floats] | None:
    """Find the directions that have lost their information where the iteration stopped.

    Returns them with the inverse of the information in the other directions.
    """
    if not np.isfinite(information).all():
        return None
    shares, directions = eigh(information, initial)
    lost = shares < _VANISHED
    if not lost.any():
        return None
    free, held = directions[:, lost], directions[:, ~lost]
    null_space = without_noise(basis.transform @ free, basis.spread)
    # The columns of `directions` are orthonormal under `initial`, so this is a projection.
    way = without_noise(null_space @ (free.T @ initial @ coef)[:, None], basis.spread)[:, 0]
    limits = np.select([way > 0, way < 0, null_space.any(axis=1)], [np.inf, -np.inf, np.nan], 0.0)
    return Divergence(null_space, way, limits), (held / shares[~lost]) @ held.T
