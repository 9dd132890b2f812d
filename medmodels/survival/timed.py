"""A Cox model in which some columns, or a part of the offset, change with time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from medmodels.errors import DataError
from medmodels.formula import Clock, Frame
from medmodels.numerics._newton import Objective
from medmodels.numerics._products import cross_product
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.basis import Basis
from medmodels.numerics.ranking import rank
from medmodels.survival._timed import Passage
from medmodels.survival.cohort import Cohort, Swept, lay_out_cohort
from medmodels.survival.risk_sets import RiskSets

_STRETCH = 500_000  # numbers of the table at a time
_MAX_WORK = 2e9  # of levels by event times, which take about a minute a step
_BAND = 8  # the range of the log risks in a cell, which bounds what their sums can cancel


@dataclass(frozen=True)
class TimeTable:
    """Each level has its `values` of the clock's columns, of which some are `kept`.

    A level that is `lingering` also has each time's one of `offsets`, which are the last column.
    """

    times: Floats
    clock: Clock | None
    values: Floats
    kept: Indices
    lingering: Floats
    offsets: Floats | None

    def at(self, ks: Indices | slice) -> Floats:
        times, parts = self.times[ks, None], []
        if self.clock:
            found = self.clock.values(self.values[None], times)
            parts.append(found if len(self.kept) == found.shape[2] else found[..., self.kept])
        if self.offsets is not None:
            parts.append((self.offsets[ks, None] * self.lingering)[..., None])
        return np.ascontiguousarray(parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2))

    def stretches(self) -> Iterator[tuple[int, Floats]]:
        length = len(self._opening)
        yield 0, self._opening
        for first in range(length, len(self.times), length):
            yield first, self.at(slice(first, first + length))

    def with_offset(self, coef: Floats) -> Floats:
        """The coefficients of all the table's columns."""
        return coef if self.offsets is None else np.append(coef, 1)

    @cached_property
    def _opening(self) -> Floats:
        return self.at(slice(_STRETCH // (self.values.size + len(self.values)) + 1))


@dataclass(frozen=True)
class TimedCohort(Cohort):
    """The coefficients of the table's columns follow those of `z`."""

    levels: Indices
    table: TimeTable

    @property
    def width(self) -> int:
        return int(self.z.shape[1] + len(self.table.kept))

    @property
    def clock(self) -> Clock | None:
        return self.table.clock

    def likelihood(self) -> Objective:
        return _Likelihood(self)

    def swept(self, coef: Floats, own: Floats | None = None) -> Swept:
        found, p = self.passage(coef, own), self.z.shape[1]
        scores = None
        if own is not None:
            scores = np.ascontiguousarray(found.scores[:, : self.width])
            scores[:, :p] += (own - found.expected)[:, None] * self.z
        whole, columns = found.moments.shape[1] // 2, np.arange(self.width)
        moments = found.moments[:, [*columns, *(whole + columns), -1]]
        return Swept(found.expected, found.log_hazard, moments, scores)

    def scores(self, coef: Floats) -> Floats:
        scores = self.swept(coef, self.events).scores
        assert scores is not None
        return scores

    def pools(self, coef: Floats, ks: Indices) -> tuple[Indices, Floats]:
        return self.levels, self.table.at(ks) @ self.table.with_offset(coef[self.z.shape[1] :])

    def event_columns(self, rows: Indices) -> Floats:
        table, ks = self.table, self.sets.firsts[rows]
        if not table.clock:
            return self.z[rows]
        values = table.clock.values(table.values[self.levels[rows]], table.times[ks])
        return np.hstack([self.z[rows], values[:, table.kept]])

    def passage(self, coef: Floats, own: Floats | None = None) -> Passage:
        eta, n_levels = self.fixed_part(coef), len(self.table.values)
        cells, levels = self.levels, np.arange(n_levels)
        origins = np.full(n_levels, eta.max())
        if _BAND < np.ptp(eta) < 1e9:
            bands = np.floor((eta.max() - eta) / _BAND)
            cells, keys = rank(bands * n_levels + self.levels)
            depths, levels = np.divmod(keys.astype(np.intp), n_levels)
            origins = eta.max() - _BAND * depths
        risks = self.weights * np.exp(eta - origins[cells])
        rows = self.z, risks, eta, self.events, own, self.steps
        timed = self.table.with_offset(coef[self.z.shape[1] :])
        passage = Passage(self.sets, *rows, cells, levels, origins, np.ascontiguousarray(timed))
        for first, stretch in self.table.stretches():
            passage.advance(first, stretch)
        return passage


class _Likelihood(Objective):
    def __init__(self, cohort: TimedCohort) -> None:
        super().__init__(cohort.width, True)
        self.cohort = cohort

    def evaluate(self, coef: Floats) -> int:
        cohort, information = self.cohort, self.information
        found, p, width = cohort.passage(np.asarray(coef)), cohort.z.shape[1], cohort.width
        self.value = found.value
        with np.errstate(invalid="ignore", over="ignore"):  # far out, which the value shows
            self.gradient[:p] = (cohort.events - found.expected) @ cohort.z
            self.gradient[p:] = found.gradient[: width - p]
            information[:p, :p] = cross_product(cohort.z, found.expected.clip(0))
            information[p:] = found.products[: width - p, :width]
            information[:p, p:] = information[p:, :p].T
            information -= found.outer[:width, :width]
        return 0


def build_timed(
    frame: Frame,
    sets: RiskSets,
    ties: str,
    clock: Clock | None,
    lingering: Indices | None = None,
    offsets: Floats | None = None,
) -> tuple[TimedCohort, Basis]:
    """The rows of the sweep that are `lingering` have each event time's one of `offsets`."""
    if ties == "exact":
        raise DataError("ties='exact' cannot take tt(). Split the rows with surv_split().")
    columns = np.array(clock.columns if clock else [], dtype=np.intp)
    others = np.setdiff1d(np.arange(frame.x.shape[1]), columns)
    plain, basis = lay_out_cohort(replace(frame, x=frame.x.T[others].T), sets, ties)
    lingering = np.zeros_like(sets.rows) if lingering is None else lingering
    values, levels = frame.x.T[columns][:, sets.rows], rank(lingering.astype(np.float64))[0]
    for column in values:
        codes, distinct = rank(column)
        levels = rank((levels * len(distinct) + codes).astype(np.float64))[0]
    examples = np.zeros(levels.max() + 1, dtype=np.intp)
    examples[levels] = np.arange(len(levels))
    if len(examples) * len(sets.times) > _MAX_WORK:
        raise DataError(
            f"tt() would be evaluated for {len(examples):,} distinct values at {len(sets.times):,} "
            "event times. Round its variables or the times, or test it by zph()."
        )
    every = np.arange(len(columns))
    table = TimeTable(
        sets.times,
        clock,
        values.T[examples],
        every,
        lingering[examples].astype(np.float64),
        offsets,
    )
    cohort = TimedCohort(**vars(plain), levels=levels, table=table)
    if not clock:
        return cohort, basis
    null = cohort.likelihood()
    null.evaluate(np.zeros(cohort.width))
    kept, null_space = _independent(null.information, basis.rank)
    spread = np.sqrt(null.information.diagonal()[basis.rank :].clip(1e-300) / cohort.events.sum())
    whole = _joined(basis, others, columns, kept, null_space, spread)
    return replace(cohort, table=replace(table, kept=kept)), whole


def _independent(information: Floats, p: int) -> tuple[Indices, Floats]:
    """The table's columns that add to those before, and how each of the others is made of them."""
    kept, combinations = list(range(p)), []
    for j in range(p, len(information)):
        scales = np.sqrt(information.diagonal()[kept]).clip(1e-300)
        correlations = information[np.ix_(kept, kept)] / np.outer(scales, scales)
        shares = np.linalg.lstsq(correlations, information[kept, j] / scales)[0] / scales
        if information[j, j] - shares @ information[kept, j] > 1e-11 * abs(information[j, j]):
            kept.append(j)
        else:
            combinations.append(np.eye(len(information))[j])
            combinations[-1][kept] = -shares * (
                np.abs(shares * scales) ** 2 > 1e-12 * information[j, j]
            )
    return np.array(kept[p:], dtype=np.intp) - p, np.reshape(combinations, (-1, len(information))).T


def _joined(
    basis: Basis,
    others: Indices,
    columns: Indices,
    kept: Indices,
    null_space: Floats,
    spread: Floats,
) -> Basis:
    """The basis of the whole design, from that of the `others` and the clock's `columns`."""
    n, p = len(others) + len(columns), basis.rank
    transform, aliased = np.zeros((n, p + len(columns))), np.ones(n, dtype=bool)
    transform[others, :p], transform[columns, p:] = basis.transform, np.eye(len(columns))
    aliased[others], aliased[columns[kept]] = basis.aliased, False
    combinations, centres, spreads = (
        np.zeros((n, n)),
        np.zeros((len(basis.centres), n)),
        np.empty(n),
    )
    combinations[np.ix_(others, others[basis.aliased])] = basis.null_space
    combinations[:, np.delete(columns, kept)] = transform @ null_space
    centres[:, others], spreads[others], spreads[columns] = basis.centres, basis.spread, spread
    transform = transform[:, [*range(p), *(p + kept)]]
    return Basis(transform, aliased, combinations[:, aliased], centres, spreads, basis.is_rotated)
