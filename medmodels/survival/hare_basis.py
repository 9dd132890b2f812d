"""The likelihood of a log hazard that is a sum of linear splines and their products.

A piece is a column, a column's excess over a knot, or what time still lacks of a knot. A term is
the product of up to two pieces, in different columns. Between the knots in time the log hazard is
linear, so its integrals have closed forms.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import exprel

from medmodels.numerics._newton import Objective
from medmodels.numerics.arrays import Floats, Indices
from medmodels.survival.surfaces import Spells

TIME = -1
_BLOCK = 60_000  # values, which stay in the cache
_FEWEST = 500  # rows in a block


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
        ahead = self.knots[timed] - times[:, None]
        found[:, timed] *= np.maximum(ahead, 0)
        return found


class Stretches:
    """Time, cut at some knots.

    A term is a function of the covariates times one of time: that of a knot, or else the constant,
    which comes last. On a stretch, a function is its `levels` plus its `slopes` times the time that
    is left of the stretch.
    """

    def __init__(self, knots: Floats) -> None:
        self.knots = np.unique(knots[np.isfinite(knots)])
        self.edges = np.concatenate([[-np.inf], self.knots, [np.inf]])[:, None]
        ahead = np.append(self.knots, np.nan)[:, None] - self.edges[1:, 0]
        self.levels, self.slopes = np.fmax(ahead, 0), 1.0 * (ahead >= 0)
        self.levels[-1] = 1

    def functions(self, columns: Columns) -> Indices:
        return self.knots.searchsorted(columns.knots)

    def parts(self, columns: Columns, coef: Floats, start: Floats, stop: Floats) -> Parts:
        lows, highs, knots = self.edges[:-1], self.edges[1:], self.knots[:, None]
        spans = np.minimum(stop, highs) - np.maximum(start, lows)
        lengths = np.fmax(spans, 0)
        gaps, own = np.zeros_like(lengths), self.functions(columns)
        gaps[:-1] = np.fmax(knots - stop, 0)
        level = self.levels[own].T * coef @ columns.values.T
        slope = self.slopes[own].T * coef @ columns.values.T
        # Where a row is not followed, its hazard may overflow.
        hazards, rises = np.exp((level + slope * gaps) * (lengths > 0)), slope * lengths
        return Parts(lengths * hazards * exprel(rises), rises, gaps, lengths)

    @cached_property
    def pairs(self) -> Floats:
        """For two functions, what each of the `Parts.moments` adds to their product's integral."""
        a, b = self.levels, self.slopes
        mixed = a[:, None] * b
        return np.concatenate(
            [a[:, None] * a, mixed + mixed.swapaxes(0, 1), b[:, None] * b], axis=2
        )

    def information(self, others: Columns, columns: Columns, moments: Floats) -> Floats:
        """The integrals of the hazard times one of the `others` and one of the `columns`."""
        left, right = self.functions(others), self.functions(columns)
        found = np.empty((len(left), len(right)))
        for function in set(right.tolist()):
            own, weighted = right == function, (self.pairs[function] @ moments)[left]
            weighted *= others.values.T
            found[:, own] = weighted @ columns.values[:, own]
        return found

    def diagonal(self, columns: Columns, moments: Floats) -> Floats:
        weights = (self.pairs.diagonal().T @ moments)[self.functions(columns)]
        return np.asarray(np.einsum("ji,ij,ij->j", weights, columns.values, columns.values))


class Parts(NamedTuple):
    """By stretch and row, the follow-up that lies there, and its expected events.

    It ends `gaps` before the stretch does. From there back to its start, the log hazard `rises`.
    """

    masses: Floats
    rises: Floats
    gaps: Floats
    lengths: Floats

    def moments(self) -> Floats:
        """The integrals of the hazard times the time that is left, to the powers 0, 1 and 2."""
        masses, rises, squares = self.masses, self.rises, self.rises**2
        is_slight = squares < 1e-3  # where the closed forms cancel
        x = np.where(is_slight, 1, rises).clip(-500, 500)
        inverse = -1 / np.expm1(-x)
        means = np.where(is_slight, 0.5 + rises * (1 / 12 - squares / 720), inverse - 1 / x)
        variances = np.where(is_slight, 1 / 12 - squares / 240, 1 / x**2 + inverse * (1 - inverse))
        left = self.gaps + self.lengths * means
        second = left**2 + self.lengths**2 * variances
        return np.concatenate([masses, masses * left, masses * second])


class HareLikelihood(Objective):
    """The first term is the constant, so its products are the terms' expected sums."""

    def __init__(self, x: Floats, terms: Sequence[Term], spells: Spells) -> None:
        super().__init__(len(terms), is_hessian=True)
        self.x, self.spells, self.columns = x, spells, Columns.of(x, terms)
        self.stretches, self.events = Stretches(self.columns.knots), spells.counts * spells.died
        self.seen = self.events @ self.columns.at(spells.stop)

    def evaluate(self, coef: Floats) -> int:
        information = self.information
        information[:] = 0
        with np.errstate(all="ignore"):  # a trial step may overflow
            for _, columns, moments in self._blocks(self.stretches, coef):
                information += self.stretches.information(columns, columns, moments)
            self.value = float(self.seen @ coef - information[0, 0])
            self.gradient[:] = self.seen - information[0]
        return 0

    def rao(self, offers: Sequence[Term], coef: Floats, cov: Floats) -> tuple[Floats, Floats]:
        """Each offer's score statistic, 0 if it adds nothing; and the events that support it."""
        stretches = Stretches(np.append(self.columns.knots, Columns.of(self.x[:0], offers).knots))
        shared = np.zeros((len(offers), len(coef)))
        own, seen, support = np.zeros((3, len(offers)))
        for rows, columns, moments in self._blocks(stretches, coef, len(offers)):
            others = Columns.of(self.x[rows], offers)
            shared += stretches.information(others, columns, moments)
            own += stretches.diagonal(others, moments)
            ends = others.at(self.spells.stop[rows])
            seen += self.events[rows] @ ends
            support += self.events[rows] @ (ends != 0)
        left, squares = own - np.vecdot(shared @ cov, shared), (seen - shared[:, 0]) ** 2
        return np.divide(squares, left, out=0 * left, where=left > 1e-6 * own), support

    def _blocks(
        self, stretches: Stretches, coef: Floats, width: int = 0
    ) -> Iterator[tuple[slice, Columns, Floats]]:
        """Some rows at a time, with their columns and moments."""
        spells, step = self.spells, max(_BLOCK // max(width, len(coef)), _FEWEST)
        for rows in (slice(k, k + step) for k in range(0, len(self.x), step)):
            columns = Columns(self.columns.values[rows], self.columns.knots)
            parts = stretches.parts(columns, coef, spells.start[rows], spells.stop[rows])
            yield rows, columns, parts.moments() * spells.counts[rows]
