"""The local trend model of several series: fitting windows of them, and projecting from those."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from medmodels.numerics.arrays import Floats, Indices, Mask
from medmodels.results import Reference
from medmodels.statespace._trend import Trends
from medmodels.statespace.counts import count_quantiles
from medmodels.statespace.grid import Grid
from medmodels.statespace.moments import moment_variances

STATES = ("level", "slope", "curvature")
_FIXED = np.array([1.0, 0, 0, 0])  # the variances of a polynomial in noise


class Windows(NamedTuple):
    """The beginnings of some series, each of so many steps."""

    series: Indices
    lengths: Indices


class Targets(NamedTuple):
    """Times to predict, each from one of some windows, with its covariates and offset."""

    windows: Indices
    steps: Indices
    x: Floats
    offset: Floats


class Smoothed(NamedTuple):
    """The states of windows, window i from the row ``firsts[i]`` at its step 0.

    A row has the three states, their variances, and the level's loadings on independent errors. The
    coefficients have `loadings` on the same errors. The data would scale each window's variances by
    its one of `factors`.
    """

    firsts: Indices
    states: Floats
    residuals: Floats
    llf: Floats
    factors: Floats
    coef: Floats
    loadings: Floats


class Projection(NamedTuple):
    """The mean on the link's scale, its variance, and that of the noise about it."""

    mean: Floats
    variance: Floats
    noise: Floats


