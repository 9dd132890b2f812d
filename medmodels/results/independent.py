"""The independent fit of a frame, with what the user must know of it."""

import numpy as np

from medmodels.errors import DataError, ModelWarning
from medmodels.formula import Frame, Response
from medmodels.numerics._families import Variance, inverse_link
from medmodels.numerics.arrays import Indices
from medmodels.numerics.families import PROBABILITY_LINKS, Family
from medmodels.numerics.regression import IndependentFit, fit_rows
from medmodels.numerics.solution import Status
from medmodels.results.diagnosis import alias_warnings, divergence_warning

NOT_OVERDISPERSED = "The counts are not overdispersed: theta is infinite, which is a Poisson fit."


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
        warnings.append(ModelWarning(NOT_OVERDISPERSED))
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
    rows: Indices = fit.rows[floor | (has_top & (y == 1) & (mu > 1 - 1e-7))]
    return np.sort(rows)
