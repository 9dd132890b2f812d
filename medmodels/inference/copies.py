"""A fit to its own rows, repeated, in which each copy of a subject is a new subject."""

from __future__ import annotations

import numpy as np
import pandas as pd

from medmodels.errors import DataError
from medmodels.formula import Frame, Groups, as_pandas
from medmodels.numerics.arrays import Indices, spans
from medmodels.numerics.effects import lies_within
from medmodels.results import Results

_SMALL = 10  # subjects in a stratum. With fewer, their copies' ties bias a partial likelihood


def has_matched_strata(frame: Frame, subjects: Groups | None) -> bool:
    return bool(frame.strata and subjects and _is_within(frame.strata, subjects))


def check_separable(frame: Frame, subjects: Groups | None) -> None:
    if subjects and not all(_is_within(term.groups, subjects) for term in frame.random):
        raise DataError("With crossed groups no subjects are independent. Use method='parametric'.")
    if frame.strata and "ties" in frame.options and not has_matched_strata(frame, subjects):
        n = len(subjects) if subjects else frame.n_observations
        if n < _SMALL * len(frame.strata):
            raise DataError(f"The strata are small, so give by= to draw whole {frame.strata.name}.")


def duplicated(fit: Results, counts: Indices, subjects: Groups | None) -> Results:
    """`counts` is by row of the fit."""
    frame, data = fit._frame, as_pandas(fit._call.data)
    rows = np.arange(len(counts)).repeat(counts)
    copies = spans(np.zeros(len(counts), np.intp), counts)[1]
    positions = frame.rows.spread(np.ones(len(counts)), 0).nonzero()[0][rows]
    options = {
        name: np.asarray(value)[positions]
        for name, value in frame.options.items()
        if isinstance(value, np.ndarray | pd.Series | list) and len(value) == len(data)
    }
    groupings = [frame.subject, frame.strata, *(term.groups for term in frame.random)]
    names = [own.name for own in groupings if own and subjects and _is_within(own, subjects)]
    if "id" in options:
        options["id"] = _renamed(options["id"], copies)
    elif "id" in frame.roles:
        names.append(frame.option_name("id"))
    drawn = data.iloc[positions].reset_index(drop=True)
    for name in dict.fromkeys(names):
        if name in drawn:
            drawn[name] = _renamed(drawn[name], copies)
        elif not set(name.split(":")) & set(names) & set(drawn):
            raise DataError(f"{name} must be one column of the data, for its copies to be renamed.")
    return fit.update(data=drawn, options={**options, "subset": None})


def _renamed(labels: object, copies: Indices) -> Indices:
    return np.asarray(pd.factorize(np.asarray(labels))[0] * (copies.max() + 1) + copies)


def _is_within(inner: Groups, outer: Groups) -> bool:
    return lies_within(inner.factor.codes, len(inner), outer.factor.codes)
