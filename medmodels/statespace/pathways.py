"""The multistage model of carcinogenesis with all its rates given."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, checked_options, positive, whole
from medmodels.numerics.arrays import Floats, Indices, as_numbers, random_stream
from medmodels.statespace._branching import simulate_cells
from medmodels.statespace._stages import MAX_STAGES
from medmodels.statespace.grid import count_steps
from medmodels.statespace.stages import MAX_STEPS

_MAX_CELLS = 1e13


class _Onset(ABC):
    """What follows from a cumulative hazard on a grid of ages."""

    step: float

    @abstractmethod
    def _cumulative(self, ends: Indices) -> Floats: ...

    def survival(self, ages: Any) -> pd.Series[float]:
        """The exact chance of no cancer by each age.

        Examples
        --------
        >>> import medmodels as mm
        >>> model = mm.Pathway([0.3, 0.01, 0.004], [0.1, 0.12], [0.08, 0.07], step=1)
        >>> model.survival([40]).round(6).tolist()
        [0.821415]
        """
        ends = self._steps(ages)
        return pd.Series(np.exp(-self._cumulative(ends)), self._index(ends))

    def hazard(self, ages: Any) -> pd.Series[float]:
        """The exact hazard in the step from each age.

        Examples
        --------
        >>> import medmodels as mm
        >>> mm.Pathway([0.01]).hazard([50]).round(6).tolist()
        [0.01]
        """
        ends = self._steps(ages)
        before, after = np.split(self._cumulative(np.append(ends, ends + 1)), 2)
        return pd.Series((after - before) / self.step, self._index(ends))

    def _steps(self, ages: Any) -> Indices:
        values = np.ravel(ages)
        is_numbers = values.dtype.kind in "iuf" and values.size
        if not (is_numbers and ((values >= 0) & (values <= MAX_STEPS * self.step)).all()):
            raise DataError(f"ages must be numbers from 0 to {MAX_STEPS * self.step:g}.")
        return count_steps(values, np.zeros(len(values)), self.step, "The age")

    def _index(self, steps: Indices) -> pd.Index[Any]:
        index: pd.Index[Any] = pd.Index((steps * self.step).round(10), name="age")
        return index


@dataclass(frozen=True, eq=False)
class Pathway(_Onset):
    """Cells that divide, die and mutate on their way to cancer (Tan and Zhang, 2007).

    Each rate is for a unit of age. It is a number, or a function of an age.

    Parameters
    ----------
    mutation : list
        For k stages, k rates: first the cells that enter stage 1 in a person, then for a cell of
        each stage, the daughters that enter the next.
    birth, death : list, optional
        For a cell of each of the stages 1 to k - 1. By default zero.
    step : float
        In one step a cell does one thing at most. Ages must be multiples of it.
    detection : (birth, death, size), optional
        A malignant clone grows at these constant rates, and is a cancer while it has so many cells.
        By default its first cell is one.

    Examples
    --------
    >>> import medmodels as mm
    >>> smoker = mm.Pathway([lambda age: 0.05 + 2 * (age >= 20), 1e-6], birth=[0.5], death=[0.4])
    >>> bool(smoker.survival([75]).item() < 0.99)
    True
    """

    mutation: Any
    birth: Any = None
    death: Any = None
    step: float = 0.25
    detection: tuple[float, float, float] | None = None

    def __post_init__(self) -> None:
        positive("step", self.step)
        k = np.size(self.mutation)
        if np.ndim(self.mutation) != 1 or not 0 < k <= MAX_STAGES:
            raise DataError(f"mutation must list a rate for each of 1 to {MAX_STAGES} stages.")
        if any(r is not None and np.shape(r) != (k - 1,) for r in (self.birth, self.death)):
            raise DataError(
                f"birth and death must each list {k - 1} rates, one fewer than mutation."
            )
        if self.detection is not None:
            values = as_numbers("detection", self.detection)
            if values.shape != (3,) or not (np.isfinite(values) & (values >= [0, 0, 1])).all():
                raise DataError(
                    "detection must be a birth rate, a death rate and a number of cells."
                )
        self._chances(1)

    def cells(self, ages: Any) -> pd.DataFrame:
        """The expected cells of each stage, by age. The last stage counts malignant clones.

        Examples
        --------
        >>> import medmodels as mm
        >>> mm.Pathway([2, 0.1], step=1).cells([10]).round(6)
        stage     1    2
        age
        10     20.0  9.0
        """
        ends = self._steps(ages)
        mutation, birth, death = self._chances(int(ends.max()))
        keep = np.roll(1 + birth - death, -1, axis=1)
        means = np.zeros((len(mutation) + 1, mutation.shape[1]))
        for t in range(len(mutation)):
            means[t + 1] = keep[t] * means[t] + mutation[t] * np.append(1, means[t, :-1])
        return pd.DataFrame(means[ends], self._index(ends), self._stages)

    @checked_options
    def simulate(
        self, ages: Any, n: int = 1, *, seed: int | np.random.Generator | None = None
    ) -> pd.DataFrame:
        """Draw people's cells, as `cells` counts them. It takes no account of `detection`.

        Parameters
        ----------
        ages : array_like
            When to count.
        n : int
            The number of people.
        seed : int or numpy.random.Generator, optional
            For the draws.

        Examples
        --------
        >>> import medmodels as mm
        >>> mm.Pathway([2, 0.1]).simulate([10, 20], n=100, seed=1).shape
        (200, 2)
        """
        stops = np.unique(self._steps(ages))
        people = whole("n", n, 1, 10**8 // len(stops) // len(self._stages))
        with np.errstate(over="ignore", invalid="ignore"):
            means = self.cells(np.arange(stops[-1] + 1) * self.step).to_numpy()
        if not (means < _MAX_CELLS).all():
            raise DataError(f"A person would have over {_MAX_CELLS:g} cells by then.")
        mutation, birth, death = self._chances(int(stops[-1]))
        counts = simulate_cells(mutation, birth, death, stops, people, random_stream(seed))
        index = pd.MultiIndex.from_product([pd.RangeIndex(n, name="person"), self._index(stops)])
        return pd.DataFrame(counts.reshape(len(index), -1), index, self._stages)

    @property
    def _stages(self) -> pd.Index[Any]:
        return pd.RangeIndex(1, len(self.mutation) + 1, name="stage")

    def _chances(self, n_steps: int) -> Floats:
        """Those of mutation, birth and death, by step and by stage from 0."""
        ages, k = np.arange(n_steps) * self.step, len(self.mutation)
        chances = np.zeros((3, n_steps, k))
        for kind, rates in enumerate((self.mutation, self.birth, self.death)):
            for stage, rate in enumerate([] if rates is None else rates, min(kind, 1)):
                values = as_numbers("A rate", [*map(rate, ages)] if callable(rate) else rate)
                if values.shape not in ((), ages.shape):
                    raise DataError("A rate's function must return a number for each age.")
                chances[kind, :, stage] = self.step * values
        if not (np.isfinite(chances) & (chances >= 0)).all():
            raise DataError("Every rate must be zero or more, at every age.")
        if (total := chances[..., 1:].sum(axis=0).max(initial=0)) > 1:
            raise DataError(f"A cell's chances in a step sum to {total:.3g}. Shorten step=.")
        return chances

    def _detected(self, times: Floats) -> Floats:
        """The chance that a clone so old has enough cells, in a linear birth and death process."""
        if self.detection is None:
            return np.ones(len(times))
        birth, death, size = self.detection
        decay = np.minimum((death - birth) * times, 700)
        ratio = np.divide(np.expm1(decay), decay, np.ones(len(times)), where=decay != 0)
        h, g = np.exp(decay), birth * times * ratio
        with np.errstate(divide="ignore"):
            larger = np.exp(-(size - 1) * np.log1p(h / g)) if size > 1 else 1
        return np.asarray(larger / (h + g))

    def _cumulative(self, ends: Indices) -> Floats:
        """Back from each end, q is the chance that a cell of each stage leads to cancer by then."""
        mutation, birth, death = self._chances(int(ends.max()))
        detected = self._detected(np.arange(len(mutation), dtype=np.float64) * self.step)
        total, q = np.zeros(len(ends)), np.zeros((len(ends), mutation.shape[1]))
        for t in reversed(range(len(mutation))):
            q[:, -1] = np.where(ends > t, detected[(ends - t - 1).clip(0)], 0)
            total += mutation[t, 0] * q[:, 0]
            own, onward = q[:, :-1], q[:, 1:]
            own += (1 - own) * (birth[t, 1:] * own + mutation[t, 1:] * onward) - death[t, 1:] * own
        return total


class PathwayMixture(_Onset):
    """A population in which each person follows one of several pathways.

    Parameters
    ----------
    pathways : dict
        For each name, the share of people at birth and their `Pathway`. The shares sum to 1.

    Examples
    --------
    >>> import medmodels as mm
    >>> population = mm.PathwayMixture(
    ...     {"carriers": (0.01, mm.Pathway([0.05])), "others": (0.99, mm.Pathway([0.01, 0.002]))}
    ... )
    >>> population.shares([20, 70]).round(1)
          carriers  others
    age
    20.0       0.3     0.7
    70.0       0.0     1.0
    """

    def __init__(self, pathways: Mapping[str, tuple[float, Pathway]]) -> None:
        self.pathways = dict(pathways) if isinstance(pathways, Mapping) else {}
        pairs = list(self.pathways.values())
        if not pairs or not all(
            isinstance(p, tuple) and len(p) == 2 and isinstance(p[1], Pathway) for p in pairs
        ):
            raise DataError("pathways must give each name a share and a Pathway.")
        if abs(sum(positive("A share", share) for share, _ in pairs) - 1) > 1e-8:
            raise DataError("The shares of the pathways must sum to 1.")
        if len(steps := {pathway.step for _, pathway in pairs}) > 1:
            raise DataError("The pathways must have the same step.")
        self.step = steps.pop()

    def shares(self, ages: Any) -> pd.DataFrame:
        """Each pathway's share of the cancers in the step from each age.

        Examples
        --------
        >>> import medmodels as mm
        >>> ways = {"slow": (0.5, mm.Pathway([0.01])), "fast": (0.5, mm.Pathway([0.03]))}
        >>> mm.PathwayMixture(ways).shares([0]).round(2).to_dict("records")
        [{'slow': 0.25, 'fast': 0.75}]
        """
        ends = self._steps(ages)
        now, later = np.split(self._log_left(np.append(ends, ends + 1)), 2)
        cases = pd.DataFrame(np.exp(now - now.max(axis=1, keepdims=True)) * -np.expm1(later - now))
        shares = cases.div(cases.sum(axis=1), axis=0).to_numpy()
        return pd.DataFrame(shares, self._index(ends), list(self.pathways))

    def _log_left(self, ends: Indices) -> Floats:
        """The log share of all people who are on each pathway and free of cancer."""
        pairs = self.pathways.values()
        return np.column_stack([np.log(share) - way._cumulative(ends) for share, way in pairs])

    def _cumulative(self, ends: Indices) -> Floats:
        return np.asarray(-np.logaddexp.reduce(self._log_left(ends), axis=1))
