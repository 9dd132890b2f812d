"""The curves that a proportional hazards fit predicts."""

from functools import cached_property

import numpy as np

from medmodels.errors import DataError
from medmodels.numerics.arrays import Floats, Indices, spans
from medmodels.survival.estimates import Census, Estimates, Quantity
from medmodels.survival.influence import Errors, Flows
from medmodels.survival.jumps import Jumps, doubts
from medmodels.survival.prediction import exp
from medmodels.survival.profiles import Profiles
from medmodels.survival.timeline import Timeline, accumulate

_MAX_POINTS = 30_000_000


class ModelCurves(Estimates):
    """The points with an event time are `jumping`. Each is in one of `pieces`, at one of `ks`."""

    def __init__(
        self,
        quantity: Quantity,
        profiles: Profiles,
        jumps: Jumps,
        line: Timeline,
        census: Census | None,
    ) -> None:
        if (size := (profiles.end - profiles.first).sum()) > _MAX_POINTS:
            raise DataError(
                f"These curves would have {size:,} points. Ask for fewer, or use predict(times=)."
            )
        self.quantity, self.census, self.jumps, self.profiles = quantity, census, jumps, profiles
        limits, places = spans(profiles.first, profiles.end)
        self.bounds, self.times = limits[profiles.bounds], line.times[places]
        self.origins, sets = profiles.origins, jumps.cohort.sets
        ks = np.full(len(line.times), -1)
        ks[line.places_of(sets)] = np.arange(len(sets.times))
        self.jumping = np.flatnonzero(ks[places] >= 0)
        self.ks, self.jump_bounds = ks[places[self.jumping]], self.jumping.searchsorted(self.bounds)
        self.pieces = np.repeat(
            np.arange(len(limits) - 1), np.diff(self.jumping.searchsorted(limits))
        )

        self.x, self.timed = profiles.x.copy(), np.empty((len(self.ks), 0))
        self.columns = []
        if clock := jumps.cohort.clock:
            self.columns = clock.columns
            self.timed = clock.values(self.x[:, self.columns][self.pieces], sets.times[self.ks])
            self.x[:, self.columns] = 0
        logs = self._gaps(jumps.estimate.working) + jumps.levels[self.ks]
        self.sizes = exp(logs + profiles.offset[self.pieces])
        self.cumhaz = self._hold(accumulate(self.sizes.copy(), self.jump_bounds))
        self.values = self.cumhaz
        if quantity != "mean":
            self.values = (
                np.exp(-self.cumhaz) if quantity == "survival" else -np.expm1(-self.cumhaz)
            )

    @property
    def ends(self) -> Floats:
        return super().ends if self.profiles.ends is None else self.profiles.ends

    @cached_property
    def se(self) -> Floats:
        return self._cumhaz_se * (1 if self.quantity == "mean" else np.exp(-self.cumhaz))

    @property
    def others(self) -> dict[str, Floats]:
        return (
            {} if self.quantity == "mean" else {"cumhaz": self.cumhaz, "cumhaz_se": self._cumhaz_se}
        )

    def errors(self, curve: int) -> Errors:
        span, own = self.span(curve), slice(*self.jump_bounds[curve : curve + 2])
        steps, flows = self.jumping[own] + 1 - span.start, Flows.none(span.stop - span.start + 1)
        gaps = self._gaps(np.eye(len(self.jumps.root)), own)
        return self.jumps.errors(
            flows, self.times[span], steps, self.ks[own], gaps, self.sizes[own, None]
        )

    def slopes(self, curve: int) -> Floats | float:
        values = self.from_origin(curve)[1]
        return {"survival": -values, "incidence": 1 - values}.get(self.quantity, 1.0)

    @cached_property
    def _cumhaz_se(self) -> Floats:
        if self.jumps.units:
            variances = [self.errors(i).variances()[1:] for i in range(self.n_curves)]
            return np.asarray(np.sqrt(np.concatenate(variances)))
        # All the curves at once. Without flows, the recursion of `errors` is two running sums.
        own = self.sizes**2 * self.jumps.means.variances[self.ks]
        if self.jumps.unknown.size:
            own *= doubts(self._gaps(self.jumps.unknown))
        total = accumulate(own, self.jump_bounds)
        for direction in self.jumps.root:
            total += accumulate(self.sizes * self._gaps(direction), self.jump_bounds) ** 2
        return self._hold(np.sqrt(total))

    def _gaps(self, directions: Floats, own: slice = slice(None)) -> Floats:
        """Those of `Jumps`, times a vector or a matrix."""
        coef = self.jumps.estimate.transform @ directions
        gaps = (self.x @ coef)[self.pieces[own]] - (self.jumps.anchors @ directions)[self.ks[own]]
        return np.asarray(gaps + self.timed[own] @ coef[self.columns] if self.columns else gaps)

    def _hold(self, values: Floats) -> Floats:
        """From the points that jump to all."""
        return np.append(values, 0)[self._latest, None]

    @cached_property
    def _latest(self) -> Indices:
        latest = np.full(len(self.times), -1)
        latest[self.jumping] = np.arange(len(self.jumping))
        latest = np.maximum.accumulate(latest)
        return np.where(latest < self.jump_bounds[:-1].repeat(np.diff(self.bounds)), -1, latest)
