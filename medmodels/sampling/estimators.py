"""The three estimators of a two-phase study.

Each has a likelihood, with information H, and says by how much the variance J of its score exceeds
H. The covariance of the estimates is then H^-1 J H^-1.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from medmodels.numerics._products import cross_product
from medmodels.numerics._symmetric import invert
from medmodels.numerics.arrays import Floats
from medmodels.numerics.solution import Solution
from medmodels.sampling._masses import ProfiledMixture
from medmodels.sampling._mixture import Mixture
from medmodels.sampling.censoring import censor, check_resolution
from medmodels.sampling.cohort import Cohort
from medmodels.sampling.maximum import Likelihood, Maximum
from medmodels.sampling.smoothing import Smooth, maximise_smooth, penalty_of

_ROWS_FOR_THREADS = 5_000
# These are in standard errors.
_STEP = 1e-4  # of a difference quotient
_SETTLED = 0.75  # a correction so small is as good at its end as at its start
_HARMLESS = 0.15  # a bias that costs a 95% interval a quarter of a point
_MAX_CORRECTIONS = 4


class Fit(NamedTuple):
    maximum: Maximum
    smooths: dict[str, Smooth]
    cov: Floats
    safeguards: tuple[str, ...] = ()  # those that were applied, in words

    def is_near(self, coef: Floats, errors: float) -> bool:
        """Whether every combination of the parameters is within so many standard errors."""
        gap = coef - self.maximum.solution.coef
        return bool(gap @ np.linalg.lstsq(self.cov, gap, rcond=None)[0] < errors**2)


class Estimator(ABC):
    likelihood: Likelihood

    def __init__(self, cohort: Cohort) -> None:
        self.cohort = cohort

    @abstractmethod
    def excess(self, coef: Floats) -> Floats:
        """J - H, where the likelihood was last evaluated: at or next to `coef`."""

    def fit(self, start: Floats, smooths: Mapping[str, Smooth]) -> Fit:
        return self._with_cov(*maximise_smooth(self.likelihood, start, smooths, self.excess))

    def _with_cov(self, maximum: Maximum, smooths: dict[str, Smooth]) -> Fit:
        coef, bread = maximum.solution.coef, maximum.bread
        # As a prior, a penalty adds to the score's variance what it adds to the information.
        prior = penalty_of(smooths, len(coef), as_noise=True) - penalty_of(smooths, len(coef))
        cov = bread + bread @ (self.excess(coef) + np.diag(prior)) @ bread
        return Fit(maximum, smooths, cov + sum(smooth.doubt for smooth in smooths.values()))


class Weighted(Estimator):
    """Each validated row stands for its share of its stratum (Horvitz and Thompson, 1952)."""

    def __init__(self, cohort: Cohort) -> None:
        super().__init__(cohort)
        self.order = cohort.subjects.by_interval(cohort.seen)
        weights = cohort.nodes.weights[self.order]
        self.rows = cohort.subjects.likelihood(cohort.seen[self.order], weights)
        self.likelihood = Likelihood([self.rows], float(weights.sum()))

    def excess(self, coef: Floats) -> Floats:
        nodes, scores = self.cohort.nodes, np.empty_like(self.rows.scores)
        scores[self.order] = self.rows.scores
        # The cohort's own part is a sandwich too, so nothing here rests on the model's variance.
        first = cross_product(scores, nodes.weights) - self.rows.information
        return first + nodes.variance(scores[nodes.donors.rows], without_replacement=True)


class Estimated(Estimator):
    """Unvalidated rows average over their node's donors, as weighted (Weaver and Zhou, 2005).

    Given `pilot` estimates, the fit is safeguarded against the donors' being few.
    """

    def __init__(self, cohort: Cohort, pilot: Floats | None = None) -> None:
        super().__init__(cohort)
        self.pilot, self.n_censored = pilot, 0.0
        subjects, bounds = cohort.subjects, cohort.nodes.donors.bounds.tolist()
        spans = zip(pairwise(bounds), pairwise(cohort.borrowers.bounds.tolist()), strict=True)
        self.mixtures = [
            (slice(*own), self._node(slice(*own), slice(*rows)))
            for own, rows in spans
            if rows[1] > rows[0]
        ]
        seen = cohort.seen[subjects.by_interval(cohort.seen)]
        parts = [subjects.likelihood(seen, subjects.counts[seen])]
        parts += [mixture for _, mixture in self.mixtures]
        is_large = len(cohort.borrowed) > _ROWS_FOR_THREADS and len(parts) > 2
        self.likelihood = Likelihood(parts, float(subjects.counts.sum()), is_large)

    def fit(self, start: Floats, smooths: Mapping[str, Smooth]) -> Fit:
        fit = super().fit(start, smooths)
        if self.pilot is not None:
            fit = self._corrected(fit)
        if self.n_censored:
            words = f"the outermost outcomes ({self.n_censored:.0f}) count as censored"
            fit = fit._replace(safeguards=(words, *fit.safeguards))
        return fit

    def agrees_with(self, plain: Fit) -> bool:
        """Whether the safeguards would hardly move a fit that was made without them."""
        maximum, coef = plain.maximum, plain.maximum.solution.coef
        if not maximum.solution.converged:
            return not self.n_censored
        push = self._tilt(maximum, np.zeros_like(coef))
        if self.n_censored:
            push += self.likelihood.evaluate(coef)[1]
        return plain.is_near(coef + maximum.bread @ push, _HARMLESS)

    def excess(self, coef: Floats) -> Floats:
        return self.cohort.nodes.variance(self._via_masses(len(coef)) + self._via_trend(coef))

    def _node(self, own: slice, span: slice) -> Mixture:
        cohort, nodes, outcomes = self.cohort, self.cohort.nodes, None
        rows, weights = cohort.borrowers.rows[span], cohort.borrowed[span]
        lent, masses = cohort.lent[nodes.donors.rows[own]], nodes.masses[own]
        if self.pilot is not None:
            outcomes = censor(cohort, rows, own, self.pilot)
            self.n_censored += float(weights @ np.abs(outcomes.sides)) if outcomes else 0
        return self._mixture(own, cohort.subjects, rows, weights, lent, masses, outcomes)

    def _mixture(self, own: slice, *arguments: Any) -> Mixture:
        return Mixture(*arguments)

    def _corrected(self, fit: Fit) -> Fit:
        """Remove the bias that the donors' noise causes, to second order."""
        for _ in range(_MAX_CORRECTIONS):
            if not fit.maximum.solution.converged:
                break
            before, penalty = fit.maximum.solution.coef, penalty_of(fit.smooths, len(fit.cov))
            if not (tilt := self._tilt(fit.maximum, penalty)).any():
                break
            maximum = replace(self.likelihood, tilt=tilt).maximise(before, penalty)
            if not maximum.solution.converged:
                break
            words = ("corrected for the noise in the donors",)
            fit = self._with_cov(maximum, fit.smooths)._replace(safeguards=words)
            if fit.is_near(before, _SETTLED):
                break
        return fit

    def _tilt(self, maximum: Maximum, penalty: Floats) -> Floats:
        """The gradient of the likelihood's expected loss to that noise.

        The log is concave, so each row loses half the squared relative error of its f_hat. The
        parameters win back half the trace of H^-1 (J - H), by following the noise.
        """
        nodes, p = self.cohort.nodes, len(penalty)
        if not self.cohort.lent.any() or not self.mixtures:
            return np.zeros(p)
        covariances = [(mixture, nodes.mass_covariance(own)) for own, mixture in self.mixtures]

        def loss(coef: Floats) -> float:
            information = self.likelihood.evaluate(coef)[2][:p, :p] + np.diag(penalty)
            lost = sum(mixture.squared_error(*covariance) for mixture, covariance in covariances)
            return float(lost - np.vdot(invert(information), nodes.variance(self._via_masses(p))))

        steps = _STEP / np.sqrt(maximum.information.diagonal())
        for _, mixture in self.mixtures:
            mixture.wants_overlap = True
        at, *beside = map(loss, maximum.solution.coef + np.eye(p + 1, p, -1) * steps)
        for _, mixture in self.mixtures:
            mixture.wants_overlap = False
        return np.asarray((np.array(beside) - at) / steps / 2)

    def _via_masses(self, p: int) -> Floats:
        """How a donor moves the score, for each subject that it stands for."""
        nodes = self.cohort.nodes
        values = np.zeros((len(nodes.totals), p))
        for own, mixture in self.mixtures:
            values[own] = mixture.pulls[:, :p]
        return values / nodes.totals[:, None]

    def _via_trend(self, coef: Floats) -> Floats:
        """The same, through the slopes of the trend."""
        cohort, p = self.cohort, len(coef)
        response = np.zeros((len(cohort.trend.slopes), p))
        for _, mixture in self.mixtures:
            response -= mixture.information[p:, :p]
        slopes = coef[cohort.subjects.law.n_own :]
        moves = cohort.trend.influence(slopes, cohort.nodes.counts) @ response
        return np.asarray(moves[cohort.nodes.donors.rows])


