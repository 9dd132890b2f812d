"""A monotone partial likelihood: one that keeps rising as some coefficients grow."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.linalg import eigh

from medmodels.numerics._symmetric import invert
from medmodels.numerics.arrays import Floats
from medmodels.numerics.basis import Basis, without_noise
from medmodels.numerics.estimate import Divergence
from medmodels.numerics.solution import Status
from medmodels.survival.cohort import Cohort, CoxFit

_VANISHED = 1e-5  # of the information at zero; a drifting iteration leaves about 1e-9


def fit_limit(
    cohort: Cohort, fit: CoxFit, x: Floats, basis: Basis
) -> tuple[CoxFit, Divergence, Floats] | None:
    """Hold the directions that have lost their information, and finish the fit in the others.

    Returns the fit, how it diverges, and the inverse of the information that is left; or None if
    that is not why `fit` failed to converge.
    """
    initial, coef, rest = fit.null.information, fit.solution.coef, fit
    held, free = np.empty((len(coef), 0)), np.eye(len(coef))
    while not rest.solution.converged:
        if not np.isfinite(rest.information).all():
            return None
        shares, directions = eigh(rest.information, free.T @ initial @ free)
        lost = shares < _VANISHED
        lost[0] |= rest.solution.status is Status.DRIFTING  # rows of little weight stop it early
        if not lost.any():
            return None
        held, free = np.hstack([held, free @ directions[:, lost]]), free @ directions[:, ~lost]
        rest = replace(cohort, z=cohort.z @ free, offset=cohort.offset + cohort.z @ coef).fit()
        coef = coef + free @ rest.solution.coef

    null_space = without_noise(basis.transform @ held, basis.spread)
    # The columns of `held` are orthonormal under `initial`, so this is a projection.
    way = without_noise(null_space @ (held.T @ initial @ coef)[:, None], basis.spread)[:, 0]
    limits = np.select([way > 0, way < 0, null_space.any(axis=1)], [np.inf, -np.inf, np.nan], 0.0)
    if held.shape[1] > 1:
        # A coefficient has no limit if the others reach the supremum without it. That is not in
        # doubt for a column that is zero at every event, as a level without events is.
        at_events = x[cohort.sets.rows[cohort.events > 0]].any(axis=0)
        slack = 1e-5 * cohort.events.sum() / cohort.deaths.sum()
        for j in np.flatnonzero(np.isinf(limits) & at_events).tolist():
            if cohort.without(x, basis, j).fit().value > rest.value - slack:
                limits[j] = np.nan
    limit = fit._replace(solution=fit.solution._replace(coef=coef), value=rest.value)
    return limit, Divergence(null_space, way, limits), free @ invert(rest.information) @ free.T
