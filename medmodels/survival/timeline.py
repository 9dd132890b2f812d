"""Every time at which a row stops, by stratum and rising, with the rows at risk then."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from medmodels.errors import DataError
from medmodels.numerics.arrays import Floats, Indices, as_numbers, tally
from medmodels.numerics.ranking import time_tolerance
from medmodels.survival._cumulate import running_products, running_sums
from medmodels.survival.follow_up import FollowUp
from medmodels.survival.risk_sets import RiskSets, find_runs


@dataclass(frozen=True)
class Timeline:
    """Stratum s has the places ``bounds[s]:bounds[s + 1]``.

    A row is at risk from its place `first` to its place `last`, at which it stops.
    """

    follow_up: FollowUp
    times: Floats
    bounds: Indices
    first: Indices
    last: Indices

    @classmethod
    def of(cls, follow_up: FollowUp) -> Timeline:
        top, strata = follow_up.n_strata - 1, follow_up.strata
        every = np.ones(len(follow_up.stop), dtype=bool)
        # The sweep's times fall, so with the strata reversed too, all is in reverse order.
        runs = find_runs(follow_up, every, None if strata is None else top - strata)
        n = len(runs.times)
        bounds = n - runs.strata.searchsorted(np.arange(top + 1, -1, -1))
        first = np.subtract(n, runs.ends, out=runs.ends)
        last = np.subtract(n - 1, runs.codes >> 1, out=runs.codes)
        return cls(follow_up, runs.times[::-1].copy(), bounds, first, last)

    @cached_property
    def strata(self) -> Indices:
        return np.repeat(np.arange(len(self.bounds) - 1), np.diff(self.bounds))

    @property
    def origin(self) -> float:
        """Zero, unless rows start before it."""
        return min(0.0, float(self.follow_up.times[0]))

    def places_of(self, sets: RiskSets) -> Indices:
        """Those of the sweep's event times."""
        return self.last[sets.rows[sets.entries[2::2] - 1]]

    def places_after(self, strata: Indices, times: Floats) -> Indices:
        """The first place in each stratum whose time is later."""
        known = self.follow_up.times
        keys = self.strata * len(known) + known.searchsorted(self.times)
        return np.asarray(
            keys.searchsorted(strata * len(known) + known.searchsorted(times, "right"))
        )

    def ending(self, weights: Floats | None, kinds: Indices | None = None, n: int = 1) -> Floats:
        """By place and for `n` kinds of row, the weight of those that stop there."""
        return _table(self.last, len(self.times), weights, kinds, n)

    def at_risk(self, weights: Floats | None, kinds: Indices | None = None, n: int = 1) -> Floats:
        """As `ending`, for those at risk."""
        changes = self.ending(weights, kinds, n)
        if self.follow_up.start is not None:
            entering = _table(self.first, len(self.times), weights, kinds, n)
            entering[self.bounds[:-1]] = 0
            changes[:-1] -= entering[1:]
        running_sums(changes, self.bounds, backwards=True)
        return changes

    def at_risk_at(
        self, times: Floats, weights: Floats | None, kinds: Indices | None = None, n: int = 1
    ) -> Floats:
        """By stratum, by any `times` and by kind. At the origin, rows that start there count."""
        span, order = self.follow_up, times.argsort()
        below = times[order] - slack(span.times, times)
        passed = below.searchsorted(span.times, "right")
        width, strata = len(times) + 1, 0 if span.strata is None else span.strata
        shape = span.n_strata * width, weights, kinds, n
        changes = _table(strata * width + passed[span.stop], *shape)
        if span.start is not None:
            passed[0] = (times < span.times[0]).sum()
            changes -= _table(strata * width + passed[span.start], *shape)
        running_sums(changes, width * np.arange(span.n_strata + 1), backwards=True)
        return changes.reshape(-1, width, n)[:, 1 + order.argsort()].clip(0)


def read_times(times: Any, name: str = "times") -> Floats:
    values = np.atleast_1d(as_numbers(name, times))
    if values.ndim != 1 or not values.size or not np.isfinite(values).all():
        raise DataError(f"{name} must be finite numbers, in the unit of the follow-up.")
    return values


def read_time(time: Any, name: str) -> float:
    if len(values := read_times(time, name)) > 1:
        raise DataError(f"{name} must be one time.")
    return float(values[0])


def slack(known: Floats, asked: Floats) -> float:
    """How far a time that is `asked` for may be from one of the rising `known`, and still be it."""
    return 0 if all((np.rint(v) == v).all() for v in (asked, known)) else time_tolerance(known)


def accumulate(values: Floats, bounds: Indices) -> Floats:
    """Overwrite an array with its cumulative sums within each run of rows, and return it."""
    running_sums(values if values.ndim > 1 else values[:, None], bounds)
    return values


def product_before(hazard: Floats, bounds: Indices) -> Floats:
    """The product-limit estimate just before each place."""
    factors = np.append(1, 1 - hazard[:-1])
    factors[bounds[bounds < len(hazard)]] = 1
    running_products(factors, bounds)
    return factors


def _table(
    places: Indices, size: int, weights: Floats | None, kinds: Indices | None, n: int
) -> Floats:
    return tally(places if kinds is None else places * n + kinds, weights, size * n).reshape(-1, n)
