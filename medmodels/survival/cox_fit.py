"""Cox's proportional hazards model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from medmodels.errors import DataError, ModelWarning, checked_options, choose, flag, listing
from medmodels.formula import Frame, Grammar, Groups, as_labels, model_frame
from medmodels.numerics._symmetric import invert, quadratic_form
from medmodels.numerics.arrays import Floats
from medmodels.numerics.basis import Basis
from medmodels.numerics.estimate import Divergence, Estimate
from medmodels.numerics.sandwich import sandwich
from medmodels.numerics.solution import Status
from medmodels.numerics.threads import own_threads
from medmodels.results import (
    Call,
    alias_warnings,
    cluster_warnings,
    convergence_warnings,
    divergence_warning,
)
from medmodels.survival.cohort import Cohort, CoxFit, Units, build_cohort
from medmodels.survival.cox_results import CoxResults
from medmodels.survival.follow_up import FollowUp, read_follow_up
from medmodels.survival.monotone import fit_limit

CONSTANT = "does not vary among those at risk together"
_GRAMMAR = Grammar(
    "coxph", frozenset(["offset", "strata", "cluster"]), roles=("id",), baseline=True
)


@checked_options
def coxph(
    formula: str,
    data: Any,
    *,
    ties: str = "efron",
    id: Any = None,
    robust: bool | None = None,
    subset: Any = None,
    offset: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> CoxResults:
    """Fit a Cox proportional hazards model.

    Parameters
    ----------
    formula : str
        An R formula for ``Surv(time, status)`` or ``Surv(start, stop, status)``. The status is
        0/1, 1/2 or true/false. It may have ``strata()`` and ``offset()``, and ``cluster()`` or a
        trailing ``| subject`` for a cluster-robust variance.
    ties : {"efron", "breslow", "exact"}
        The rule for events at one time. "exact" is the discrete, conditional logistic one, and
        takes neither `weights` nor clusters.
    id : str, optional
        The subject of each row. A subject's intervals must not overlap within a stratum. If one
        has several events, the variance is robust, by subject.
    robust : bool, optional
        Ask for the sandwich variance. By default it is used with clusters, with `weights`, and
        with repeated events under `id`.
    weights : str or array_like, optional
        Sampling weights. They always give the sandwich variance, so a common factor changes
        nothing. For counts of identical rows, use `freq_weights`.
    data, subset, offset, freq_weights, missing, env
        As in `lm`.

    Returns
    -------
    CoxResults

    Warns
    -----
    SeparationWarning
        If some coefficients have no finite estimate, as when a group has no events.

    References
    ----------
    Therneau and Grambsch (2000), Modeling Survival Data: Extending the Cox Model.

    Examples
    --------
    >>> import medmodels as mm
    >>> fit = mm.coxph("Surv(time, status) ~ age + sex + ph.ecog", mm.datasets.load("lung"))
    >>> fit.params.round(4)
    age        0.0111
    sex       -0.5526
    ph.ecog    0.4637
    dtype: float64
    """
    call = Call.of(coxph, locals())
    choose("ties", ties, ("efron", "breslow", "exact"))
    frame = model_frame(_GRAMMAR, formula, data, call.options)
    with own_threads(*frame.x.shape):
        return _fit(call, frame, ties, robust)


def _fit(call: Call, frame: Frame, ties: str, robust: bool | None) -> CoxResults:
    ids = None
    if "id" in frame.roles:
        ids = Groups(frame.option_name("id"), as_labels(frame.roles["id"], "id=").without_empty())
    follow_up = read_follow_up(frame, ids)
    subjects = frame.subject or ids
    robust = _is_robust(frame, ids, follow_up, robust, ties)
    cohort, basis = build_cohort(frame, follow_up, ties)
    warnings = alias_warnings(frame, basis, CONSTANT)
    if robust and subjects:
        warnings += cluster_warnings(frame, subjects, basis.rank)

    fit, divergence, bread = settle(frame, cohort, basis, cohort.fit(), warnings)
    solution = fit.solution
    rows = cohort.sets.rows
    units = Units(None, len(rows), cohort.counts)
    if subjects:
        units = Units(subjects.factor.codes[rows], len(subjects), frame.subject_counts(subjects))
    cov = sandwich(bread, units.outer_sum(cohort.scores(solution.coef))) if robust else bread
    return CoxResults(
        _call=call,
        _frame=frame,
        _estimate=Estimate(basis, basis.transform, solution.coef, cov, divergence),
        _follow_up=follow_up,
        _cohort=cohort,
        _subjects=subjects,
        _units=units,
        _null=fit.null,
        _bread=bread,
        converged=solution.converged,
        iterations=solution.iterations,
        warnings=tuple(warnings),
        llf=fit.value,
        robust=robust,
    )


def settle(
    frame: Frame, cohort: Cohort, basis: Basis, fit: CoxFit, warnings: list[ModelWarning]
) -> tuple[CoxFit, Divergence | None, Floats]:
    """The fit or its limit, how it diverges, and its inverse information. Adds to `warnings`."""
    if np.isnan(quadratic_form(fit.null.information, fit.null.gradient)):
        raise DataError(
            f"The events carry no information on some of {listing(frame.design.names)}: they vary "
            "only where every row at risk has the event, or where weights or offsets leave one."
        )
    divergence, bread = None, invert(fit.information)
    if not fit.solution.converged:
        if limit := fit_limit(cohort, fit, frame.x, basis):
            fit, divergence, bread = limit
            cause = "the partial likelihood is monotone, as when a group has no events"
            warnings.append(divergence_warning(frame, divergence, cause))
        elif fit.solution.status is Status.SINGULAR:
            raise DataError("The information is singular. Look for extreme values in the data.")
        else:
            warnings += convergence_warnings(fit.solution)
    return fit, divergence, bread


def _is_robust(
    frame: Frame, ids: Groups | None, follow_up: FollowUp, robust: bool | None, ties: str
) -> bool:
    cause = "weights=" if frame.weights is not None else "clusters" if frame.subject else None
    if robust is None:
        if ids and not cause and np.bincount(ids.factor.codes[follow_up.died]).max() > 1:
            cause = "repeated events under id="
    elif flag("robust", robust):
        cause = cause or "robust=True"
    elif cause:
        raise DataError(
            f"With {cause} the variance is always robust. For rows that stand for several "
            "identical ones, use freq_weights=."
        )
    if cause and ties == "exact":
        raise DataError(f"ties='exact' has no robust variance, so it cannot take {cause}.")
    return cause is not None
