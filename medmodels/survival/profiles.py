"""The covariates for which a fit predicts curves: fixed, or along a path."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from medmodels.errors import DataError
from medmodels.formula import (
    Frame,
    Groups,
    NewRows,
    as_factor,
    names_strata,
    new_rows,
    numeric,
    surv_arguments,
)
from medmodels.numerics.arrays import Floats, Indices
from medmodels.survival.influence import bounds_of
from medmodels.survival.keys import Level, cross_levels, levels_of_groups
from medmodels.survival.prediction import Predictor
from medmodels.survival.timeline import Timeline, read_time, slack


class Profiles(NamedTuple):
    """Curve i is made of the pieces ``bounds[i]:bounds[i + 1]``, from its one of `origins`.

    Each piece has its covariates and stratum, and the timeline's places from `first` until `end`.
    """

    levels: list[Level]
    bounds: Indices
    origins: Floats
    x: Floats
    offset: Floats
    strata: Indices
    first: Indices
    end: Indices
    ends: Floats | None = None  # of paths, which may stop between the timeline's times


def complete_rows(frame: Frame, data: Any, with_strata: bool, **roles: str) -> NewRows:
    """`roles` name other columns to read."""
    if data is None:
        raise DataError("newdata must give the covariates.")
    rows = new_rows(frame, data, with_strata=with_strata, extra=roles)
    if rows.positions is not None and len(rows.positions) < len(rows.index):
        gap = rows.index[np.setdiff1d(np.arange(len(rows.index)), rows.positions).item(0)]
        raise DataError(f"newdata has a missing value in row {gap}.")
    if not len(rows.x):
        raise DataError("newdata has no rows.")
    return rows if rows.offset is not None else replace(rows, offset=np.zeros(len(rows.x)))


def levels_of(rows: NewRows) -> list[Level]:
    """One row needs no label."""
    return [Level.of(str(rows.index.name or "row"), rows.index.tolist())] * (len(rows.x) > 1)


def read_profiles(
    frame: Frame, predictor: Predictor, line: Timeline, data: Any, id: str | None, start: Any
) -> Profiles:
    """A row that names no stratum has a curve in each. With no rows, the means stand in."""
    if id is not None:
        if start is not None:
            raise DataError("A path starts with its first row, so it takes no start_time.")
        return _read_paths(frame, line, data, id)
    strata, levels = None, []
    if data is None:
        if predictor.clock:
            raise DataError("A model with tt() has no curve at the means. Give newdata.")
        x, offset = predictor.means[None], np.array([predictor.mean_offset])
    else:
        rows = complete_rows(frame, data, with_strata=names_strata(frame, data))
        assert rows.offset is not None
        x, offset, strata = rows.x, rows.offset, rows.strata
        levels = levels_of(rows)
    if strata is None:
        n = len(line.bounds) - 1
        strata, x, offset = np.tile(np.arange(n), len(x)), x.repeat(n, axis=0), offset.repeat(n)
        levels = cross_levels(levels, levels_of_groups(frame.strata))
    origins, first, end = np.full(len(x), line.origin), line.bounds[strata], line.bounds[strata + 1]
    if start is not None:  # as in survfit, the events at that time are still to come
        origins[:] = read_time(start, "start_time")
        known = line.follow_up.times
        first = line.places_after(strata, np.nextafter(origins - slack(known, origins), -np.inf))
        if (first == end).any():
            raise DataError(f"A curve's follow-up ends before the start_time, {origins[0]:g}.")
    return Profiles(levels, np.arange(len(x) + 1), origins, x, offset, strata, first, end)


def _read_paths(frame: Frame, line: Timeline, data: Any, id: str) -> Profiles:
    parts = surv_arguments(frame.formula.response)
    if not (parts.start and parts.stop and isinstance(id, str)):
        raise DataError("id= names a column of newdata, and needs a fit to Surv(start, stop, ...).")
    names = {"start": parts.start.text, "stop": parts.stop.text}
    rows = complete_rows(frame, data, with_strata=True, id=id, **names)
    start, stop = (numeric(rows.roles[role], name, "A path") for role, name in names.items())
    paths = Groups(id, as_factor(rows.roles["id"], "id=").without_empty())
    order, margin = np.lexsort([start, paths.factor.codes]), slack(line.follow_up.times, stop)
    codes, start, stop = paths.factor.codes[order], start[order], stop[order]
    is_broken = stop <= start
    gaps = np.abs(start[1:] - stop[:-1])
    is_broken[1:] |= (codes[1:] == codes[:-1]) & (gaps > margin)
    if is_broken.any():
        raise DataError(
            f"The path of {id} {paths.factor.labels[codes[is_broken][0]]} has a gap or an overlap. "
            "Each row must start where the one before it stops."
        )
    strata = np.zeros_like(order) if rows.strata is None else rows.strata[order]
    first, end = (line.places_after(strata, times + margin) for times in (start, stop))
    bounds = bounds_of(codes, len(paths))
    if (np.add.reduceat(end - first, bounds[:-1]) == 0).any():
        raise DataError("A path lies outside the follow-up of the fit.")
    assert rows.offset is not None
    pieces = rows.x[order], rows.offset[order], strata, first, end
    finals = line.bounds[strata + 1] - 1
    known = np.minimum(stop, line.times[finals])
    last = known[bounds[1:] - 1]
    return Profiles(
        levels_of_groups(paths) * (len(paths) > 1), bounds, start[bounds[:-1]], *pieces, last
    )
