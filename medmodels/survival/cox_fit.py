"""Cox's proportional hazards model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from medmodels.errors import DataError, checked_options, choose, flag
from medmodels.formula import Frame, Grammar, Groups
from medmodels.numerics.basis import Basis
from medmodels.numerics.threads import own_threads
from medmodels.results import Call
from medmodels.survival.cohort import Cohort
from medmodels.survival.cox_results import CoxResults
from medmodels.survival.firth import FirthCohort
from medmodels.survival.follow_up import read_follow_up
from medmodels.survival.partial import build_any, fit_partial
from medmodels.survival.smooth_cox import build_smooth
from medmodels.survival.smooth_cox_results import SmoothCoxResults
from medmodels.survival.units import why_robust

_GRAMMAR = Grammar(
    "coxph",
    frozenset(["offset", "strata", "cluster", "tt", "pspline"]),
    roles=("id",),
    baseline=True,
)


@checked_options
def coxph(
    formula: str,
    data: Any,
    *,
    ties: str = "efron",
    id: Any = None,
    robust: bool | None = None,
    firth: bool = False,
    tt: Any = None,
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
        trailing ``| subject`` for a cluster-robust variance. ``tt(x, log(t))`` is a term that
        changes with the time t. ``pspline(x, df=4)`` is a curve, whose smoothness ``df=0`` leaves
        to AIC.
    ties : {"efron", "breslow", "exact"}
        The rule for events at one time. "exact" is the discrete, conditional logistic one, and
        takes neither `weights` nor clusters.
    id : str, optional
        The subject of each row. A subject's intervals must not overlap within a stratum. If one
        has several events, the variance is robust, by subject.
    robust : bool, optional
        Ask for the sandwich variance. By default it is used with clusters, with `weights`, and
        with repeated events under `id`.
    firth : bool
        Add Firth's penalty, which keeps every estimate finite. The summary then has profile limits.
    tt : function or list of them, optional
        As in R, the function of arrays x and t for each term that is written ``tt(x)``. It
        must treat each pair by itself, so it cannot rank within risk sets.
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
    frame = call.frame(_GRAMMAR)
    with own_threads(*frame.x.shape):
        results = SmoothCoxResults if frame.splines else CoxResults
        return results(_call=call, **fit_cox(frame, frame.ids))


def fit_cox(frame: Frame, ids: Groups | None) -> dict[str, Any]:
    """The fields of `CoxResults`, by the frame's options ``ties``, ``robust`` and ``firth``."""
    options, follow_up = frame.options, read_follow_up(frame, ids)
    ties = choose("ties", options["ties"], ("efron", "breslow", "exact"))
    repeats = ids.factor.codes[follow_up.died] if ids else None
    cause = why_robust(frame, options["robust"], repeats)
    if cause and ties == "exact":
        raise DataError(f"ties='exact' has no robust variance, so it cannot take {cause}.")
    if frame.splines and (frame.terms.special("tt") or options["firth"]):
        raise DataError("pspline() cannot go with tt() or firth=True. Use ns() there.")
    cohort, basis = (build_smooth if frame.splines else build_any)(frame, follow_up, ties)
    if flag("firth", options["firth"]):
        cohort = _with_penalty(cohort, basis, cause)
    fields = fit_partial(frame, cohort, basis, frame.subject or ids, cause is not None)
    return fields | {"_follow_up": follow_up}


def _with_penalty(cohort: Cohort, basis: Basis, cause: str | None) -> Cohort:
    if cause or cohort.clock:
        raise DataError(
            f"firth=True needs independent rows with fixed columns, not {cause or 'tt()'}."
        )
    if cohort.ties == "exact" and cohort.deaths.max() > 1:
        raise DataError("firth=True cannot take exact ties. Use ties='efron'.")
    log_scale = -np.linalg.slogdet(basis.transform[~basis.aliased])[1]
    return FirthCohort(**vars(cohort), log_scale=float(log_scale))
