"""The search among linear splines: add by Rao's statistic, then delete by Wald's."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from medmodels.numerics._newton import maximize
from medmodels.numerics._symmetric import invert
from medmodels.numerics.arrays import Floats
from medmodels.survival.hare_basis import TIME, HareLikelihood, Piece, Term, margins
from medmodels.survival.surfaces import Spells

_KNOTS = 15  # on offer in each column, at quantiles of the events
_SUPPORT = 5  # events at which a bend or a product must differ from zero
_APART = 3


class Stage(NamedTuple):
    terms: list[Term]
    coef: Floats
    cov: Floats
    llf: float


def _spaced(knots: Floats, spells: Spells) -> Floats:
    """Where times lie on a coarse grid, closer knots would fit the grid itself."""
    times = np.unique(spells.stop[spells.died > 0])
    if _APART * len(times) > spells.counts @ spells.died:
        return knots
    return np.asarray(
        times.take((times.searchsorted(knots) // _APART + 1) * _APART - 1, mode="clip")
    )


class Search:
    """The columns of `x` are standardised, and the mean follow-up of an event is 1."""

    def __init__(self, x: Floats, spells: Spells, is_additive: bool, is_proportional: bool) -> None:
        self.x, self.spells = np.asfortranarray(x), spells
        self.is_additive, self.is_proportional = is_additive, is_proportional
        self.barred: dict[Term, float] = {}  # what had too few events, with its Rao's statistic
        self.plain = {frozenset([Piece(column)]) for column in range(x.shape[1])}
        count = min(_KNOTS, int(spells.counts @ spells.died) // _SUPPORT - 1)
        shares, self.singles = np.r_[0.02, np.arange(1, count + 1) / (count + 1), 0.98], []
        for column, values in enumerate([spells.stop, *x.T], TIME):
            knots = spells.quantiles(values, shares)
            knots = np.unique(_spaced(knots, spells) if column == TIME else knots)
            knots = knots[(knots > values.min()) & (knots < values.max())].tolist()
            self.singles += [Piece(column)] * (column != TIME) + [Piece(column, k) for k in knots]

    def fit(self, terms: list[Term], start: Floats) -> Stage | None:
        """None if a coefficient runs off."""
        self.likelihood = likelihood = HareLikelihood(self.x, terms, self.spells)
        likelihood.evaluate(start)
        solution = maximize(likelihood, start, 1e-12, 40, drift_tolerance=1e-5)
        if not solution.converged:
            return None
        return Stage(terms, solution.coef, invert(likelihood.information), likelihood.value)

    def stages(self, largest: int, cost: float) -> list[Stage]:
        stage = self.fit([frozenset()], np.zeros(1))
        assert stage
        stages = [stage]
        while len(stage.terms) < largest and (stage := self._add(stage)):
            stages.append(stage)
            # Terms that only pay together come within a few steps of each other.
            losses = [cost * len(own.terms) - 2 * own.llf for own in stages]
            if losses[-1] > min(losses) + 3 * cost:
                break
        stage = stages[-1]
        while stage and len(stage.terms) > 2 and (stage := self._delete(stage)):
            stages.append(stage)
        return stages

    def _add(self, stage: Stage) -> Stage | None:
        offers = list(self._offers(stage.terms))
        scores, support = self.likelihood.rao(offers, stage.coef, stage.cov)
        for j in np.flatnonzero(support < _SUPPORT).tolist():
            if offers[j] not in self.plain:
                self.barred[offers[j]], scores[j] = scores[j], 0
        shares = (scores / scores.max(initial=1)).round(7)  # of equal offers, the first is taken
        for j in np.argsort(-shares, kind="stable")[:3].tolist():
            if scores[j] > 0 and (
                larger := self.fit([*stage.terms, offers[j]], np.append(stage.coef, 0))
            ):
                return larger
            self.barred[offers[j]] = scores[j]
        return None

    def _offers(self, terms: list[Term]) -> Iterator[Term]:
        known, pieces = set(terms), [piece for term in terms if len(term) == 1 for piece in term]
        pairs = (
            frozenset([a, b])
            for a, b in combinations(() if self.is_additive else pieces, 2)
            if a.column != b.column and not (self.is_proportional and TIME in (a.column, b.column))
        )
        for term in (*(frozenset([piece]) for piece in self.singles), *pairs):
            if term not in known and margins(term) <= known:
                yield term

    def _delete(self, stage: Stage) -> Stage | None:
        needed = {frozenset[Piece]()}.union(*map(margins, stage.terms))
        walds = np.where(
            [t in needed for t in stage.terms], np.inf, stage.coef**2 / stage.cov.diagonal()
        )
        j = int(walds.argmin())
        start = stage.coef - stage.cov[j] * stage.coef[j] / stage.cov[j, j]
        terms = stage.terms[:j] + stage.terms[j + 1 :]
        return self.fit(terms, np.delete(start, j)) or self.fit(terms, np.zeros(len(terms)))