class SemiparametricML(Estimated):
    """The donors' masses maximise the likelihood too (Lawless, Kalbfleisch and Wild, 1999)."""

    def excess(self, coef: Floats) -> Floats:
        return self.cohort.nodes.variance(self._via_trend(coef))

    def _mixture(self, own: slice, *arguments: Any) -> Mixture:
        return ProfiledMixture(self.cohort.nodes.donor_counts[own], *arguments)

    def _tilt(self, maximum: Maximum, penalty: Floats) -> Floats:
        """The cohort corrects the masses, so their noise does not weigh more as it grows."""
        return np.zeros_like(penalty)


def find_pilot(cohort: Cohort, smooths: Mapping[str, Smooth]) -> Solution:
    """The weighted fit, as a start; or a mere guess, marked as such, if that has no maximum."""
    start = cohort.guess()
    found = maximise_smooth(Weighted(cohort).likelihood, start, smooths, None)[0].solution
    return found if found.converged else found._replace(coef=start)


def borrow(
    cohort: Cohort, method: str, start: Floats, smooths: Mapping[str, Smooth], safeguards: bool
) -> Fit:
    kind = SemiparametricML if method == "ml" else Estimated
    if not safeguards:
        return kind(cohort).fit(start, smooths)
    check_resolution(cohort, start)
    guarded = kind(cohort, start)
    if cohort.has_kernel or smooths:
        return guarded.fit(start, smooths)
    # With cells alone the published estimator is fully defined, and stands if it is as good.
    plain = kind(cohort).fit(start, smooths)
    return plain if guarded.agrees_with(plain) else guarded.fit(start, smooths)
