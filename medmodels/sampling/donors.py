"""The distribution of the costly covariates given the others, estimated from the validated rows.

It is estimated at nodes. Without continuous variables a node is a cell. With them, each cell has a
row of nodes along the combination that best predicts the costly covariates, and a subject belongs
to its two nearest with the weights of a triangular kernel. Within a node the validated rows, its
donors, are weighted to stand for all its members in their interval of the outcome.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from medmodels.numerics._rows import group_order, group_sums
from medmodels.numerics.arrays import Floats, Indices, Mask, tally
from medmodels.numerics.ranking import rank_times

_LEAST_DONORS = 10  # for each node of a kernel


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
        return tally(self.donors.groups, self.donor_counts, self.sizes.size)

    @cached_property
    def stand_for(self) -> Floats:
        """How many members of its node each donor represents."""
        groups = self.donors.groups
        return self.donor_counts * self.sizes.ravel()[groups] / self._sampled[groups]

    @cached_property
    def totals(self) -> Floats:
        """For each donor, the members of its node that are represented at all."""
        return tally(self._node_of, self.stand_for)[self._node_of]

    @cached_property
    def masses(self) -> Floats:
        return self.stand_for / self.totals

    @cached_property
    def weights(self) -> Floats:
        """How many subjects each validated row represents."""
        return tally(self.donors.rows, self.stand_for, len(self.counts))

    def variance(self, values: Floats, without_replacement: bool = False) -> Floats:
        """The variance, over the choice of donors, of ``stand_for @ values``."""
        groups, alone = self.donors.groups, self._kept == 0
        means = group_sums(values * self._parts[:, None], groups, self.sizes.size)[groups]
        # With no other donor to compare, err on the high side.
        gaps = np.where(alone[:, None], values, values - means)
        factors = self.stand_for / self.counts[self.donors.rows] / np.sqrt(self._kept + alone)
        if without_replacement:
            factors *= np.sqrt(
                np.maximum(1 - self._sampled[groups] / self.sizes.ravel()[groups], 0)
            )
        influence = group_sums(gaps * factors[:, None], self.donors.rows, len(self.counts))
        return np.asarray((influence.T * self.counts) @ influence)

    def mass_covariance(self, own: slice) -> tuple[Floats, Floats, Floats]:
        """That of a node's masses, over the choice of donors, as ``diag(a) + b @ c.T``."""
        kept, groups = self._kept[own], self.donors.groups[own]
        squares = self.masses[own] ** 2 / self.counts[self.donors.rows[own]]
        squares /= np.where(kept == 0, np.inf, kept)
        member = groups[:, None] == np.unique(groups)
        parts = member * self._parts[own, None]
        return squares, parts * (squares @ member) - 2 * member * squares[:, None], parts

    @cached_property
    def _node_of(self) -> Indices:
        return np.asarray(self.donors.groups // self.sizes.shape[1])

    @cached_property
    def _parts(self) -> Floats:
        """Each donor's share of its group."""
        return self.donor_counts / self._sampled[self.donors.groups]

    @cached_property
    def _kept(self) -> Floats:
        """The share of its variance that a value keeps about its group's mean: about 1 - 1 / n."""
        groups, single = self.donors.groups, self._parts / self.counts[self.donors.rows]
        kept = 1 - 2 * single + tally(groups, self._parts * single)[groups]
        return np.where(kept > 1e-3, kept, 0)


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
        tally(part.groups, part.shares * own[part.rows], n_nodes * n_intervals)
        for part, own in ((donors, counts[seen]), (borrowers, counts))
    )
    home = groups + n_intervals * (onward > 0.5)
    return Nodes(donors, borrowers, counts[seen], np.reshape(sizes, (n_nodes, -1)), home)


def default_bandwidth(n_validated: Floats, fraction: float, correlation: float) -> Floats:
    """The rate n^(-1/3) undersmooths, so that the kernel's bias vanishes beside the error.

    Narrow nodes are noisy, and the more so the smaller the validated `fraction` of the cohort. That
    is worth bearing only as far as the costly columns have a `correlation` with the index.
    """
    burden = max(1, 1 / (fraction * (1 + 20 * correlation)))
    return np.asarray(2 / 3 * n_validated ** (-1 / 3) * burden**0.5)


def kernel_places(
    index: Floats,
    cells: Indices,
    validated: Mask,
    counts: Floats,
    bandwidths: Floats | float,
) -> tuple[Floats, int]:
    """Each row's place among the nodes, and their number.

    The scale is the rank of `index` among the cell's validated rows, so every node has as many
    donors. Another row takes the place of the validated one nearest to it.
    """
    low, span = index.min(), np.ptp(index) or 1
    keys = 1 + 3 * cells + (index - low) / span
    ranks, distinct = rank_times(keys[validated])
    cell_of, tied = (distinct // 3).astype(np.intp), tally(ranks, counts[validated])
    sizes = tally(cell_of, tied)
    shares = (tied.cumsum() - tied / 2 - (sizes.cumsum() - sizes)[cell_of]) / sizes[cell_of]
    widths = np.maximum(bandwidths, _LEAST_DONORS / sizes)
    n_nodes = np.maximum(np.floor(1 / widths + 1e-6), 1).astype(np.intp)
    within = np.clip(shares * n_nodes[cell_of] - 0.5, 0, n_nodes[cell_of] - 1)
    places = np.round((n_nodes.cumsum() - n_nodes)[cell_of] + within, 9)
    return places[((distinct[1:] + distinct[:-1]) / 2).searchsorted(keys)], int(n_nodes.sum())
