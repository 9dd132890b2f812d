"""Series laid end to end on their grids of times, with NaN where a time has no row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from medmodels.errors import DataError, listing, positive
from medmodels.formula import Frame, Groups, as_factor, numeric, read_response
from medmodels.formula.values import Column, Factor, label_of
from medmodels.numerics.arrays import Floats, Indices, tally
from medmodels.numerics.families import resolve_family

MAX_TIMES = 100_000  # of one series, gaps and forecasts included
_SPARSEST = 400  # times for each row, enough for yearly rows on a grid of days


@dataclass(frozen=True)
class Grid:
    """Series i has the places ``bounds[i]:bounds[i + 1]``, the first at the time ``origins[i]``.

    `groups` is None for a single series. Each row of the frame has one of the `series` and one of
    the `places`.
    """

    name: str
    step: float
    groups: Groups | None
    origins: Floats
    bounds: Indices
    series: Indices
    places: Indices

    @cached_property
    def lengths(self) -> Indices:
        return np.diff(self.bounds)

    @cached_property
    def owners(self) -> Indices:
        """The series of each place."""
        return np.repeat(np.arange(len(self.origins)), self.lengths)

    def spread(self, values: Floats, fill: float) -> Floats:
        """From the frame's rows to the places."""
        placed = np.full((self.bounds[-1], *values.shape[1:]), fill)
        placed[self.places] = values
        return placed

    def means(self, values: Floats) -> Floats:
        """Of the frame's rows, in each series."""
        return tally(self.series, values) / np.bincount(self.series)

    def times(self, series: Indices, steps: Indices) -> Floats | Indices:
        times = self.origins[series] + self.step * steps
        is_whole = self.step.is_integer() and not (self.origins % 1).any()
        return times.astype(np.intp) if is_whole else times.round(10)

    def steps(self, series: Indices, times: Floats) -> Indices:
        """How far each time is from its series' origin."""
        return count_steps(times, self.origins[series], self.step, self.name)

    def where(self, series: Indices) -> str:
        """Some series, for a message."""
        if not self.groups:
            return "the series"
        return f"{self.groups.name} {listing([self.groups.factor.labels[i] for i in series])}"


def read_times(value: Column, name: str) -> Floats:
    if isinstance(value, Factor) and value.is_numbered:
        return value.numbers()
    return numeric(value, name, "time=")


def with_exposure(offset: Floats | None, value: Column, name: str) -> Floats:
    """The offset plus the exposure's log."""
    exposure = numeric(value, name, "exposure=")
    if not (exposure > 0).all():
        raise DataError(
            f"The exposure {name} must be positive. Leave out times with nobody at risk."
        )
    logs = np.log(exposure)
    if offset is None:
        return logs
    if len(logs) > 2 and np.ptp(offset - logs) < 1e-8 * np.ptp(logs):
        raise DataError(f"The offset is the log of {name}, which would count twice. Drop it.")
    return offset + logs


def read_counts(frame: Frame) -> Floats:
    y = read_response(frame, resolve_family("poisson", None)).outcome.y
    if (fractional := y % 1 != 0).any():
        raise DataError(
            f"{frame.response_name} is not a whole count in {frame.rows.name(fractional)}."
        )
    return y


def read_grid(frame: Frame, step: float) -> Grid:
    if "time" not in frame.roles:
        raise DataError("time= must name the column of times, so that gaps are seen as gaps.")
    name, step, groups = frame.option_name("time"), positive("step", step), frame.subject
    times = read_times(frame.roles["time"], name)
    if (
        180_000 < times[0] < 220_000
        and np.ptp(times) > 12
        and (np.abs(times % 100 - 6.5) < 6).all()
    ):
        raise DataError(
            f"{name} looks like years and months run together, which are not evenly spaced. "
            f"Use '12 * ({name} %/% 100) + {name} %% 100'."
        )
    if groups:
        groups = Groups(groups.name, as_factor(groups.factor, groups.name))
    series = groups.factor.codes if groups else np.zeros(len(times), dtype=np.intp)
    origins = np.full(len(groups) if groups else 1, np.inf)
    np.minimum.at(origins, series, times)
    steps, lengths = (
        count_steps(times, origins[series], step, name),
        np.zeros(len(origins), np.intp),
    )
    np.maximum.at(lengths, series, steps + 1)
    if lengths.sum() > _SPARSEST * len(times):
        raise DataError(f"Most times of {name} have no row, at a step of {step:g}. Give step=.")
    bounds = np.append(0, lengths.cumsum())
    grid = Grid(name, step, groups, origins, bounds, series, bounds[series] + steps)
    if (repeats := np.bincount(grid.places)[grid.places] > 1).any():
        rows = grid.places == grid.places[repeats.argmax()]
        raise DataError(
            f"In {grid.where(series[rows][:1])}, {name} {label_of(float(times[rows][0]))} occurs "
            f"more than once ({frame.rows.name(rows)}). Sum such rows, or fit each series by "
            "itself."
        )
    return grid


def count_steps(times: Floats, origins: Floats, step: float, name: str) -> Indices:
    exact = (times - origins) / step
    steps = np.rint(exact)
    # Months typed as years to three decimals are out by up to a hundredth of a step.
    if (off := np.abs(exact - steps) > 0.015).any():
        raise DataError(
            f"{name} {listing(np.unique(times[off]).tolist())} lies off the grid that starts at "
            f"{origins[off][0]:g} and has a step of {step:g}. Give step=, or round the times."
        )
    if np.abs(steps).max(initial=0) >= MAX_TIMES:
        raise DataError(f"{name} spans over {MAX_TIMES:,} steps of {step:g}. Give step=.")
    return steps.astype(np.intp)
