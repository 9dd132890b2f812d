"""The transition probabilities that a multistate fit predicts: products of I + dA over time."""

from abc import abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from medmodels.errors import DataError
from medmodels.numerics.arrays import Floats, Indices, tally
from medmodels.survival._influence import walk
from medmodels.survival.estimates import Estimates
from medmodels.survival.influence import Errors, Flows
from medmodels.survival.jumps import Jumps
from medmodels.survival.prediction import exp
from medmodels.survival.transitions import Transitions


class Intensities(NamedTuple):
    """One profile's jumps, by rising time. Each is at one of `places` among the distinct `times`.

    `rates` are the jumps' changes for a relative change of the hazards.
    """

    times: Floats
    places: Indices
    ks: Indices
    sources: Indices
    targets: Indices
    sizes: Floats
    rates: Floats
    gaps: Floats

    @classmethod
    def of(
        cls,
        jumps: Jumps,
        moves: Transitions,
        x: Floats,
        offset: float,
        strata: Indices,
        window: tuple[float, float],
    ) -> Intensities:
        """`x` and `strata` are by transition. The window is open on the left."""
        sets, estimate = jumps.cohort.sets, jumps.estimate
        inside = (window[0] < sets.times) & (sets.times <= window[1])
        kinds, ks = np.nonzero((sets.strata == strata[:, None]) & inside)
        order = sets.times[ks].argsort(kind="stable")
        kinds, ks = kinds[order], ks[order]
        is_new = np.diff(sets.times[ks], prepend=-np.inf) > 0
        places, sources = is_new.cumsum() - 1, moves.sources[kinds]
        gaps = (x @ estimate.transform)[kinds] - jumps.anchors[ks]
        sizes = exp(np.minimum(jumps.levels[ks] + gaps @ estimate.working + offset, 600))
        # A high risk among few can make jumps that sum past 1. All then leave, in those
        # proportions.
        cells = places * len(moves.states) + sources
        totals = tally(cells, sizes)[cells]
        sizes, rates = sizes / np.maximum(totals, 1), sizes * (totals <= 1 + 1e-9)
        return cls(
            sets.times[ks[is_new]], places, ks, sources, moves.targets[kinds], sizes, rates, gaps
        )

    @property
    def flows(self) -> Flows:
        """With a step for the origin."""
        moves = self.sources, self.targets, self.sizes
        return Flows.of_jumps(len(self.times) + 1, self.places + 1, *moves)


class _Probabilities(Estimates):
    """A curve for each profile and each of the states `leaving`.

    A jump's error acts on the probabilities before it; or in Aalen's variance, with a `lag` of 1,
    on those after it.
    """

    quantity = "probability"

    def __init__(
        self,
        jumps: Jumps,
        moves: Transitions,
        profiles: list[Intensities],
        leaving: list[int],
        window: tuple[float, float],
        lag: int,
    ) -> None:
        self.lag = lag
        self.jumps, self.moves, self.states, self.window = jumps, moves, moves.states, window
        self.profiles, self.leaving, self.units = profiles, leaving, np.eye(len(moves.states))
        # A curve goes on to the end of the window, so that it is never empty.
        times = [np.append(own.times, window[1]) for own in profiles for _ in leaving]
        self.is_new = np.concatenate([np.diff(own, prepend=-np.inf) > 0 for own in times])
        self.times = np.concatenate(times)[self.is_new]
        self.bounds = np.append(0, self.is_new.cumsum()[np.cumsum([*map(len, times)]) - 1])
        self.origins = np.full(self.n_curves, window[0])
        self.values = self._joined(self._paths).clip(0, 1)

    @cached_property
    def se(self) -> Floats:
        return np.sqrt(self._joined(self._variances))

    @cached_property
    def starts(self) -> Floats:
        return np.array([path[0] for path in self._paths])

    @property
    def start_errors(self) -> Floats:
        firsts: Floats = np.array([variances[0] for variances in self._variances])
        return np.sqrt(firsts)

    @cached_property
    @abstractmethod
    def _paths(self) -> list[Floats]:
        """Each curve at its origin, and after each time with a jump."""

    @cached_property
    @abstractmethod
    def _variances(self) -> list[Floats]: ...

    def _joined(self, parts: list[Floats]) -> Floats:
        return np.asarray(
            np.concatenate([np.vstack([part[1:], part[-1]]) for part in parts])[self.is_new]
        )


class Forward(_Probabilities):
    """P(s, t) as t goes on."""

    @property
    def final_states(self) -> list[int]:
        return [j for j in range(len(self.states)) if j not in self.moves.sources.tolist()]

    def errors(self, curve: int) -> Errors:
        own, n_steps = (
            self.profiles[curve // len(self.leaving)],
            len(self.times[self.span(curve)]) + 1,
        )
        steps, times = own.places + 1, self.times[self.span(curve)]
        flows = Flows.of_jumps(n_steps, steps, own.sources, own.targets, own.sizes)
        moving = self._paths[curve][own.places + self.lag, own.sources] * own.rates
        loads = (self.units[own.targets] - self.units[own.sources]) * moving[:, None]
        return self.jumps.errors(flows, times, steps, own.ks, own.gaps, loads)

    @cached_property
    def _paths(self) -> list[Floats]:
        return [walk(own.flows, self.units[i])[1:] for own in self.profiles for i in self.leaving]

    @cached_property
    def _variances(self) -> list[Floats]:
        return [self.errors(i).variances()[: len(path)] for i, path in enumerate(self._paths)]


class Backward(_Probabilities):
    """P(s, t) as s goes on to a fixed t. The product is taken from its end, a column at a time."""

    @property
    def final_states(self) -> list[int]:
        return []

    def errors(self, curve: int) -> Errors:
        raise DataError("Probabilities at a fixed horizon have no area to speak of.")

    @cached_property
    def _columns(self) -> list[list[Floats]]:
        """By profile and target, the chance of it from each state, going back from the horizon."""
        flows = (own.flows.backwards() for own in self.profiles)
        return [[walk(own, target)[:-1] for target in self.units] for own in flows]

    @cached_property
    def _paths(self) -> list[Floats]:
        return self._by_curve(self._columns)

    @cached_property
    def _variances(self) -> list[Floats]:
        pairs = zip(self.profiles, self._columns, strict=True)
        return self._by_curve([[self._spread(own, c) for c in columns] for own, columns in pairs])

    def _spread(self, own: Intensities, column: Floats) -> Floats:
        steps, flows = len(own.times) - own.places, own.flows.backwards()
        gains = (column[steps - 1, own.targets] - column[steps - 1, own.sources]) * own.rates
        loads = self.units[own.sources]
        if self.lag:
            matrices = np.zeros((len(own.times), *self.units.shape))
            moved = (self.units[own.targets] - loads) * own.sizes[:, None]
            np.add.at(matrices, (own.places, own.sources), moved)
            loads = loads + matrices[own.places, :, own.sources]
        shocks = steps, own.ks, own.gaps, loads * gains[:, None]
        flows = flows._replace(bounds=np.append(0, flows.bounds[:-1]))
        reverse: Any = (np.ascontiguousarray(part[::-1]) for part in shocks)
        return self.jumps.errors(flows, own.times[::-1], *reverse).variances()

    def _by_curve(self, columns: list[list[Floats]]) -> list[Floats]:
        return [np.stack(own, axis=2)[::-1, i] for own in columns for i in self.leaving]
