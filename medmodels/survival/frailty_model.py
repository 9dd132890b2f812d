"""A mixed Cox model that can be fitted with all its random effects, or without one."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from medmodels.formula import Effects, Frame, read_effects
from medmodels.numerics.arrays import Floats, Indices, Mask
from medmodels.survival.cohort import Cohort
from medmodels.survival.frailty import FrailtyFit, FrailtyProblem
from medmodels.survival.frailty_laplace import Laplace
from medmodels.survival.frailty_laws import Gamma, Law, Normal, Twins
from medmodels.survival.frailty_ml import Profile


class Pairs(NamedTuple):
    """For each row, which twin it is and whether the pair is identical; and the parts in use."""

    twins: Indices
    is_identical: Mask
    free: Mask


@dataclass(frozen=True)
class FrailtyModel:
    """The `cohort` has the plain Cox fit in its offset, and that has the log-likelihood `plain`.

    `kind` is "laplace", or the law under maximum likelihood.
    """

    frame: Frame
    cohort: Cohort
    plain: float
    kind: str
    nagq: int | None
    pairs: Pairs | None

    def fit(self, effects: Effects) -> tuple[FrailtyFit, Floats, str]:
        """With the offsets of the frame's rows, and the rule of integration in words."""
        (problem, rows), rule = self._problem(effects), ""
        if self.kind == "laplace":
            fit = Laplace(problem).fit()
        else:
            law, start = self._law(problem, effects, rows), problem.start()
            start = np.full(self.pairs.free.sum(), 0.6 * start[0]) if self.pairs else start
            fit, rule = Profile(problem, law).fit(start), law.rule
        offsets = np.zeros(self.frame.rows.n_used)
        offsets[rows] = fit.offsets
        return fit, offsets, rule

    def spread(self, fit: FrailtyFit) -> Floats:
        if fit.spread is not None:
            return fit.spread
        return Laplace(self._problem(read_effects(self.frame))[0]).spread(fit)

    def _problem(self, effects: Effects) -> tuple[FrailtyProblem, Indices]:
        """With the frame's row for each of its own."""
        cohort, places = self.cohort, np.empty_like(effects.rows)
        if self.frame.counts is None:
            places[effects.rows] = np.arange(len(places))
            places = places[cohort.sets.rows]
        else:
            cohort = cohort.of_rows(replace(self.frame, counts=None), effects.rows)
            places = cohort.sets.rows
        groupings = [
            replace(g, codes=g.codes[places], z=g.z[places]) for g in effects.structure.groupings
        ]
        problem = FrailtyProblem(cohort, replace(effects.structure, groupings=groupings))
        return problem, effects.rows[places]

    def llf_on(self, effects: Effects, point: Floats, free: Floats) -> float:
        """That over the coefficients ``point + free @ step``."""
        cohort = replace(self.cohort, z=self.cohort.z @ free, offset=self.cohort.fixed_part(point))
        return replace(self, cohort=cohort).fit(effects)[0].llf

    def llf_without(self, number: int, column: int) -> float:
        """That without a column of one random term or, for twins, without one part."""
        model, terms = self, list(self.frame.random)
        if self.pairs:
            model = replace(self, pairs=self.pairs._replace(free=np.arange(3) != column))
        else:
            term, names = terms[number], terms[number].design.names
            rest = replace(term.design, names=names[:column] + names[column + 1 :])
            rest = replace(rest, intercept=rest.intercept and column > 0)
            terms[number] = replace(term, design=rest, x=np.delete(term.x, column, axis=1))
        if not (terms := [term for term in terms if term.x.shape[1]]):
            return self.plain
        terms = [replace(term, x=np.asfortranarray(term.x)) for term in terms]
        return model.fit(read_effects(replace(self.frame, random=tuple(terms))))[0].llf

    def _law(self, problem: FrailtyProblem, effects: Effects, rows: Indices) -> Law:
        structure, events = problem.structure, problem.cohort.events
        if not self.pairs:
            is_gamma = self.kind == "gamma"
            return Gamma(structure, events) if is_gamma else Normal(structure, events, self.nagq)
        (grouping,), (twins, by_row, free) = structure.groupings, self.pairs
        is_identical = np.empty(grouping.n_levels, dtype=bool)
        is_identical[effects.structure.groupings[0].codes] = by_row[effects.rows]
        return Twins(grouping, twins[rows], is_identical, events, self.nagq, free)
