"""A local linear smoother in time, and its bandwidth by cross-validation."""

from dataclasses import dataclass

import numpy as np

from medmodels.marginal._windows import window_sums
from medmodels.numerics._rows import group_order, group_sums
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.threads import run_chunks

_WIDTHS = np.geomspace(0.01, 2, 24)  # as shares of the range of times


@dataclass(frozen=True)
class Smoother:
    """Each row has its one of the distinct `times`, and its weight."""

    times: Floats
    codes: Indices
    weights: Floats

    @property
    def is_large(self) -> bool:
        """Enough for threads to pay."""
        return len(self.codes) > 10_000

    def smooth(self, values: Floats, width: float) -> Floats:
        """Each column of `values`, at each distinct time."""
        sums = self._sums(self._totals(self._weighted(values)), width)
        return _intercepts(sums, sums[0, :, :1])

    def kernel(self, k: int, width: float) -> Floats:
        """The weight of each row in the smooth at one of the times."""
        u = (self.times[self.codes] - self.times[k]) / width
        near = self.weights * (1 - u**2).clip(0)
        s0, s1, s2 = near.sum(), near @ u, near @ u**2
        if (spread := s0 * s2 - s1**2) <= 1e-10 * s0**2:
            return np.asarray(near / s0)
        return np.asarray(near * (s2 - s1 * u) / spread)

    def df(self, width: float) -> float:
        """The trace of the smoother."""
        sums = self._sums(self._totals(self.weights[:, None]), width)
        units = np.concatenate(
            [sums, np.eye(3, 1)[:, None].repeat(len(self.times), axis=1)], axis=2
        )
        return float(self.weights @ _intercepts(units, sums[0])[self.codes, 0])

    def best_width(self, values: Floats, subjects: Indices, copies: Floats) -> float:
        """That which best predicts each subject from the others (Rice and Silverman, 1991)."""
        order = group_order(self.codes, len(self.times))[0]
        within, bounds = group_order(subjects[order], int(subjects.max()) + 1)
        order = order[within]
        values = values - np.average(values, weights=self.weights)  # an empty window predicts 0
        weighted, codes = self._weighted(values[:, None]), self.codes[order]
        own = self.times[codes], weighted[order] / copies[order, None], bounds

        widths, losses = _WIDTHS * np.ptp(self.times), np.empty(len(_WIDTHS))
        totals, weights, values = self._totals(weighted), self.weights[order], values[order]

        def try_width(k: int) -> None:
            sums = self._sums(totals, widths[k]).take(codes, axis=1)
            fits = _intercepts(sums - window_sums(*own, widths[k]), sums[0, :, :1])
            losses[k] = weights @ (values - fits[:, 0]) ** 2

        run_chunks(try_width, len(widths), threaded=self.is_large)
        return float(widths[losses <= losses.min() * (1 + 1e-9)][-1])

    def _weighted(self, values: Floats) -> Floats:
        return np.column_stack([self.weights, values * self.weights[:, None]]).copy(order="C")

    def _totals(self, weighted: Floats) -> Floats:
        return group_sums(weighted, self.codes, len(self.times))

    def _sums(self, totals: Floats, width: float) -> Floats:
        return window_sums(self.times, totals, np.array([0, len(totals)]), width)


def _intercepts(sums: Floats, sizes: Floats) -> Floats:
    """Those of the weighted lines; the mean of a window with one time; 0 in an empty one."""
    (s0, s1, s2), (t0, t1, _) = sums[:, :, :1], sums[:, :, 1:]
    spread = s0 * s2 - s1**2
    is_filled = s0 > 1e-9 * sizes
    means = np.divide(t0, s0, out=np.zeros_like(t0), where=is_filled)
    is_line = is_filled & (spread > 1e-10 * s0 * sizes)
    return np.asarray(np.divide(s2 * t0 - s1 * t1, spread, out=means, where=is_line))
