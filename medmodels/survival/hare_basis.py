"""The likelihood of a log hazard that is a sum of linear splines and their products.

A piece is a column, a column's excess over a knot, or what time still lacks of a knot. A term is
the product of up to two pieces, in different columns. Between the knots in time the log hazard is
linear, so its integrals have closed forms.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import exprel

from medmodels.numerics._newton import Objective
from medmodels.numerics.arrays import Floats
from medmodels.survival.surfaces import Spells

TIME = -1


class Piece(NamedTuple):
    column: int
    knot: float | None = None


type Term = frozenset[Piece]


def margins(term: Term) -> set[Term]:
    """The terms that must be in a model if this one is (Kooperberg et al., 1995)."""
    bent = (piece for piece in term if piece.column != TIME and piece.knot is not None)
    return {term - {p} for p in term} | {term - {p} | {Piece(p.column)} for p in bent}


class Columns(NamedTuple):
    """By row and term, what the covariates give; and each term's knot in time, or NaN."""

    values: Floats
    knots: Floats

    @classmethod
    def of(cls, x: Floats, terms: Sequence[Term]) -> Columns:
        values, knots = np.ones((len(terms), len(x))), np.full(len(terms), np.nan)
        for j, term in enumerate(terms):
            for column, knot in term:
                if column == TIME:
                    knots[j] = knot
                else:
                    values[j] *= (
                        x[:, column] if knot is None else np.maximum(x[:, column] - knot, 0)
                    )
        return cls(values.T, knots)

    def at(self, times: Floats) -> Floats:
        """Each row at its own time."""
        found, timed = self.values.copy(order="K"), np.isfinite(self.knots)
        found[:, timed] *= np.maximum(self.knots[timed] - times[:, None], 0)
        return found


class Stretches:
    """The parts of the rows' follow-up that lie between neighbouring knots."""

    def __init__(self, start: Floats, stop: Floats, knots: Floats) -> None:
        edges = np.r_[-np.inf, np.unique(knots[np.isfinite(knots)]), np.inf]
        lows, highs = np.maximum(start[:, None], edges[:-1]), np.minimum(stop[:, None], edges[1:])
        self.rows, _ = inside = np.nonzero(highs > lows)
        self.lows, self.lengths = lows[inside], (highs - lows)[inside]

    def lines(self, columns: Columns) -> tuple[Floats, Floats]:
        """Each term's value at the start of each stretch, and its change over it."""
        own = Columns(columns.values[self.rows], columns.knots)
        return own.at(self.lows), own.values * (
            -self.lengths[:, None] * (columns.knots > self.lows[:, None])
        )

    def masses(self, lines: tuple[Floats, Floats], coef: Floats) -> Floats:
        return np.asarray(self.lengths * np.exp(lines[0] @ coef) * exprel(lines[1] @ coef))


class Weighted(NamedTuple):
    """The expected events in each stretch, and the mean and variance of their place in it."""

    masses: Floats
    means: Floats
    variances: Floats

    @classmethod
    def of(cls, masses: Floats, rises: Floats) -> Weighted:
        is_slight = np.abs(rises) < 0.03  # where the closed forms cancel
        x = np.where(is_slight, 1, rises).clip(-500, 500)
        inverse = -1 / np.expm1(-x)
        means = np.where(is_slight, 0.5 + rises / 12 - rises**3 / 720, inverse - 1 / x)
        variances = np.where(is_slight, 1 / 12 - rises**2 / 240, 1 / x**2 + inverse * (1 - inverse))
        return cls(masses, means, variances)

    def roots(self, lines: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
        """The terms' expected sums, and rows whose products are their information."""
        middles, weights = lines[0] + self.means[:, None] * lines[1], np.sqrt(self.masses)[:, None]
        spreads = weights * np.sqrt(self.variances)[:, None]
        return self.masses @ middles, np.vstack([weights * middles, spreads * lines[1]])


class HareLikelihood(Objective):
    """`knots` split the follow-up further, for terms that are not yet in the model."""

    def __init__(self, columns: Columns, spells: Spells, knots: Floats | None = None) -> None:
        super().__init__(len(columns.knots), is_hessian=True)
        every = columns.knots if knots is None else np.append(columns.knots, knots)
        self.spells, self.stretches = spells, Stretches(spells.start, spells.stop, every)
        self.lines, self.seen = self.stretches.lines(columns), self._at_events(columns)

    def evaluate(self, coef: Floats) -> int:
        with np.errstate(all="ignore"):  # a trial step may overflow
            masses = self.spells.counts[self.stretches.rows] * self.stretches.masses(
                self.lines, coef
            )
            self.weighted = Weighted.of(masses, self.lines[1] @ coef)
            expected, self.roots = self.weighted.roots(self.lines)
            self.value = float(self.seen @ coef - masses.sum())
            self.gradient[:], self.information[:] = self.seen - expected, self.roots.T @ self.roots
        return 0

    def rao(self, others: Columns, inverse: Floats) -> Floats:
        """The score statistic for adding each of some terms; 0 for one that adds nothing new."""
        expected, roots = self.weighted.roots(self.stretches.lines(others))
        shared, own = roots.T @ self.roots, np.einsum("ij,ij->j", roots, roots)
        left = own - np.vecdot(shared @ inverse, shared)
        squares = (self._at_events(others) - expected) ** 2
        return np.asarray(np.divide(squares, left, out=0 * left, where=left > 1e-6 * own))

    def _at_events(self, columns: Columns) -> Floats:
        return np.asarray(self.spells.counts * self.spells.died @ columns.at(self.spells.stop))
