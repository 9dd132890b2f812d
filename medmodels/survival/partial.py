"""The steps that every fit by partial likelihood takes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from medmodels.errors import DataError, ModelWarning, listing
from medmodels.formula import Clock, Frame, Groups, name_functions
from medmodels.numerics._products import cross_product
from medmodels.numerics._symmetric import invert, quadratic_form
from medmodels.numerics.arrays import Floats
from medmodels.numerics.basis import Basis
from medmodels.numerics.estimate import Divergence, Estimate
from medmodels.numerics.sandwich import sandwich
from medmodels.numerics.solution import Status
from medmodels.results import (
    alias_warnings,
    cluster_warnings,
    convergence_warnings,
    divergence_warning,
)
from medmodels.survival.cohort import Cohort, CoxFit, lay_out_cohort
from medmodels.survival.follow_up import FollowUp
from medmodels.survival.monotone import fit_limit
from medmodels.survival.risk_sets import build_risk_sets
from medmodels.survival.timed import build_timed
from medmodels.survival.units import Units

CONSTANT = "does not vary among those at risk together"


def read_clock(frame: Frame, follow_up: FollowUp) -> Clock | None:
    if not frame.terms.special("tt") and frame.options.get("tt") is None:
        return None
    return Clock.read(frame, follow_up.times[follow_up.stop[follow_up.died]])


def build_any(frame: Frame, follow_up: FollowUp, ties: str) -> tuple[Cohort, Basis]:
    """A cohort with or without columns that change with time."""
    sets, clock = build_risk_sets(follow_up), read_clock(frame, follow_up)
    return build_timed(frame, sets, ties, clock) if clock else lay_out_cohort(frame, sets, ties)


def fit_partial(
    frame: Frame,
    cohort: Cohort,
    basis: Basis,
    subjects: Groups | None,
    robust: bool,
    units: Units | None = None,
    correction: Callable[[Floats], Floats] | None = None,
) -> dict[str, Any]:
    """Most of the fields of `PartialResults`. A `correction` is added to each unit's score."""
    warnings = alias_warnings(frame, basis, CONSTANT)
    if robust and subjects:
        warnings += cluster_warnings(frame, subjects, basis.rank)
    fit, divergence, bread = settle(frame, cohort, basis, cohort.fit(), warnings)
    solution, units = fit.solution, units or Units.of(frame, subjects, cohort.sets.rows)
    cov, coef = bread, solution.coef
    if correction:
        scores = units.each(cohort.scores(coef)) + correction(coef)
        cov = sandwich(bread, cross_product(scores, units.counts))
    elif robust:
        cov = sandwich(bread, units.outer_sum(cohort.scores(coef)))
    if frame.options.get("tt") is not None:
        frame = replace(frame, options={**frame.options, "tt": name_functions(frame)})
    return {
        "_frame": frame,
        "_estimate": Estimate(basis, basis.transform, coef, cov, divergence),
        "_cohort": cohort,
        "_subjects": subjects,
        "_units": units,
        "_null": fit.null,
        "_bread": bread,
        "_value": fit.value,
        "converged": solution.converged,
        "iterations": solution.iterations,
        "warnings": tuple(warnings),
        "robust": robust,
    }


def settle(
    frame: Frame, cohort: Cohort, basis: Basis, fit: CoxFit, warnings: list[ModelWarning]
) -> tuple[CoxFit, Divergence | None, Floats]:
    """The fit or its limit, how it diverges, and its inverse information. Adds to `warnings`."""
    if np.isnan(quadratic_form(fit.null.information, fit.null.gradient)):
        raise DataError(
            f"The events carry no information on some of {listing(frame.design.names)}: they vary "
            "only where every row at risk has the event, or where weights or offsets leave one."
        )
    divergence, bread = None, invert(fit.information)
    if not fit.solution.converged:
        if limit := fit_limit(cohort, fit, frame.x, basis):
            fit, divergence, bread = limit
            cause = "the partial likelihood is monotone, as when a group has no events"
            warnings.append(divergence_warning(frame, divergence, cause))
        elif fit.solution.status is Status.SINGULAR:
            raise DataError("The information is singular. Look for extreme values in the data.")
        else:
            warnings += convergence_warnings(fit.solution)
    return fit, divergence, bread
