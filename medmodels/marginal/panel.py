"""The clusters of a GEE's sorted rows: their gaps in time, and means over their pairs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from medmodels.errors import DataError, listing
from medmodels.formula import Visits
from medmodels.numerics.arrays import Floats, Indices

MAX_VISITS = 1_000


@dataclass(frozen=True)
class Panel:
    """The clusters of the sorted rows.

    Attributes
    ----------
    root_counts, weights
        For each row, the root of its cluster's frequency, and that times its precision weight.
        A product of two rows then carries the frequency once.
    lost_df
        Subtracted from each count of pairs, as SAS does.
    """

    bounds: Indices
    visits: Visits | None
    codes: Indices
    root_counts: Floats
    weights: Floats
    lost_df: int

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
        whole = np.rint(gaps)
        return np.where(np.abs(gaps - whole) < 1e-6, whole, gaps), step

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
