"""Parametric regression for censored times."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from medmodels.errors import DataError, ModelWarning, checked_options, listing, positive
from medmodels.formula import Frame, Grammar
from medmodels.numerics._symmetric import invert
from medmodels.numerics.arrays import Floats, tally
from medmodels.numerics.basis import Basis, working_matrix
from medmodels.numerics.drift import follow_drift
from medmodels.numerics.estimate import Divergence, Estimate
from medmodels.numerics.sandwich import sandwich
from medmodels.numerics.threads import own_threads
from medmodels.results import Call, alias_warnings, cluster_warnings, divergence_warning
from medmodels.survival.laws import Law, read_bounds
from medmodels.survival.parametric import Maximum, Problem
from medmodels.survival.survreg_results import SurvregResults
from medmodels.survival.units import Units, row_weights, why_robust

_GRAMMAR = Grammar(
    "survreg", frozenset(["offset", "strata", "cluster"]), roles=("id",), status="intervals"
)
_MAX_STRATA = 200


@checked_options
def survreg(
    formula: str,
    data: Any,
    *,
    dist: str = "weibull",
    scale: float | None = None,
    id: Any = None,
    robust: bool | None = None,
    subset: Any = None,
    offset: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> SurvregResults:
    """Fit a law to times that may be censored on the right, on the left or in an interval.

    Parameters
    ----------
    formula : str
        For ``Surv(time, status)``; ``Surv(time, status, type='left')``; ``Surv(low, high,
        type='interval2')``, where a missing limit is open; or ``Surv(start, stop, status)``.
        ``strata()`` each have their own scale.
    dist : str
        "weibull", "exponential", "rayleigh", "lognormal" or "loglogistic", whose coefficients are
        log ratios of times; "gaussian", "logistic" or "extreme", for the time itself; or
        "saturating", the baseline hazard of Yuan et al. (2007), with log hazard ratios.
    scale : float, optional
        Fix the scale.
    id, robust, weights
        As in `coxph`.
    data, subset, offset, freq_weights, missing, env
        As in `lm`.

    Returns
    -------
    SurvregResults

    Examples
    --------
    >>> import medmodels as mm
    >>> fit = mm.survreg("Surv(time, status) ~ age + sex", mm.datasets.load("lung"))
    >>> fit.params.round(4).to_dict(), round(fit.scale, 4)
    ({'Intercept': 6.2749, 'age': -0.0123, 'sex': 0.3821}, 0.7541)
    """
    call = Call.of(survreg, locals())
    law, frame = Law.read(dist), call.frame(_GRAMMAR)
    with own_threads(frame.x.shape[0], frame.x.shape[1] + 10):
        problem, basis = _lay_out(frame, law)
        ids = frame.ids
        repeats = ids.factor.codes[problem.bounds.codes > 0] if ids else None
        is_robust, subjects = bool(why_robust(frame, robust, repeats)), frame.subject or ids
        warnings = alias_warnings(frame, basis)
        if is_robust and subjects:
            warnings += cluster_warnings(frame, subjects, problem.width)
        transform = np.zeros((len(basis.transform), problem.width))
        transform[:, : basis.rank] = basis.transform
        found, divergence, cov = _climb(frame, problem, basis, transform, warnings)
        coef, bread = found.solution.coef, cov
        if is_robust:
            cov = sandwich(bread, Units.of(frame, subjects).outer_sum(problem.scores(coef)))
    return SurvregResults(
        _call=call,
        _frame=frame,
        _estimate=Estimate(basis, transform, coef, cov, divergence),
        _problem=problem,
        _subjects=subjects,
        _bread=bread,
        _value=found.value,
        robust=is_robust,
        converged=found.solution.converged,
        iterations=found.solution.iterations,
        warnings=tuple(warnings),
    )


def _lay_out(frame: Frame, law: Law) -> tuple[Problem, Basis]:
    n, scale, bounds = frame.rows.n_used, frame.options["scale"], read_bounds(frame, law)
    scale = None if scale == 0 else scale  # R's way to ask for an estimate
    if scale is not None and (law.fixed or not law.has_scale):
        raise DataError(f"The {law.title} law has no scale to fix.")
    scale = law.fixed if scale is None else positive("scale", scale)
    strata, n_strata = np.zeros(n, dtype=np.intp), 1
    if frame.strata:
        strata, n_strata = frame.strata.factor.codes, len(frame.strata)
        if scale or n_strata > _MAX_STRATA:
            raise DataError(f"strata() need a scale to estimate, and may number {_MAX_STRATA}.")
        if (empty := np.flatnonzero(tally(strata, bounds.codes) == 0)).size:
            labels = listing([frame.strata.factor.labels[i] for i in empty])
            raise DataError(f"There are no events in {labels}, so its scale has no estimate.")
    z, basis = working_matrix(frame.x, np.arange(n), intercept=frame.design.intercept)
    weights = np.ones(n) if (given := row_weights(frame)) is None else given
    offset = np.zeros(n) if frame.offset is None else frame.offset
    unit = 1.0 if frame.weights is None else float(frame.weights.mean())
    fixed = None if scale is None else float(np.log(scale))
    return Problem(law, bounds, z, weights, offset, strata, n_strata, fixed, unit), basis


def _climb(
    frame: Frame, problem: Problem, basis: Basis, transform: Floats, warnings: list[ModelWarning]
) -> tuple[Maximum, Divergence | None, Floats]:
    """The maximum or its limit, how it diverges, and its inverse information."""
    found = problem.climb()
    if found.solution.converged and np.isfinite(bread := invert(found.information)).all():
        return found, None, bread
    wide = replace(problem, fixed=None)
    initial = wide.information(wide.start())[: problem.width, : problem.width]
    limit = follow_drift(found, initial, problem.fit) if np.isfinite(initial).all() else None
    if limit and limit.held.size:
        moves = np.abs(limit.held) * np.sqrt(initial.diagonal())[:, None]
        if (moves[basis.rank :] < 1e-3 * moves.max(axis=0)).all():
            divergence = limit.divergence(transform, basis.spread)
            cause = "the likelihood keeps rising, as when a group has no events"
            warnings.append(divergence_warning(frame, divergence, cause))
            solution = found.solution._replace(coef=limit.coef)
            return found._replace(solution=solution, value=limit.value), divergence, limit.bread
    if not problem.law.has_scale:
        raise DataError(
            "The saturating hazard has no finite estimate: these data show no rise from zero. Its "
            "limit is dist='exponential'."
        )
    if problem.fixed is not None:
        raise DataError("The fit finds no maximum at this scale. Is it in the unit of the law?")
    where = ""
    if frame.strata:
        where = f" in {frame.strata.factor.labels[found.solution.coef[basis.rank :].argmin()]}"
    raise DataError(
        f"The likelihood has no maximum: the events{where} are too few, or too alike, to give a "
        "scale. Simplify the model, or fix scale=."
    )
