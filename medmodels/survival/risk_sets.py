"""Who is at risk at each event time, laid out for one sweep through the rows.

Event times are numbered k = 0, 1, ... by stratum and, within it, from the latest to the earliest.
A row is at risk for one unbroken run of them. Rows that are at risk for none are left out.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from medmodels.numerics._rows import group_order
from medmodels.numerics.arrays import Floats, Indices, Mask
from medmodels.numerics.basis import Blocks
from medmodels.numerics.ranking import rank
from medmodels.survival._risk_sets import number_events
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
    block_rows
        The same in rows. The centre of each is a row with an event midway through it: a row with
        an extreme value can be fitted exactly only if it has no event there.
    times, strata
        Of each k.
    """

    rows: Indices
    entries: Indices
    ends: Indices
    leavers: Indices
    exits: Indices
    blocks: Indices
    block_rows: Blocks
    times: Floats
    strata: Indices

    @cached_property
    def firsts(self) -> Indices:
        """For each row, the first k at which it is at risk, which is that of its event if any."""
        return np.repeat(np.arange(len(self.times)), np.diff(self.entries[::2]))

    @cached_property
    def rising(self) -> Indices:
        """The k by stratum and rising time."""
        order: Indices = len(self.times) - 1 - np.argsort(self.strata[::-1], kind="stable")
        return order

    def deaths(self, counts: Floats | None) -> Floats:
        """The number of events at each time, for rows that occur `counts` times."""
        upto = self.entries if counts is None else np.append(0, counts.cumsum())[self.entries]
        return (upto[2::2] - upto[1::2]).astype(np.float64)


class Runs(NamedTuple):
    """The `strata` and `times` of each k. A row is at risk from ``codes // 2`` until its end.

    A code is odd if the row is marked, and -1 if it is never at risk.
    """

    strata: Indices
    times: Floats
    codes: Indices
    ends: Indices


def find_runs(follow_up: FollowUp, marked: Mask, strata: Indices | None) -> Runs:
    """Number the times at which a marked row stops."""
    # A key for each stop and start that rises through the sweep. No start is one before all times.
    width = len(follow_up.times) + 1
    keys = np.empty((2, len(follow_up.stop)), dtype=np.intp)
    np.subtract(width - 2, follow_up.stop, out=keys[0])
    keys[1] = width - 1 if follow_up.start is None else width - 2 - follow_up.start
    if strata is not None:
        keys += strata * width
    meanings = None
    if (n_keys := width * follow_up.n_strata) > 2 * keys.size:  # too sparse for a table
        ranks, meanings = rank(keys.ravel().astype(np.float64))
        keys, n_keys = ranks.reshape(2, -1), len(meanings)
    events, codes, ends = number_events(keys[0], keys[1], marked, n_keys)
    del keys
    strata, places = np.divmod(events if meanings is None else meanings[events].astype(int), width)
    return Runs(strata, follow_up.times[width - 2 - places], codes, ends)


def build_risk_sets(follow_up: FollowUp) -> RiskSets:
    strata, times, codes, ends = find_runs(follow_up, follow_up.died, follow_up.strata)
    rows, entries = group_order(codes, 2 * len(times))
    ends = ends.take(rows)
    leavers, exits = group_order(ends, len(times) + 1)
    blocks = (entries[::2] == exits[1:]).nonzero()[0]
    block_rows = Blocks(entries[2 * blocks], entries[(blocks[:-1] + blocks[1:] - 1) | 1])
    return RiskSets(rows, entries, ends, leavers, exits, blocks, block_rows, times, strata)
