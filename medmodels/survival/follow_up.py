"""A frame's survival response, checked, with its times turned into ranks."""

from dataclasses import dataclass

import numpy as np

from medmodels.errors import DataError, FormulaError, listing
from medmodels.formula import Frame, Groups, Surv
from medmodels.numerics._rows import group_order
from medmodels.numerics.arrays import Floats, Indices, Mask
from medmodels.numerics.ranking import rank_times


@dataclass(frozen=True)
class FollowUp:
    """Each row is at risk on (start, stop]. Both index `times`; with no `start`, from the first."""

    times: Floats
    start: Indices | None
    stop: Indices
    died: Mask
    strata: Indices | None
    n_strata: int


def as_surv(response: object, name: str) -> Surv:
    if not isinstance(response, Surv):
        raise FormulaError(
            f"The response must be Surv(time, status) or Surv(start, stop, status), not {name}."
        )
    return response


def describe_events(frame: Frame, n: int | None = None) -> str:
    """How many there are, by default one for each row that ends in any; and by which status."""
    span = as_surv(frame.response, frame.response_name)
    return f"{count_events(frame) if n is None else n}, where {span.event}"


def count_events(frame: Frame) -> int:
    died = as_surv(frame.response, frame.response_name).status > 0
    return int(np.count_nonzero(died) if frame.counts is None else frame.counts @ died)


def read_follow_up(frame: Frame, ids: Groups | None, needs_events: bool = True) -> FollowUp:
    response, n = as_surv(frame.response, frame.response_name), frame.rows.n_used
    died = response.status > 0
    if needs_events and not np.count_nonzero(died):
        raise DataError(f"There are no events in the rows used (an event is {response.event}).")
    strata, n_strata = (frame.strata.factor.codes, len(frame.strata)) if frame.strata else (None, 1)

    if response.start is None:
        stop, times = rank_times(response.stop)
        if times[0] < 0:
            where = name_subjects(frame, ids, response.stop < 0)
            raise DataError(
                f"The follow-up time is negative in {where}. If that is a code for missing, make "
                "it missing."
            )
        return FollowUp(times, None, stop, died, strata, n_strata)

    ranks, times = rank_times(np.concatenate([response.start, response.stop]))
    start, stop = ranks.reshape(2, n)
    if (empty := stop <= start).any():
        raise DataError(
            f"The stop time is not after the start time in {name_subjects(frame, ids, empty)}. A "
            "row is at risk on (start, stop], so each needs some length."
        )
    follow_up = FollowUp(times, start, stop, died, strata, n_strata)
    if ids:
        _check_overlap(frame, ids, follow_up)
    return follow_up


def successive(ids: Groups, follow_up: FollowUp) -> tuple[Indices, Indices]:
    """The pairs of rows that follow each other in one subject and stratum."""
    start, strata = follow_up.start, follow_up.strata
    keys = [(ids.factor.codes, len(ids))]
    keys += [] if strata is None else [(strata, follow_up.n_strata)]
    order, _ = group_order(follow_up.stop if start is None else start, len(follow_up.times))
    for codes, n_codes in keys:
        order = order[group_order(codes[order], n_codes)[0]]
    is_same = np.logical_and.reduce([np.diff(codes[order]) == 0 for codes, _ in keys])
    return order[:-1][is_same], order[1:][is_same]


def _check_overlap(frame: Frame, ids: Groups, follow_up: FollowUp) -> None:
    assert follow_up.start is not None
    before, after = successive(ids, follow_up)
    overlaps = follow_up.start[after] < follow_up.stop[before]
    if overlaps.any():
        rows = np.union1d(before[overlaps], after[overlaps])
        raise DataError(
            f"Intervals overlap in {name_subjects(frame, ids, rows)}, so a subject would be at "
            "risk twice at once. For parallel records, such as two eyes, use cluster() in place of "
            "id=."
        )


def name_subjects(frame: Frame, ids: Groups | None, rows: Mask | Indices) -> str:
    where, subjects = frame.rows.name(rows), ids or frame.subject
    if not subjects:
        return where
    labels = subjects.factor.labels
    named = [labels[code] for code in dict.fromkeys(subjects.factor.codes[rows].tolist())]
    return f"{where} ({subjects.name} {listing(named)})"
