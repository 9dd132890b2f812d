"""The estimator of Aalen and Johansen: the probability of each state, without covariates."""

from functools import cached_property

import numpy as np

from medmodels.numerics.arrays import Floats, tally
from medmodels.numerics.ranking import rank
from medmodels.survival._influence import walk
from medmodels.survival.estimates import Census, Estimates
from medmodels.survival.influence import Errors, Events, Flows
from medmodels.survival.samples import Sample, Stretch


class AalenJohansen(Estimates):
    """A jump is a place with the states that some rows move between there.

    A curve starts from the states of those at risk at its first jump, as in R.
    """

    quantity = "probability"
    census: Census

    def __init__(self, sample: Sample, states: tuple[str, ...]) -> None:
        census, line, m = sample.census, sample.census.timeline, len(states)
        assert census.sources is not None
        assert census.targets is not None
        self.sample, self.census, self.states = sample, census, states
        self.bounds, self.times = line.bounds, line.times
        self.origins = np.full(self.n_curves, sample.origin)

        moved = census.events > 0
        keys = ((line.last * m + census.sources) * m + census.targets)[moved]
        codes, distinct = rank(keys.astype(np.float64))
        self.jump_of_row = np.full(len(moved), -1)
        self.jump_of_row[moved] = codes
        self.places, pairs = np.divmod(distinct.astype(np.intp), m * m)
        self.sources, self.targets = np.divmod(pairs, m)
        self.jump_bounds = self.places.searchsorted(self.bounds)
        self.at_risk = census.at_risk[self.places, self.sources]
        leaving = tally(codes, None if census.weights is None else census.weights[moved])
        self.sizes = sample.all_leave(leaving, self.at_risk)

        firsts = np.append(self.places, 0)[self.jump_bounds[:-1]]
        self.openings = np.where(np.diff(self.jump_bounds) > 0, firsts, self.bounds[:-1])
        whole = sample.stretch(None)
        self.flows, added = self._flows(whole), np.zeros((whole.n_steps, m))
        added[whole.origins] = self.starts
        self.values = sample.at_places(walk(self.flows, added[0] * 0, added)[1:]).clip(0, 1)

    @cached_property
    def starts(self) -> Floats:
        present = self.census.at_risk[self.openings].clip(0)
        return np.asarray(present / present.sum(axis=1, keepdims=True))

    @property
    def start_errors(self) -> Floats:
        return self._se.take(self.bounds[:-1] + np.arange(self.n_curves), axis=0)

    @cached_property
    def se(self) -> Floats:
        return self.sample.at_places(self._se) * ((self.values > 1e-14) & (self.values < 1))

    @property
    def final_states(self) -> list[int]:
        return [j for j, column in enumerate(self.census.at_risk.T) if not column.any()]

    def errors(self, curve: int | None) -> Errors:
        sample, stretch, states = self.sample, self.sample.stretch(curve), np.eye(len(self.states))
        own, stays, m = self._jumps(stretch), sample.stays(stretch), len(states)
        places, sources, at_risk = self.places[own], self.sources[own], self.at_risk[own]
        strata = sample.line.strata[places]
        is_first = places == self.bounds[strata]
        before = np.where(is_first, self.starts[strata, sources], self.values[places - 1, sources])
        loads = (states[self.targets[own]] - states[sources]) * before[:, None]
        pulls = states[sources] * (-self.sizes[own] / at_risk)[:, None]
        steps, jumps = sample.steps(stretch, places), self.jump_of_row[stretch.rows] - own.start
        moved = (jumps >= 0).nonzero()[0]
        events = Events(
            stays.units[moved], jumps[moved], stays.sizes[moved] / at_risk[jumps[moved]]
        )

        if (starts := self.starts[stretch.curves]).max(axis=1).min() < 1:
            # A curve that starts in several states has a shock for each at its origin.
            curves = stretch.origins.searchsorted(stays.first) - 1
            openings = self.openings[stretch.curves]
            opening, totals = (
                sample.steps(stretch, openings)[curves],
                self.census.at_risk[openings].sum(1),
            )
            present = ((stays.first <= opening) & (opening < stays.end)).nonzero()[0]
            shocks = len(steps) + (curves * m + stays.pools)[present]
            first = stays.units[present], (stays.sizes / totals[curves])[present]
            units, sizes = np.append(events.units, first[0]), np.append(events.sizes, first[1])
            shocks = np.append(events.shocks, shocks)
            order = (steps := np.append(steps, stretch.origins.repeat(m))).argsort(kind="stable")
            steps, events = steps[order], Events(units, order.argsort()[shocks], sizes)
            loads = np.vstack([loads, (states - starts[:, None]).reshape(-1, m)])[order]
            pulls = np.vstack([pulls, np.zeros((starts.size, m))])[order]
        flows = self.flows if curve is None else self._flows(stretch)
        return Errors(flows, steps, loads, pulls, sample.jackknife(stays, events))

    @cached_property
    def _se(self) -> Floats:
        return np.sqrt(self.errors(None).variances())

    def _jumps(self, stretch: Stretch) -> slice:
        return slice(self.jump_bounds[stretch.curves.start], self.jump_bounds[stretch.curves.stop])

    def _flows(self, stretch: Stretch) -> Flows:
        own = self._jumps(stretch)
        moves = self.sample.steps(stretch, self.places[own]), self.sources[own], self.targets[own]
        flows = Flows.of_jumps(stretch.n_steps, *moves, self.sizes[own])
        return flows.restarting(stretch.origins, len(self.states))
