"""The products of residuals on which z' R^-1 z depends, for each structure with one parameter.

They come in items, each from one cluster. Items of one class have the same functions of the
parameter, so those are given by class, with a column for each of an item's products.
"""

from abc import ABC, abstractmethod

import numpy as np

from medmodels.marginal.correlation import Autoregressive, MovingAverage, OneParameter
from medmodels.marginal.panel import Panel
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.ranking import rank


class Products(ABC):
    """`range` is where R is positive definite."""

    clusters: Indices
    classes: Indices
    range: tuple[float, float]

    @abstractmethod
    def products(self, z: Floats) -> Floats: ...

    @abstractmethod
    def average(self, rows: Floats) -> Floats:
        """For each item, the mean of its rows by their shares in its products."""

    @abstractmethod
    def weights(self, a: float) -> Floats:
        """Those of the products in z' R^-1 z - z'z."""

    @abstractmethod
    def slopes(self, a: float) -> Floats:
        """The derivatives of the `weights`."""

    @abstractmethod
    def means(self, a: float) -> Floats:
        """Of the products, for a scale of 1."""

    @abstractmethod
    def mean_slopes(self, a: float) -> Floats: ...

    @abstractmethod
    def log_determinants(self, a: float) -> Floats: ...


class Spectral(Products):
    """R = I + a B. The products are z's squared lengths in B's eigenspaces, of some `ranks`."""

    def __init__(self, clusters: Indices, classes: Indices, values: Floats, ranks: Floats) -> None:
        self.clusters, self.classes = clusters, classes
        self.values, self.ranks = values[:, None], ranks[:, None]
        self.range = -1 / values.max(), -1 / values.min()

    def weights(self, a: float) -> Floats:
        return 1 / (1 + a * self.values) - 1

    def slopes(self, a: float) -> Floats:
        return -self.values / (1 + a * self.values) ** 2

    def means(self, a: float) -> Floats:
        return self.ranks * (1 + a * self.values)

    def mean_slopes(self, a: float) -> Floats:
        return self.ranks * self.values

    def log_determinants(self, a: float) -> Floats:
        return np.ravel(self.ranks * np.log1p(a * self.values))


class Pairs(Spectral):
    """Exchangeable: a cluster's mean, and the deviations from it."""

    def __init__(self, panel: Panel) -> None:
        self.starts, self.sizes = panel.bounds[:-1], np.diff(panel.bounds)[:, None]
        classes, others = rank(self.sizes[:, 0] - 1.0)
        ones, clusters = np.ones(len(others)), np.tile(np.arange(len(classes)), 2)
        classes = np.append(classes, classes + len(others))
        super().__init__(clusters, classes, np.append(others, -ones), np.append(ones, others))

    def products(self, z: Floats) -> Floats:
        between = np.add.reduceat(z, self.starts)[:, None] ** 2 / self.sizes
        return np.vstack([between, np.add.reduceat(z * z, self.starts)[:, None] - between])

    def average(self, rows: Floats) -> Floats:
        return np.tile(np.add.reduceat(rows, self.starts) / self.sizes, (2, 1))


class Neighbours(Spectral):
    """MA(1): within each run of visits that are one step apart, B's eigenvectors are sines."""

    def __init__(self, panel: Panel, gaps: Floats) -> None:
        starts = np.flatnonzero(gaps != 1)
        lengths, self.runs = np.diff(starts, append=len(gaps)), []
        values: list[float] = []
        classes = np.empty(len(gaps), dtype=np.intp)
        for length in np.unique(lengths).tolist():
            steps = np.arange(1, length + 1)
            rows, angles = starts[lengths == length, None] + steps - 1, np.pi * steps / (length + 1)
            self.runs.append((rows, np.sin(np.outer(steps, angles)) * np.sqrt(2 / (length + 1))))
            classes[rows] = len(values) + steps - 1
            values += (2 * np.cos(angles)).tolist()
        super().__init__(panel.clusters, classes, np.array(values), np.ones(len(values)))

    def products(self, z: Floats) -> Floats:
        turned = np.empty(len(z))
        for rows, sines in self.runs:
            turned[rows] = z[rows] @ sines
        return turned[:, None] ** 2

    def average(self, rows: Floats) -> Floats:
        averages = np.empty_like(rows)
        for own, sines in self.runs:
            averages[own] = sines**2 @ rows[own]
        return averages


class Steps(Products):
    """AR(1): the sum of the squares of two successive residuals, and their product."""

    def __init__(self, panel: Panel, gaps: Floats, lowest: float) -> None:
        self.later = np.flatnonzero(gaps)
        self.classes, self.gaps = rank(gaps[self.later])
        self.clusters, self.range = panel.clusters[self.later], (lowest, 1.0)

    def products(self, z: Floats) -> Floats:
        first, second = z[self.later - 1], z[self.later]
        return np.column_stack([first * first + second * second, first * second])

    def average(self, rows: Floats) -> Floats:
        return (rows[self.later - 1] + rows[self.later]) / 2

    def weights(self, a: float) -> Floats:
        r = (a**self.gaps)[:, None]
        return np.hstack([r * r, -2 * r]) / (1 - r * r)

    def slopes(self, a: float) -> Floats:
        r = (a**self.gaps)[:, None]
        return np.asarray(
            np.hstack([2 * r, -2 * (1 + r * r)]) / (1 - r * r) ** 2 * self.mean_slopes(a)[:, 1:]
        )

    def means(self, a: float) -> Floats:
        return np.column_stack([np.full(len(self.gaps), 2), a**self.gaps])

    def mean_slopes(self, a: float) -> Floats:
        return np.column_stack([0 * self.gaps, self.gaps * a ** (self.gaps - 1)])

    def log_determinants(self, a: float) -> Floats:
        return np.log1p(-(a ** (2 * self.gaps)))


def products_for(structure: OneParameter, panel: Panel) -> Products:
    if isinstance(structure, Autoregressive):
        return Steps(panel, structure.gaps, structure.lowest)
    return (
        Neighbours(panel, structure.gaps) if isinstance(structure, MovingAverage) else Pairs(panel)
    )
