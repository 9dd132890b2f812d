"""Refits to subjects drawn again, to responses drawn from the fit, and without some subjects."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, listing
from medmodels.formula import PRECEDENT, Precedent
from medmodels.inference.copies import duplicated, has_matched_strata
from medmodels.inference.failures import check_converged, check_levels, levels_of
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.replicates import Streams
from medmodels.results import Results
from medmodels.results.links import DRAWN_FOR
from medmodels.results.protocol import Sampling

_DRAWN = "simulated response"
_GROUPS = 200  # of subjects, each left out once


@dataclass(frozen=True)
class Refits:
    """Each gives the `statistic`. Terms keep the knots and the centres of the fit."""

    fit: Results
    statistic: Callable[[Any], Any] | None
    sampling: Sampling
    streams: Streams

    def __getstate__(self) -> dict[str, Any]:
        """The evaluated columns are quicker to make again than to send."""
        return {name: value for name, value in vars(self).items() if name != "_precedent"}

    @cached_property
    def estimate(self) -> pd.Series[float]:
        return self._read(self.fit)

    @cached_property
    def copies(self) -> Indices:
        """How often each subject occurs."""
        counts = self.fit._copies(self.sampling.subjects)
        return np.ones(self._codes.max() + 1, np.intp) if counts is None else counts.astype(np.intp)

    @cached_property
    def members(self) -> list[Indices]:
        """The subjects of each stratum."""
        strata = np.zeros(len(self.copies), dtype=np.intp)
        if self.sampling.strata is not None:
            strata[self._codes] = self.sampling.strata
            if (strata[self._codes] != self.sampling.strata).any():
                raise DataError("strata= must be the same in all of a subject's rows.")
        order = strata.argsort(kind="stable")
        return np.split(order, np.flatnonzero(np.diff(strata[order])) + 1)

    def resampled(self, number: int) -> Floats:
        rng, counts = self.streams(number), np.empty(len(self.copies))
        for own in self.members:
            total = self.copies[own].sum()
            counts[own] = rng.multinomial(total, self.copies[own] / total)
        return self.weighted(counts)

    def simulated(self, number: int) -> Floats:
        frame, (response, columns) = (
            self.fit._frame,
            self.fit._simulated(_DRAWN, self.streams(number)),
        )
        env = {name: frame.rows.spread(values, values[0]) for name, values in columns.items()}
        used = frame.rows.spread(np.ones(frame.rows.n_used), 0) > 0
        options = {"subset": used, "env": {**(frame.options["env"] or {}), **env, DRAWN_FOR: frame}}
        return self.refit(lambda: self.fit.update(f"{response} ~ .", options=options))

    @property
    def n_groups(self) -> int:
        return min(int(self.copies.sum()), _GROUPS)

    def left_out(self, group: int) -> Floats:
        """Without every `n_groups`-th subject."""
        order, counts = np.concatenate(self.members), self.copies.astype(np.float64)
        counts[order] -= np.diff(
            (np.append(0, self.copies[order].cumsum()) - 1 - group) // self.n_groups
        )
        return self.weighted(counts)

    def centred(self, values: Floats) -> Floats:
        """The `left_out` about their mean; or if each lacks one subject, its stratum's."""
        sizes = [self.copies[own].sum() for own in self.members]
        strata = (
            np.repeat(np.arange(len(sizes)), sizes)
            if sum(sizes) <= _GROUPS
            else np.zeros(_GROUPS, dtype=np.intp)
        )
        means = pd.DataFrame(values).groupby(strata).transform("mean").to_numpy()
        return np.asarray(values - means)

    def weighted(self, counts: Floats) -> Floats:
        return self.refit(lambda: self.repeated(counts))

    def repeated(self, counts: Floats) -> Results:
        """Frequencies are the quicker, but a statistic may average over the rows of a fit."""
        frame, subjects = self.fit._frame, self.sampling.subjects
        needs_rows = self.statistic is not None or has_matched_strata(frame, subjects)
        if needs_rows and frame.counts is None and not (subjects and subjects is frame.strata):
            return duplicated(self.fit, counts[self._codes].astype(np.intp), subjects)
        return self.fit._repeated(counts[self._codes])

    @cached_property
    def _precedent(self) -> Precedent:
        return Precedent(self.fit._frame.memory.states, self.fit._call.data)

    @property
    def _codes(self) -> Indices:
        subjects = self.sampling.subjects
        return subjects.factor.codes if subjects else np.arange(self.fit._frame.rows.n_used)

    def refit(self, make: Callable[[], Results]) -> Floats:
        with PRECEDENT.set(self._precedent):
            fit = make()
        check_converged(fit)
        check_levels(levels_of(fit), levels_of(self.fit))
        if self.statistic is None and fit._frame.design.names == self.fit._frame.design.names:
            coef = fit._estimate.coef
            if np.isfinite(coef).all():  # lining labels up would take as long as a small fit
                return coef
        found, want = self._read(fit), self.estimate
        lost = want.index.symmetric_difference(found.index, sort=False)
        if not len(lost):
            lost = want.index[np.isfinite(want) & ~np.isfinite(found := found.reindex_like(want))]
        if len(lost):
            raise DataError(f"The sample does not determine {listing(list(lost))} as the data do.")
        return np.asarray(found, dtype=np.float64)

    def _read(self, fit: Results) -> pd.Series[float]:
        value = fit.params if self.statistic is None else self.statistic(fit)
        try:
            found = pd.Series(
                value if np.ndim(value) or isinstance(value, Mapping) else {"statistic": value},
                dtype=np.float64,
            )
        except TypeError, ValueError:
            raise TypeError(
                "statistic must return a number, a Series or a dict of numbers."
            ) from None
        return found if found.index.is_unique else found.reset_index(drop=True)
