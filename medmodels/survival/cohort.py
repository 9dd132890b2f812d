"""A Cox model's rows in the order of the sweep, and what can be computed from them."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from medmodels.errors import DataError
from medmodels.formula import Clock, Frame
from medmodels.numerics._newton import Objective, maximize
from medmodels.numerics.arrays import Floats, Indices, spans
from medmodels.numerics.basis import Basis, working_matrix
from medmodels.numerics.ranking import rank
from medmodels.numerics.restricted import Restricted
from medmodels.numerics.solution import Solution
from medmodels.survival._concordance import concordance
from medmodels.survival._exact import ExactLikelihood
from medmodels.survival._sweep import PartialLikelihood, Sweep
from medmodels.survival.follow_up import FollowUp, as_surv, read_follow_up
from medmodels.survival.risk_sets import RiskSets, build_risk_sets
from medmodels.survival.ties import Means
from medmodels.survival.units import Units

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


class Swept(NamedTuple):
    """By row, the `expected` events and `scores`; by event time, the jump and the `Means`."""

    expected: Floats
    log_hazard: Floats
    moments: Floats
    scores: Floats | None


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

    @property
    def width(self) -> int:
        """The number of coefficients."""
        return int(self.z.shape[1])

    @property
    def clock(self) -> Clock | None:
        return None

    @property
    def start(self) -> Floats | None:
        """Coefficients that are known to be near the fit."""
        return None

    @property
    def steps(self) -> Floats:
        """As in R, the residuals and baseline of an exact fit follow Breslow's rule."""
        return self.deaths if self.ties == "efron" else np.ones_like(self.deaths)

    @property
    def event_weights(self) -> Floats:
        """Their sum at each event time."""
        return np.asarray(np.add.reduceat(self.events, self.sets.entries[:-1:2]))

    @property
    def dying(self) -> Indices:
        """The rows with an event, by stratum and rising time."""
        entries, order = self.sets.entries, self.sets.rising
        return spans(entries[2 * order + 1], entries[2 * order + 2])[1]

    def plain(self) -> Cohort:
        """With no penalty, and Breslow's rule in place of the exact one."""
        return replace(self, ties="breslow") if self.ties == "exact" else self

    def of_rows(self, frame: Frame, rows: Indices) -> Cohort:
        """That of some rows of its `frame`, in any number, with these columns and offsets."""
        own = replace(frame, x=frame.x[:, :0]).repeated(rows)
        cohort, _ = build_cohort(own, read_follow_up(own, None), self.ties)
        places = np.empty(frame.rows.n_used, dtype=np.intp)
        places[self.sets.rows] = np.arange(len(self.z))
        places = places[rows[cohort.sets.rows]]
        return replace(cohort, z=self.z[places], offset=self.offset[places])

    def fixed_part(self, coef: Floats) -> Floats:
        """The part of each row's linear predictor that does not change with time."""
        return np.asarray(self.z @ coef[: self.z.shape[1]] + self.offset)

    def pools(self, coef: Floats, ks: Indices) -> tuple[Indices, Floats]:
        """Each row's level, and for some event times by level, the rest of its predictor."""
        return np.zeros_like(self.sets.rows), np.zeros((len(ks), 1))

    def event_columns(self, rows: Indices) -> Floats:
        """Those of some rows, at the time of their events."""
        return self.z[rows]

    def swept(self, coef: Floats, own: Floats | None = None) -> Swept:
        """With the scores too, if `own` gives the weight of each row's event in them."""
        sweep, scores = self.sweep(own is not None, True), None
        if own is None:
            sweep.run(coef)
        else:
            scores = sweep.score_residuals(coef, own)
        return Swept(sweep.expected, sweep.log_hazard, sweep.moments, scores)

    def means(self, swept: Swept) -> Means:
        return Means(swept.moments, self.steps, self.event_weights)

    def sweep(self, wants_scores: bool = False, wants_moments: bool = False) -> Sweep:
        rows = self.z, self.weights, self.events, self.offset
        return Sweep(self.sets, *rows, self.steps, wants_scores, wants_moments)

    def likelihood(self) -> Objective:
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

    def fit(
        self, point: Floats | None = None, free: Floats | None = None, tolerance: float = _TOLERANCE
    ) -> CoxFit:
        """Maximise the partial likelihood from zero, or else over ``point + free @ step``."""
        likelihood = self.likelihood()
        if point is not None and free is not None:
            likelihood = Restricted(likelihood, point, free)
        start = np.zeros(len(likelihood.gradient))
        likelihood.evaluate(start)
        null = NullFit(likelihood.value, likelihood.gradient.copy(), likelihood.information.copy())
        if point is None and self.start is not None:
            likelihood.evaluate(start := self.start)
        n_events = float(self.deaths.sum())
        unit = float(self.events.sum() / n_events)  # sampling weights scale the likelihood
        drift = unit * max(1e-9, 1e-12 * n_events)  # well above the information's rounding
        solution = maximize(likelihood, start, tolerance * unit, _MAX_ITERATIONS, drift)
        return CoxFit(solution, likelihood.value, likelihood.information, null)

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
    return lay_out_cohort(frame, build_risk_sets(follow_up), ties)


def lay_out_cohort(frame: Frame, sets: RiskSets, ties: str) -> tuple[Cohort, Basis]:
    rows = sets.rows
    z, basis = working_matrix(frame.x, rows, blocks=sets.block_rows)
    counts = None if frame.counts is None else frame.counts[rows]
    weights = np.ones(len(rows)) if frame.weights is None else frame.weights.take(rows)
    if counts is not None:
        weights *= counts
    offset = np.zeros(len(rows)) if frame.offset is None else frame.offset[rows]
    events = weights * as_surv(frame.response, frame.response_name).status.take(rows)
    return Cohort(sets, z, weights, counts, events, sets.deaths(counts), offset, ties), basis
