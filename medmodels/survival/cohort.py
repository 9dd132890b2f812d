"""A Cox model's rows in the order of the sweep, and what can be computed from them."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from medmodels.errors import DataError
from medmodels.formula import Frame
from medmodels.numerics._newton import Objective, maximize
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.basis import Basis, working_matrix
from medmodels.numerics.ranking import rank
from medmodels.numerics.sandwich import clustered_meat, meat
from medmodels.numerics.solution import Solution
from medmodels.survival._concordance import concordance
from medmodels.survival._exact import ExactLikelihood
from medmodels.survival._sweep import PartialLikelihood, Sweep
from medmodels.survival.follow_up import FollowUp
from medmodels.survival.risk_sets import RiskSets, build_risk_sets

_TOLERANCE = 1e-15  # on the squared step in standard errors
_MAX_ITERATIONS = 100
_MAX_EXACT_WORK = 5e10  # operations in one evaluation, which take about half a minute


class NullFit(NamedTuple):
    """The partial likelihood and its derivatives where all coefficients are zero."""

    value: float
    gradient: Floats
    information: Floats


class CoxFit(NamedTuple):
    solution: Solution
    value: float
    information: Floats
    null: NullFit


@dataclass(frozen=True)
class Units:
    """The independent units of a robust variance: each row's, and how often each occurs."""

    codes: Indices | None  # None if each row is its own
    size: int
    counts: Floats | None

    def outer_sum(self, by_row: Floats) -> Floats:
        """The sum of the units' outer products. It overwrites `by_row`."""
        if self.codes is None:
            return meat(by_row, self.counts)
        return clustered_meat(by_row, self.codes, self.size, self.counts)


@dataclass(frozen=True)
class Cohort:
    """Rows have `weights`, which include their frequency `counts`, and `events`, their weight if
    they die. Each event time has its number of `deaths`.
    """

    sets: RiskSets
    z: Floats
    weights: Floats
    counts: Floats | None
    events: Floats
    deaths: Floats
    offset: Floats
    ties: str

    def sweep(self, wants_scores: bool = False) -> Sweep:
        """As in R, the residuals and baseline of an exact fit follow Breslow's rule."""
        steps = self.deaths if self.ties == "efron" else np.ones_like(self.deaths)
        return Sweep(self.sets, self.z, self.weights, self.events, self.offset, steps, wants_scores)

    def _likelihood(self) -> Objective:
        if self.ties != "exact" or (deaths := self.deaths).max() == 1:
            return PartialLikelihood(self.sweep())
        sets, p = self.sets, self.z.shape[1]
        runs = np.append(0, np.flatnonzero(np.diff(sets.exits)))
        depths = np.maximum.reduceat(deaths, runs[:-1]).astype(np.intp)
        at_risk = (sets.entries[2 * runs[1:]] - sets.exits[runs[1:]]) * self.weights.mean()
        if (at_risk * depths).sum() * (p + 3) ** 2 / 2 > _MAX_EXACT_WORK:
            raise DataError(
                f"ties='exact' would take too long, with up to {depths.max():,} events at one "
                f"time among {at_risk.max():,.0f} rows. Use ties='efron'."
            )
        return ExactLikelihood(sets, self.z, self.weights, self.offset, deaths, runs, depths)

    def fit(self) -> CoxFit:
        """Maximise the partial likelihood, starting from zero."""
        likelihood, start = self._likelihood(), np.zeros(self.z.shape[1])
        likelihood.evaluate(start)
        null = NullFit(likelihood.value, likelihood.gradient.copy(), likelihood.information.copy())
        n_events = float(self.deaths.sum())
        unit = float(self.events.sum() / n_events)  # sampling weights scale the likelihood
        drift = unit * max(1e-9, 1e-12 * n_events)  # well above the information's rounding
        solution = maximize(likelihood, start, _TOLERANCE * unit, _MAX_ITERATIONS, drift)
        return CoxFit(solution, likelihood.value, likelihood.information, null)

    def without(self, x: Floats, basis: Basis, column: int) -> Cohort:
        """The same rows, with one column of the design left out."""
        others = ~basis.aliased
        others[column] = False
        rest = np.asfortranarray(x[:, others])
        return replace(self, z=working_matrix(rest, self.sets.rows, blocks=self.sets.block_rows)[0])

    def scores(self, coef: Floats) -> Floats:
        """Each row's share of the gradient, weights included."""
        return self.sweep(wants_scores=True).score_residuals(coef, self.events)

    def scores_at_risk(self, coef: Floats) -> Floats:
        """The part of `scores` that comes from being at risk, and not from the row's own event."""
        return self.sweep(wants_scores=True).score_residuals(coef, np.zeros_like(self.events))

    def concordance(self, predictor: Floats, units: Units) -> tuple[float, float]:
        """Harrell's C and its infinitesimal-jackknife standard error; NaN with no pairs."""
        ranks, distinct = rank(predictor)
        n_ranks = len(distinct)
        del predictor, distinct  # this is where a narrow fit's memory peaks
        value, influence = concordance(self.sets, ranks, n_ranks, self.weights)
        return value, math.sqrt(units.outer_sum(influence)[0, 0])


def build_cohort(frame: Frame, follow_up: FollowUp, ties: str) -> tuple[Cohort, Basis]:
    sets = build_risk_sets(follow_up)
    rows = sets.rows
    z, basis = working_matrix(frame.x, rows, blocks=sets.block_rows)
    counts = None if frame.counts is None else frame.counts[rows]
    weights = np.ones(len(rows)) if frame.weights is None else frame.weights.take(rows)
    if counts is not None:
        weights *= counts
    offset = np.zeros(len(rows)) if frame.offset is None else frame.offset[rows]
    events = weights * follow_up.died.take(rows)
    return Cohort(sets, z, weights, counts, events, sets.deaths(counts), offset, ties), basis
