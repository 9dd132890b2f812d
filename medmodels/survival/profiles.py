"""The covariates for which a fit predicts curves: fixed, or along a path."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from medmodels.errors import DataError
from medmodels.formula import Frame, Groups, NewRows, as_factor, names_strata, new_rows, numeric
from medmodels.numerics.arrays import Floats, Indices
from medmodels.survival.influence import bounds_of
from medmodels.survival.keys import Level
from medmodels.survival.prediction import Predictor
from medmodels.survival.timeline import Timeline, slack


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
        gap = rows.index[np.setdiff1d(np.arange(len(rows.index)), rows.positions)[0]]
        raise DataError(f"newdata has a missing value in row {gap}.")
    if not len(rows.x):
        raise DataError("newdata has no rows.")
    return rows if rows.offset is not None else replace(rows, offset=np.zeros(len(rows.x)))


def levels_of(rows: NewRows) -> list[Level]:
    """One row needs no label."""
    return [Level(str(rows.index.name or "row"), rows.index.tolist())] * (len(rows.x) > 1)


def read_profiles(
    frame: Frame, predictor: Predictor, line: Timeline, data: Any, id: str | None
) -> Profiles:
    """A row that names no stratum has a curve in each. With no rows, the means stand in."""
    if id is not None:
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
        if frame.strata:
            levels.append(Level(frame.strata.name, frame.strata.levels))
    pieces = x, offset, strata, line.bounds[strata], line.bounds[strata + 1]
    return Profiles(levels, np.arange(len(x) + 1), np.full(len(x), line.origin), *pieces)


def _read_paths(frame: Frame, line: Timeline, data: Any, id: str) -> Profiles:
    response = frame.formula.response
    if line.follow_up.start is None or not response or not isinstance(id, str):
        raise DataError("id= names a column of newdata, and needs a fit to Surv(start, stop, ...).")
    names = {"start": response.args[0].text, "stop": response.args[1].text}
    rows = complete_rows(frame, data, with_strata=True, id=id, **names)
    start, stop = (numeric(rows.roles[role], name, "A path") for role, name in names.items())
    paths = Groups(id, as_factor(rows.roles["id"], "id=").without_empty())
    order, margin = np.lexsort([start, paths.factor.codes]), slack(line.follow_up.times, stop)
    codes, start, stop = paths.factor.codes[order], start[order], stop[order]
    is_broken = stop <= start
    is_broken[1:] |= (codes[1:] == codes[:-1]) & (np.abs(start[1:] - stop[:-1]) > margin)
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
    last = np.minimum(stop, line.times[line.bounds[strata + 1] - 1])[bounds[1:] - 1]
    return Profiles(
        [Level(id, paths.levels)] * (len(paths) > 1), bounds, start[bounds[:-1]], *pieces, last
    )
