"""The estimators of Kaplan and Meier, and of Nelson and Aalen."""

from functools import cached_property

import numpy as np
from scipy.special import digamma, zeta

from medmodels.numerics.arrays import Floats
from medmodels.survival._cumulate import running_products
from medmodels.survival.estimates import Census, Estimates
from medmodels.survival.influence import Errors, Events, Flows, Noise
from medmodels.survival.samples import Sample
from medmodels.survival.timeline import accumulate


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
        return np.sqrt(self.sample.at_places(self._errors(None, is_product).variances()))

    def _errors(self, curve: int | None, is_product: bool) -> Errors:
        """Those of minus the log of the product, or else of the cumulative hazard."""
        sample, stretch = self.sample, self.sample.stretch(curve)
        has_event = self.events[stretch.places] > 0
        places = stretch.places.start + has_event.nonzero()[0]
        steps, shares = sample.steps(stretch, places), self.shares[places]
        flows = Flows.none(stretch.n_steps)
        if curve is None:
            flows = flows.restarting(stretch.origins, 1)
        loads, variances = np.ones(len(steps)), self._jumps[1][places]
        if is_product:
            loads = np.divide(1, 1 - shares, out=0 * loads, where=shares < 1)
            variances = shares / self.at_risk[places]
        if not sample.units:
            noise = Noise(np.sqrt(variances * (1 - is_product * shares)), places, len(self.times))
            return Errors(flows, steps, loads[:, None], np.empty((len(steps), 0)), noise)
        stays, died = sample.stays(stretch), self.census.events[stretch.rows].nonzero()[0]
        shocks = has_event.cumsum()[sample.line.last[stretch.rows][died] - stretch.places.start] - 1
        events = Events(stays.units[died], shocks, stays.sizes[died] * (variances / shares)[shocks])
        source = sample.jackknife(stays, events)
        return Errors(flows, steps, loads[:, None], -variances[:, None], source)
