"""Adaptive hazard regression."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from medmodels.errors import (
    FormulaError,
    ModelWarning,
    checked_options,
    flag,
    listing,
    positive,
    whole,
)
from medmodels.formula import Grammar
from medmodels.numerics.arrays import Floats
from medmodels.numerics.basis import Basis, orthonormal_matrix
from medmodels.numerics.estimate import Estimate
from medmodels.numerics.threads import SERIAL_BLAS
from medmodels.results import Call, Facts, alias_warnings
from medmodels.survival.hare_basis import TIME, Columns, Piece, Stretches, Term
from medmodels.survival.hare_search import Search
from medmodels.survival.surfaces import Spells, SurfaceResults, named

_GRAMMAR = Grammar("hare", frozenset(), baseline=True)
MAX_COLUMNS, _MAX_TERMS = 100, 50


@dataclass(frozen=True)
class Scaling:
    """What was taken from the columns and what they were divided by, and the unit of time."""

    centres: Floats
    spreads: Floats
    time: float

    @classmethod
    def of(cls, x: Floats, spells: Spells) -> Scaling:
        """A column of two values keeps its zero, so that a product with it is one group's."""
        low, high, means = (
            x.min(axis=0),
            x.max(axis=0),
            np.average(x, axis=0, weights=spells.counts),
        )
        centres = np.where(((x == low) | (x == high)).all(axis=0), low, means)
        return cls(centres, np.where(high > low, high - low, 1), spells.unit)

    def scale(self, x: Floats) -> Floats:
        return (x - self.centres) / self.spreads

    def label(self, term: Term, names: list[str]) -> str:
        def text(column: int, knot: float | None) -> str:
            if column == TIME:
                return f"({(knot or 0) * self.time:.6g} - t)+"
            if knot is None:
                return names[column]
            value = knot * self.spreads[column] + self.centres[column]
            return f"({names[column]} {'+' if value < 0 else '-'} {abs(value):.6g})+"

        return (
            ":".join(text(*piece) for piece in sorted(term, key=lambda p: p.column)) or "Intercept"
        )

    def transform(self, terms: list[Term]) -> Floats:
        """To the terms' coefficients in the caller's units. Their margins take up the centres."""
        found = np.zeros((len(terms), len(terms)))
        for j, term in enumerate(terms):
            size = np.prod(
                [self.time if p.column == TIME else self.spreads[p.column] for p in term]
            )
            ways = (
                [(p, 1.0), (None, -self.centres[p.column])] if p.knot is None else [(p, 1.0)]
                for p in term
            )
            for way in product(*ways):
                lower = frozenset(piece for piece, _ in way if piece)
                found[terms.index(lower), j] += np.prod([factor for _, factor in way]) / size
        return found


