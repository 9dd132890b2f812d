"""Working correlation structures and their moment estimates.

Each parameter is the mean product of standardised residuals over the pairs that share it, with a
pair weighted by the product of its rows' weights, as in geepack (Halekoh et al., 2006).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, choose, listing
from medmodels.formula import Visits
from medmodels.marginal import _correlation as kernels
from medmodels.marginal.panel import MAX_VISITS, Panel
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.ranking import rank_times

_EDGE = 1e-8  # how near to 1 an AR(1) correlation may come


@dataclass(frozen=True)
class Correlation:
    """An estimated structure. `matrix` builds it for the visits or positions in `labels`."""

    name: str
    alpha: Floats
    alpha_labels: list[str]
    entries: Floats | None = None  # the whole matrix, for structures that hold one
    step: float = 1.0  # the lag at which an AR(1) or MA(1) correlation is `alpha`
    is_definite: bool = True

    @property
    def per_unit(self) -> Floats:
        """The parameters as reported: AR(1)'s is for a lag of one unit of time."""
        if self.name != "ar1":
            return self.alpha
        return np.sign(self.alpha) * np.abs(self.alpha) ** (1 / self.step)

    def matrix(self, visits: Visits | None, largest: int) -> pd.DataFrame:
        labels = (
            pd.Index(visits.labels, name=visits.name) if visits else pd.RangeIndex(1, largest + 1)
        )
        if len(labels) > 5 * MAX_VISITS:
            raise DataError(
                f"The working correlation has {len(labels):,} rows. Read alpha instead."
            )
        entries = self.entries
        if self.name in ("ar1", "ma1"):
            assert visits
            assert visits.times is not None
            lags = np.abs(visits.times[:, None] - visits.times) / self.step
            with np.errstate(invalid="ignore"):  # a negative alpha has whole lags only
                whole = np.where(np.isclose(lags, np.rint(lags)), np.rint(lags), lags)
                entries = self.alpha**whole * ((whole == 1) if self.name == "ma1" else 1)
        elif entries is None:
            entries = np.full((len(labels), len(labels)), self.alpha.sum())
        values = entries.copy()
        np.fill_diagonal(values, 1)
        return pd.DataFrame(values, labels, labels)


class Structure:
    """Independence, and the interface of the others: estimate, then report."""

    name = "independence"
    needs_time = False
    by_pattern = False

    def __init__(self, panel: Panel) -> None:
        self.inverse = kernels.Inverse()

    def estimate(self, u: Floats, scale: float) -> None:
        """Set the inverse from weighted Pearson residuals `u`, whose variance is `scale`."""

    def result(self) -> Correlation:
        return Correlation(self.name, np.empty(0), [])


class Exchangeable(Structure):
    name = "exchangeable"
    inverse: kernels.ExchangeableInverse

    def __init__(self, panel: Panel) -> None:
        self.inverse = kernels.ExchangeableInverse()
        self.mean = panel.averager(lambda u: kernels.pair_total(u, panel.bounds))
        self.largest = panel.largest

    def estimate(self, u: Floats, scale: float) -> None:
        self.inverse.alpha = self.mean(u) / scale

    def result(self) -> Correlation:
        alpha = self.inverse.alpha
        is_definite = -1 / (self.largest - 1) < alpha < 1
        return Correlation(self.name, np.array([alpha]), ["alpha"], is_definite=is_definite)


def _neighbours(panel: Panel, name: str) -> tuple[Floats, float, Callable[[Floats], Any]]:
    """Gaps in steps, the step, and the mean over pairs of rows that are one step apart."""
    gaps, step = panel.gaps(name)
    adjacent = gaps[1:] == 1
    if 10 * (n := np.count_nonzero(adjacent)) < (total := np.count_nonzero(gaps)):
        assert panel.visits
        raise DataError(
            f"This estimate of corstr={name!r} pairs visits that are one step apart, but only {n} "
            f"of the {total} gaps in {panel.visits.name} equal the shortest, {step:g}. Use the "
            "planned visit as time."
        )
    return gaps, step, panel.averager(lambda u: (u[1:] * u[:-1]).sum(where=adjacent))


class MovingAverage(Structure):
    name = "ma1"
    needs_time = True
    inverse: kernels.TridiagonalInverse

    def __init__(self, panel: Panel) -> None:
        gaps, self.step, self.mean = _neighbours(panel, self.name)
        self.inverse = kernels.TridiagonalInverse(gaps)
        self.longest_run = np.diff(np.flatnonzero(np.append(gaps != 1, True))).max()

    def estimate(self, u: Floats, scale: float) -> None:
        self.inverse.alpha = self.mean(u) / scale

    def result(self) -> Correlation:
        alpha = self.inverse.alpha
        is_definite = 2 * abs(alpha) * np.cos(np.pi / (self.longest_run + 1)) < 1
        return Correlation(self.name, np.array([alpha]), ["alpha"], None, self.step, is_definite)


