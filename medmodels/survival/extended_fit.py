"""Extended hazard regression, within which hazards can be proportional or time accelerated."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from medmodels.errors import DataError, FormulaError, ModelWarning, checked_options, whole
from medmodels.formula import Frame, Grammar
from medmodels.numerics._quasi_newton import Climber
from medmodels.numerics.arrays import Floats
from medmodels.numerics.basis import Basis, orthonormal_matrix
from medmodels.numerics.estimate import Estimate
from medmodels.numerics.restricted import Restricted
from medmodels.numerics.search import Peak
from medmodels.numerics.threads import SERIAL_BLAS
from medmodels.results import Call, Facts, Test, alias_warnings, convergence_warnings
from medmodels.results.wald import table_of_tests
from medmodels.survival.cohort import build_cohort
from medmodels.survival.extended import ExtendedLikelihood, QuadraticBasis
from medmodels.survival.follow_up import read_follow_up
from medmodels.survival.partial import settle
from medmodels.survival.surfaces import Spells, SurfaceResults, named

_GRAMMAR = Grammar("extended_hazard", frozenset(), baseline=True)
_SPECIAL = ("Proportional hazards", "Accelerated time")
MAX_COLUMNS, _MAX_KNOTS = 50, 8


class _Fits(NamedTuple):
    basis: QuadraticBasis
    peak: Peak
    special: list[float]  # the log-likelihoods of the two models within it


@checked_options
def extended_hazard(
    formula: str,
    data: Any,
    *,
    knots: int | None = None,
    subset: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> ExtendedHazardResults:
    """Fit h(t | x) = h0(t exp(x'alpha)) exp(x'beta), and test its two special cases.

    Hazards are proportional where alpha is zero, and time is accelerated where it equals beta.

    Parameters
    ----------
    formula : str
        An R formula for ``Surv(time, status)`` or ``Surv(start, stop, status)``.
    knots : int, optional
        The inner knots of the baseline's quadratic spline, which lie at quantiles of the events. By
        default one more than AIC asks for, up to eight.
    data, subset, freq_weights, missing, env
        As in `lm`.

    Returns
    -------
    ExtendedHazardResults

    References
    ----------
    Etezadi-Amoli and Ciampi (1987), Biometrics 43, 181-192.

    Examples
    --------
    >>> import medmodels as mm
    >>> fit = mm.extended_hazard("Surv(time, status) ~ karno", mm.datasets.load("veteran"))
    >>> fit.tests.round(3)
                          statistic  df  p_value
    Proportional hazards     17.785   1    0.000
    Accelerated time         10.194   1    0.001
    """
    call = Call.of(extended_hazard, locals())
    counts = range(_MAX_KNOTS + 1) if knots is None else [whole("knots", knots, 0, 20)]
    frame = call.frame(_GRAMMAR)
    spells, x = Spells.of(frame), np.asfortranarray(np.insert(frame.x, 0, 1, axis=1))
    z, whole_basis = orthonormal_matrix(x, np.arange(len(x)), intercept=True)
    basis, z = whole_basis.without_first(), z[:, 1:]
    if not 0 < basis.rank <= MAX_COLUMNS:
        raise FormulaError(f"extended_hazard takes from 1 to {MAX_COLUMNS} columns that vary.")
    _check_finite(frame)
    # Among the events, whose weight is the same however the rows are split.
    events = spells.counts * spells.died
    z = z - np.average(z, axis=0, weights=events)
    change = np.linalg.inv(np.linalg.cholesky(z.T * events @ z / events.sum())).T
    z, basis = z @ change, replace(basis, transform=basis.transform @ change)
    unit = float(spells.counts @ (spells.stop - spells.start) / (spells.counts @ spells.died))
    scaled = spells._replace(start=spells.start / unit, stop=spells.stop / unit)
    with SERIAL_BLAS:
        best = _best_knots(z, scaled, counts)

    peak, p, warnings = best.peak, basis.rank, alias_warnings(frame, basis)
    spread, transform = peak.spread(), block_diag(*[basis.transform] * 2)
    if np.linalg.matrix_rank(spread[: 2 * p]) < 2 * p or np.abs(spread[p : 2 * p]).max() > 1:
        warnings.append(
            ModelWarning(
                "The effects on time are hardly determined, as when the baseline is nearly "
                "Weibull. The two special cases are then one model."
            )
        )
    parts = (
        np.tile(basis.aliased, 2),
        block_diag(*[basis.null_space] * 2),
        np.tile(basis.centres, 2),
    )
    both = Basis(transform, *parts, np.tile(basis.spread, 2), True)
    padded = np.pad(transform, ((0, 0), (0, best.basis.size)))
    names = [f"{part}:{name}" for part in ("hazard", "time") for name in frame.design.names]
    return ExtendedHazardResults(
        _call=call,
        _frame=named(frame, names),
        _source=frame,
        _estimate=Estimate(both, padded, peak.solution.coef, spread @ spread.T),
        _basis=best.basis,
        _unit=unit,
        _tests={
            k: Test(max(2 * (peak.value - v), 0), p)
            for k, v in zip(_SPECIAL, best.special, strict=True)
        },
        converged=peak.solution.converged,
        iterations=peak.solution.iterations,
        warnings=(*warnings, *convergence_warnings(peak.solution)),
        llf=peak.value - float(spells.counts @ spells.died * np.log(unit)),
    )


def _check_finite(frame: Frame) -> None:
    cohort, basis = build_cohort(frame, read_follow_up(frame, None), "breslow")
    warnings: list[ModelWarning] = []
    if settle(frame, cohort, basis, cohort.fit(), warnings)[1]:
        raise DataError(str(warnings[0]))


def _best_knots(z: Floats, spells: Spells, counts: Iterable[int]) -> _Fits:
    """By the AIC of the better special case, so as not to favour the whole model in the tests.

    One more knot than that keeps the bias of the spline out of the intervals.
    """
    fits: list[_Fits] = []
    for count in counts:
        fits.append(_fit_all(z, spells, count))
        best = int(np.argmax([max(fit.special) - fit.basis.size for fit in fits]))
        if len(fits) > best + 2:
            break
    return fits[min(best + 1, len(fits) - 1)]


def _fit_all(z: Floats, spells: Spells, n_knots: int) -> _Fits:
    """The likelihood has several maxima, so the whole model climbs from both special cases."""
    knots = spells.quantiles(spells.stop, 0.95 * np.arange(1, n_knots + 2) / (n_knots + 1))
    basis, p = QuadraticBasis(np.union1d(0, knots)), z.shape[1]
    likelihood, peaks, special = ExtendedLikelihood(z, spells, basis), [], []
    start = np.append(np.zeros(p), np.ones(basis.size))
    for tie in (0, 1):
        free = block_diag(np.kron([[1], [tie]], np.eye(p)), np.eye(basis.size))
        smaller = Restricted(likelihood, np.zeros(len(free)), free)
        start = Climber(smaller, np.empty(0), 1e-2).climb(start).coef
        special.append(smaller.value)
        solution = Climber(likelihood, np.empty(0), 1e-8).climb(free @ start)
        peaks.append(Peak(solution, likelihood.value, likelihood.information.copy(), np.empty(0)))
    return _Fits(basis, max(peaks, key=lambda peak: peak.value), special)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ExtendedHazardResults(SurfaceResults):
    """Effects on the hazard's level and on its speed. See `Results` for what every fit has.

    Attributes
    ----------
    params : Series
        Beta, as ``hazard:x``, and alpha, as ``time:x``. The baseline is that at the events' means.
    tests : DataFrame
        The likelihood-ratio tests of proportional hazards and of accelerated time.
    llf, aic, bic : float
        Of the full likelihood. They compare with those of `survreg` and `hare`.
    """

    _basis: QuadraticBasis
    _unit: float
    _tests: dict[str, Test]

    @property
    def tests(self) -> pd.DataFrame:
        return table_of_tests(self._tests)

    def _effects(self, x: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The working columns, the level and the speed; and the roots of the baseline."""
        estimate, p = self._estimate, self._estimate.basis.rank // 2
        means = np.average(self._source.x, axis=0, weights=self._spells.counts * self._spells.died)
        z = (x - means) @ estimate.transform[: x.shape[1], :p]
        beta, alpha, roots = np.split(estimate.working, [p, 2 * p])
        return z, z @ beta, np.exp(z @ alpha) / self._unit, roots

    def _log_hazard(self, x: Floats, times: Floats) -> tuple[Floats, Floats]:
        z, level, speed, roots = self._effects(x)
        values = self._basis.values(u := times * speed)
        hazards = (values @ roots**2).clip(1e-300)
        by_speed = u * (self._basis.values(u, 1) @ roots**2) / hazards
        slopes = np.hstack([z, z * by_speed[:, None], 2 * roots * values / hazards[:, None]])
        variances = np.abs(np.vecdot(slopes @ self._estimate.working_cov, slopes))
        return level + np.log(hazards / self._unit), variances

    def _cumulative(self, x: Floats, start: Floats, stop: Floats) -> Floats:
        _, level, speed, roots = self._effects(x)
        areas = self._basis.areas(stop * speed) - self._basis.areas(start * speed)
        return np.asarray(areas @ roots**2 * np.exp(level) / (speed * self._unit))

    @property
    def _n_parameters(self) -> int:
        return len(self._estimate.working)

    @property
    def _title(self) -> str:
        return "Extended hazard regression"

    def _statistics(self) -> Facts:
        facts = {"Baseline": f"quadratic spline with {self._basis.size - 2} inner knots"}
        return facts | self._likelihood_facts() | {k: str(test) for k, test in self._tests.items()}
