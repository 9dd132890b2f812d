"""The jumps of a fitted baseline hazard, and their errors."""

from functools import cached_property

import numpy as np

from medmodels.errors import DataError
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.estimate import Estimate
from medmodels.survival.cohort import Cohort
from medmodels.survival.influence import Errors, Events, Flows, Jackknife, Noise, Stays
from medmodels.survival.units import Units

_MAX_POOLS = 200


def doubts(drifts: Floats) -> Floats:
    """NaN for a jump that moves with a diverging coefficient, and so has no error; else 1."""
    return np.where((np.abs(drifts) > 1e-6).any(axis=1), np.nan, 1)


class Jumps:
    """For working columns v, the jump at the event time k is ``exp(levels[k] + gap @ coef)``.

    The gap is ``v - anchors[k]``, and is also the slope of the jump's log in the coefficients.
    `cohort` has the rule for ties of the jumps, and `fitted` that of the coefficients. With
    `units`, the errors are the infinitesimal jackknife's.
    """

    def __init__(
        self, cohort: Cohort, estimate: Estimate, units: Units | None, fitted: Cohort, bread: Floats
    ) -> None:
        self.cohort, self.estimate, self.units = cohort, estimate, units
        self.fitted, self.bread, swept = fitted, bread, cohort.swept(estimate.working)
        self.means, self.log_hazard = cohort.means(swept), swept.log_hazard
        centres = estimate.basis.centres @ estimate.transform
        self.anchors = self.means.by_hazard + centres.repeat(np.diff(cohort.sets.blocks), axis=0)
        self.levels = self.log_hazard + self.means.by_hazard @ estimate.working

    @cached_property
    def root(self) -> Floats:
        """``root.T @ root`` is the covariance of the coefficients."""
        cov = self.estimate.working_cov
        scales = np.sqrt(cov.diagonal().clip(1e-300))
        values, vectors = np.linalg.eigh(cov / np.outer(scales, scales))
        return np.asarray(np.sqrt(values.clip(0))[:, None] * vectors.T * scales)

    @cached_property
    def unknown(self) -> Floats:
        """Its columns are the directions in which the coefficients diverge."""
        estimate = self.estimate
        if not estimate.divergence:
            return np.empty((len(estimate.working), 0))
        return np.asarray(np.linalg.lstsq(estimate.transform, estimate.divergence.null_space)[0])

    def errors(
        self,
        flows: Flows,
        times: Floats,
        steps: Indices,
        ks: Indices,
        gaps: Floats,
        loads: Floats,
    ) -> Errors:
        """Those of a curve with steps at `times`, which rise or fall, after one at its origin.

        At its one of `steps`, each jump's relative error adds its load. A k that occurs several
        times, for transitions that share a baseline, has one error.
        """
        if self.unknown.size:
            loads = loads * doubts(gaps @ self.unknown)[:, None]
        distinct, leaders, codes = np.unique(ks, return_index=True, return_inverse=True)
        is_leader = np.zeros(len(ks), dtype=bool)
        is_leader[leaders] = True
        if len(distinct) < len(ks):
            gaps = np.where(is_leader[:, None], gaps, gaps - gaps[leaders[codes]])
            loads = loads.copy()
            np.add.at(loads, leaders[codes[~is_leader]], loads[~is_leader])
        variances = self.means.variances[ks] * is_leader
        if not self.units:
            noise = Noise(np.sqrt(variances), ks, len(self.levels), self.root)
            return Errors(flows, steps, loads, gaps, noise)

        cohort, sets, units = self.cohort, self.cohort.sets, self.units
        levels, log_factors = cohort.pools(self.estimate.working, ks[:1])
        strata, n_levels = np.unique(sets.strata[ks]), log_factors.shape[1]
        if len(strata) * n_levels > _MAX_POOLS:
            raise DataError(
                f"Robust errors of a curve need the variables in tt() to have {_MAX_POOLS} "
                "distinct values at most. Round them."
            )
        factors = np.exp(self.log_hazard[ks, None] + cohort.pools(self.estimate.working, ks)[1])
        pulls = np.zeros((len(ks), len(strata), n_levels))
        pulls[np.arange(len(ks)), strata.searchsorted(sets.strata[ks])] = (
            -variances[:, None] * factors
        )

        rows = np.flatnonzero(np.isin(sets.strata, strata)[sets.firsts])
        latest, earliest, owners = sets.firsts[rows], sets.ends[rows] - 1, units.of_rows[rows]
        each = 1 / units.occurrences[owners]
        risks = each * cohort.weights[rows] * np.exp(cohort.fixed_part(self.estimate.working)[rows])
        way = -1 if len(times) and times[0] > times[-1] else 1
        opening, closing = (earliest, latest)[::way]
        first = 1 + (way * times).searchsorted(way * sets.times)[opening]
        end = 1 + (way * times).searchsorted(way * sets.times, "right")[closing]
        pools = strata.searchsorted(sets.strata)[latest] * n_levels + levels[rows]

        shocks = np.full(len(sets.times), -1)
        shocks[distinct] = leaders
        died = np.flatnonzero((cohort.events[rows] > 0) & (shocks[latest] >= 0))
        at, shock = latest[died], shocks[latest[died]]
        own = each[died] * cohort.events[rows[died]] / cohort.event_weights[at]
        own += risks[died] * factors[shock, levels[rows[died]]] * self.means.spared[at]
        stays, events = Stays(owners, first, end, pools, risks), Events(owners[died], shock, own)
        source = Jackknife(stays, events, units.occurrences, self._dfbeta)
        pulls = np.hstack([pulls.reshape(len(ks), len(strata) * n_levels), gaps])
        return Errors(flows, steps, loads, pulls, source)

    @cached_property
    def _dfbeta(self) -> Floats:
        assert self.units
        if self.fitted.ties == "exact":
            raise DataError("A fit with exact ties has no robust variance.")
        return np.asarray(self.units.each(self.fitted.scores(self.estimate.working)) @ self.bread)
