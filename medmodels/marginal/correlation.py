"""Working correlation structures and their moment estimates.

Each parameter is the mean product of standardised residuals over the pairs that share it, with a
pair weighted by the product of its rows' weights, as in geepack (Halekoh et al., 2006).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, FormulaError, choose, listing
from medmodels.formula import Frame, Groups, Visits, read_visits
from medmodels.marginal import _correlation as kernels
from medmodels.marginal.panel import MAX_VISITS, Panel, whole_lags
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
    owners: Indices | None = None  # for each pair of visits in `entries`, its parameter or -1
    errors: Floats | None = None
    conditional_errors: Floats | None = None  # as if the coefficients and the scale were known

    def at(self, alpha: Floats, errors: Floats) -> Correlation:
        entries = None if self.owners is None else np.append(alpha, np.nan)[self.owners]
        return replace(self, alpha=alpha, errors=errors, entries=entries)

    @property
    def per_unit(self) -> Floats:
        """The parameters as reported: AR(1)'s is for a lag of one unit of time."""
        if self.name != "ar1":
            return self.alpha
        return np.sign(self.alpha) * np.abs(self.alpha) ** (1 / self.step)

    @property
    def errors_per_unit(self) -> Floats | None:
        if self.name != "ar1" or self.errors is None or not self.alpha.all():
            return self.errors
        return np.asarray(self.errors * np.abs(self.per_unit / self.alpha) / self.step)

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
                whole = whole_lags(lags)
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


class OneParameter(Structure):
    inverse: Any

    def set(self, alpha: float) -> None:
        self.inverse.alpha = alpha


class Exchangeable(OneParameter):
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


def _is_common(gaps: Floats) -> bool:
    """Whether the shortest gap is a step of the schedule."""
    return bool(10 * np.count_nonzero(gaps == 1) >= np.count_nonzero(gaps))


def _neighbours(panel: Panel, name: str) -> tuple[Floats, float, Callable[[Floats], Any]]:
    """Gaps in steps, the step, and the mean over pairs of rows that are one step apart."""
    gaps, step = panel.gaps(name)
    adjacent = gaps[1:] == 1
    if not _is_common(gaps):
        assert panel.visits
        n, total = np.count_nonzero(adjacent), np.count_nonzero(gaps)
        raise DataError(
            f"This estimate of corstr={name!r} pairs visits that are one step apart, but only {n} "
            f"of the {total} gaps in {panel.visits.name} equal the shortest, {step:g}. Use the "
            "planned visit as time."
        )
    return gaps, step, panel.averager(lambda u: (u[1:] * u[:-1]).sum(where=adjacent))


class MovingAverage(OneParameter):
    name = "ma1"
    needs_time = True
    inverse: kernels.TridiagonalInverse

    def __init__(self, panel: Panel) -> None:
        self.gaps, self.step, self.mean = _neighbours(panel, self.name)
        self.inverse = kernels.TridiagonalInverse(self.gaps)
        self.longest_run = np.diff(np.flatnonzero(np.append(self.gaps != 1, True))).max()

    def estimate(self, u: Floats, scale: float) -> None:
        self.inverse.alpha = self.mean(u) / scale

    def result(self) -> Correlation:
        alpha = self.inverse.alpha
        is_definite = bool(2 * abs(alpha) * np.cos(np.pi / (self.longest_run + 1)) < 1)
        return Correlation(self.name, np.array([alpha]), ["alpha"], None, self.step, is_definite)


class Autoregressive(OneParameter):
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
        # A correlation can be negative only at whole lags, and a stray short gap makes no grid.
        # Off a grid, a typical gap is the unit.
        are_whole = self.gaps.max() <= MAX_VISITS and (self.gaps == np.rint(self.gaps)).all()
        on_grid = are_whole and _is_common(self.gaps)
        self.lowest = -1.0 if on_grid else 0.0
        if not (on_grid or self.mean):
            typical = float(self.gaps.sum()) / np.count_nonzero(self.gaps)
            self.gaps, self.unit = self.gaps / typical, self.unit * typical
        self.weights = panel.weights
        self.inverse = kernels.MarkovInverse(self.gaps)
        self.inverse.alpha = 0.5  # the correlation at one `unit` of time

    def estimate(self, u: Floats, scale: float) -> None:
        rho = max(self.mean(u) / scale, self.lowest) if self.mean else self._least_squares(u, scale)
        if not abs(rho) < 1 - _EDGE:
            raise DataError(
                "The AR(1) correlation is estimated at or beyond 1 in size, as when the response "
                "hardly changes within subjects. Use corstr='independence', which stays valid."
            )
        self.inverse.alpha = rho

    def _least_squares(self, u: Floats, scale: float) -> float:
        """Newton's method from the last estimate, with bisection to keep it in a bracket."""
        low, high, rho = self.lowest, 1.0, self.inverse.alpha or 1e-12
        while high - low > 1e-12:
            slope, bend = kernels.decay_derivatives(u, self.weights, self.gaps, scale, rho)
            low, high = (low, rho) if slope > 0 else (rho, high)
            step = -slope / bend if bend > 0 else np.inf
            if abs(step) < 1e-6 * min(1 - rho, rho - self.lowest):  # what remains is its square
                return rho + step
            rho = rho + step if low < rho + step < high else (low + high) / 2 or 1e-12
        return 0.0 if low == self.lowest == 0 else rho

    def result(self) -> Correlation:
        return Correlation(self.name, np.array([self.inverse.alpha]), ["alpha"], step=self.unit)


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
        self.alpha = np.zeros(self.classes.max(initial=-1) + 1)
        self.inverse.matrix = self.entries = np.eye(n)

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

    def result(self) -> Correlation:
        seen = np.flatnonzero(self.seen).tolist()
        labels = [self.labels(k) for k in seen]
        definite = self.inverse.is_definite(self.panel.bounds)
        numbers = np.where(self.seen > 0, (self.seen > 0).cumsum() - 1, -1)[self.classes]
        owners = np.full(self.entries.shape, -1)
        owners[self.upper] = owners.T[self.upper] = numbers
        return Correlation(self.name, self.alpha[seen], labels, self.entries, 1, definite, owners)


class Unstructured(Tabulated):
    name = "unstructured"

    def _classify(self, panel: Panel) -> tuple[Indices, Callable[[int], str]]:
        assert panel.visits
        visits, (first, second) = panel.visits.labels, self.upper
        return np.arange(len(first)), lambda k: f"{visits[first.item(k)]}:{visits[second.item(k)]}"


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
        except TypeError, ValueError:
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


STRUCTURES = {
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
    return STRUCTURES[choose("corstr", corstr, STRUCTURES)] if isinstance(corstr, str) else Fixed


def read_clusters(frame: Frame, kind: type[Structure], model: str) -> tuple[Groups, Visits | None]:
    """The clusters, and the visits if they are given."""
    if not frame.subject:
        raise FormulaError(f"{model} needs the clusters: write {frame.formula.text} | subject.")
    if kind.needs_time and "time" not in frame.roles:
        raise DataError(
            f"The {kind.name} correlation depends on which visit each row is. Name the "
            "column of visit times, as in time='visit'."
        )
    return frame.subject, read_visits(frame)
