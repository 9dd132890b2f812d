"""A change-point model in the solver's terms, and the nodes on which each knot is integrated."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from medmodels.mixed._knots import Knots
from medmodels.numerics._quasi_newton import Climber
from medmodels.numerics.arrays import Floats, Indices, Mask, tally

_TOLERANCE = 3e-4  # a panel's error, as a share of its subject's likelihood
_SPLITS = 12
_TAILS = np.array([-10, -5, -2.5, -1, 1, 2.2, 4])  # bounds of panels, about the log mean knot
_LOBATTO = (1 + np.array([-1, -(0.2**0.5), 0.2**0.5, 1])) / 2, np.array([1, 5, 5, 1]) / 12


class Grid(NamedTuple):
    """The `logs` of each subject's knots, which rise within its one of `spans`."""

    logs: Floats
    weights: Floats
    spans: Indices

    @property
    def owners(self) -> Indices:
        return np.arange(len(self.spans) - 1).repeat(np.diff(self.spans))


class Panels(NamedTuple):
    """Ranges of the log knot, by subject. The density is smooth within each."""

    owners: Indices
    starts: Floats
    stops: Floats

    def grid(self, merged: bool = True) -> Grid:
        """Four nodes a panel. Those that neighbours share may be `merged`."""
        shares, weights = _LOBATTO
        logs = (np.outer(self.starts, 1 - shares) + np.outer(self.stops, shares)).ravel()
        weights, owners = np.outer(self.stops - self.starts, weights).ravel(), self.owners.repeat(4)
        is_new = np.append(True, (np.diff(logs) != 0) | (np.diff(owners) != 0) | (not merged))
        spans = np.append(0, np.bincount(owners[is_new]).cumsum())
        return Grid(logs[is_new], tally(is_new.cumsum() - 1, weights), spans)

    def halved(self, chosen: Mask | bool = True) -> Panels:
        places, middles = np.flatnonzero(chosen | (self.owners < 0)), (self.starts + self.stops) / 2
        return Panels(
            np.insert(self.owners, places, self.owners[places]),
            np.insert(self.starts, places + 1, middles[places]),
            np.insert(self.stops, places, middles[places]),
        )


@dataclass(frozen=True)
class Study:
    """Rows by subject and time. The response has an SD of 1, and the last time is 1.

    `ends` and `died` are each subject's dropout. A point, as in `Knots`, has a normal prior with
    these `centres` and `spreads`, but for the entries whose priors `Knots` has.
    """

    x: Floats
    z: Floats
    y: Floats
    times: Floats
    weights: Floats
    bounds: Indices
    places: Indices
    ends: Floats
    died: Floats
    link: str | None
    shares_level: bool
    is_common: bool
    centres: Floats
    spreads: Floats
    power: float = 1.0

    @property
    def owners(self) -> Indices:
        return np.arange(len(self.ends)).repeat(np.diff(self.bounds))

    def grid(self, panels: Panels) -> Grid:
        n = len(self.ends)
        return Grid(np.zeros(n), np.ones(n), np.arange(n + 1)) if self.is_common else panels.grid()

    def mode(self) -> tuple[Study, Floats, Floats, Panels]:
        """The best of several, a root of the covariance there, and panels that serve around it.

        They are those of a study whose `power` straightens the ridge of the first slope and the
        knot.
        """
        shares = np.linspace(0.1, 0.9, 9 if self.is_common else 3)
        knots = np.quantile(self.times[self.times > 0], shares) * (0.97 if self.is_common else 0.5)
        _, point, _ = max((self._climb(self._start(k)) for k in knots), key=lambda own: own[0])
        _, point, factor = self._climb(point)
        (rise, _, knot), p = factor[self.x.shape[1] :][:3], self.x.shape[1]
        power = float(np.clip(1 - rise @ knot / (knot @ knot) / point[p], 0, 1))
        point[p] *= np.exp((power - 1) * point[p + 2])
        _, point, factor = (study := replace(self, power=power))._climb(point)
        around = np.ascontiguousarray(point + 2 * np.hstack([factor, -factor]).T)
        return study, point, factor, study._panels(point, around)

    def errors(self, panels: Panels, points: Floats) -> Floats:
        """What finer panels would add to the log-likelihood at each point."""
        coarse, fine = (self.log_likelihoods(own, points) for own in (panels, panels.halved()))
        return fine - coarse

    def log_likelihoods(self, panels: Panels, points: Floats) -> Floats:
        density, found = Knots(self, self.grid(panels)), np.empty(len(points))
        for j, point in enumerate(points):
            density.evaluate(point)
            found[j] = density.likelihood
        return found

    def _start(self, knot: float) -> Floats:
        gaps, p, start = self.times - knot, self.x.shape[1], self.centres.copy()
        columns = np.column_stack([self.x, gaps.clip(max=0) / knot, gaps.clip(0)])
        start[: p + 2] = np.linalg.solve(
            columns.T @ columns + np.eye(p + 2) / 100, self.y @ columns
        )
        start[p + 2] = np.log(knot)
        return start

    def _climb(self, start: Floats) -> tuple[float, Floats, Floats]:
        density = Knots(self, self.grid(self._panels(start, start[None])))
        point = Climber(density, np.empty(0), 1e-2, is_rough=True).climb(start).coef
        values, axes = np.linalg.eigh(np.nan_to_num(density.information))
        return np.nan_to_num(density.value, nan=-np.inf), point, axes / np.sqrt(values.clip(0.2))

    def _panels(self, centre: Floats, points: Floats) -> Panels:
        """They end at the visits, and are halved until that changes little at the `points`."""
        n, is_later = len(self.ends), self.times > 0
        owners, logs = self.owners[is_later], np.log(self.times[is_later])
        first, last = np.full(n, np.inf), np.full(n, -np.inf)
        np.minimum.at(first, owners, logs)
        np.maximum.at(last, owners, logs)
        tails = centre[self.x.shape[1] + 2] + _TAILS
        subjects, which = np.nonzero((tails < first[:, None] - 0.3) | (tails > last[:, None] + 0.3))
        owners, logs = np.append(owners, subjects), np.append(logs, tails[which])
        if self.link == "step":  # the density jumps at the time of dropout
            owners = np.append(owners, np.tile(np.arange(n), 2))
            logs = np.append(logs, np.log(self.ends) + np.array([[-1e-9], [1e-9]]))
        owners, logs = np.unique([owners, logs], axis=1)
        within = np.diff(owners) == 0
        panels = Panels(owners[:-1][within].astype(np.intp), logs[:-1][within], logs[1:][within])
        for _ in range(0 if self.is_common else _SPLITS):
            if not (is_poor := self._are_poor(panels, points)).any():
                break
            panels = panels.halved(is_poor)
        return panels

    def _are_poor(self, panels: Panels, points: Floats) -> Mask:
        coarse, fine = panels.grid(merged=False), panels.halved().grid(merged=False)
        whole, halves = Knots(self, coarse), Knots(self, fine)
        is_poor = np.zeros(len(panels.owners), dtype=bool)
        for point in points:
            whole.evaluate(point)
            halves.evaluate(point)
            totals = np.logaddexp.reduceat(halves.logs + np.log(fine.weights), fine.spans[:-1])
            shares = coarse.weights * np.exp((whole.logs - totals[coarse.owners]).clip(max=50))
            gaps = shares.reshape(-1, 4).sum(axis=1) - halves.shares.reshape(-1, 8).sum(axis=1)
            is_poor |= np.abs(gaps) > _TOLERANCE
        return is_poor
