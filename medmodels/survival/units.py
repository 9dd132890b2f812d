"""The independent units of a robust variance, and whether a fit has one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from medmodels.errors import DataError, flag
from medmodels.formula import Frame, Groups
from medmodels.numerics._rows import group_sums
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.sandwich import clustered_meat, meat
from medmodels.results import Facts, describe_clusters


@dataclass(frozen=True)
class Units:
    """Each row's unit, and how often each unit occurs."""

    codes: Indices | None  # None if each row is its own
    size: int
    counts: Floats | None

    @classmethod
    def of(cls, frame: Frame, subjects: Groups | None, rows: Indices | None = None) -> Units:
        """For some `rows` of the frame, by default all."""
        chosen = slice(None) if rows is None else rows
        if subjects:
            return cls(subjects.factor.codes[chosen], len(subjects), frame.subject_counts(subjects))
        counts = None if frame.counts is None else frame.counts[chosen]
        return cls(None, frame.rows.n_used if rows is None else len(rows), counts)

    @cached_property
    def of_rows(self) -> Indices:
        return np.arange(self.size) if self.codes is None else self.codes

    @cached_property
    def occurrences(self) -> Floats:
        return np.ones(self.size) if self.counts is None else self.counts

    def each(self, by_row: Floats) -> Floats:
        """For one occurrence of each unit, the sum of its rows."""
        sums = by_row if self.codes is None else group_sums(by_row, self.codes, self.size)
        return sums if self.counts is None else sums / self.counts[:, None]

    def outer_sum(self, by_row: Floats) -> Floats:
        """The sum of the units' outer products. It overwrites `by_row`."""
        if self.codes is None:
            return meat(by_row, self.counts)
        return clustered_meat(by_row, self.codes, self.size, self.counts)


def row_weights(frame: Frame) -> Floats | None:
    """Sampling weights times frequencies."""
    weights, counts = frame.weights, frame.counts
    return counts if weights is None else weights if counts is None else weights * counts


def why_robust(frame: Frame, robust: bool | None, events: Indices | None) -> str | None:
    """What calls for a robust variance, if anything. `events` has each event's subject."""
    cause = "weights=" if frame.weights is not None else "clusters" if frame.subject else None
    if robust is None:
        if events is not None and not cause and np.bincount(events).max(initial=0) > 1:
            cause = "repeated events under id="
    elif flag("robust", robust):
        cause = cause or "robust=True"
    elif cause:
        raise DataError(
            f"With {cause} the variance is always robust. For rows that stand for several "
            "identical ones, use freq_weights=."
        )
    return cause


def describe_robust(frame: Frame, subjects: Groups | None) -> Facts:
    errors = describe_clusters(frame, subjects) if subjects else "robust"
    return {"Standard errors": errors + ", with sampling weights" * (frame.weights is not None)}