@checked_options
def hare(
    formula: str,
    data: Any,
    *,
    additive: bool = False,
    proportional: bool = False,
    penalty: float | None = None,
    max_terms: int | None = None,
    subset: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> HareResults:
    """Fit the log hazard by linear splines in time and the covariates, chosen from the data.

    Products with time make hazards that are not proportional.

    Parameters
    ----------
    formula : str
        The columns to choose from, for ``Surv(time, status)`` or ``Surv(start, stop, status)``.
        Each level of a factor is chosen by itself.
    additive, proportional : bool
        Allow no products; or none with time.
    penalty : float, optional
        What a term costs in minus twice the log-likelihood. By default BIC's, the log of the
        subjects.
    max_terms : int, optional
        The most that the search adds. By default 6 times the fifth root of the rows, up to 50.
    data, subset, freq_weights, missing, env
        As in `lm`.

    Returns
    -------
    HareResults

    References
    ----------
    Kooperberg, Stone and Truong (1995), JASA 90, 78-94.

    Examples
    --------
    >>> import medmodels as mm
    >>> fit = mm.hare("Surv(time, status) ~ karno + age", mm.datasets.load("veteran"))
    >>> fit.params.round(4)
    Intercept   -2.6612
    karno       -0.0349
    dtype: float64
    """
    call = Call.of(hare, locals())
    frame = call.frame(_GRAMMAR)
    if frame.x.shape[1] > MAX_COLUMNS:
        raise FormulaError(f"hare takes up to {MAX_COLUMNS} columns, not {frame.x.shape[1]}.")
    spells, x = Spells.of(frame), np.asfortranarray(np.insert(frame.x, 0, 1, axis=1))
    columns = orthonormal_matrix(x, np.arange(len(x)), intercept=True)[1].without_first()
    n, units = spells.n_subjects, Scaling.of(frame.x, spells)
    cost = float(np.log(n)) if penalty is None else positive("penalty", penalty)
    largest = int(min(6 * n**0.2, n / 4, _MAX_TERMS))
    largest = largest if max_terms is None else whole("max_terms", max_terms, 1, 200)
    scaled, shift = spells.scaled()
    rules = flag("additive", additive), flag("proportional", proportional)
    with SERIAL_BLAS:
        search = Search(units.scale(frame.x) * ~columns.aliased, scaled, *rules)
        stages = search.stages(largest, cost)
    sizes, llfs = np.array([(len(stage.terms), stage.llf - shift) for stage in stages]).T
    best = stages[int((criteria := cost * sizes - 2 * llfs).argmin())]

    transform, coef, k = units.transform(best.terms), best.coef.copy(), len(best.terms)
    coef[0] -= np.log(units.time)
    basis = Basis(
        transform, np.zeros(k, bool), np.empty((k, 0)), np.zeros((1, k)), np.ones(k), True
    )
    return HareResults(
        _call=call,
        _frame=named(frame, [units.label(term, frame.design.names) for term in best.terms]),
        _source=frame,
        _estimate=Estimate(basis, transform, coef, best.cov),
        _terms=best.terms,
        _units=units,
        _path={"terms": sizes.astype(int), "llf": llfs, "criterion": criteria},
        converged=True,
        iterations=len(stages),
        warnings=(
            *alias_warnings(frame, columns),
            *_left_out(search, best.terms, frame.design.names, cost),
        ),
        llf=best.llf - shift,
    )


def _left_out(
    search: Search, terms: list[Term], names: list[str], cost: float
) -> tuple[ModelWarning, ...]:
    own = {frozenset([Piece(j)]): name for j, name in enumerate(names)}
    lost = [name for t, name in own.items() if search.barred.get(t, 0) > cost and t not in terms]
    message = f"{listing(lost)} would enter, but has too few events for a finite effect."
    return (ModelWarning(message),) if lost else ()


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class HareResults(SurfaceResults):
    """A log hazard of linear splines. See `Results` for what every fit has.

    The standard errors take the chosen terms as given.

    Attributes
    ----------
    is_proportional : bool
        Whether no product with time was chosen.
    path : DataFrame
        The size, log-likelihood and criterion of each model that the search passed.
    llf, aic, bic : float
        Of the full likelihood. They compare with those of `survreg` and `extended_hazard`.
    """

    _terms: list[Term]
    _units: Scaling
    _path: dict[str, Any]

    @property
    def is_proportional(self) -> bool:
        return not any(len(term) > 1 and TIME in dict(term) for term in self._terms)

    @property
    def path(self) -> pd.DataFrame:
        return pd.DataFrame(self._path, copy=True)

    def _log_hazard(self, x: Floats, times: Floats) -> tuple[Floats, Floats]:
        estimate = self._estimate
        z = Columns.of(self._units.scale(x), self._terms).at(times / self._units.time)
        return z @ estimate.working, np.abs(np.vecdot(z @ estimate.working_cov, z))

    def _cumulative(self, x: Floats, start: Floats, stop: Floats) -> Floats:
        columns, unit = Columns.of(self._units.scale(x), self._terms), self._units.time
        coef = self._estimate.working
        parts = Stretches(columns.knots).parts(columns, coef, start / unit, stop / unit)
        return np.asarray(unit * parts.masses.sum(axis=0))

    @property
    def _n_parameters(self) -> int:
        return len(self._terms)

    @property
    def _title(self) -> str:
        return "Adaptive hazard regression"

    def _statistics(self) -> Facts:
        hazards = "proportional" if self.is_proportional else "not proportional"
        return self._likelihood_facts() | {"Hazards": hazards}

    def _notes(self) -> list[str]:
        return ["(u)+ is u where that is positive, and t is time. The tests ignore the search."]
