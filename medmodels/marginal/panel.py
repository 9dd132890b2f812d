"""The clusters of a GEE's sorted rows: their gaps in time, and means over their pairs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from medmodels.errors import DataError, listing
from medmodels.formula import Frame, Response, Visits
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.regression import IndependentFit

MAX_VISITS = 1_000


def whole_lags(lags: Floats) -> Floats:
    """Those that only rounding keeps from being whole are made so."""
    whole = np.rint(lags)
    return np.where(np.abs(lags - whole) < 1e-6, whole, lags)


@dataclass(frozen=True)
class Panel:
    """The clusters of the sorted rows.

    Attributes
    ----------
    rows
        The frame's, in this order.
    root_counts, weights
        For each row, the root of its cluster's frequency, and that times its precision weight.
        A product of two rows then carries the frequency once.
    lost_df
        Subtracted from each count of pairs, as SAS does.
    """

    rows: Indices
    bounds: Indices
    visits: Visits | None
    codes: Indices
    root_counts: Floats
    weights: Floats
    lost_df: int

    @classmethod
    def of(
        cls,
        frame: Frame,
        visits: Visits | None,
        response: Response,
        start: IndependentFit,
        lost_df: int,
    ) -> Panel:
        assert frame.subject
        rows, weights = start.rows, start.outcome.weights
        subjects = frame.subject.factor.codes[rows]
        bounds = np.flatnonzero(np.concatenate(([True], subjects[1:] != subjects[:-1], [True])))
        codes = visits.codes[rows] if visits else rows[:0]
        if frame.counts is None:
            return cls(rows, bounds, visits, codes, response.counts[: len(rows)], weights, lost_df)
        root_counts = np.sqrt(frame.counts[rows])
        return cls(rows, bounds, visits, codes, root_counts, weights / root_counts, lost_df)

    @cached_property
    def n_rows(self) -> float:
        """Counting frequencies."""
        return float(np.rint(np.einsum("i,i", self.root_counts, self.root_counts)))

    def counts(self, frame: Frame) -> Floats | None:
        """The frequency of each cluster."""
        return None if frame.counts is None else frame.counts[self.rows[self.bounds[:-1]]]

    def name(self, frame: Frame, cluster: int) -> str:
        assert frame.subject
        labels, row = frame.subject.factor, self.rows.item(self.bounds.item(cluster))
        return f"{frame.subject.name} {labels.labels[labels.codes.item(row)]}"

    @property
    def clusters(self) -> Indices:
        """Each row's."""
        return np.arange(len(self.bounds) - 1).repeat(np.diff(self.bounds))

    def pairs(self) -> tuple[Indices, Indices]:
        """The earlier and the later row of every pair within a cluster."""
        rows = np.arange(self.bounds[-1])
        before = rows - self.bounds[self.clusters]
        later = rows.repeat(before)
        return np.arange(len(later)) + (rows - before.cumsum()).repeat(before), later

    @property
    def largest(self) -> int:
        return int((self.bounds[1:] - self.bounds[:-1]).max())

    def timed(self, corstr: str) -> Floats:
        """The distinct times, for a structure that depends on lags."""
        assert self.visits
        if self.visits.times is None:
            raise DataError(
                f"corstr={corstr!r} needs times that are numbers, but {self.visits.name} holds "
                f"labels ({listing(list(self.visits.labels), 3)}). Give the time of each visit."
            )
        return self.visits.times

    def gaps(self, corstr: str) -> tuple[Floats, float]:
        """The time since each row's last visit, in units of the shortest such gap; and that gap."""
        times = self.timed(corstr)[self.codes]
        gaps = np.empty_like(times)
        gaps[1:] = times[1:] - times[:-1]
        gaps[self.bounds[:-1]] = 0
        step = float(gaps.min(where=gaps > 0, initial=np.inf))
        gaps /= step
        return whole_lags(gaps), step

    def table_size(self, corstr: str) -> int:
        assert self.visits
        if (n := len(self.visits.labels)) > MAX_VISITS:
            raise DataError(
                f"{self.visits.name} has {n:,} distinct values, past the limit of {MAX_VISITS:,} "
                f"for corstr={corstr!r}. Use the planned visit as time, or corstr='ar1'."
            )
        return n

    def averager(self, total: Callable[[Floats], Any]) -> Callable[[Floats], Any]:
        """Turn a sum over pairs into their mean. It is NaN where there are no pairs."""
        divisor = np.asarray(total(self.weights), dtype=np.float64)
        if self.lost_df:
            pairs = np.asarray(total(self.root_counts))
            if ((pairs > 0) & (pairs < self.lost_df + 0.5)).any():
                raise DataError(
                    f"df_correction needs more pairs of visits than the {self.lost_df} "
                    "coefficients for each correlation. Use a simpler corstr."
                )
            divisor = divisor * (1 - self.lost_df / np.maximum(pairs, 1))
        divisor = np.where(divisor > 0, divisor, np.nan)
        return lambda u: total(u) / divisor
