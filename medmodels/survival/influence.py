"""How the errors of a hazard's jumps carry through to a curve, and to the area under it.

Each jump's error is a shock. _influence.pyx has the recursion.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from medmodels.numerics._rows import group_order
from medmodels.numerics.arrays import Floats, Indices, tally
from medmodels.numerics.ranking import rank
from medmodels.survival._influence import Spread, walk

_NONE = np.empty(0, dtype=np.intp)


class Flows(NamedTuple):
    """The entries of each step's matrix beyond the identity."""

    bounds: Indices
    sources: Indices
    targets: Indices
    sizes: Floats

    @classmethod
    def none(cls, n_steps: int) -> Flows:
        return cls(np.zeros(n_steps + 1, dtype=np.intp), _NONE, _NONE, np.empty(0))

    @classmethod
    def of_jumps(
        cls, n_steps: int, steps: Indices, sources: Indices, targets: Indices, sizes: Floats
    ) -> Flows:
        """Each jump takes a share of one state to another. `steps` rise."""
        arrivals = np.column_stack([targets, sources]).ravel()
        shares = np.column_stack([sizes, -sizes]).ravel()
        return cls(2 * bounds_of(steps, n_steps), sources.repeat(2), arrivals, shares)

    def restarting(self, steps: Indices, m: int) -> Flows:
        """Also empty all m states at some steps, which have no other flows."""
        states, places = np.arange(len(steps) * m) % m, self.bounds[steps].repeat(m)
        is_new = np.zeros(len(self.sizes) + len(places), dtype=bool)
        is_new[places + np.arange(len(places))] = True
        order = np.where(is_new, len(self.sizes) + is_new.cumsum(), (~is_new).cumsum()) - 1
        pairs = zip(self[1:], (states, states, -np.ones(len(states))), strict=True)
        entries: Any = (np.concatenate(pair)[order] for pair in pairs)
        return Flows(self.bounds + m * bounds_of(steps, len(self.bounds) - 1), *entries)

    def backwards(self) -> Flows:
        """The transposed matrices, last first."""
        ends = self.targets[::-1].copy(), self.sources[::-1].copy()
        return Flows(self.bounds[-1] - self.bounds[::-1], *ends, self.sizes[::-1].copy())


class Noise(NamedTuple):
    """Model-based errors: each shock's own, and those of R, which are ``normals @ root``.

    Shocks of different curves share their noise if they have the same one of `size` `ids`.
    """

    sds: Floats
    ids: Indices
    size: int
    root: Floats = np.empty((0, 0))


class Stays(NamedTuple):
    """From step `first` until step `end`, a unit has a `size` at risk in one of the pools."""

    units: Indices
    first: Indices
    end: Indices
    pools: Indices
    sizes: Floats


class Events(NamedTuple):
    units: Indices
    shocks: Indices
    sizes: Floats


class Jackknife(NamedTuple):
    """Each unit occurs `counts` times. Its R is its pools, and then its `dfbeta`."""

    stays: Stays
    events: Events
    counts: Floats
    dfbeta: Floats


@dataclass(frozen=True)
class Errors:
    """A curve's shocks, by rising `steps`."""

    flows: Flows
    steps: Indices
    loads: Floats
    pulls: Floats
    source: Noise | Jackknife

    def variances(self) -> Floats:
        """After each step."""
        (m, q), source = (self.loads.shape[1], self.pulls.shape[1]), self.source
        n_steps, moments = len(self.flows.bounds) - 1, np.zeros((m + q, m + q))
        spread = Spread(self.flows, bounds_of(self.steps, n_steps), self.loads, self.pulls, moments)
        if isinstance(source, Noise):
            moments[m:, m:] = source.root.T @ source.root
            return spread.with_noise(source.sds)
        stays, events, counts, dfbeta = source
        fixed = slice(m + q - dfbeta.shape[1], None)
        moments[fixed, fixed] = dfbeta.T @ (dfbeta * counts[:, None]) if dfbeta.size else 0
        order, bounds = group_order(
            np.concatenate([self.steps[events.shocks] + 1, stays.first, stays.end]), n_steps + 1
        )
        codes, present = rank(np.concatenate([events.units, stays.units]).astype(np.float64))
        units, seen = np.append(codes, codes[len(events.units) :]), present.astype(np.intp)
        states = np.zeros((len(seen), m + q))
        states[:, fixed] = dfbeta[seen]
        slots = np.concatenate([-1 - events.shocks, stays.pools, stays.pools])
        amounts = np.concatenate([events.sizes, stays.sizes, -stays.sizes])
        changes = units[order], slots[order], amounts[order]
        return spread.with_units(states, counts[seen], bounds, *changes)

    def influence(self, weights: Floats) -> Floats:
        """The error of the sum of `weights` times the estimates after each step, as a vector.

        The inner product of two of these is their covariance, across curves too.
        """
        ahead = _carry_back(self.flows, weights)
        shares, source = np.vecdot(self.loads, ahead[self.steps]), self.source
        if isinstance(source, Noise):
            own = tally(source.ids, shares * source.sds, source.size)
            return np.append(own, source.root @ (shares @ self.pulls))
        stays, events, counts, dfbeta = source
        n_pools = self.pulls.shape[1] - dfbeta.shape[1]
        pulled = np.zeros((len(shares) + 1, n_pools))
        np.cumsum(self.pulls[:, :n_pools] * shares[:, None], axis=0, out=pulled[1:])
        pulled = pulled[bounds_of(self.steps, len(weights))]
        at_risk = pulled[stays.end, stays.pools] - pulled[stays.first, stays.pools]
        total = tally(stays.units, stays.sizes * at_risk, len(counts))
        total += tally(events.units, events.sizes * shares[events.shocks], len(counts))
        return np.asarray((total + dfbeta @ (shares @ self.pulls[:, n_pools:])) * np.sqrt(counts))


def bounds_of(steps: Indices, n_steps: int) -> Indices:
    return np.bincount(steps + 1, minlength=n_steps + 1).cumsum()


def _carry_back(flows: Flows, weights: Floats) -> Floats:
    """What a change of the estimates after each step does to their weighted sum from then on."""
    if not len(flows.sizes):
        return weights[::-1].cumsum(axis=0)[::-1]
    return walk(flows.backwards(), weights[-1].copy(), weights[-2::-1].copy())[-2::-1]
