"""The three estimators of a two-phase study.

Each has a likelihood, with information H, and says by how much the variance J of its score exceeds
H. The covariance of the estimates is then H^-1 J H^-1.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from itertools import pairwise

import numpy as np

from medmodels.numerics._products import cross_product
from medmodels.numerics.arrays import Floats
from medmodels.sampling._masses import ProfiledMixture
from medmodels.sampling._mixture import Mixture
from medmodels.sampling.cohort import Cohort
from medmodels.sampling.maximum import Likelihood

_ROWS_FOR_THREADS = 5_000


class Estimator(ABC):
    likelihood: Likelihood

    def __init__(self, cohort: Cohort) -> None:
        self.cohort = cohort

    @abstractmethod
    def excess(self, coef: Floats) -> Floats:
        """J - H, where the likelihood was last evaluated: at or next to `coef`."""


class Weighted(Estimator):
    """Each validated row stands for its share of its stratum (Horvitz and Thompson, 1952)."""

    def __init__(self, cohort: Cohort) -> None:
        super().__init__(cohort)
        subjects = cohort.subjects
        self.order = subjects.by_interval(cohort.seen)
        weights = cohort.nodes.weights[self.order]
        self.rows = subjects.likelihood(cohort.seen[self.order], weights)
        self.likelihood = Likelihood([self.rows], float(weights.sum()))

    def excess(self, coef: Floats) -> Floats:
        nodes, scores = self.cohort.nodes, np.empty_like(self.rows.scores)
        scores[self.order] = self.rows.scores
        # The cohort's own part is a sandwich too, so nothing here rests on the model's variance.
        first = cross_product(scores, nodes.weights) - self.rows.information
        return first + nodes.variance(scores[nodes.donors.rows], without_replacement=True)


class Estimated(Estimator):
    """Unvalidated rows average over their node's donors, as weighted (Weaver and Zhou, 2005)."""

    def __init__(self, cohort: Cohort) -> None:
        super().__init__(cohort)
        subjects, nodes = cohort.subjects, cohort.nodes
        spans = zip(pairwise(nodes.donors.bounds), pairwise(cohort.borrowers.bounds), strict=True)
        self.mixtures = [
            (own, self._mixture(own, slice(*rows)))
            for donors, rows in spans
            if rows[1] > rows[0] and (own := slice(*donors))
        ]
        seen = cohort.seen[subjects.by_interval(cohort.seen)]
        parts = [subjects.likelihood(seen, subjects.counts[seen])]
        parts += [mixture for _, mixture in self.mixtures]
        is_large = len(cohort.borrowed) > _ROWS_FOR_THREADS
        self.likelihood = Likelihood(parts, float(subjects.counts.sum()), is_large)

    def _arguments(self, own: slice, rows: slice) -> tuple[Floats, Floats, Floats]:
        cohort, nodes = self.cohort, self.cohort.nodes
        masses = nodes.stand_for[own] / nodes.totals[own]
        return cohort.borrowed[rows], cohort.lent[nodes.donors.rows[own]], masses

    def _mixture(self, own: slice, rows: slice) -> Mixture:
        cohort = self.cohort
        return Mixture(cohort.subjects, cohort.borrowers.rows[rows], *self._arguments(own, rows))

    def excess(self, coef: Floats) -> Floats:
        nodes, values = self.cohort.nodes, self._through_trend(coef)
        for own, mixture in self.mixtures:
            values[own] += mixture.pulls[:, : len(coef)] / nodes.totals[own, None]
        return nodes.variance(values)

    def _through_trend(self, coef: Floats) -> Floats:
        """How a donor moves the score through the slopes of the trend, for each that it stands for."""
        cohort, p = self.cohort, len(coef)
        nodes, columns = cohort.nodes, cohort.lent[:, p:]
        response = np.zeros((cohort.n_trends, p))
        for _, mixture in self.mixtures:
            response += mixture.information[p:, :p]
        leverage = nodes.weights / nodes.counts * np.vecdot(columns, columns)
        residuals = cohort.lent[:, :p] @ coef / np.maximum(1 - leverage, 0.1)
        return np.asarray((columns * residuals[:, None]) @ response)[nodes.donors.rows]


class SemiparametricML(Estimated):
    """The donors' masses maximise the likelihood too (Lawless, Kalbfleisch and Wild, 1999)."""

    def _mixture(self, own: slice, rows: slice) -> Mixture:
        cohort, arguments = self.cohort, self._arguments(own, rows)
        counts = cohort.nodes.donor_counts[own]
        return ProfiledMixture(cohort.subjects, cohort.borrowers.rows[rows], *arguments, counts)

    def excess(self, coef: Floats) -> Floats:
        return self.cohort.nodes.variance(self._through_trend(coef))


METHODS: dict[str, type[Estimator]] = {
    "estimated": Estimated,
    "ml": SemiparametricML,
    "weighted": Weighted,
}
