"""An infection curve on a grid of periods, and the cases and prevalence that follow from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from medmodels.errors import DataError
from medmodels.numerics.arrays import Floats, Indices

MAX_CELLS = 3_000  # of time, forecasts included
_TABLE = 8_192
_MARGIN = 6  # of the table, in log time, for a law that is shifted and stretched


class Counts(NamedTuple):
    """`reported` is the known share of each row's cases, and multiplies them."""

    y: Floats
    periods: Indices
    x: Floats
    reported: Floats


class Course(NamedTuple):
    """Draws by periods. `infected` and `living` are counted at each period's end."""

    infections: Floats
    infected: Floats
    living: Floats
    cases: Floats


@dataclass(frozen=True)
class Curve:
    """Periods of length `step` from the `origin`, each cut into `fine` cells.

    A cell's infections happen at its middle. A cubic B-spline starts every `stride` periods.
    """

    origin: float
    step: float
    n_periods: int
    fine: int
    stride: int
    law: Any
    median: float
    is_uncertain: bool
    mortality: float

    @property
    def n_sizes(self) -> int:
        return -(-self.n_periods // self.stride)

    @cached_property
    def shape(self) -> Floats:
        """The share of a spline's infections in each of its cells."""
        width = self.stride * self.fine
        away = np.abs((np.arange(4 * width) + 0.5) / width - 2)
        heights = (2 - away) ** 3 - 4 * np.maximum(1 - away, 0) ** 3
        return np.asarray(heights / heights.sum())

    @cached_property
    def tables(self) -> tuple[Floats, Floats, float, float, Floats, Floats]:
        """For the kernel: the lags' log ends and survival; the law's grid, values and slopes."""
        ends, alive = self._lags(self.n_periods)
        logs = np.log(ends / self.median)
        grid, width = np.linspace(logs[0] - _MARGIN, logs[-1] + _MARGIN, _TABLE, retstep=True)
        with np.errstate(over="ignore"):
            cdf = self.law.cdf(self.median * np.exp(grid))
        return logs, alive, grid[0], float(width), cdf, np.gradient(cdf)

    def times(self, periods: Indices) -> Floats | Indices:
        times = self.origin + self.step * periods
        is_whole = self.step.is_integer() and self.origin.is_integer()
        return times.astype(np.intp) if is_whole else times.round(10)

    def reporting(self, points: Floats) -> Floats:
        """The draws of the reporting coefficients."""
        return points[:, self.n_sizes + 2 : points.shape[1] - 2 * self.is_uncertain]

    def course(self, points: Floats, ahead: int = 0, held: float | None = None) -> Course:
        """What draws imply. A period `ahead` has `held` infections, or the last rate's median."""
        known, n = self.n_periods * self.fine, (self.n_periods + ahead) * self.fine
        if n > MAX_CELLS:
            raise DataError("That is too far ahead of the last count.")
        within = np.arange(known) - self.stride * self.fine * np.arange(self.n_sizes)[:, None]
        basis = np.append(self.shape, 0)[np.where(within < len(self.shape), within.clip(-1), -1)]
        rate = np.exp(points[:, : self.n_sizes]) @ basis
        # A draw's own last rate has so long a tail that a forecast would have no stable mean.
        later = np.median(rate[:, -1]) if held is None else held / self.fine
        rate = np.hstack([rate, np.full((len(rate), n - known), later)])

        ends, alive = self._lags(self.n_periods + ahead)
        shift, stretch = points[:, -2:].T[..., None] if self.is_uncertain else np.zeros((2, 1, 1))
        logs = (np.log(ends / self.median) - shift) / np.exp(stretch)
        cdf = self.law.cdf(self.median * np.exp(logs))
        delays = np.diff(cdf, prepend=0) * alive
        well = (1 - cdf) * np.exp(-self.mortality * ends)
        infections, cases = (
            values.reshape(len(points), -1, self.fine).sum(axis=2)
            for values in (rate, _convolve(rate, delays))
        )
        living = _convolve(rate, well)[:, self.fine - 1 :: self.fine]
        return Course(infections, infections.cumsum(axis=1), living, cases)

    def _lags(self, n_periods: int) -> tuple[Floats, Floats]:
        """From an infection to the end of each later cell, and the share alive at its middle."""
        middles = np.arange(n_periods * self.fine) * self.step / self.fine
        return middles + self.step / self.fine / 2, np.exp(-self.mortality * middles)


def _convolve(rate: Floats, weights: Floats) -> Floats:
    n = rate.shape[1]
    if len(weights) == 1:
        lags = np.arange(n) - np.arange(n)[:, None]
        return np.asarray(rate @ np.triu(weights[0, lags]))
    size = 1 << (2 * n - 1).bit_length()
    product = np.fft.rfft(rate, size) * np.fft.rfft(weights, size)
    return np.maximum(np.fft.irfft(product, size)[:, :n], 0)
