"""Extended hazard regression, within which hazards can be proportional or time accelerated."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.special import chdtrc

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
from medmodels.survival.extended import ExtendedLikelihood, Surface
from medmodels.survival.follow_up import read_follow_up
from medmodels.survival.partial import settle
from medmodels.survival.prediction import exp
from medmodels.survival.surfaces import Spells, SurfaceResults, named

_GRAMMAR = Grammar("extended_hazard", frozenset(), baseline=True)
_SPECIAL = ("Proportional hazards", "Accelerated time")
MAX_COLUMNS, _MAX_KNOTS = 50, 8
_CLEAR = 1e-6  # the p-value against a Weibull model under which the intervals cover


class _Special(NamedTuple):
    """The fit of a model within the whole one."""

    llf: float
    coef: Floats
    free: Floats


class _Fits(NamedTuple):
    likelihood: ExtendedLikelihood
    special: list[_Special]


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
        The inner knots of the baseline's spline, which lie at quantiles of the events. By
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
    >>> colon = mm.datasets.load("colon")
    >>> fit = mm.extended_hazard("Surv(time, status) ~ node4", colon, subset="etype == 2")
    >>> fit.tests.round(3)
                          statistic  df  p_value
    Proportional hazards      5.698   1    0.017
    Accelerated time         16.760   1    0.000
    """
    call = Call.of(extended_hazard, locals())
    counts = range(1, _MAX_KNOTS + 1) if knots is None else [whole("knots", knots, 1, 20)]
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
    scaled, shift = spells.scaled()
    with SERIAL_BLAS:
        likelihood, special = _best_knots(z, scaled, counts)
        statistics = [likelihood.score_statistic(own.coef, own.free) for own in special]
        peak, weibull = _climb(likelihood, special), _fit_special(z, scaled, 0).special[0]

    p, warnings, surface = basis.rank, alias_warnings(frame, basis), likelihood.surface
    spread, transform = peak.spread(), block_diag(*[basis.transform] * 2)
    cov = spread @ spread.T
    is_known = chdtrc(p + surface.size - 2, 2 * max(peak.value - weibull.llf, 0)) < _CLEAR
    if not is_known:
        warnings.append(
            ModelWarning(
                "The baseline is too nearly Weibull to tell effects on the hazard from those on "
                "time, so they have no standard errors. The tests and predictions hold."
            )
        )
    parts = (
        np.tile(basis.aliased, 2),
        block_diag(*[basis.null_space] * 2),
        np.tile(basis.centres, 2),
    )
    both = Basis(transform, *parts, np.tile(basis.spread, 2), True)
    padded = np.pad(transform, ((0, 0), (0, surface.size)))
    names = [f"{part}:{name}" for part in ("hazard", "time") for name in frame.design.names]
    return ExtendedHazardResults(
        _call=call,
        _frame=named(frame, names),
        _source=frame,
        _estimate=Estimate(both, padded, peak.solution.coef, cov if is_known else np.nan * cov),
        _surface=surface,
        _cov=cov,
        _unit=spells.unit,
        _tests={k: Test(v, p) for k, v in zip(_SPECIAL, statistics, strict=True)},
        converged=peak.solution.converged,
        iterations=peak.solution.iterations,
        warnings=(*warnings, *convergence_warnings(peak.solution)),
        llf=peak.value - shift,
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
        fits.append(_fit_special(z, spells, count))
        llfs = [max(own.llf for own in fit.special) - fit.likelihood.surface.size for fit in fits]
        best = int(np.argmax(llfs))
        if len(fits) > best + 2:
            break
    return fits[min(best + 1, len(fits) - 1)]


def _fit_special(z: Floats, spells: Spells, n_knots: int) -> _Fits:
    """With no inner knots, both are the Weibull model."""
    knots = spells.quantiles(spells.stop, np.linspace(0.01, 1, n_knots + 2))
    surface, p = Surface(np.log(np.unique(knots))), z.shape[1]
    likelihood, special = ExtendedLikelihood(z, spells, surface), []
    start = np.append(np.zeros(p + 1), np.ones(surface.size - 1))
    for tie in (0, 1):
        free = block_diag(np.kron([[1], [tie]], np.eye(p)), np.eye(surface.size))
        smaller = Restricted(likelihood, np.zeros(len(free)), free)
        coef = Climber(smaller, np.empty(0), 1e-2).climb(start).coef
        special.append(_Special(smaller.value, free @ coef, free))
    return _Fits(likelihood, special)


def _climb(likelihood: ExtendedLikelihood, special: list[_Special]) -> Peak:
    """There can be several maxima, so it starts from both special cases, and from beyond each."""
    peaks, step = [], special[1].coef - special[0].coef
    step[-likelihood.surface.size :] = 0
    for own, sign in zip(special, (-1, 1), strict=True):
        for start in (own.coef, own.coef + sign * step, own.coef + 2 * sign * step):
            solution = Climber(likelihood, np.empty(0), 1e-8).climb(start)
            peaks.append(Peak(solution, likelihood.value, likelihood.information.copy(), step[:0]))
    return max(peaks, key=lambda peak: np.nan_to_num(peak.value, nan=-np.inf))


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ExtendedHazardResults(SurfaceResults):
    """Effects on the hazard's level and on its speed. See `Results` for what every fit has.

    Attributes
    ----------
    params : Series
        Beta, as ``hazard:x``, and alpha, as ``time:x``. The baseline is that at the events' means.
    tests : DataFrame
        The score tests of proportional hazards and of accelerated time.
    llf, aic, bic : float
        Of the full likelihood. They compare with those of `survreg` and `hare`.
    """

    _surface: Surface
    _cov: Floats
    _unit: float
    _tests: dict[str, Test]

    @property
    def tests(self) -> pd.DataFrame:
        return table_of_tests(self._tests)

    def _working(self, x: Floats) -> Floats:
        estimate, spells = self._estimate, self._spells
        means = np.average(self._source.x, axis=0, weights=spells.counts * spells.died)
        return np.asarray(
            (x - means) @ estimate.transform[: x.shape[1], : estimate.basis.rank // 2]
        )

    def _log_hazard(self, x: Floats, times: Floats) -> tuple[Floats, Floats]:
        """At zero the spline's own limit is zero or infinite, so there is none."""
        at = np.where(times > 0, times / self._unit, np.nan)
        logs, slopes = self._surface.hazard(self._working(x), self._estimate.working, at)
        return logs - np.log(self._unit), np.abs(np.vecdot(slopes @ self._cov, slopes))

    def _cumulative(self, x: Floats, start: Floats, stop: Floats) -> Floats:
        z, coef = self._working(x), self._estimate.working
        first, last = (
            (times > 0) * exp(self._surface.cumulative(z, coef, times / self._unit).values)
            for times in (start, stop)
        )
        return np.asarray(last - first)

    @property
    def _n_parameters(self) -> int:
        return len(self._estimate.working)

    @property
    def _title(self) -> str:
        return "Extended hazard regression"

    def _statistics(self) -> Facts:
        facts = {"Baseline": f"spline in log time with {self._surface.size - 2} inner knots"}
        return facts | self._likelihood_facts() | {k: str(test) for k, test in self._tests.items()}
