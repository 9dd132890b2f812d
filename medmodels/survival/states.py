"""The state that each row is in, and the one that it moves to."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from medmodels.errors import DataError, listing
from medmodels.formula import Frame, Groups, as_factor
from medmodels.numerics.arrays import Indices, Mask
from medmodels.survival.follow_up import FollowUp, as_surv, name_subjects, successive

INITIAL = "event-free"
_MAX_STATES = 40


class States(NamedTuple):
    """A censored row's target is its source."""

    labels: tuple[str, ...]
    sources: Indices
    targets: Indices

    def take(self, rows: Indices) -> States:
        return States(self.labels, self.sources[rows], self.targets[rows])


def read_states(frame: Frame, ids: Groups | None, follow_up: FollowUp) -> States:
    """Without ``istate=``, a subject is in the state of its last event."""
    response = as_surv(frame.response, frame.response_name)
    given, sources = [INITIAL], np.zeros(len(response.stop), dtype=np.intp)
    if "istate" in frame.roles:
        factor = as_factor(frame.roles["istate"], "istate=").without_empty()
        given, sources = factor.labels, factor.codes
    causes = list(response.causes or ["event"])
    # Those that no event leads to come first, and those that no row is in come last.
    labels = [*(s for s in given if s not in causes), *sorted(causes, key=lambda s: s not in given)]
    if len(labels) > _MAX_STATES:
        raise DataError(f"There are {len(labels):,} states; the limit is {_MAX_STATES}.")
    if len({label.strip().casefold() for label in labels}) < len(labels):
        raise DataError(f"Some states differ only by case or spaces: {listing(labels, 12)}.")
    sources = np.array([labels.index(label) for label in given])[sources]
    targets = np.array([-1, *map(labels.index, causes)])[response.status.astype(np.intp)]
    if follow_up.start is not None and not ids:
        raise DataError("Start-stop rows with several states need id=, to link a subject's rows.")
    if ids and len(ids) < len(sources):
        before, after = successive(ids, replace(follow_up, strata=None))
        _check_order(frame, ids, follow_up, before, after)
        if "istate" not in frame.roles:
            is_known = (targets[before] >= 0) | np.append(True, before[1:] != after[:-1])
            latest = np.maximum.accumulate(np.arange(len(before)) * is_known)
            sources[after] = np.maximum(targets[before], 0)[latest]
        elif (wrong := np.where(targets < 0, sources, targets)[before] != sources[after]).any():
            raise DataError(
                f"{frame.option_name('istate')} is not the state in which the subject's last row "
                f"ended, in {name_subjects(frame, ids, after[wrong])}."
            )
    return States(tuple(labels), sources, np.where(targets < 0, sources, targets))


def _check_order(
    frame: Frame, ids: Groups, follow_up: FollowUp, before: Indices, after: Indices
) -> None:
    start = np.full(len(follow_up.stop), -1) if follow_up.start is None else follow_up.start
    overlaps: Mask = start[after] < follow_up.stop[before]
    if overlaps.any():
        raise DataError(
            f"A subject is in two rows at once, in {name_subjects(frame, ids, after[overlaps])}. "
            "Write Surv(start, stop, state), with a row for each stay; episodes() makes such rows."
        )
