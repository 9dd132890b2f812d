"""The fit that treats rows as independent. It is all of a GLM, and the start of other models."""

from dataclasses import dataclass, replace

import numpy as np

from medmodels.numerics._products import linear_predictor
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.basis import Basis, rebalancing, working_matrix
from medmodels.numerics.estimate import Divergence, Estimate
from medmodels.numerics.families import Family
from medmodels.numerics.irls import Outcome, Scoring, fit_scoring
from medmodels.numerics.separation import find_separation, suspect_sides
from medmodels.numerics.solution import Solution, Status


@dataclass(frozen=True)
class IndependentFit:
    """A fit to some `rows`, less any separated ones. `z` and `outcome` are theirs."""

    rows: Indices
    z: Floats
    outcome: Outcome
    basis: Basis
    transform: Floats
    scoring: Scoring
    divergence: Divergence | None = None

    def estimate(self, working: Floats, cov: Floats) -> Estimate:
        return Estimate(self.basis, self.transform, working, cov, self.divergence)

    def predictor(self, x: Floats, offset: Floats) -> Floats:
        """The linear predictor of the rows that were fitted."""
        eta = linear_predictor(x, self.transform @ self.scoring.solution.coef) + offset
        return eta[self.rows]


def fit_rows(
    x: Floats, intercept: bool, family: Family, outcome: Outcome, rows: Indices, rough: bool = False
) -> IndependentFit:
    """Fit `rows` in the order given.

    Under separation this is the limit that the likelihood tends to: the separated rows are fitted
    exactly, and the other rows estimate what they can (Geyer, 2009).
    """

    def fit_to(rows: Indices) -> IndependentFit:
        z, basis = working_matrix(x, rows, intercept=intercept)
        own = outcome.take(rows)
        # Only the final weights show whether nearly dependent columns need rebalancing.
        scoring = fit_scoring(family, z, own, rough and not basis.is_rotated)
        return IndependentFit(rows, z, own, basis, basis.transform, scoring)

    def rebalanced(fit: IndependentFit) -> IndependentFit:
        if (change := rebalancing(fit.scoring.information)) is None:
            return fit
        z = fit.z @ change
        scoring = fit_scoring(family, z, fit.outcome)
        return replace(fit, z=z, transform=fit.transform @ change, scoring=scoring)

    fit = fit_to(rows)
    below = fit.scoring.suspect_below
    if below is None or family.link in ("identity", "sqrt"):  # these links reach the edge itself
        return rebalanced(fit)
    sides = suspect_sides(fit.scoring.family, fit.outcome, fit.predictor(x, outcome.offset), below)
    found = find_separation(x, rows, sides, fit.basis, intercept)
    if not found:
        return rebalanced(fit)
    basis, (separated, divergence) = fit.basis, found
    del fit
    if not separated.all():
        return replace(rebalanced(fit_to(rows[~separated])), basis=basis, divergence=divergence)
    nothing = np.empty((0, 0))
    scoring = Scoring(
        Solution(np.empty(0), Status.CONVERGED, 0), family, nothing, 0.0, 0.0, is_exact=True
    )
    transform = np.empty((x.shape[1], 0))
    return IndependentFit(
        rows[:0], nothing, outcome.take(rows[:0]), basis, transform, scoring, divergence
    )
