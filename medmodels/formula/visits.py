"""Repeated measures: a frame's rows in order of subject and visit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from medmodels.errors import DataError
from medmodels.formula.frame import Frame, numeric
from medmodels.formula.groups import Groups
from medmodels.formula.slips import check_is_labels
from medmodels.formula.values import Column, Factor, as_factor, label_of
from medmodels.numerics._rows import group_order
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.ranking import rank_times


@dataclass(frozen=True)
class Visits:
    """The distinct visits in order, and each row's. `times` is None if they are only labels."""

    name: str
    codes: Indices
    labels: Sequence[Any] | NDArray[Any]
    times: Floats | None


def read_visits(frame: Frame) -> Visits | None:
    """The visits that the option ``time`` names, if it was given."""
    if (value := frame.roles.get("time")) is None:
        return None
    return as_visits(value, frame.option_name("time"))


def as_visits(value: Column, name: str) -> Visits:
    if isinstance(value, Factor):
        check_is_labels(value, name)
        factor = as_factor(value.without_empty(), name)
        if not factor.is_numbered:
            return Visits(name, factor.codes, factor.levels, None)
        value = factor.numbers()
    codes, times = rank_times(numeric(value, name, "time="))
    labels = times.astype(np.int64) if (times % 1 == 0).all() else times
    return Visits(name, codes, labels, times)


def order_rows(
    frame: Frame, subjects: Groups, visits: Visits | None, by_pattern: bool = False
) -> Indices:
    """Sort by subject, then visit. With `by_pattern`, subjects seen at the same visits adjoin."""
    codes = subjects.factor.codes
    if visits is None:
        return group_order(codes, len(subjects))[0]
    order, _ = group_order(visits.codes, len(visits.labels))
    within, bounds = group_order(codes[order], len(subjects))
    order = order[within]
    who, when = codes[order], visits.codes[order]
    if (twice := (who[1:] == who[:-1]) & (when[1:] == when[:-1])).any():
        first = np.flatnonzero(twice)[0]
        raise DataError(
            f"{subjects.name} {label_of(subjects.factor.levels[who[first]])} has {visits.name} "
            f"{label_of(visits.labels[when[first]])} more than once "
            f"({frame.rows.name(order[first : first + 2])}). Each subject may have one row a "
            "visit: drop the repeat, or check that subjects do not share an identifier."
        )
    if not by_pattern:
        return order
    # Sums of random marks tell patterns apart. A clash would cost time, not accuracy.
    marks = np.random.default_rng(0).random(len(visits.labels))
    patterns, numbers = np.unique(np.add.reduceat(marks[when], bounds[:-1]), return_inverse=True)
    return order[group_order(numbers[who], len(patterns))[0]]
