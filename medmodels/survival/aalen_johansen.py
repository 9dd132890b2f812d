"""The estimator of Aalen and Johansen: the probability of each state, without covariates."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from medmodels.numerics.arrays import Floats, Indices, tally
from medmodels.numerics.ranking import rank
from medmodels.survival._influence import walk
from medmodels.survival.estimates import Census, Estimates
from medmodels.survival.influence import Errors, Events, Flows
from medmodels.survival.kaplan_meier import Sample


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
        paths = [walk(self._flows(i), start)[2:] for i, start in enumerate(self.starts)]
        self.values = np.concatenate(paths).clip(0, 1)

    @cached_property
    def starts(self) -> Floats:
        present = self.census.at_risk[self.openings].clip(0)
        return np.asarray(present / present.sum(axis=1, keepdims=True))

    @property
    def start_errors(self) -> Floats:
        return np.array([part[0] for part in self._se])

    @cached_property
    def se(self) -> Floats:
        return np.concatenate([part[1:] for part in self._se]) * (self.values % 1 > 1e-14)

    @property
    def final_states(self) -> list[int]:
        return [j for j, is_held in enumerate(self.census.at_risk.any(axis=0)) if not is_held]

    def errors(self, curve: int) -> Errors:
        """The first shocks, one for each state, are those of the start."""
        m, own, sample = len(self.states), self._jumps(curve), self.sample
        rows, shift = sample.rows(curve), 1 - self.bounds[curve]
        stays, steps, sources = sample.stays(rows, shift), self._steps(curve), self.sources[own]
        states, before = np.eye(m), self.from_origin(curve)[1][steps - 1, sources]
        moves = (states[self.targets[own]] - states[sources]) * before[:, None]
        pulls = states[sources] * (-self.sizes[own] / self.at_risk[own])[:, None]

        jumps = self.jump_of_row[rows]
        moved, opening = np.flatnonzero(jumps >= 0), self.openings[curve] + shift
        is_mixed = self.starts[curve].max() < 1
        present = np.flatnonzero((stays.first <= opening) & (opening < stays.end) & is_mixed)
        total = self.census.at_risk[self.openings[curve]].sum()
        events = Events(
            stays.units[np.append(present, moved)],
            np.append(stays.pools[present], m + jumps[moved] - own.start),
            np.append(
                stays.sizes[present] / total, stays.sizes[moved] / self.at_risk[jumps[moved]]
            ),
        )
        return Errors(
            self._flows(curve),
            np.append(np.zeros(m, dtype=np.intp), steps),
            np.vstack([states - self.starts[curve], moves]),
            np.vstack([0 * states, pulls]),
            sample.jackknife(stays, events),
        )

    @cached_property
    def _se(self) -> list[Floats]:
        return [np.sqrt(self.errors(curve).variances()) for curve in range(self.n_curves)]

    def _jumps(self, curve: int) -> slice:
        return slice(self.jump_bounds[curve], self.jump_bounds[curve + 1])

    def _steps(self, curve: int) -> Indices:
        return np.asarray(self.places[self._jumps(curve)] + 1 - self.bounds[curve])

    def _flows(self, curve: int) -> Flows:
        own, n_steps = self._jumps(curve), self.bounds[curve + 1] - self.bounds[curve] + 1
        moves = self.sources[own], self.targets[own], self.sizes[own]
        return Flows.of_jumps(n_steps, self._steps(curve), *moves)
