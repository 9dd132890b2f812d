"""The scores of the log-rank family of tests, and of Gray's test."""

from typing import NamedTuple

import numpy as np

from medmodels.numerics.arrays import Floats, Indices, Mask
from medmodels.survival._cumulate import running_sums
from medmodels.survival.timeline import Timeline, accumulate, product_before
from medmodels.survival.units import Units


class Scores(NamedTuple):
    """By group. `cov` is that of the observed less the expected."""

    observed: Floats
    expected: Floats
    cov: Floats


class Comparison:
    """Tables by event time and group. Each stratum's event times are within `bounds`."""

    def __init__(
        self, line: Timeline, weights: Floats | None, groups: Indices, n_groups: int, rho: float
    ) -> None:
        self.line, self.groups, self.n_groups, self.rho = line, groups, n_groups, rho
        self.weights = np.ones(len(groups)) if weights is None else weights
        has_event = np.zeros(len(line.times), dtype=bool)
        has_event[line.last[line.follow_up.died]] = True
        self.places, self.earlier = np.flatnonzero(has_event), np.append(0, has_event.cumsum())
        self.bounds = self.earlier[line.bounds]
        self.at_risk = line.at_risk(weights, groups, n_groups).take(self.places, axis=0).clip(0)

    def log_rank(self, died: Mask, units: Units | None) -> Scores:
        events, ones = self._ending(died), np.ones(self.n_groups)
        total, deaths = self.at_risk @ ones, events @ ones
        shares, hazard = self.at_risk / total[:, None], np.minimum(deaths / total, 1)
        weights = (
            self._power(product_before(hazard, self.bounds)) if self.rho else np.ones(len(total))
        )
        if units:
            cov = units.outer_sum(self._residuals(died, shares, weights, hazard))
        else:
            spreads = weights**2 * deaths * (total - deaths) / np.maximum(total - 1, 1)
            cov = np.diag(spreads @ shares) - (shares.T * spreads) @ shares
        return Scores(weights @ events, (weights * deaths) @ shares, cov)

    def gray(self, status: Floats, cause: int) -> Scores:
        """In the notation of Gray (1988), `sizes` are h, and `risks` are R."""
        own, others = self._ending(status == cause), self._ending((status > 0) & (status != cause))
        at_risk, ones = self.at_risk, np.ones(self.n_groups)
        hazard = _ratio(own + others, at_risk)
        before = np.column_stack([product_before(column, self.bounds) for column in hazard.T])
        sizes, after = _ratio(at_risk, before), before * (1 - hazard)
        rises = _ratio(own, sizes)
        risks = sizes * (1 - accumulate(rises.copy(), self.bounds) + rises)
        deaths, size = own @ ones, sizes @ ones
        pooled = deaths / size
        left = 1 - accumulate(pooled.copy(), self.bounds)
        weights = self._power(left + pooled)

        cov, shares = np.zeros((self.n_groups,) * 2), sizes / size[:, None]
        gains = _ratio(pooled, left + pooled)
        odds = _ratio(left[:, None] * ones, after)
        spared = (
            1
            - _ratio(np.outer(deaths - 1, ones), size[:, None] * before - 1) * (deaths > 1)[:, None]
        )
        own_noise = spared * _ratio(np.outer(pooled, ones), sizes)
        other_noise = (1 - _ratio(others - 1, at_risk - 1)) * odds**2 * _ratio(others, sizes**2)
        for r, unit in enumerate(np.eye(self.n_groups)):
            direct = (unit - shares) * (weights * sizes[:, r])[:, None]
            running_sums(later := direct * gains[:, None], self.bounds, backwards=True)
            later -= direct * gains[:, None]
            first = direct + later * (1 - odds[:, r, None])
            cov += (first.T * own_noise[:, r]) @ first + (later.T * other_noise[:, r]) @ later
        return Scores(weights @ own, (weights * deaths / (risks @ ones)) @ risks, cov)

    def _ending(self, rows: Mask) -> Floats:
        table = self.line.ending(self.weights * rows, self.groups, self.n_groups)
        return table.take(self.places, axis=0)

    def _power(self, values: Floats) -> Floats:
        return np.asarray(
            np.where(values > 0, values, 1) ** self.rho * ((values > 0) | (not self.rho))
        )

    def _residuals(self, died: Mask, shares: Floats, weights: Floats, hazard: Floats) -> Floats:
        """Each row's part in the scores."""
        first, end = self.earlier[self.line.first], self.earlier[self.line.last + 1]
        sums = np.zeros((len(hazard) + 1, self.n_groups))
        np.cumsum(shares * (weights * hazard)[:, None], axis=0, out=sums[1:])
        parts = sums[end] - sums[first] - shares[end - 1] * (weights[end - 1] * died)[:, None]
        parts[np.arange(len(end)), self.groups] -= parts.sum(axis=1)
        return np.asarray(parts * self.weights[:, None])


def _ratio(top: Floats, bottom: Floats) -> Floats:
    """Zero where there is nothing to divide by."""
    return np.asarray(np.divide(top, bottom, out=np.zeros(top.shape), where=bottom > 0))
