"""The risk sets' means, from what the sweep keeps of each event time."""

from functools import cached_property

import numpy as np

from medmodels.numerics.arrays import Floats, Indices, spans


class Means:
    """Efron's rule takes several `steps` at a time, each with less of the events at risk.

    `moments` has S1 / S0, the events' part of that, and their part of S0. `weights` are the
    events'.
    """

    def __init__(self, moments: Floats, steps: Floats, weights: Floats) -> None:
        p = moments.shape[1] // 2
        self.whole, self.lost = moments[:, :p], moments[:, p:-1]
        self.lost_share, self.shares = moments[:, -1], weights / steps
        counts = steps.astype(np.intp)
        self.bounds, ordinals = spans(0 * counts, counts)
        self.times: Indices = np.repeat(np.arange(len(counts)), counts)
        self.fractions = ordinals / steps[self.times]
        self.inverses = 1 / (1 - self.fractions * self.lost_share[self.times])

    def cubes(self, matrix: Floats) -> Floats:
        """The sum over all steps, by the events' weights, of m (m' matrix m) for the mean m."""
        whole, lost, cubed = self.whole, self.lost, self.inverses**2 * self.inverses
        sums = []
        for _ in range(4):  # a step's mean is (whole - fraction * lost) * inverse
            sums.append(self._sums(cubed) * self.shares)
            cubed = -cubed * self.fractions
        pairs = (whole, whole), (2 * whole, lost), (lost, lost)
        forms = np.array([np.einsum("ij,ij->i", a @ matrix, b) for a, b in pairs])
        return np.asarray((forms * sums[:3]).sum(0) @ whole + (forms * sums[1:]).sum(0) @ lost)

    @property
    def averages(self) -> Floats:
        """Of each time's steps."""
        return self._weighted(np.ones(len(self.times)))

    @cached_property
    def by_hazard(self) -> Floats:
        """Weighted by the steps' parts of the jump, so minus the gradient of the jump's log."""
        return self._weighted(self.inverses)

    @cached_property
    def variances(self) -> Floats:
        """Of each jump, over its square."""
        return self._relative(self.inverses**2)

    @property
    def spared(self) -> Floats:
        """The part of that which an event is spared, being at risk for only some of the steps."""
        return self._relative(self.fractions * self.inverses**2)

    def _relative(self, values: Floats) -> Floats:
        return np.asarray(self._sums(values) / (self.shares * self._sums(self.inverses) ** 2))

    def _weighted(self, weights: Floats) -> Floats:
        parts = weights * self.inverses
        whole, lost = (self._sums(v) / self._sums(weights) for v in (parts, parts * self.fractions))
        return np.asarray(self.whole * whole[:, None] - self.lost * lost[:, None])

    def _sums(self, values: Floats) -> Floats:
        return np.asarray(np.add.reduceat(values, self.bounds[:-1]))
