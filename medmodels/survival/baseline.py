"""The baseline hazard, kept as logarithms so that covariates far from zero cannot overflow it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from medmodels.numerics.arrays import Floats, Indices
from medmodels.survival._cumulate import log_cumulative_sums
from medmodels.survival.timeline import slack


@dataclass(frozen=True)
class Baseline:
    """The hazard's jumps at a linear predictor of zero, by stratum and rising time."""

    times: Floats
    strata: Indices
    log_jumps: Floats

    def log_hazard(self, strata: Indices | None, start: Floats | None, stop: Floats) -> Floats:
        """The logarithm of the hazard on (start, stop], in each row's stratum."""
        if not self.strata[-1] and strata is not None and not strata.any():
            strata = None
        upto = self._count(strata, stop)
        first = 0 if strata is None else self.strata.searchsorted(strata)
        since = first if start is None else self._count(strata, start)
        last = len(self.times) if strata is None else self.strata.searchsorted(strata, "right")
        head = np.where(upto > first, self._from_start[upto - 1], -np.inf)
        if start is None:
            return head
        # A difference of sums is accurate when the part taken away is the smaller one.
        before = np.where(since > first, self._from_start[since - 1], -np.inf)
        opening, closing = np.minimum(since, last - 1), np.minimum(upto, last - 1)
        tail = np.where(since < last, self._from_end[opening], -np.inf)
        after = np.where(upto < last, self._from_end[closing], -np.inf)
        whole, part = np.where(before < after, [head, before], [tail, after])
        with np.errstate(divide="ignore", invalid="ignore"):
            logs: Floats = whole + np.log(-np.expm1(part - whole))
        return np.where(upto > since, logs, -np.inf)

    def _count(self, strata: Indices | None, times: Floats) -> Indices:
        """How many jumps lie in earlier strata, or at or before each time in its own."""
        distinct, keys = self._keys
        places: Indices = distinct.searchsorted(times + slack(distinct, times), "right")
        return places if strata is None else keys.searchsorted(strata * len(distinct) + places)

    @cached_property
    def _keys(self) -> tuple[Floats, Indices]:
        distinct, places = np.unique(self.times, return_inverse=True)
        return distinct, self.strata * len(distinct) + places

    @cached_property
    def _from_start(self) -> Floats:
        return log_cumulative_sums(self.log_jumps, self.strata)

    @cached_property
    def _from_end(self) -> Floats:
        return log_cumulative_sums(self.log_jumps[::-1], self.strata[::-1])[::-1]
