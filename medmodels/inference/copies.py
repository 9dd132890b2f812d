"""A fit to its own rows, repeated, in which each copy of a subject is a new subject."""

from collections.abc import Mapping, Sized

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
    is_matched = has_matched_strata(frame, subjects)
    if is_matched and frame.counts is not None and subjects is not frame.strata:
        raise DataError(
            "Each copy of a matched set needs its own stratum. Repeat the rows instead."
        )
    if frame.strata and "ties" in frame.options and not is_matched:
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
        if isinstance(value, Sized) and not isinstance(value, str | Mapping)
        if len(value) == len(data)
    }
    vectors = {
        name: value.array if isinstance(value, pd.Series) else value
        for name, value in (frame.options["env"] or {}).items()
        if name not in data and getattr(value, "shape", None) == (len(data),)
    }
    groupings = [frame.subject, frame.strata, *(term.groups for term in frame.random)]
    names = [own.name for own in groupings if own and subjects and _is_within(own, subjects)]
    if "id" in options:
        options["id"] = _renamed(options["id"], copies)
    elif "id" in frame.roles:
        names.append(frame.option_name("id"))
    drawn = data.assign(**vectors).iloc[positions].reset_index(drop=True)
    for name in dict.fromkeys(names):
        if name in frame.source_names:
            raise DataError(f"{name} is both a grouping and a predictor. Copy it to a new column.")
        if name in drawn:
            drawn[name] = _renamed(drawn[name], copies)
        elif not set(name.split(":")) & set(names) & set(drawn):
            raise DataError(f"The copies of {name} need new names, so make it one column.")
    return fit.update(data=drawn, options={**options, "subset": None})


def _renamed(labels: object, copies: Indices) -> Indices:
    """The new names are negative, so that whatever computes with them fails the trial refit."""
    return np.asarray(-1 - pd.factorize(np.asarray(labels))[0] * (copies.max() + 1) - copies)


def _is_within(inner: Groups, outer: Groups) -> bool:
    return lies_within(inner.factor.codes, len(inner), outer.factor.codes)
