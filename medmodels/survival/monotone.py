"""A monotone partial likelihood: one that keeps rising as some coefficients grow."""

import numpy as np

from medmodels.numerics.arrays import Floats
from medmodels.numerics.basis import Basis
from medmodels.numerics.drift import follow_drift
from medmodels.numerics.estimate import Divergence
from medmodels.numerics.restricted import holding
from medmodels.survival.cohort import Cohort, CoxFit


def fit_limit(
    cohort: Cohort, fit: CoxFit, x: Floats, basis: Basis
) -> tuple[CoxFit, Divergence, Floats] | None:
    """Finish a fit in the directions that have kept their information.

    Returns the fit, how it diverges, and the inverse of the information that is left; or None if
    that is not why `fit` failed to converge.
    """
    if not (limit := follow_drift(fit, fit.null.information, cohort.fit)):
        return None
    divergence = limit.divergence(basis.transform, basis.spread)
    limits = divergence.limits
    if limit.held.shape[1] > 1:
        # A coefficient has no limit if the others reach the supremum without it. That is not in
        # doubt for a column that is zero at every event, as a level without events is.
        at_events = x[cohort.sets.rows[cohort.events > 0]].any(axis=0)
        slack = 1e-5 * cohort.events.sum() / cohort.deaths.sum()
        for j in np.flatnonzero(np.isinf(limits) & at_events).tolist():
            if cohort.fit(*holding(basis.transform[[j]], np.zeros(1))).value > limit.value - slack:
                limits[j] = np.nan
    solution = fit.solution._replace(coef=limit.coef)
    return fit._replace(solution=solution, value=limit.value), divergence, limit.bread
