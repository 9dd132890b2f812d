"""Outcomes that lie beyond what the donors can explain.

Some unvalidated subjects have a more extreme exposure than any donor. Their outcomes then look like
outliers, and drag the fit. So an outcome that few donors could explain counts only as being beyond
the point at which enough of them can. That is still a likelihood, of censored data.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from medmodels.errors import DataError
from medmodels.numerics.arrays import Floats, Indices
from medmodels.sampling._law import Kind
from medmodels.sampling.cohort import Cohort
from medmodels.sampling.law import Law

_ENOUGH = 12  # effective donors
_SPARSE = 7  # subjects for each validated one, past which more donors are needed
_TYPICAL = np.linspace(0.1, 0.9, 5) + 1e-9  # quantiles of the donors, clear of their steps
_TOO_SHARP = 0.2  # the squared relative error of a typical density
_POINTS = 60
_BEYOND = 6  # standard deviations past the last donor, as far as is looked


class Outcomes(NamedTuple):
    """A side of 1 says only that the outcome is above `y`, and -1 that it is at or below it."""

    y: Floats
    sides: Indices


def censor(cohort: Cohort, rows: Indices, own: slice, coef: Floats) -> Outcomes | None:
    """The outcomes of a node's `rows`, given its `own` donors; None if all stand."""
    subjects, nodes = cohort.subjects, cohort.nodes
    law, y, donors = subjects.law, subjects.y[rows], nodes.donors.rows[own]
    if law.is_categorical:
        return None
    lent, masses, counts = cohort.lent[donors], nodes.masses[own], nodes.counts[donors]
    # A larger cohort shows more of the tail that the donors lack.
    enough = _ENOUGH * max(1, nodes.sizes.sum() / nodes.counts.sum() / _SPARSE) ** 0.5
    slopes, effects, limits = coef[law.n_own :], lent[:, : len(coef)] @ coef, []
    eta = subjects.z[rows, : len(slopes)] @ slopes + subjects.offset[rows]
    for side in (-1, 1):
        noise = _noise(law, coef, eta.mean() + side * (side * effects).max())
        limit = eta + side * _reach(side * effects / noise, masses, counts, enough) * noise
        limits.append(limit if law.kind == Kind.GAUSSIAN else np.floor(np.exp(limit.clip(max=700))))
    low, high = limits
    sides = np.where(y > high, 1, np.where(y < low, -1, 0))
    if not sides.any():
        return None
    if law.kind == Kind.POISSON:  # a count below `low` is at or below the one before it
        low -= 1
    return Outcomes(np.choose(sides + 1, [low, y, high]), sides)


def check_resolution(cohort: Cohort, coef: Floats) -> None:
    """Refuse an outcome so sharp that even a typical one points to very few donors."""
    subjects, nodes = cohort.subjects, cohort.nodes
    if subjects.law.is_categorical:
        return
    noise = _noise(subjects.law, coef, np.log(max(np.median(subjects.y), 1)))
    effects = (cohort.lent[:, : len(coef)] @ coef / noise)[nodes.donors.rows]
    counts, bounds, errors = nodes.counts[nodes.donors.rows], nodes.donors.bounds, []
    for own in (slice(*ends) for ends in pairwise(bounds) if ends[1] > ends[0]):
        masses, order = nodes.masses[own], effects[own].argsort()
        typical = effects[own][order[masses[order].cumsum().searchsorted(_TYPICAL)]]
        sizes = _effective_donors(typical, effects[own], masses, counts[own])
        errors.append((np.mean(1 / sizes) - masses**2 @ (1 / counts[own]), nodes.totals[own][0]))
    error = np.average([e for e, _ in errors], weights=[total for _, total in errors])
    if error > _TOO_SHARP:
        raise DataError(
            "The outcome is so closely tied to the costly covariates that each unvalidated one is "
            "explained by only a few validated rows, and this estimator would be unreliable. Use "
            "method='weighted', or ods; little is lost with so strong an effect."
        )


def _noise(law: Law, coef: Floats, eta: float) -> float:
    """The standard deviation of the outcome, or of a count's logarithm, at `eta`."""
    return float(np.exp(coef[0] if law.kind == Kind.GAUSSIAN else -eta / 2))


def _reach(effects: Floats, masses: Floats, counts: Floats, enough: float) -> float:
    """The highest residual that `enough` donors could explain."""
    points = np.linspace(masses @ effects, effects.max() + _BEYOND, _POINTS)
    sizes = _effective_donors(points, effects, masses, counts)
    last = np.flatnonzero(sizes >= min(enough, sizes.max() / 2))[-1]
    return np.inf if last == _POINTS - 1 else float(points[last])


def _effective_donors(residuals: Floats, effects: Floats, masses: Floats, counts: Floats) -> Floats:
    """The effective size of the donors' posterior weights, with noise of variance 1."""
    logs = -0.5 * (residuals[:, None] - effects) ** 2
    densities = np.exp(logs - logs.max(axis=1, keepdims=True))
    return np.asarray((densities @ masses) ** 2 / (densities**2 @ (masses**2 / counts)))
