"""What every estimator of curves gives to `Curves`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from medmodels.numerics.arrays import Floats, Indices, Mask, spans
from medmodels.survival.influence import Errors
from medmodels.survival.timeline import Timeline

Quantity = Literal["survival", "incidence", "mean", "probability"]


@dataclass(frozen=True)
class Census:
    """The rows behind some curves, each of which is that of one of `strata`.

    A row is in one of `n_states`, and has an event of some size that takes it to its target.
    """

    timeline: Timeline
    weights: Floats | None
    events: Floats
    strata: Indices
    n_states: int = 1
    sources: Indices | None = None
    targets: Indices | None = None
    goes_on: Mask | None = None  # in the subject's next row, so that it is not censored

    @cached_property
    def at_risk(self) -> Floats:
        return self.timeline.at_risk(self.weights, self.sources, self.n_states)

    @cached_property
    def arrivals(self) -> Floats:
        return self._ending(self.events, self.targets)

    def at(self, times: Floats) -> Floats:
        """By curve, time and state, the weight at risk."""
        found = self.timeline.at_risk_at(times, self.weights, self.sources, self.n_states)
        return found[self.strata]

    def columns(self) -> dict[str, Floats]:
        """At the curves' own times."""
        is_censored = (self.events == 0) & (True if self.goes_on is None else ~self.goes_on)
        bounds, censored = self.timeline.bounds, self._ending(1.0 * is_censored, self.sources)
        places = spans(bounds[self.strata], bounds[self.strata + 1])[1]
        counts = {"n_risk": self.at_risk, "n_event": self.arrivals, "n_censor": censored}
        return {name: values[places] for name, values in counts.items()}

    def _ending(self, sizes: Floats, kinds: Indices | None) -> Floats:
        weights = sizes if self.weights is None else sizes * self.weights
        return self.timeline.ending(weights, kinds, self.n_states)


class Estimates(ABC):
    """Step functions end to end. Curve i has the places ``bounds[i]:bounds[i + 1]``.

    `values` have a column for each state. A curve has its one of `starts` from its one of `origins`
    until its first time, and is known until its last.
    """

    quantity: Quantity = "survival"
    states: tuple[str, ...] = ()
    census: Census | None = None
    bounds: Indices
    times: Floats
    origins: Floats
    values: Floats

    @abstractmethod
    def errors(self, curve: int) -> Errors:
        """Step 0 is the origin, and the others are the curve's times."""

    def slopes(self, curve: int) -> Floats | float:
        """Of the values in the quantities that `errors` are of, after each step."""
        return 1.0

    @property
    def n_curves(self) -> int:
        return len(self.bounds) - 1

    @cached_property
    def starts(self) -> Floats:
        return np.full((self.n_curves, 1), float(self.quantity == "survival"))

    @property
    def start_errors(self) -> Floats:
        return 0 * self.starts

    @property
    @abstractmethod
    def se(self) -> Floats: ...

    @property
    def lower_se(self) -> Floats:
        """That for the lower limit."""
        return self.se

    @property
    def others(self) -> dict[str, Floats]:
        """More columns for the table, which are zero at the origin."""
        return {}

    @property
    def final_states(self) -> list[int]:
        """Those that nobody leaves."""
        return [0]

    @property
    def ends(self) -> Floats:
        return self.times[self.bounds[1:] - 1]

    @property
    def is_over(self) -> Mask:
        """Whether a curve can change no more, so that it is known past its end."""
        last = self.values[self.bounds[1:] - 1][:, self.final_states].sum(axis=1)
        if self.quantity == "mean":
            return np.zeros(self.n_curves, dtype=bool)
        return np.asarray(last == 0 if self.quantity == "survival" else last > 1 - 1e-12)

    @property
    def known_times(self) -> Floats:
        """Rising times that show how finely they are recorded."""
        return self.census.timeline.follow_up.times if self.census else np.sort(self.times)

    def span(self, curve: int) -> slice:
        return slice(self.bounds[curve], self.bounds[curve + 1])

    def from_origin(self, curve: int) -> tuple[Floats, Floats]:
        """A curve's times and values, with those of step 0."""
        span = self.span(curve)
        times = np.concatenate([self.origins[curve : curve + 1], self.times[span]])
        return times, np.concatenate([self.starts[curve : curve + 1], self.values[span]])
