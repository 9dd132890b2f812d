"""Whether a sample was drawn as declared, and whether its auxiliaries are only that.

A sound study must not be refused, so the bars are high. Each test's variance is no less than the
sum of its squared terms, which keeps a few rows from deciding it.
"""

from collections.abc import Callable, Mapping

import numpy as np
from scipy.special import chdtri, ndtri

from medmodels.errors import DataError
from medmodels.numerics._rows import group_sums
from medmodels.numerics.arrays import Floats, Indices, Mask, tally
from medmodels.numerics.ranking import rank
from medmodels.sampling.maximum import efficient_scores
from medmodels.sampling.strata import MAX_LEVELS
from medmodels.sampling.subjects import Subjects

# In standard errors. Forgetting the cut points is the likeliest slip, so it needs less proof.
_BAR, _SLIP_BAR = 5.5, 4.8
_DOUBTFUL = 0.002  # a p-value, over all the columns tested
_MANY = 15  # expected, of whom chance leaves none 3 times in ten million


class Choice:
    """Which rows were `chosen`, supposedly at random within `strata`."""

    def __init__(self, strata: Indices, chosen: Mask, counts: Floats) -> None:
        self.strata, self.chosen, self.counts = strata, chosen, counts
        self.members = np.maximum(tally(strata, counts), 1e-300)
        rates = self._means(chosen.astype(np.float64))
        self.expected, self.surprise = counts * rates, counts * (chosen - rates)
        self.variances = np.array([self.expected * (1 - rates), self.surprise * (chosen - rates)])

    def depends_on(self, column: Floats, bar: float = _BAR) -> bool:
        """In its mean or its spread; or by leaving out an end of it where many were expected."""
        seen, values = column[self.chosen], column - self._means(column)
        beyond = self.expected @ (column < seen.min()), self.expected @ (column > seen.max())
        spread = np.sqrt(self.counts @ values**2 / self.counts.sum())
        if not spread > 1e-9 * np.abs(column).max():
            return False
        values = np.clip(values / spread, -3, 3)
        return (
            bool(max(beyond) > _MANY)
            or self._tells(values, bar)
            or self._tells(np.abs(values), bar)
        )

    def depends_on_outcome(self, y: Floats, cuts: Floats) -> bool:
        """A value on a cut point may have been put on the wrong side of it."""
        ties = (tied.astype(np.float64) for cut in cuts if (tied := y == cut).any())
        bar = _BAR if len(cuts) else _SLIP_BAR
        return self.depends_on(y, bar) or any(self._tells(tied, _BAR) for tied in ties)

    def differs_by_code(self, column: Floats) -> bool:
        """For whole numbers, which may be the codes of sites."""
        if (column[:64] % 1).any() or len((ranked := rank(column))[1]) > MAX_LEVELS:
            return False
        codes, size = ranked[0], len(ranked[1])
        variances = group_sums(self.variances.T, codes, size).max(axis=1)
        statistic = (tally(codes, self.surprise) ** 2 / (variances + 1e-300)).sum()
        return bool(statistic > chdtri(size, 1e-7))

    def _means(self, values: Floats) -> Floats:
        return (tally(self.strata, self.counts * values) / self.members)[self.strata]

    def _tells(self, values: Floats, bar: float) -> bool:
        gaps = values - self._means(values)
        return bool((self.surprise @ gaps) ** 2 > bar**2 * (self.variances @ gaps**2).max() + 1e-9)


def check_outcome(choice: Choice, subjects: Subjects, response: str, who: str) -> None:
    if subjects.law.is_categorical or not choice.depends_on_outcome(subjects.y, subjects.law.cuts):
        return
    raise DataError(
        f"{who} depends on {response}, beyond the strata that were declared, so the estimates "
        "would be biased. Give the cutpoints that were used to sample. An interval includes its "
        f"upper end: for whole numbers with {response} < 37, cut at 36."
    )


def check_covariates(choice: Choice, columns: Mapping[str, Floats]) -> None:
    for name, column in columns.items():
        if choice.depends_on(column) or choice.differs_by_code(column):
            raise DataError(
                f"Who was validated depends on {name}, beyond the strata that were declared, so "
                "the estimates would be biased. List the groups that were sampled in auxiliary=, "
                f"as in factor({name}) or cut({name}, breaks)."
            )


def weighted_statistics(
    subjects: Subjects, rows: Indices, weights: Floats, coef: Floats, added: Floats
) -> Floats:
    """Score statistics for adding each column to `coef`, the weighted fit to `rows`."""
    p, order = len(coef), subjects.by_interval(rows)
    rows, weights = rows[order], weights[order]
    z = np.hstack([subjects.z[rows, : p - subjects.law.n_own], added[order]])
    likelihood = subjects.take(rows, z).likelihood(np.arange(len(rows)), weights)
    likelihood.evaluate(np.append(coef, np.zeros(added.shape[1])))
    partial, information = partial_out(likelihood.information, np.arange(p + added.shape[1]) >= p)
    scores = likelihood.scores @ partial.T
    # The cohort's own variance is a floor: a level without events shows none.
    variances = np.maximum((weights**2 / subjects.counts[rows]) @ scores**2, information)
    return np.asarray(weights @ scores / np.sqrt(variances))


def partial_out(information: Floats, is_added: Mask) -> tuple[Floats, Floats]:
    """What makes scores efficient for the added parameters, and then each one's information.

    That is infinite for one that the others determine, so that its statistic is zero.
    """
    partial = efficient_scores(information, is_added)
    left = np.vecdot(partial @ information, partial)
    return partial, np.where(left > 1e-8 * np.abs(information.diagonal()[is_added]), left, np.inf)


def check_auxiliaries(
    columns: Mapping[str, Floats], statistics: Callable[[Floats], Floats], response: str
) -> list[str]:
    """Refuse an auxiliary whose columns' score `statistics` show that it belongs in the model.

    Returns a caution if that is only likely.
    """
    if not columns:
        return []
    owners = [name for name, own in columns.items() for _ in own.T]
    added = np.hstack(list(columns.values()))
    sizes = np.abs(statistics(added - added.mean(axis=0)))
    name, worst = owners[sizes.argmax()], sizes.max()
    if not worst > -ndtri(_DOUBTFUL / len(owners) / 2):
        return []
    advice = (
        f"predicts {response} beyond the model's covariates (z = {worst:.1f}), which an auxiliary "
        "must not do: it biases the estimates. Put it in the formula, or leave it out if the "
        "sampling did not depend on it. Intervals of the outcome go in cutpoints=. twophase's "
        "method='weighted' allows any auxiliary."
    )
    if worst > _BAR:
        raise DataError(f"{name} {advice}")
    return [f"Caution: {name} seemingly {advice}"]
