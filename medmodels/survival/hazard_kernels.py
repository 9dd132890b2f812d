"""A hazard as a kernel smooth of Nelson and Aalen's jumps, and the choice of its bandwidth."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import digamma

from medmodels.errors import DataError
from medmodels.numerics.arrays import Floats
from medmodels.survival._smoothing import kernel_sums
from medmodels.survival.rounding import is_rounded, periods

_FINE, _COARSE, _CANDIDATES = 1024, 51, 25
_PARTS = 8


class Experience(NamedTuple):
    """A group's rising `times`, its `deaths` at each, and those `at_risk` since the one before."""

    times: Floats
    deaths: Floats
    at_risk: Floats

    @property
    def event_times(self) -> Floats:
        return self.times[self.deaths > 0]

    def off_the_grid(self) -> Experience:
        """Where most events are tied, they are spread over the period that they close, as in a
        life table; or over the one that they open, if there are some at the very start.
        """
        times, deaths, at_risk = self
        if not is_rounded(deaths):
            return self
        if deaths[0]:
            gap = np.median(np.diff(self.event_times))
            times, deaths, at_risk = np.insert([times + gap, deaths, at_risk], 0, 0, axis=1)
            times[0] = self.times[0]
        censored, ends = at_risk - deaths - np.append(at_risk[1:], 0), times[deaths > 0]
        lengths = periods(times, deaths, censored, times[0])
        # Those who left between visits could not have been found to have an event.
        is_inside = np.append(ends - lengths * (1 - 1e-9), np.inf)[ends.searchsorted(times)] < times
        times, deaths, at_risk = np.array([times, deaths, at_risk])[:, ~is_inside | (deaths > 0)]
        places = np.flatnonzero(deaths)
        places, done = places.repeat(_PARTS), np.tile(np.arange(_PARTS) / _PARTS, len(places))
        own = deaths[places]
        moments = times[places] - lengths.repeat(_PARTS) * (1 - done - 0.5 / _PARTS)
        moved = [moments, own / _PARTS, at_risk[places] - own * done]
        parts = np.insert([times, 0 * deaths, at_risk - deaths], places, moved, axis=1)
        return Experience(*parts[:, : np.flatnonzero(parts[2])[-1] + 1])

    def quantiles(self, shares: Floats) -> Floats:
        """Of the events' times."""
        deaths = self.deaths[self.deaths > 0]
        return np.asarray(
            np.interp(shares * deaths.sum(), deaths.cumsum() - deaths / 2, self.event_times)
        )


