"""Whether a sample was drawn as declared, and whether its auxiliaries are only that.

A sound study must not be refused, so the bars are high. Each test's variance is no less than the
sum of its squared terms, which keeps a few rows from deciding it.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from scipy.special import chdtri

from medmodels.errors import DataError
from medmodels.numerics._rows import group_sums
from medmodels.numerics.arrays import Floats, Indices, Mask, tally
from medmodels.numerics.ranking import rank
from medmodels.sampling.strata import MAX_LEVELS
from medmodels.sampling.subjects import Subjects

# In standard errors. A slip in the cut points is the likeliest, so it needs less proof.
_BAR, _SLIP_BAR, _DOUBTFUL = 5.5, 4.5, 3.3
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
        return max(beyond) > _MANY or self._tells(values, bar) or self._tells(np.abs(values), bar)

    def depends_on_outcome(self, y: Floats, cuts: Floats) -> bool:
        """A value on a cut point may have been put on the wrong side of it."""
        ties = (tied.astype(np.float64) for cut in cuts if (tied := y == cut).any())
        bar = _BAR if len(cuts) else _SLIP_BAR
        return self.depends_on(y, bar) or any(self._tells(tied, _SLIP_BAR) for tied in ties)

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


def check_auxiliaries(
    subjects: Subjects,
    rows: Indices,
    weights: Floats,
    coef: Floats,
    auxiliaries: Mapping[str, Floats],
    response: str,
) -> list[str]:
    """Score tests for adding each auxiliary's columns to `coef`, the weighted fit to `rows`.

    One that plainly belongs in the model is refused. Returns cautions about the doubtful ones.
    """
    if not auxiliaries:
        return []
    p, order = len(coef), subjects.by_interval(rows)
    rows, weights = rows[order], weights[order]
    added = np.hstack([columns[order] for columns in auxiliaries.values()])
    owners = [name for name, columns in auxiliaries.items() for _ in columns.T]
    z = np.hstack([subjects.z[rows, : p - subjects.law.n_own], added - added.mean(axis=0)])
    likelihood = subjects.take(rows, z).likelihood(np.arange(len(rows)), weights)
    likelihood.evaluate(np.append(coef, np.zeros(len(owners))))
    information, scores = likelihood.information, likelihood.scores
    slopes = np.linalg.lstsq(information[:p, :p], information[:p, p:], rcond=None)[0]
    efficient = scores[:, p:] - scores[:, :p] @ slopes
    squares = weights**2 / subjects.counts[rows]
    variances = squares @ efficient**2 + 1e-12 * (squares @ scores[:, p:] ** 2) + 1e-300
    statistics = np.abs(weights @ efficient) / np.sqrt(variances)
    name, worst = owners[statistics.argmax()], statistics.max()
    if not worst > _DOUBTFUL:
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