@dataclass(frozen=True)
class Model:
    """The arrays are by place on the grid. Each series' `centres` have been taken from `x`, and its
    one of `levels` added to `offset`, which costs the filter fewer digits.
    """

    grid: Grid
    order: int
    is_poisson: bool
    method: str
    y: Floats
    x: Floats
    offset: Floats
    centres: Floats
    levels: Floats

    @property
    def whole(self) -> Windows:
        return Windows(np.arange(len(self.levels)), self.grid.lengths)

    def fit(self, windows: Windows) -> tuple[Floats, Mask]:
        """The four variances of each window, and whether they converged."""
        starts = self.grid.bounds[windows.series]
        if self.method == "moments":
            values = self.y - self.offset
            variances = moment_variances(values, self.grid, self.order, starts, windows.lengths)
            return variances, np.ones(len(starts), dtype=bool)
        return self._kernel(windows.lengths).fit(starts, starts + windows.lengths)

    def smooth(
        self, windows: Windows, variances: Floats, spans: Indices, last_only: bool = False
    ) -> Smoothed:
        """The states of each window up to its one of `spans`, which may reach past its data."""
        starts = self.grid.bounds[windows.series]
        is_exact = (variances == 0).all(axis=1, keepdims=True) & (not self.is_poisson)
        variances = np.where(is_exact, _FIXED, variances)
        states, residuals, llf, factors, coef, loadings = self._kernel(spans).smooth(
            starts, starts + windows.lengths, starts + spans, variances, last_only
        )
        firsts = np.arange(len(spans)) + 1 - spans if last_only else spans.cumsum() - spans
        loadings = loadings.reshape(*coef.shape, states.shape[1] - 6)
        return Smoothed(firsts, states, residuals, llf, factors, coef, loadings)

    def project(
        self, windows: Windows, variances: Floats, targets: Targets, rescale: bool = False
    ) -> Projection:
        """With `rescale`, only the ratios of the variances count, and the data give their size."""
        spans = windows.lengths.copy()
        np.maximum.at(spans, targets.windows, targets.steps + 1)
        last_only = bool((targets.steps + 1 == spans[targets.windows]).all())
        smoothed = self.smooth(windows, variances, spans, last_only)
        mean, variance = self.signal(windows, smoothed, targets)
        is_exact = (variances == 0).all(axis=1) & (not self.is_poisson)
        factors = np.where(is_exact | rescale, smoothed.factors, 1)[targets.windows]
        return Projection(mean, variance * factors, variances[targets.windows, 0] * factors)

    def project_baseline(self, windows: Windows, targets: Targets) -> Projection:
        """A fixed polynomial by least squares, plus an AR(1) of its residuals by Yule and Walker.

        The targets lie past their windows, which end in an observed time.
        """
        starts, lengths, at = self.grid.bounds[windows.series], windows.lengths, targets.windows
        rho, last = self._kernel(lengths).autoregress(starts, starts + lengths)
        trend = self.project(windows, np.tile(_FIXED, (len(starts), 1)), targets, rescale=True)
        kept = rho[at] ** (targets.steps + 1 - lengths[at])
        return Projection(trend.mean + kept * last[at], trend.variance, trend.noise * (1 - kept**2))

    def targets(self, windows: Windows, which: Indices, steps: Indices) -> Targets:
        """Times that lie on the grid, with the covariates and the offset that they have there."""
        series = windows.series[which]
        places = self.grid.bounds[series] + steps
        x, offset = self.x[places] + self.centres[series], self.offset[places] - self.levels[series]
        return Targets(which, steps, x, offset)

    def signal(
        self, windows: Windows, smoothed: Smoothed, targets: Targets
    ) -> tuple[Floats, Floats]:
        """The level plus the covariates' part and the offset, and its variance."""
        at, series = targets.windows, windows.series[targets.windows]
        states = smoothed.states[smoothed.firsts[at] + targets.steps]
        mean, variance = states[:, 0] + targets.offset + self.levels[series], states[:, 3]
        if self.x.shape[1]:
            x = targets.x - self.centres[series]
            loadings = np.einsum("ij,ijk->ik", x, smoothed.loadings[at])
            mean += np.vecdot(x, smoothed.coef[at])
            variance = np.abs(variance + np.vecdot(loadings, loadings + 2 * states[:, 6:]))
        return mean, variance

    def describe(self, found: Projection, alpha: float) -> Floats:
        """For a new observation, columns of its mean, standard deviation and limits."""
        critical, variance = Reference().critical(alpha), found.variance + found.noise
        if not self.is_poisson:
            se = np.sqrt(variance)
            return np.column_stack(
                [found.mean, se, found.mean - critical * se, found.mean + critical * se]
            )
        # The trend enters by its estimate. Averaging over its error would let a far tail decide.
        mean = np.exp(np.minimum(found.mean + found.noise / 2, 300))
        se = np.sqrt(mean + mean**2 * (np.expm1(found.noise) + found.variance))
        levels = alpha / 2, 1 - alpha / 2
        limits = (count_quantiles(found.mean, np.sqrt(variance), level) for level in levels)
        return np.column_stack([mean, se, *limits])

    def simulate(
        self, variances: Floats, smoothed: Smoothed, n: int, rng: np.random.Generator
    ) -> Floats:
        """Columns of outcomes for the frame's rows, from each series' smoothed first state."""
        grid, owners = self.grid, self.grid.owners
        starts = grid.bounds[owners]
        steps, first = np.arange(len(owners)) - starts, smoothed.states[starts]

        def accumulated(values: Floats) -> Floats:
            """Over the earlier times of the series."""
            before = values.cumsum(axis=0) - values
            return np.asarray(before - before[starts])

        noise, level, slope, curvature = rng.standard_normal((4, len(owners), n))
        curvature = accumulated(curvature)
        paths = (
            noise,
            accumulated(level),
            accumulated(accumulated(slope)),
            accumulated(curvature + 2 * accumulated(curvature)),
        )
        mean = first[:, 0] + first[:, 1] * steps + first[:, 2] * steps**2 + self.offset
        eta = (mean + np.vecdot(self.x, smoothed.coef[owners]))[:, None]
        eta = eta + sum(np.sqrt(variances[owners, j, None]) * path for j, path in enumerate(paths))
        if not self.is_poisson:
            return np.asarray(eta[grid.places])
        return np.asarray(rng.poisson(np.exp(eta[grid.places].clip(max=40))), dtype=np.float64)

    def _kernel(self, spans: Indices) -> Trends:
        return Trends(
            self.y, self.x, self.offset, self.order, self.is_poisson, int(spans.max(initial=1))
        )
