"""The fit that treats rows as independent. It is all of a GLM, and the start of a GEE."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from medmodels.errors import DataError, ModelWarning
from medmodels.formula import Frame, Response
from medmodels.numerics._families import Variance, inverse_link
from medmodels.numerics._products import linear_predictor
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.basis import Basis, rebalancing, working_matrix
from medmodels.numerics.estimate import Divergence, Estimate
from medmodels.numerics.families import PROBABILITY_LINKS, Family
from medmodels.numerics.irls import Outcome, Scoring, fit_scoring
from medmodels.numerics.separation import find_separation, suspect_sides
from medmodels.numerics.solution import Solution, Status
from medmodels.results import alias_warnings, divergence_warning


@dataclass(frozen=True)
class IndependentFit:
    """A fit to the frame's `rows`, less any separated ones. `z` and `outcome` are theirs."""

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


def fit_independent(
    frame: Frame, family: Family, response: Response, rows: Indices, rough: bool = False
) -> tuple[IndependentFit, list[ModelWarning]]:
    """Fit a frame, and word what the user must know of the fit."""
    fit = fit_rows(frame.x, frame.design.intercept, family, response.outcome, rows, rough)
    warnings = alias_warnings(frame, fit.basis)
    if fit.divergence:
        lost = np.setdiff1d(rows, fit.rows)
        cause = (
            f"the data are separated, with the response fitted exactly in {frame.rows.name(lost)} "
            "(as when a group has no events)"
        )
        warnings.append(divergence_warning(frame, fit.divergence, cause))
    if fit.scoring.family.variance != family.variance:
        warnings.append(
            ModelWarning(
                "The counts are not overdispersed: theta is infinite, which is a Poisson fit."
            )
        )
    if (edge := _rows_on_edge(frame, fit, response)).size:
        mend = "family='poisson' with robust errors" if response.event else "the log link"
        raise DataError(
            f"With the {family.link} link the best fit puts the mean on the edge of its range in "
            f"{frame.rows.name(edge)}, where standard errors do not hold. Use {mend}."
        )
    if fit.scoring.solution.status is Status.SINGULAR:
        raise DataError(
            f"The coefficients cannot be estimated ({family}): so little weight is left on most "
            "rows that the columns become collinear. Look for extreme values in the data, the "
            "weights and the offset, which goes on the scale of the link."
        )
    return fit, warnings


def _rows_on_edge(frame: Frame, fit: IndependentFit, response: Response) -> Indices:
    """Rows whose mean has come to a bound of the family that the link does not keep it from."""
    family = fit.scoring.family
    has_top = family.variance == Variance.BINOMIAL and family.link not in PROBABILITY_LINKS
    has_floor = family.variance != Variance.CONSTANT and family.link in ("identity", "sqrt")
    if not (has_top or has_floor):
        return fit.rows[:0]
    y, (mu, _) = (
        fit.outcome.y,
        inverse_link(family, fit.predictor(frame.x, response.outcome.offset)),
    )
    floor = has_floor & (y == 0) & ~(mu > 1e-7 * response.outcome.mean)
    return np.sort(fit.rows[floor | (has_top & (y == 1) & (mu > 1 - 1e-7))])
