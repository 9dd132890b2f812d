"""Who is at risk at each event time, laid out for one sweep through the rows.

Event times are numbered k = 0, 1, ... by stratum and, within it, from the latest to the earliest.
A row is at risk for one unbroken run of them. Rows that are at risk for none are left out.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from medmodels.numerics._rows import group_order
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.ranking import rank
from medmodels.survival.follow_up import FollowUp


@dataclass(frozen=True)
class RiskSets:
    """The sweep's rows and event times.

    Attributes
    ----------
    rows
        The frame's rows in the order of the sweep. All other row numbers refer to this order.
    entries
        Rows ``entries[2k]:entries[2k + 2]`` come in at time k. Those from ``entries[2k + 1]``
        have their event then.
    ends
        For each row, the first k at which it is no longer at risk.
    leavers, exits
        Rows ``leavers[exits[k]:exits[k + 1]]`` are those whose end is k.
    blocks
        The k at which a block begins, then their number. No row is at risk in two blocks, so each
        is in effect a stratum; where all rows are split at one time, a new block begins.
    times, strata
        Of each k.
    """

    rows: Indices
    entries: Indices
    ends: Indices
    leavers: Indices
    exits: Indices
    blocks: Indices
    times: Floats
    strata: Indices

    @property
    def block_rows(self) -> Indices:
        """The bounds of the blocks, in rows."""
        return self.entries[2 * self.blocks]

    def deaths(self, counts: Floats | None) -> Floats:
        """The number of events at each time, for rows that occur `counts` times."""
        upto = self.entries if counts is None else np.append(0, counts.cumsum())[self.entries]
        return (upto[2::2] - upto[1::2]).astype(np.float64)


def build_risk_sets(follow_up: FollowUp) -> RiskSets:
    n, n_times, died = len(follow_up.stop), len(follow_up.times), follow_up.died
    moments = follow_up.stop
    if follow_up.start is not None:
        moments = np.concatenate([moments, follow_up.start])
    keys = n_times - 1 - moments
    if follow_up.strata is not None:
        keys.reshape(-1, n)[:] += follow_up.strata * n_times
    meanings = None
    if (n_keys := n_times * follow_up.n_strata) > 4 * len(keys):  # too sparse for a table
        ranking = rank(keys.astype(np.float64))
        keys, meanings = ranking.codes(), ranking.distinct.astype(np.intp)
        n_keys = len(meanings)

    is_event = np.zeros(n_keys, dtype=bool)
    is_event[keys[:n].compress(died)] = True
    events = np.flatnonzero(is_event)
    strata, reversed_times = np.divmod(events if meanings is None else meanings[events], n_times)
    n_events = len(events)

    earlier = (is_event.cumsum(dtype=np.intp) - is_event)[keys]  # event times before, in the sweep
    if follow_up.start is not None:
        ends = earlier[n:]
    elif follow_up.strata is not None:
        ends = np.bincount(strata, minlength=follow_up.n_strata).cumsum()[follow_up.strata]
    else:
        ends = np.full(n, n_events)
    codes = 2 * earlier[:n] + died
    codes[earlier[:n] == ends] = -1
    rows, entries = group_order(codes, 2 * n_events)
    ends = ends[rows]
    leavers, exits = group_order(ends, n_events + 1)
    blocks = np.flatnonzero(entries[::2] == exits[1:])
    times = follow_up.times[n_times - 1 - reversed_times]
    return RiskSets(rows, entries, ends, leavers, exits, blocks, times, strata)
