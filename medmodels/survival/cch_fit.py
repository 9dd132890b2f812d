"""Cox regression for case-cohort studies."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from medmodels.errors import DataError, checked_options, flag, listing, spelled
from medmodels.formula import Frame
from medmodels.numerics._symmetric import invert
from medmodels.numerics.arrays import Floats
from medmodels.numerics.basis import Basis
from medmodels.numerics.estimate import Estimate
from medmodels.numerics.sandwich import meat, sandwich
from medmodels.numerics.solution import Status
from medmodels.numerics.threads import own_threads
from medmodels.results import Call, alias_warnings
from medmodels.survival.cch_results import CaseCohortResults
from medmodels.survival.cohort import Cohort, build_cohort
from medmodels.survival.follow_up import FollowUp, read_follow_up
from medmodels.survival.partial import CONSTANT, settle
from medmodels.survival.subcohort import Draw, Sample, read_sample

_SPELLINGS = {
    "prentice": "Prentice",
    **dict.fromkeys(["selfprentice", "selfpren"], "SelfPrentice"),
    "linying": "LinYing",
    **dict.fromkeys(["iborgan", "borgani", "borgan1"], "I.Borgan"),
    **dict.fromkeys(["iiborgan", "borganii", "borgan2"], "II.Borgan"),
}


@checked_options
def cch(
    formula: str,
    data: Any,
    *,
    subcoh: Any,
    cohort_size: Any = None,
    id: Any = None,
    stratum: Any = None,
    method: str = "Prentice",
    robust: bool = False,
    subset: Any = None,
    offset: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> CaseCohortResults:
    """Fit a Cox model to all the cases of a cohort and a random subcohort.

    Parameters
    ----------
    formula : str
        An R formula for ``Surv(time, status)`` or, with delayed entry,
        ``Surv(entry, exit, status)``. It may have ``offset()``, and ``strata()`` for separate
        baseline hazards.
    data : DataFrame
        A row for each subject: the sample, or the whole cohort. Those who are neither cases nor
        in the subcohort are only counted, and need no covariates.
    subcoh : str or array_like
        True or 1 for everyone who was drawn into the subcohort, whether a case or not.
    cohort_size : float, dict, Series or sequence, optional
        The size of the cohort behind all rows of `data`, whatever `subset` and missing values
        then leave out. With `stratum`, a size for each: by label, or in the order of the levels.
        If `data` is the whole cohort, the default is to count its rows.
    id : str or array_like, optional
        The subject of each row, to check that none occurs twice.
    stratum : str or array_like, optional
        The strata within which the subcohort was drawn, for Borgan's methods.
    method : {"Prentice", "SelfPrentice", "LinYing", "I.Borgan", "II.Borgan"}
        Case and punctuation are free, and "borgan1" and "borgan-ii" will do. "LinYing" and its
        stratified form "II.Borgan" use all of a case's follow-up, and tend to be most precise.
    robust : bool
        For "LinYing", use the sandwich for the variance that the whole cohort would have had.
    subset, offset, freq_weights, missing, env
        As in `lm`.

    Returns
    -------
    CaseCohortResults

    Warns
    -----
    SeparationWarning
        If some coefficients have no finite estimate, as when a group has no events.
    ModelWarning
        If the subcohort holds far more or fewer of the cases than a random one would.

    References
    ----------
    Prentice (1986), Biometrika 73, 1-11. Self and Prentice (1988), Annals of Statistics 16, 64-81.
    Lin and Ying (1993), JASA 88, 1341-1349. Therneau and Li (1999), Lifetime Data Analysis 5,
    99-112. Borgan et al. (2000), Lifetime Data Analysis 6, 39-58.

    Examples
    --------
    >>> import medmodels as mm
    >>> sample = mm.datasets.load("nwtco").query("rel == 1 or `in.subcohort`")
    >>> formula = "Surv(edrel, rel) ~ histol + stage"
    >>> fit = mm.cch(formula, sample, subcoh="in.subcohort", cohort_size=4028)
    >>> fit.tidy(exponentiate=True).round(2)[["term", "estimate", "conf_low", "conf_high"]]
         term  estimate  conf_low  conf_high
    0  histol      4.20      3.11       5.68
    1   stage      1.49      1.33       1.68
    """
    call = Call.of(cch, locals())
    method = spelled("method", method, _SPELLINGS)
    if stratum is None and "Borgan" in method:
        raise DataError(f"method={method!r} needs stratum=, the strata of the sampling.")
    if stratum is not None and "Borgan" not in method:
        raise DataError(
            f"method={method!r} is for a simple random subcohort. With stratum=, use "
            "method='II.Borgan' or 'I.Borgan'."
        )
    if flag("robust", robust) and method != "LinYing":
        raise DataError(f"robust=True goes with method='LinYing', not {method!r}.")
    frame, sample = read_sample(call.formula, call.data, call.options)
    with own_threads(*frame.x.shape):
        return _fit(call, frame, sample, method, bool(robust))


def _fit(call: Call, frame: Frame, sample: Sample, method: str, robust: bool) -> CaseCohortResults:
    follow_up = read_follow_up(frame, None)
    if method in ("LinYing", "II.Borgan"):
        draw = sample.non_cases
        cohort, basis = build_cohort(replace(frame, weights=draw.weights(1)), follow_up, "efron")
    else:
        draw = sample.subcohort
        cohort, basis = _prentice(frame, follow_up, draw)
    if method in ("SelfPrentice", "I.Borgan"):
        cohort = _self_prentice(cohort, draw)

    fit = cohort.fit()
    if cohort.ties == "breslow" and fit.solution.status not in (Status.CONVERGED, Status.DRIFTING):
        raise _unbounded(frame, follow_up, draw, method)
    warnings = sample.warnings() + alias_warnings(frame, basis, CONSTANT)
    fit, divergence, bread = settle(frame, cohort, basis, fit, warnings)
    coef = fit.solution.coef

    source, at, inverse = cohort, coef, bread
    if method == "Prentice" and fit.solution.converged:
        # As in R, the variance is that of the Self-Prentice fit, which has the same limit.
        twin = replace(_self_prentice(cohort, draw), offset=cohort.offset + cohort.z @ coef)
        if (other := twin.fit()).solution.converged:
            source, at, inverse = twin, other.solution.coef, invert(other.information)
    cov = _covariance(source, at, inverse, draw, int("Borgan" in method), robust)
    return CaseCohortResults(
        _call=call,
        _frame=frame,
        _estimate=Estimate(basis, basis.transform, coef, cov, divergence),
        _follow_up=follow_up,
        _cohort=cohort,
        _bread=bread,
        _sample=sample,
        converged=fit.solution.converged,
        iterations=fit.solution.iterations,
        warnings=tuple(warnings),
        method=method,
        robust=robust,
    )


def _prentice(frame: Frame, follow_up: FollowUp, draw: Draw) -> tuple[Cohort, Basis]:
    """A case outside the subcohort is at risk only at its event: from the rank before it."""
    entry = -1 if follow_up.start is None else follow_up.start
    start = np.where(draw.members, entry, follow_up.stop - 1)
    return build_cohort(frame, replace(follow_up, start=start), "efron")


def _self_prentice(prentice: Cohort, draw: Draw) -> Cohort:
    """The same events, with the weighted subcohort alone at risk.

    Where none of it is, the cases keep their place in Prentice's risk set, which would be empty.
    """
    sets = prentice.sets
    members = draw.members[sets.rows]
    entered = members.cumsum()[sets.entries[2::2] - 1]
    left = np.append(0, members[sets.leavers].cumsum())[sets.exits[1:-1]]
    weights = draw.weights(0)[sets.rows] + np.repeat(entered == left, np.diff(sets.entries[::2]))
    return replace(prentice, weights=weights * prentice.weights, ties="breslow")


def _covariance(
    cohort: Cohort, coef: Floats, bread: Floats, draw: Draw, ddof: int, robust: bool
) -> Floats:
    """The covariance that the whole cohort would have given, plus that from drawing a sample."""
    whole = sandwich(bread, meat(cohort.scores(coef), cohort.weights)) if robust else bread
    drawing = draw.variance(cohort.scores_at_risk(coef), cohort.sets.rows, cohort.counts, ddof)
    return whole + sandwich(bread, drawing)


def _unbounded(frame: Frame, follow_up: FollowUp, draw: Draw, method: str) -> DataError:
    """With cases outside their own risk sets, the pseudolikelihood can rise without limit."""
    means, members = frame.x[follow_up.died].mean(axis=0), frame.x[draw.members]
    beyond = (means > members.max(axis=0)) | (means < members.min(axis=0))
    names = [frame.design.names[j] for j in np.flatnonzero(beyond)] or frame.design.names
    return DataError(
        f"method={method!r} has no estimate: in {listing(names)}, the cases lie beyond the "
        "subcohort members at risk with them, as when a level has cases but no members. Merge "
        f"sparse levels, or use method={'II.Borgan' if 'Borgan' in method else 'LinYing'!r}."
    )
