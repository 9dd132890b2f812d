"""The samples that make up an outcome-dependent study, and their empirical likelihood."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import xlogy

from medmodels.errors import DataError
from medmodels.formula import Factor, Frame, read_flag
from medmodels.numerics._rows import group_sums
from medmodels.numerics.arrays import Floats, Indices, Mask, tally
from medmodels.numerics.basis import working_matrix
from medmodels.numerics.sandwich import meat
from medmodels.sampling._selection import Selection
from medmodels.sampling.checks import Choice, check_outcome, partial_out
from medmodels.sampling.maximum import Likelihood
from medmodels.sampling.strata import cross_count, read_levels
from medmodels.sampling.subjects import Subjects


@dataclass(frozen=True)
class Samples:
    """Each level of the auxiliary has a random sample, and a supplement from each interval.

    `random` and `sizes` count their rows, as levels by intervals. `places` has the place among the
    parameters of each supplement's -log(pi), or -1. A level with no random sample determines only
    their differences, so its first is held at zero.
    """

    levels: Factor
    is_random: Mask
    random: Floats
    sizes: Floats
    places: Indices

    @cached_property
    def random_sizes(self) -> Floats:
        return np.asarray(self.random.sum(axis=1))

    @property
    def constant(self) -> float:
        """What makes the log-likelihood of a random sample alone the ordinary one."""
        totals = self.random_sizes + self.sizes.sum(axis=1)
        return float(xlogy(totals, totals).sum())

    def rough_shares(self) -> Floats:
        """Each interval's share of each level's random sample, kept from zero."""
        padded = self.random + 0.5
        return np.asarray(padded / padded.sum(axis=1, keepdims=True))

    def weights(self, subjects: Subjects, shares: Floats) -> Floats:
        """The inverse of each row's chance of being sampled, up to a factor in each level."""
        rates = self.random_sizes[:, None] + self.sizes / shares
        totals = self.random_sizes + self.sizes.sum(axis=1)
        levels = self.levels.codes
        return np.asarray(subjects.counts * totals[levels] / rates[levels, subjects.intervals])

    def start(self, shares: Floats) -> Floats:
        return -np.log(np.where(self.random_sizes[:, None] > 0, shares, 1))[self.places >= 0]


class EmpiricalLikelihood:
    """The likelihood of the samples, with the distribution of the covariates profiled out."""

    def __init__(self, subjects: Subjects, samples: Samples) -> None:
        self.subjects, self.samples = subjects, samples
        self.order = subjects.by_interval(np.arange(len(subjects.y)))
        self.rows = subjects.likelihood(self.order, subjects.counts[self.order])
        self.selection = Selection(
            subjects, samples.levels.codes, samples.random_sizes, samples.sizes, samples.places
        )
        self.likelihood = Likelihood(
            [self.rows, self.selection], float(subjects.counts.sum()), constant=samples.constant
        )

    def statistics(self, coef: Floats, added: Floats) -> Floats:
        """Score statistics for adding each column to the model whose estimates are `coef`."""
        subjects, places, width = self.subjects, self.samples.places, added.shape[1]
        wider = EmpiricalLikelihood(
            replace(subjects, z=np.ascontiguousarray(np.hstack([subjects.z, added]))),
            replace(self.samples, places=np.where(places < 0, -1, places + width)),
        )
        at = [subjects.law.n_own + subjects.z.shape[1]] * width
        _, gradient, information = wider.likelihood.evaluate(np.insert(coef, at, 0))
        partial, left = partial_out(information, np.insert(np.zeros(len(coef), bool), at, True))
        return np.asarray(partial @ gradient / np.sqrt(left))

    def score_variance(self) -> Floats:
        """That of the scores, which it overwrites, within samples whose sizes are fixed."""
        subjects, samples, counts = self.subjects, self.samples, self.subjects.counts
        scores = self.selection.scores
        for j, column in enumerate(self.rows.scores.T):
            scores[self.order, j] += column
        scores *= counts[:, None]
        codes = np.where(samples.is_random, 0, subjects.intervals + 1)
        codes += samples.levels.codes * (samples.sizes.shape[1] + 1)
        sizes = np.maximum(tally(codes, counts), 1e-300)
        return meat(scores, counts) - meat(group_sums(scores, codes, len(sizes)), sizes)


def read_samples(frame: Frame, subjects: Subjects) -> Samples:
    """Count the samples, and refuse a design that does not identify the model."""
    law, counts = subjects.law, subjects.counts
    is_random = read_flag(frame.roles.get("srs"), frame.option_name("srs"), "srs")
    levels = read_levels(frame)
    random = cross_count(levels, law, subjects.intervals, counts * is_random)
    sizes = cross_count(levels, law, subjects.intervals, counts * ~is_random)
    if law.n_intervals == 1 and sizes.any():
        raise DataError(
            f"{sizes.sum():.0f} rows are not in the random sample. Give the cutpoints of the "
            f"intervals of {frame.response_name} that they were drawn from."
        )
    if law.is_categorical:
        _check_identified(frame, subjects, levels, random, sizes)
    elif sizes.any() and frame.options["safeguards"]:
        # Within an interval, a supplement should be like the random sample.
        choice = Choice(levels.codes * law.n_intervals + subjects.intervals, ~is_random, counts)
        check_outcome(choice, subjects, frame.response_name, "Who is in a supplement")
    is_free = sizes > 0
    bare = np.flatnonzero(~random.any(axis=1))
    is_free[bare, is_free[bare].argmax(axis=1)] = False
    first = law.n_own + subjects.z.shape[1]
    places = np.where(is_free, first + is_free.cumsum().reshape(sizes.shape) - 1, -1)
    return Samples(levels, is_random, random, sizes, places)


def _check_identified(
    frame: Frame, subjects: Subjects, levels: Factor, random: Floats, sizes: Floats
) -> None:
    """Only a random sample shows how common a category is: supplements give ratios of odds."""
    law = subjects.law
    what = "the thresholds" if law.n_own else "the intercept"
    if not random.any():
        raise DataError(
            f"No row is in the random sample, so the design does not identify {what}. Odds ratios "
            "alone can be had from glm; with the cohort's outcomes, use twophase."
        )
    if (absent := np.flatnonzero(random.sum(axis=0) == 0)).size:
        raise DataError(
            f"Nobody in the random sample has {law.describe(int(absent[0]), frame.response_name)}, "
            f"so the design does not identify {what}. With the cohort's outcomes, use twophase."
        )
    if (bare := np.flatnonzero((np.count_nonzero(random, axis=1) < 2) & sizes.any(axis=1))).size:
        shifts = levels.codes[:, None] == bare
        constant = np.ones((len(shifts), int(law.n_own > 0)))
        joined = np.asfortranarray(np.hstack([constant, subjects.z, shifts]))
        aliased = working_matrix(joined, np.arange(len(joined)))[1].aliased[-len(bare) :]
        if aliased.any():
            raise DataError(
                f"Where {levels.labels[bare[aliased][0]]}, the random sample is empty or has one "
                "outcome only, so the design does not identify that level's own intercept. Take "
                "the level's term out of the model, or merge levels."
            )
