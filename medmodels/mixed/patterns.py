"""The subjects of repeated measures, gathered by their group and the visits that they made."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from medmodels.errors import DataError
from medmodels.formula import Frame, Visits, order_rows
from medmodels.numerics.arrays import Floats, Indices, tally
from medmodels.numerics.ranking import rank

_MAX_CELLS = 50_000_000


class Pairs(NamedTuple):
    """Entries of the groups' covariance matrices, in their lower triangles."""

    groups: Indices
    later: Indices
    earlier: Indices


@dataclass(frozen=True)
class Patterns:
    """Pattern g has ``rows[bounds[g]:bounds[g + 1]]``: `counts[g]` subjects with `sizes[g]` visits.

    From `cell_starts[g]`, `cells` has the place in `pairs` of each pair of those visits.
    """

    rows: Indices
    bounds: Indices
    sizes: Indices
    counts: Floats
    cells: Indices
    cell_starts: Indices
    pairs: Pairs

    @classmethod
    def of(cls, frame: Frame, visits: Visits) -> Patterns:
        assert frame.subject
        groups, m = _read_groups(frame), len(visits.labels)
        rows = order_rows(frame, frame.subject, visits, by_pattern=True)
        rows = rows[groups[rows].argsort(kind="stable")] if frame.groups else rows
        who, keys = frame.subject.factor.codes[rows], (groups * m + visits.codes)[rows]
        starts = np.flatnonzero(np.diff(who, prepend=-1))
        lengths = np.diff(starts, append=len(rows))
        repeats = keys == keys[np.arange(len(rows)) - lengths.repeat(lengths)]
        is_new = (np.diff(lengths, prepend=0) != 0) | ~np.logical_and.reduceat(repeats, starts)
        counts = frame.subject_counts(frame.subject)
        counts = tally(is_new.cumsum() - 1, None if counts is None else counts[who[starts]])
        starts, sizes = starts[is_new], lengths[is_new]

        cell_starts = np.append(0, (sizes * (sizes + 1) // 2).cumsum())
        if cell_starts[-1] > _MAX_CELLS:
            raise DataError(
                f"With up to {sizes.max():,} visits a subject, there are {cell_starts[-1]:,} "
                f"covariances, past the limit of {_MAX_CELLS:,}. Use lmer or gee."
            )
        widths = np.diff(cell_starts)
        first, within = (
            starts.repeat(widths),
            np.arange(cell_starts[-1]) - cell_starts[:-1].repeat(widths),
        )
        later, earlier = (keys[first + part[within]] for part in np.tril_indices(sizes.max()))
        cells, found = rank((later * m + earlier % m).astype(np.float64))
        pairs = Pairs(*np.unravel_index(found.astype(np.intp), (groups.max() + 1, m, m)))
        return cls(rows, np.append(starts, len(rows)), sizes, counts, cells, cell_starts, pairs)

    @property
    def frequencies(self) -> Floats:
        """The number of subjects that have each pair."""
        return tally(self.cells, self.counts.repeat(np.diff(self.cell_starts)))


def _read_groups(frame: Frame) -> Indices:
    assert frame.subject
    if not frame.groups:
        return np.zeros(frame.rows.n_used, dtype=np.intp)
    groups, subjects = frame.groups.factor.codes, frame.subject.factor
    own = np.empty(len(frame.subject), dtype=np.intp)
    own[subjects.codes] = groups
    if (moved := own[subjects.codes] != groups).any():
        raise DataError(
            f"{frame.subject.name} {subjects.labels[subjects.codes[moved][0]]} is in more than one "
            f"{frame.groups.name}. A subject has one covariance matrix, so it needs one group."
        )
    return groups
