"""Integrals over a cluster's frailty, given the baseline.

A cell is some rows that have the same frailty v. With y events and the exposure mu in each, a law
gives the sum over clusters of log E[prod v^y exp(-mu v)], its gradient in theta, and each cell's
posterior mean of v.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, polygamma

from medmodels.errors import DataError
from medmodels.numerics._quadrature import Quadrature
from medmodels.numerics._rows import group_sums
from medmodels.numerics.arrays import Floats, Indices, Mask, tally
from medmodels.numerics.effects import Grouping, Structure
from medmodels.numerics.families import FAMILIES
from medmodels.numerics.irls import Outcome
from medmodels.numerics.likelihoods import quasi_likelihood
from medmodels.numerics.points import hermite_grid, sobol_points
from medmodels.survival._gamma import integrate_gamma

MAX_DIMENSION = 60
_NAGQ = {1: 21, 2: 11, 3: 9}
_DRAWS = 256  # and as many that mirror them


class Integral(NamedTuple):
    value: float
    gradient: Floats
    means: Floats


class Law(ABC):
    """`cells` has each row's, and `events` their sums. `structure` lays out theta."""

    cells: Indices
    events: Floats
    structure: Structure
    rule = ""

    @abstractmethod
    def integrate(self, theta: Floats, exposures: Floats) -> Integral: ...

    @abstractmethod
    def effects(self, theta: Floats, exposures: Floats) -> tuple[list[Floats], list[Floats]]:
        """By factor, each group's effects on the log hazard, and their covariance."""


class Gamma(Law):
    """With a mean of 1 and the standard deviation theta."""

    def __init__(self, structure: Structure, events: Floats) -> None:
        self.structure, (grouping,) = structure, structure.groupings
        self.cells, self.events = grouping.codes, tally(grouping.codes, events, grouping.n_levels)
        self.beyond = len(self.events) - np.bincount(self.events.astype(np.intp)).cumsum()

    def integrate(self, theta: Floats, exposures: Floats) -> Integral:
        value, slope, means = integrate_gamma(theta[0] ** 2, self.events, exposures, self.beyond)
        return Integral(value, 2 * slope * theta, means)

    def effects(self, theta: Floats, exposures: Floats) -> tuple[list[Floats], list[Floats]]:
        """The log of the posterior mean, as in R, and the posterior variance of the log."""
        shapes = self.events + 1 / max(theta[0] ** 2, 1e-300)
        means = np.log(self.integrate(theta, exposures).means)
        return [means[:, None]], [polygamma(1, shapes)[:, None, None]]


class Normal(Law):
    """A cluster is an outermost group, or all the rows if factors are crossed.

    Its effects are those of all the groups in it, each of which has a slot.
    """

    def __init__(self, structure: Structure, events: Floats, nagq: int | None) -> None:
        self.structure, groupings = structure, structure.groupings
        keys = np.column_stack([column for g in groupings for column in (g.z, g.codes)])
        is_nested = structure.n_nested == len(groupings)
        clusters = groupings[-1].codes * is_nested
        order = np.lexsort([*keys.T, clusters])
        is_new = np.append(True, (np.diff(keys[order], axis=0) != 0).any(axis=1))
        self.cells, firsts = np.empty(len(order), dtype=np.intp), order[is_new]
        self.cells[order] = is_new.cumsum() - 1
        self.events, clusters = tally(self.cells, events), clusters[firsts]
        self.whole, self.places, self.copies = _join(structure, firsts, clusters)

        size, self.offset = self.whole.size, np.zeros(len(firsts))
        if size in _NAGQ or nagq:
            nodes, log_weights = hermite_grid(nagq := nagq or _NAGQ[size], size)
            self.rule = f"{nagq}-point adaptive quadrature"
        else:
            nodes = np.vstack([half := ndtri(sobol_points(size, _DRAWS)), -half])
            nodes = nodes @ np.linalg.inv(np.linalg.cholesky(nodes.T @ nodes / len(nodes))).T
            log_weights = np.vecdot(nodes, nodes) / 2 - np.log(len(nodes))
            self.rule = f"{len(nodes)} quasi-Monte Carlo draws in {size} dimensions"
        poisson, outcome = FAMILIES["poisson"], Outcome(self.events, 1 + self.offset, self.offset)
        self.joined, columns = Structure([self.whole], 1), np.empty((len(firsts), 0))
        self.quadrature = Quadrature(
            poisson, columns, outcome, self.joined, None, nodes, log_weights
        )
        self.saturated = quasi_likelihood(poisson, self.events, outcome.weights, 0)

    def integrate(self, theta: Floats, exposures: Floats) -> Integral:
        exposures, quadrature = exposures.clip(1e-300), self.quadrature
        np.log(exposures, out=self.offset)
        quadrature.evaluate(theta[self.copies])
        value = quadrature.value + self.saturated - float(self.events @ self.offset)
        means = ((self.events - quadrature.row_scores) / exposures).clip(1e-100)
        return Integral(value, tally(self.copies, quadrature.gradient), means)

    def effects(self, theta: Floats, exposures: Floats) -> tuple[list[Floats], list[Floats]]:
        """The posterior means, and the covariances of the normal that has the mean curvature."""
        expected, whole = exposures * self.integrate(theta, exposures).means, self.whole
        (root,) = self.joined.roots(theta[self.copies])
        v, sums = whole.z @ root, (whole.codes, whole.n_levels)
        means = group_sums(v * (self.events - expected)[:, None], *sums) @ root.T
        curvatures = np.stack([group_sums(v * (expected * own)[:, None], *sums) for own in v.T], 1)
        covs = root @ np.linalg.inv(curvatures + np.eye(len(root))) @ root.T
        return (
            [means[homes[:, None], slots] for homes, slots in self.places],
            [covs[h[:, None, None], slots[:, :, None], slots[:, None]] for h, slots in self.places],
        )


