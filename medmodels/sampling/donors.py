"""The distribution of the costly covariates given the others, estimated from the validated rows.

It is estimated at nodes. Without continuous variables a node is a cell. With them, each cell has a
row of nodes along the combination that best predicts the costly covariates, and a subject belongs
to its two nearest with the weights of a triangular kernel. Within a node the validated rows, its
donors, are weighted to stand for all its members in their interval of the outcome.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from medmodels.numerics._rows import group_order, group_sums
from medmodels.numerics.arrays import Floats, Indices, Mask
from medmodels.numerics.ranking import rank_times


@dataclass(frozen=True)
class Members:
    """Rows with their `shares` in `groups`: a group is one interval of the outcome in one node."""

    rows: Indices
    groups: Indices
    shares: Floats
    bounds: Indices  # of each node


@dataclass(frozen=True)
class Nodes:
    """`donors` count among the validated rows, and `borrowers` among all."""

    donors: Members
    borrowers: Members
    counts: Floats  # of the validated rows
    sizes: Floats  # of the groups, as nodes by intervals
    home: Indices  # the group in which each row has its larger share

    @cached_property
    def donor_counts(self) -> Floats:
        return self.donors.shares * self.counts[self.donors.rows]

    @cached_property
    def _sampled(self) -> Floats:
        return np.bincount(self.donors.groups, self.donor_counts, self.sizes.size)

    @cached_property
    def stand_for(self) -> Floats:
        """How many members of its node each donor represents."""
        groups = self.donors.groups
        return self.donor_counts * self.sizes.ravel()[groups] / self._sampled[groups]

    @cached_property
    def totals(self) -> Floats:
        """For each donor, the members of its node that are represented at all."""
        nodes = self.donors.groups // self.sizes.shape[1]
        return np.bincount(nodes, self.stand_for)[nodes]

    @cached_property
    def weights(self) -> Floats:
        """How many subjects each validated row represents."""
        return np.bincount(self.donors.rows, self.stand_for, len(self.counts))

    def variance(self, values: Floats, without_replacement: bool = False) -> Floats:
        """The variance, over the choice of donors, of ``stand_for @ values``."""
        rows, groups = self.donors.rows, self.donors.groups
        sampled, sizes = self._sampled[groups], self.sizes.ravel()[groups]
        part = self.donor_counts / sampled
        means = group_sums(values * part[:, None], groups, self.sizes.size)[groups]
        # A gap from the mean has this share of a value's variance: 1 - 1 / n for equal shares.
        own = self.donors.shares / sampled
        kept = 1 - 2 * own + np.bincount(groups, part * own)[groups]
        alone = kept < 1e-3  # with no other donor to compare, err on the high side
        gaps = np.where(alone[:, None], values, values - means)
        factors = own * sizes / np.sqrt(np.where(alone, 1, kept))
        if without_replacement:
            factors *= np.sqrt(np.maximum(1 - sampled / sizes, 0))
        influence = group_sums(gaps * factors[:, None], rows, len(self.counts))
        return (influence.T * self.counts) @ influence


def gather_nodes(
    places: Floats, intervals: Indices, n_intervals: int, validated: Mask, counts: Floats
) -> Nodes:
    """A row at the place 2.3 has a share of 0.7 in node 2, and of 0.3 in node 3."""
    left = places.astype(np.intp)
    onward = places - left
    groups = left * n_intervals + intervals
    n_nodes = int(np.ceil(places.max())) + 1

    def members(rows: Indices, numbers: Indices) -> Members:
        split = np.flatnonzero(onward[rows])
        both = np.concatenate([groups[rows], groups[rows[split]] + n_intervals])
        shares = np.concatenate([1 - onward[rows], onward[rows[split]]])
        order, bounds = group_order(both, n_nodes * n_intervals)
        numbers = np.concatenate([numbers, numbers[split]])
        return Members(numbers[order], both[order], shares[order], bounds[::n_intervals])

    seen, unseen = np.flatnonzero(validated), np.flatnonzero(~validated)
    donors, borrowers = members(seen, np.arange(len(seen))), members(unseen, unseen)
    sizes = sum(
        np.bincount(part.groups, part.shares * own[part.rows], n_nodes * n_intervals)
        for part, own in ((donors, counts[seen]), (borrowers, counts))
    )
    home = groups + n_intervals * (onward > 0.5)
    return Nodes(donors, borrowers, counts[seen], np.reshape(sizes, (n_nodes, -1)), home)


def kernel_places(
    index: Floats, cells: Indices, validated: Mask, counts: Floats, bandwidth: float | None
) -> tuple[Floats, Indices]:
    """Each row's place among the nodes, and how many nodes each cell has.

    The scale is the rank of `index` among the cell's validated rows, so every node has as many
    donors. Another row takes the place of the validated one nearest to it.
    """
    low, span = index.min(), np.ptp(index) or 1
    keys = 1 + 3 * cells + (index - low) / span
    ranks, distinct = rank_times(keys[validated])
    cell_of, tied = (distinct // 3).astype(np.intp), np.bincount(ranks, counts[validated])
    sizes = np.bincount(cell_of, tied)
    shares = (tied.cumsum() - tied / 2 - (sizes.cumsum() - sizes)[cell_of]) / sizes[cell_of]
    widths = sizes ** (-1 / 3) if bandwidth is None else np.maximum(bandwidth, 1 / sizes)
    n_nodes = np.maximum(np.floor(1 / widths + 1e-6), 1).astype(np.intp)
    within = np.clip(shares * n_nodes[cell_of] - 0.5, 0, n_nodes[cell_of] - 1)
    places = np.round((n_nodes.cumsum() - n_nodes)[cell_of] + within, 9)
    return places[((distinct[1:] + distinct[:-1]) / 2).searchsorted(keys)], n_nodes
