"""The rows behind curves without a model, laid out as steps for their errors."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from medmodels.numerics._rows import group_order
from medmodels.numerics.arrays import Floats, Indices
from medmodels.survival.estimates import Census
from medmodels.survival.influence import Events, Jackknife, Stays
from medmodels.survival.units import Units


class Stretch(NamedTuple):
    """Some curves end to end, each with a step for its origin and then one for each of its places.

    Subtract `shift` from a place plus its stratum to get its step.
    """

    curves: slice
    places: slice
    rows: Indices | slice
    shift: int
    origins: Indices
    n_steps: int


class Sample:
    """A census, with the units of its jackknife if it has one."""

    def __init__(self, census: Census, units: Units | None, origin: float) -> None:
        self.census, self.line, self.units, self.origin = census, census.timeline, units, origin

    def stretch(self, curve: int | None) -> Stretch:
        """One curve, or all of them."""
        first, end = (0, len(self.line.bounds) - 1) if curve is None else (curve, curve + 1)
        bounds = self.line.bounds[first : end + 1]
        starts, rows = bounds - bounds[0] + np.arange(len(bounds)), slice(None)
        whole = slice(first, end), slice(bounds[0], bounds[-1]), rows
        found = Stretch(*whole, bounds[0] + first - 1, starts[:-1], starts[-1])
        if curve is None or not self.units:
            return found
        order, limits = self._by_stratum
        return found._replace(rows=order[limits[first] : limits[end]])

    def steps(self, stretch: Stretch, places: Indices) -> Indices:
        return places + self.line.strata[places] - stretch.shift

    def stays(self, stretch: Stretch) -> Stays:
        census, rows = self.census, stretch.rows
        assert self.units
        units = self.units.of_rows[rows]
        weights = np.ones(len(units)) if census.weights is None else census.weights[rows]
        pools = np.zeros_like(units) if census.sources is None else census.sources[rows]
        sizes = weights if self.units.counts is None else weights / self.units.counts[units]
        first, last = (
            self.steps(stretch, ends[rows]) for ends in (self.line.first, self.line.last)
        )
        return Stays(units, first, last + 1, pools, sizes)

    def jackknife(self, stays: Stays, events: Events) -> Jackknife:
        assert self.units
        return Jackknife(stays, events, self.units.occurrences, np.empty((self.units.size, 0)))

    def at_places(self, by_step: Floats) -> Floats:
        """From the steps of all the curves."""
        return by_step.take(np.arange(1, len(self.line.times) + 1) + self.line.strata, axis=0)

    def all_leave(self, leaving: Floats, at_risk: Floats) -> Floats:
        """The share that leaves. Where rows also enter, sums of weights have lost digits."""
        share = leaving / at_risk
        if self.census.weights is not None and self.line.follow_up.start is not None:
            share[share > 1 - 1e-9] = 1
        return np.asarray(share)

    @cached_property
    def _by_stratum(self) -> tuple[Indices, Indices]:
        return group_order(self.line.strata[self.line.last], len(self.line.bounds) - 1)