def _join(
    structure: Structure, rows: Indices, clusters: Indices
) -> tuple[Grouping, list[tuple[Indices, Indices]], Indices]:
    """One grouping by cluster for some rows; each group's cluster and columns; theta's copies."""
    places, blocks, copies, size, first = [], [], [], 0, 0
    n_clusters = structure.groupings[-1].n_levels if clusters.any() else 1
    for g in structure.groupings:
        homes = np.full(g.n_levels, -1)
        homes[g.codes[rows]] = clusters
        # Groups with no row at risk go to a last cluster, which is empty.
        order = np.argsort(homes, kind="stable")
        slots = np.empty_like(homes)
        slots[order] = np.arange(len(order)) - homes[order].searchsorted(homes[order])
        slots[homes < 0], n_own = 0, sum(len(b) * (len(b) + 1) // 2 for b in g.blocks)
        places.append((homes, size + slots[:, None] * g.size + np.arange(g.size)))
        if size + (slots.max() + 1) * g.size > MAX_DIMENSION:
            raise DataError(
                f"method='ml' integrates over all the effects that are tied together, and takes up "
                f"to {MAX_DIMENSION}. Use method='laplace'."
            )
        for _ in range(slots.max() + 1):
            blocks += [range(size + b.start, size + b.stop) for b in g.blocks]
            copies.append(first + np.arange(n_own))
            size += g.size
        first += n_own
    z = np.zeros((len(rows), size))
    for g, (_, columns) in zip(structure.groupings, places, strict=True):
        z[np.arange(len(rows))[:, None], columns[g.codes[rows]]] = g.z[rows]
    return (
        Grouping(clusters, n_clusters + 1, z, np.eye(size), blocks),
        places,
        np.concatenate(copies),
    )


class Twins(Law):
    """Theta is the genetic, common and unique SD. A pair's effects are their mean, plus or minus
    half their difference, and those two are independent.
    """

    # Their variances in the three parts, for fraternal and for identical twins.
    _SHARES = np.array([[[3 / 4, 1, 1 / 2], [1 / 4, 0, 1 / 2]], [[1, 1, 1 / 2], [0, 0, 1 / 2]]])
    _TURN = np.array([[1.0, 1], [1, -1]])

    def __init__(
        self,
        pairs: Grouping,
        twins: Indices,
        is_identical: Mask,
        events: Floats,
        nagq: int | None,
        free: Mask,
    ) -> None:
        """`twins` is 0 or 1 in each row, and `is_identical` is by pair. Other parts than the
        `free` ones are zero.
        """
        self.shares, self.kinds = self._SHARES[:, :, free], (~is_identical, is_identical)
        apart = [range(j, j + 1) for j in range(free.sum())]
        layout = Grouping(pairs.codes, pairs.n_levels, np.empty((0, len(apart))), np.eye(3), apart)
        self.structure, self.parts = Structure([layout], 1), []
        self.cells, self.split = np.empty(len(events), dtype=np.intp), 0
        for kind in self.kinds:
            rows, blocks = kind[pairs.codes], [range(1), range(1, 2)]
            codes = (kind.cumsum() - 1)[pairs.codes[rows]]
            own = Grouping(codes, int(kind.sum()), self._TURN[twins[rows]], np.eye(2), blocks)
            self.parts.append(part := Normal(Structure([own], 1), events[rows], nagq))
            self.cells[rows], self.split = self.split + part.cells, len(self.parts[0].events)
        self.events, self.rule = np.concatenate([part.events for part in self.parts]), part.rule

    def integrate(self, theta: Floats, exposures: Floats) -> Integral:
        sds = np.sqrt(self.shares @ theta**2)
        found = list(
            map(Normal.integrate, self.parts, sds, np.split(exposures, [self.split]), strict=True)
        )
        slopes = np.array([part.gradient for part in found]) / sds.clip(1e-150)
        gradient = theta * np.einsum("kj,kjt->t", slopes, self.shares)
        means = np.concatenate([part.means for part in found])
        return Integral(sum(part.value for part in found), gradient, means)

    def effects(self, theta: Floats, exposures: Floats) -> tuple[list[Floats], list[Floats]]:
        sds, n = np.sqrt(self.shares @ theta**2), len(self.kinds[0])
        found = map(Normal.effects, self.parts, sds, np.split(exposures, [self.split]), strict=True)
        means, covs = np.empty((n, 2)), np.empty((n, 2, 2))
        for kind, ((mean,), (cov,)) in zip(self.kinds, found, strict=True):
            means[kind], covs[kind] = mean @ self._TURN, self._TURN @ cov @ self._TURN
        return [means], [covs]
