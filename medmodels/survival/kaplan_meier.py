"""The estimators of Kaplan and Meier, and of Nelson and Aalen."""

from __future__ import annotations

from functools import cached_property, partial

import numpy as np
from scipy.special import digamma, zeta

from medmodels.numerics._rows import group_order
from medmodels.numerics.arrays import Floats, Indices
from medmodels.survival._cumulate import running_products
from medmodels.survival.estimates import Census, Estimates
from medmodels.survival.influence import Errors, Events, Flows, Jackknife, Noise, Stays
from medmodels.survival.timeline import accumulate
from medmodels.survival.units import Units


class Sample:
    """A census, with the units of its jackknife if it has one."""

    def __init__(self, census: Census, units: Units | None, origin: float) -> None:
        self.census, self.units, self.origin = census, units, origin

    def rows(self, stratum: int) -> Indices:
        order, bounds = self._by_stratum
        return order[bounds[stratum] : bounds[stratum + 1]]

    def stays(self, rows: Indices, shift: int) -> Stays:
        """Those of some rows, whose places are steps once `shift` is added."""
        census, line = self.census, self.census.timeline
        assert self.units
        units = self.units.of_rows[rows]
        weights = np.ones(len(rows)) if census.weights is None else census.weights[rows]
        pools = np.zeros_like(rows) if census.sources is None else census.sources[rows]
        sizes = weights if self.units.counts is None else weights / self.units.counts[units]
        return Stays(units, line.first[rows] + shift, line.last[rows] + shift + 1, pools, sizes)

    def jackknife(self, stays: Stays, events: Events) -> Jackknife:
        assert self.units
        return Jackknife(stays, events, self.units.occurrences, np.empty((self.units.size, 0)))

    def all_leave(self, leaving: Floats, at_risk: Floats) -> Floats:
        """The share that leaves. Where rows also enter, sums of weights have lost digits."""
        share = leaving / at_risk
        if self.census.weights is not None and self.census.timeline.follow_up.start is not None:
            share[share > 1 - 1e-9] = 1
        return np.asarray(share)

    @cached_property
    def _by_stratum(self) -> tuple[Indices, Indices]:
        line = self.census.timeline
        return group_order(line.strata[line.last], len(line.bounds) - 1)


class KaplanMeier(Estimates):
    """`deaths` count each time's events, for Fleming and Harrington's rule for ties."""

    census: Census

    def __init__(
        self, sample: Sample, is_product: bool, deaths: Floats | None, conf_lower: str
    ) -> None:
        self.sample, self.is_product, self.deaths = sample, is_product, deaths
        self.census, self.conf_lower = sample.census, conf_lower
        self.bounds, self.times = self.census.timeline.bounds, self.census.timeline.times
        self.origins = np.full(self.n_curves, sample.origin)
        self.at_risk, self.events = self.census.at_risk[:, 0], self.census.arrivals[:, 0]
        self.shares = sample.all_leave(self.events, self.at_risk)
        if is_product:
            running_products(values := 1 - self.shares, self.bounds)
        else:
            values = np.exp(-self._cumhaz)
        self.values = values[:, None]

    @cached_property
    def se(self) -> Floats:
        if not self.is_product:
            return self.values * self._cumhaz_se
        if self.sample.units:
            return self.values * self._jackknife_se(True)
        with np.errstate(divide="ignore", invalid="ignore"):  # Greenwood's is undefined at zero
            sums = accumulate(self.shares / (self.at_risk - self.events), self.bounds)
            return np.asarray(self.values * np.sqrt(sums, out=sums)[:, None])

    @property
    def lower_se(self) -> Floats:
        values, at_risk = self.values, self.at_risk[:, None]
        if self.conf_lower == "peto":
            return np.where(values > 0, values * np.sqrt((1 - values) / at_risk), np.nan)
        if self.conf_lower == "modified":
            latest = np.maximum.accumulate(np.arange(len(values)) * (self.events > 0))
            return np.asarray(self.se * np.sqrt(at_risk[latest] / at_risk))
        return self.se

    @property
    def others(self) -> dict[str, Floats]:
        return {"cumhaz": self._cumhaz[:, None], "cumhaz_se": self._cumhaz_se}

    def errors(self, curve: int) -> Errors:
        return self._errors(curve, self.is_product)

    def slopes(self, curve: int) -> Floats:
        return -self.from_origin(curve)[1]

    @cached_property
    def _jumps(self) -> tuple[Floats, Floats]:
        """The hazard's, and their variances."""
        if self.deaths is None:
            return self.shares, self.shares / self.at_risk
        jumps, variances, places = *np.zeros((2, len(self.times))), np.flatnonzero(self.deaths)
        deaths = self.deaths[places]
        top = deaths / self.shares[places] + 1  # the sums run over a harmonic series
        jumps[places] = digamma(top) - digamma(top - deaths)
        variances[places] = (zeta(2, top - deaths) - zeta(2, top)) * deaths / self.events[places]
        return jumps, variances

    @cached_property
    def _cumhaz(self) -> Floats:
        return accumulate(self._jumps[0].copy(), self.bounds)

    @cached_property
    def _cumhaz_se(self) -> Floats:
        if self.sample.units:
            return self._jackknife_se(False)
        return np.sqrt(accumulate(self._jumps[1].copy(), self.bounds))[:, None]

    def _jackknife_se(self, is_product: bool) -> Floats:
        return self.stepwise_se(partial(self._errors, is_product=is_product))

    def _errors(self, curve: int, is_product: bool) -> Errors:
        """Those of minus the log of the product, or else of the cumulative hazard."""
        span, sample = self.span(curve), self.sample
        steps = 1 + np.flatnonzero(self.events[span])
        places, flows = steps + span.start - 1, Flows.none(span.stop - span.start + 1)
        at_risk, shares = self.at_risk[places], self.shares[places]
        loads, variances = np.ones(len(steps)), self._jumps[1][places]
        if is_product:
            loads, variances = (shares < 1) / np.where(shares < 1, 1 - shares, 1), shares / at_risk
        if not sample.units:
            sds = np.sqrt(variances * (1 - is_product * shares))
            noise = Noise(sds, places, len(self.times))
            return Errors(flows, steps, loads[:, None], np.empty((len(steps), 0)), noise)
        rows = sample.rows(curve)
        stays, died = sample.stays(rows, 1 - span.start), self.census.events[rows] > 0
        shocks = (np.cumsum(self.events[span] > 0) - 1)[stays.end[died] - 2]
        events = Events(stays.units[died], shocks, stays.sizes[died] * (variances / shares)[shocks])
        source = sample.jackknife(stays, events)
        return Errors(flows, steps, loads[:, None], -variances[:, None], source)