class Autoregressive(Structure):
    """Correlation alpha^lag, fitted by least squares to all pairs; or SAS's mean at lag one."""

    name = "ar1"
    needs_time = True
    inverse: kernels.MarkovInverse

    def __init__(self, panel: Panel) -> None:
        self.mean = None
        if panel.lost_df:
            self.gaps, self.unit, self.mean = _neighbours(panel, self.name)
        else:
            self.gaps, self.unit = panel.gaps(self.name)
        # A correlation can be negative only at whole lags. Off a grid, a typical gap is the unit.
        on_grid = self.gaps.max() <= MAX_VISITS and (self.gaps == np.rint(self.gaps)).all()
        self.lowest = -1.0 if on_grid else 0.0
        if not (on_grid or self.mean):
            typical = float(self.gaps.sum()) / np.count_nonzero(self.gaps)
            self.gaps, self.unit = self.gaps / typical, self.unit * typical
        self.weights = panel.weights
        self.inverse = kernels.MarkovInverse(self.gaps)
        self.inverse.rho = 0.5  # the correlation at one `unit` of time

    def estimate(self, u: Floats, scale: float) -> None:
        rho = max(self.mean(u) / scale, self.lowest) if self.mean else self._least_squares(u, scale)
        if not abs(rho) < 1 - _EDGE:
            raise DataError(
                "The AR(1) correlation is estimated at or beyond 1 in size, as when the response "
                "hardly changes within subjects. Use corstr='independence', which stays valid."
            )
        self.inverse.rho = rho

    def _least_squares(self, u: Floats, scale: float) -> float:
        """Newton's method from the last estimate, with bisection to keep it in a bracket."""
        low, high, rho = self.lowest, 1.0, self.inverse.rho or 1e-12
        while high - low > 1e-12:
            slope, bend = kernels.decay_derivatives(u, self.weights, self.gaps, scale, rho)
            low, high = (low, rho) if slope > 0 else (rho, high)
            step = -slope / bend if bend > 0 else np.inf
            if abs(step) < 1e-6 * min(1 - rho, rho - self.lowest):  # what remains is its square
                return rho + step
            rho = rho + step if low < rho + step < high else (low + high) / 2 or 1e-12
        return 0.0 if low == self.lowest == 0 else rho

    def result(self) -> Correlation:
        return Correlation(self.name, np.array([self.inverse.rho]), ["alpha"], step=self.unit)


class Tabulated(Structure):
    """A structure held as a matrix over the visits. `classes` numbers the upper triangle."""

    needs_time = by_pattern = True
    inverse: kernels.PatternInverse

    def __init__(self, panel: Panel) -> None:
        n = panel.table_size(self.name)
        self.panel = panel
        self.inverse = kernels.PatternInverse(panel.codes)
        self.upper = np.triu_indices(n, 1)
        self.classes, self.labels = self._classify(panel)
        self.alpha = np.empty(0)
        self.entries = np.eye(n)

        def total(u: Floats) -> Any:
            return np.bincount(
                self.classes, kernels.pair_table(u, panel.bounds, panel.codes, n)[self.upper]
            )

        self.mean = panel.averager(total)
        self.seen = total(panel.root_counts)

    def _classify(self, panel: Panel) -> tuple[Indices, Callable[[int], str]]:
        raise NotImplementedError

    def estimate(self, u: Floats, scale: float) -> None:
        self.alpha = self.mean(u) / scale
        self.entries[self.upper] = self.entries.T[self.upper] = self.alpha[self.classes]
        self.inverse.matrix = self.entries

    def result(self) -> Correlation:
        seen = np.flatnonzero(self.seen).tolist()
        labels = [self.labels(k) for k in seen]
        definite = self.inverse.is_definite(self.panel.bounds)
        return Correlation(self.name, self.alpha[seen], labels, self.entries, is_definite=definite)


class Unstructured(Tabulated):
    name = "unstructured"

    def _classify(self, panel: Panel) -> tuple[Indices, Callable[[int], str]]:
        assert panel.visits
        visits, (first, second) = panel.visits.labels, self.upper
        return np.arange(len(first)), lambda k: f"{visits[first[k]]}:{visits[second[k]]}"


class Toeplitz(Tabulated):
    name = "toeplitz"

    def _classify(self, panel: Panel) -> tuple[Indices, Callable[[int], str]]:
        times = panel.timed(self.name)
        classes, lags = rank_times(times[self.upper[1]] - times[self.upper[0]])
        return classes, lambda k: f"lag {lags[k]:g}"


class Fixed(Structure):
    name = "fixed"
    needs_time = by_pattern = True
    inverse: kernels.PatternInverse

    def __init__(self, panel: Panel, given: Any) -> None:
        assert panel.visits
        n, labels = panel.table_size(self.name), list(panel.visits.labels)
        if isinstance(given, pd.DataFrame) and not isinstance(given.index, pd.RangeIndex):
            if not set(labels) <= set(given.index) & set(given.columns):
                raise DataError(
                    f"The rows and columns of corstr must be labelled {listing(labels)}."
                )
            given = given.loc[labels, labels]
        try:
            matrix = np.array(given, dtype=np.float64, order="C")
        except (TypeError, ValueError):
            raise DataError(
                "corstr must be the name of a structure or a matrix of numbers."
            ) from None
        if matrix.shape != (n, n):
            raise DataError(
                f"corstr must be a name or a {n} by {n} matrix, with a row for each "
                f"{panel.visits.name} ({listing(labels)}), not of shape {matrix.shape}."
            )
        is_symmetric = np.allclose(matrix, matrix.T) and np.allclose(matrix.diagonal(), 1)
        if not (
            is_symmetric and np.isfinite(matrix).all() and np.linalg.eigvalsh(matrix)[0] > 1e-10
        ):
            raise DataError(
                "corstr must be symmetric and positive definite, with a diagonal of ones."
            )
        self.inverse = kernels.PatternInverse(panel.codes)
        self.inverse.matrix = self.entries = matrix

    def result(self) -> Correlation:
        return Correlation(self.name, np.empty(0), [], self.entries)


_STRUCTURES = {
    structure.name: structure
    for structure in (
        Structure,
        Exchangeable,
        Autoregressive,
        MovingAverage,
        Toeplitz,
        Unstructured,
    )
}


def structure_type(corstr: Any) -> type[Structure]:
    return _STRUCTURES[choose("corstr", corstr, _STRUCTURES)] if isinstance(corstr, str) else Fixed
