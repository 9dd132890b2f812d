"""The risk sets of Fine and Gray, in which those who had another cause linger.

One who had it at T has the weight G(t) / G(T) at a later time t, where G is the chance of being
under observation. So it gets a second row, with the weight 1 / G(T) and the offset log G(t).
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from medmodels.errors import DataError
from medmodels.formula import Clock, Frame, Groups
from medmodels.numerics._rows import group_sums
from medmodels.numerics.arrays import Floats
from medmodels.numerics.basis import Basis
from medmodels.survival._cumulate import running_sums
from medmodels.survival.follow_up import FollowUp, name_subjects, successive
from medmodels.survival.risk_sets import build_risk_sets
from medmodels.survival.timed import TimedCohort, build_timed
from medmodels.survival.timeline import Timeline, accumulate, product_before
from medmodels.survival.units import Units, row_weights


class Subdistribution:
    """`observed` is G just before each time of the `line`, up to a factor in each stratum."""

    def __init__(
        self,
        frame: Frame,
        ids: Groups | None,
        any_cause: FollowUp,
        own: FollowUp,
        is_original: bool,
    ) -> None:
        if ids and len(ids) < len(own.stop):
            before, after = successive(ids, replace(any_cause, strata=None))
            if (late := any_cause.died[before] | (own.start is None)).any():
                raise DataError(
                    f"A subject goes on after its event or its only time, in "
                    f"{name_subjects(frame, ids, after[late])}."
                )
        self.frame, self.own, self.line = frame, own, Timeline.of(any_cause)
        self.competing, line = np.flatnonzero(any_cause.died & ~own.died), self.line
        weights = row_weights(frame)
        self.weights = np.ones(len(own.stop)) if weights is None else weights
        self.is_censored, self.at_risk = ~any_cause.died, line.at_risk(weights)[:, 0]
        self.censored, events = line.ending(weights, any_cause.died.astype(np.intp), 2).T
        if is_original:  # those with an event count as at risk of a censoring at its time
            self.observed = product_before(self.censored / self.at_risk, line.bounds)
            return
        # Those at risk are those under observation among those alive, however late they entered.
        alive = product_before(events / self.at_risk, line.bounds)
        if (is_late := own.died & (alive[line.last] < 1e-12)).any():
            raise DataError(
                f"All who were at risk had events before the one in {frame.rows.name(is_late)}, "
                "whose subject entered later. Restrict the analysis to one side of that gap."
            )
        self.observed = self.at_risk / alive.clip(1e-12) / self.weights.sum()

    def cohort(self, ties: str, clock: Clock | None) -> tuple[TimedCohort, Basis]:
        own, n = self.own, len(self.own.stop)
        origins = np.append(np.arange(n), self.competing)
        # Time -1 is before all, and the one after the last is a row's end.
        start = np.append(
            np.full(n, -1) if own.start is None else own.start, own.stop[self.competing]
        )
        stop = np.append(own.stop, np.full(len(self.competing), len(own.times)))
        strata = None if own.strata is None else own.strata[origins]
        times = np.append(own.times, np.inf)
        sets = build_risk_sets(
            FollowUp(times, start, stop, own.died[origins], strata, own.n_strata)
        )
        is_second, sets = sets.rows >= n, replace(sets, rows=origins[sets.rows])
        offsets = np.log(self.observed[self.line.places_of(sets)])
        cohort, basis = build_timed(
            self.frame, sets, ties, clock, is_second.astype(np.intp), offsets
        )
        divisors = np.where(is_second, self.observed[self.line.last[sets.rows]], 1)
        return replace(cohort, weights=cohort.weights / divisors), basis

    def censoring_scores(self, cohort: TimedCohort, units: Units) -> Callable[[Floats], Floats]:
        """What each unit adds to the score through its part in G (Fine and Gray, 1999, eq. 8)."""
        line, places, n = self.line, self.line.places_of(cohort.sets), len(self.line.times)
        rows = np.flatnonzero(cohort.table.lingering[cohort.levels])
        exits = line.last[cohort.sets.rows[rows]]

        def scores(coef: Floats) -> Floats:
            swept, later = cohort.swept(coef), np.zeros((n, 1 + len(coef)))
            means = np.column_stack([np.ones(len(places)), cohort.means(swept).by_hazard])
            later[places] = means * (np.exp(swept.log_hazard) * self.observed[places])[:, None]
            running_sums(later, line.bounds, backwards=True)
            risks = cohort.weights[rows] * np.exp(cohort.fixed_part(coef)[rows])
            weighted = cohort.z[rows] * risks[:, None]
            moments = np.column_stack([risks, weighted])
            leaving = group_sums(moments, exits, n)
            earlier = accumulate(leaving.copy(), line.bounds) - leaving
            pulls = earlier[:, 1:] * later[:, :1] - earlier[:, :1] * later[:, 1:]
            pulls /= self.at_risk[:, None]
            expected = accumulate(pulls * (self.censored / self.at_risk)[:, None], line.bounds)
            by_row = pulls[line.last] * self.is_censored[:, None] - expected[line.last]
            return units.each(by_row * self.weights[:, None])

        return scores