@dataclass(frozen=True)
class KernelHazard:
    """Its bandwidth is linear between the `points`, where it has the `widths`; or else the distance
    to so many `neighbours` among the events. The `edges` are where it is corrected.
    """

    times: Floats
    deaths: Floats
    jumps: Floats
    edges: tuple[float, float]
    points: Floats
    widths: Floats
    neighbours: int = 0

    @classmethod
    def of(
        cls, data: Experience, span: tuple[float, float], boundary: str, rule: float | str, k: int
    ) -> KernelHazard:
        """Tied events leave one by one, so that the order of the rows does not matter."""
        _check_span(data, span, boundary, rule)
        deaths, at_risk = data.deaths[data.deaths > 0], data.at_risk[data.deaths > 0]
        jumps, tied = 1 / at_risk, deaths != 1
        jumps[tied] = digamma(at_risk[tied] + 1) - digamma(at_risk[tied] - deaths[tied] + 1)
        edges = (
            -np.inf if boundary == "none" else span[0],
            span[1] if boundary == "both" else np.inf,
        )
        points = np.linspace(*span, _COARSE)
        widths = np.full(_COARSE, 1.0 if isinstance(rule, str) else rule)
        smooth = cls(data.event_times, deaths, jumps, edges, points, widths, k)
        return smooth._tuned(data, rule) if isinstance(rule, str) and not k else smooth

    def __call__(self, at: Floats) -> tuple[Floats, Floats]:
        """The hazard and its standard error. A boundary kernel can go below zero, and is cut."""
        sums = kernel_sums(
            self.times, self.jumps, self.jumps**2 / self.deaths, at, self.widths_at(at), *self.edges
        )
        return sums[0].clip(0), np.sqrt(sums[1])

    @property
    def details(self) -> dict[str, float]:
        middle = {"bandwidth": float(np.median(self.widths_at(self.points)))}
        return middle | ({"neighbors": self.neighbours} if self.neighbours else {})

    @property
    def widest(self) -> float:
        """A window may reach only one of the edges."""
        return (self.edges[1] - self.edges[0]) / 2

    def widths_at(self, at: Floats) -> Floats:
        if not self.neighbours:
            return np.asarray(np.interp(at, self.points, self.widths))
        # The nearest events are a run. The best one begins where the runs' middles pass the point.
        times, counts = self.times, self.deaths.cumsum()
        lasts = counts.searchsorted(counts - self.deaths + min(self.neighbours, counts[-1]))
        lows, highs = times[lasts < len(times)], times[lasts[lasts < len(times)]]
        runs = ((lows + highs).searchsorted(2 * at) + np.array([[-1], [0]])).clip(0, len(lows) - 1)
        widths = np.maximum(at - lows[runs], highs[runs] - at).min(axis=0)
        return np.asarray(widths.clip(np.diff(times).min(), self.widest))

    def _tuned(self, data: Experience, rule: str) -> KernelHazard:
        """By the squared error that a pilot estimate implies (Mueller and Wang, 1994)."""
        points, low, high = self.points, self.points[0], self.points[-1]
        first = (high - low) / (8 * self.deaths.sum() ** 0.2)
        if first > (np.median(self.times[(self.times >= low) & (self.times <= high)]) - low) / 2:
            raise DataError(
                "The times are too skewed for a rule to choose the bandwidth. Use "
                "method='penalized', or narrower limits."
            )
        first = min(max(first, 2 * np.median(np.diff(self.times))), (high - low) / 4)
        pilot = replace(self, widths=np.full(_COARSE, first))
        step = (high - low) / _FINE
        fine = low + step * (np.arange(_FINE) + 0.5)
        masses, truth = step * pilot(fine)[0], pilot(points)[0]
        at_risk = data.at_risk[data.times.searchsorted(fine).clip(max=len(data.times) - 1)].clip(1)

        def errors(smooth: KernelHazard) -> Floats:
            sums = kernel_sums(
                fine, masses, masses / at_risk, points, smooth.widths_at(points), low, high
            )
            return np.asarray((sums[0] - truth) ** 2 + sums[1])

        bounded = replace(self, edges=(low, high))
        if rule == "knn":
            total = self.deaths.sum()
            counts = np.unique(
                np.geomspace(total**0.5, total / 2, _CANDIDATES).astype(int)
            ).tolist()
            best = min(counts, key=lambda k: errors(replace(bounded, neighbours=k)).sum())
            return replace(self, neighbours=best)
        widths = np.geomspace(first, bounded.widest, _CANDIDATES)
        table = np.array([errors(replace(self, widths=np.full(_COARSE, w))) for w in widths])
        if rule == "global":
            return replace(self, widths=np.full(_COARSE, widths[table.sum(axis=1).argmin()]))
        # Each point's own best is noisy, so its neighbours share in the choice.
        near = (1 - ((points[:, None] - points) / (5 * first)) ** 2).clip(0)
        chosen = np.log(widths[(table @ near).argmin(axis=0)])
        return replace(self, widths=np.exp(near @ chosen / near.sum(axis=1)))


def _check_span(
    data: Experience, span: tuple[float, float], boundary: str, rule: float | str
) -> None:
    (low, high), times = span, data.times
    if not isinstance(rule, str) and boundary == "both" and 2 * rule > high - low:
        raise DataError(f"bandwidth may be {(high - low) / 2:g} at most, half of the limits.")
    if (empty := (data.at_risk[1:] == 0) & (times[1:] > low) & (times[:-1] < high)).any():
        raise DataError(
            f"No one is at risk just after {times[empty.argmax()]:g}, which a kernel would take "
            "for a hazard of zero. Give limits that leave that out."
        )
    if not data.deaths[(times >= low) & (times <= high)].any():
        raise DataError("There are no events within the limits.")
