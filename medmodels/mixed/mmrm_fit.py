"""Mixed models for repeated measures."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from medmodels.errors import DataError, ModelWarning, checked_options, flag
from medmodels.formula import COVARIANCES, Frame, Grammar, read_repeated, read_response
from medmodels.mixed.covariance import FORMS, Covariance
from medmodels.mixed.kenward_roger import KenwardRoger
from medmodels.mixed.mmrm_results import MMRMResults
from medmodels.mixed.patterns import Patterns
from medmodels.mixed.repeated import RepeatedFit, RepeatedProblem
from medmodels.mixed.response import Standardised, design_units
from medmodels.mixed.satterthwaite import Satterthwaite
from medmodels.mixed.schedule import Schedule
from medmodels.mixed.small_sample import METHODS, check_method
from medmodels.numerics.estimate import Estimate
from medmodels.numerics.families import FAMILIES
from medmodels.numerics.threads import SERIAL_BLAS
from medmodels.results import Call, alias_warnings

_GRAMMAR = Grammar("mmrm", COVARIANCES | {"offset"}, repeated=True)
_FEW = 2  # subjects for each visit
_FULL = "kenward-roger-full"


@checked_options
def mmrm(
    formula: str,
    data: Any,
    *,
    reml: bool = True,
    ddf: str = "satterthwaite",
    subset: Any = None,
    offset: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> MMRMResults:
    """Fit a linear model to repeated measures, with a covariance between a subject's visits.

    Parameters
    ----------
    formula : str
        An R formula with one term such as ``us(visit | subject)``, or ``us(visit | arm / subject)``
        for a covariance in each arm. The structures are ``us``; ``cs``, ``ar1``, ``toep`` and
        ``ad``, which with an ``h`` after them have a variance for each visit; and
        ``sp_exp(time | subject)``, which takes any number of coordinates.
    reml : bool
        Restricted maximum likelihood or, if false, maximum likelihood.
    ddf : {"satterthwaite", "kenward-roger", "kenward-roger-full", "asymptotic"}
        As in `lmer`. "kenward-roger" is the linear variant, and "kenward-roger-full" adds the
        second derivatives of the covariance, as R's mmrm does by default.
    data, subset, offset, weights, freq_weights, missing, env
        As in `lm`. Frequency weights repeat whole subjects.

    Returns
    -------
    MMRMResults

    References
    ----------
    Jennrich and Schluchter (1986), Biometrics 42, 805-820. Kenward and Roger (1997), Biometrics
    53, 983-997.

    Examples
    --------
    >>> import medmodels as mm
    >>> children = mm.datasets.load("orthodont")
    >>> fit = mm.mmrm("distance ~ Sex * age + us(age | Subject)", children, ddf="kenward-roger")
    >>> fit.tidy()[["term", "estimate", "std_error", "df"]].round(3)
                    term  estimate  std_error    df
    0          Intercept    15.842      1.046  25.0
    1      Sex[T.Female]     1.583      1.638  25.0
    2                age     0.827      0.088  25.0
    3  Sex[T.Female]:age    -0.350      0.139  25.0
    """
    call = Call.of(mmrm, locals())
    check_method(ddf, flag("reml", reml), (*METHODS, _FULL))
    with SERIAL_BLAS:
        return _fit(call, call.frame(_GRAMMAR), bool(reml), ddf)


def _fit(call: Call, frame: Frame, reml: bool, ddf: str) -> MMRMResults:
    assert frame.subject
    response = read_response(frame, FAMILIES["gaussian"])
    structure = read_repeated(frame.formula, frame.terms).structure
    schedule = Schedule.read(frame, structure)
    patterns = Patterns.of(frame, schedule.visits)
    if frame.count_subjects(frame.subject) < 2:
        raise DataError(f"All rows have the same {frame.subject.name}. mmrm needs several.")
    n_groups = len(frame.groups) if frame.groups else 1
    covariance = Covariance(FORMS[structure], schedule, n_groups, patterns.pairs)

    outcome = response.outcome
    y = outcome.y if frame.offset is None else outcome.y - frame.offset
    rows, basis = Standardised.of(frame.x, y, patterns.rows, frame.design.intercept)
    # Only ratios of weights matter, so they are given a mean of 1 and the variances take the rest.
    unit, constant = float(response.precision.mean()), 0.0
    if frame.weights is not None or frame.counts is not None:
        rows.columns[:] *= np.sqrt(outcome.weights[patterns.rows] / unit)[:, None]
        constant = float(response.counts @ np.log(response.precision / unit)) / 2
    problem = RepeatedProblem(rows, patterns, covariance)
    fit, sums = problem.fit(reml)
    if fit.changes is None:
        raise DataError(_why_not(problem, fit))

    cov, method = fit.cov, None if ddf == "asymptotic" else Satterthwaite(fit.cov, fit.changes)
    if ddf.startswith("kenward"):
        method = KenwardRoger(fit.cov, fit.changes, problem.second_order(fit, sums, ddf != _FULL))
        cov = method.adjusted
        if (np.linalg.eigvalsh(cov) <= 0).any():
            raise DataError(f"ddf={ddf!r} gives a negative variance here. Use 'satterthwaite'.")
    variances = covariance.at(fit.solution.coef).entries[np.equal(*patterns.pairs[1:])]
    return MMRMResults(
        _call=call,
        _frame=frame,
        _estimate=Estimate(basis, basis.transform, fit.coef, cov),
        _response=response,
        _method=method,
        _problem=problem,
        _fit=fit,
        _unit=unit * rows.unit**2,
        _constant=constant,
        converged=True,
        iterations=fit.solution.iterations,
        warnings=(*alias_warnings(frame, basis), *_check_definite(covariance, fit)),
        family=FAMILIES["gaussian"],
        cov_type="nonrobust",
        scale=unit * rows.unit**2 * float(variances.mean()),
        llf=fit.llf + constant + reml * design_units(basis),
        reml=reml,
    )


def _why_not(problem: RepeatedProblem, fit: RepeatedFit) -> str:
    covariance, (groups, later, earlier) = problem.covariance, problem.patterns.pairs
    schedule, is_variance = covariance.schedule, later == earlier
    start, frequencies = (
        f"The {covariance.form.title} covariance has no estimate",
        problem.patterns.frequencies,
    )

    def name(pair: np.intp) -> str:
        labels = dict.fromkeys(schedule.label(own[pair]) for own in (earlier, later))
        return f"{schedule.visits.name} {' with '.join(labels)}"

    variances = np.ones((covariance.n_groups, len(schedule)))
    with np.errstate(all="ignore"):
        entries = covariance.at(fit.solution.coef).entries
        variances[groups[is_variance], later[is_variance]] = entries[is_variance]
        squares = entries**2 / variances[groups, later] / variances[groups, earlier] * ~is_variance
    if entries[is_variance].min() < 1e-8 * entries[is_variance].max():
        return (
            f"{start}: the terms fit the response exactly at "
            f"{name(np.where(is_variance, entries, np.inf).argmin())}. Leave out a baseline visit "
            "at which the change is zero, or a visit with too few subjects."
        )
    if frequencies.min() < _FEW * len(schedule):
        return (
            f"{start}: the likelihood is flat, or keeps rising as it nears a singular one. The "
            f"fewest subjects, {frequencies.min():.0f}, are at {name(frequencies.argmin())}. Use a "
            "structure with fewer parameters, or leave out thin visits."
        )
    if squares.max() > 0.999:
        return (
            f"{start}: the residuals are perfectly correlated at {name(squares.argmax())}. Were "
            "values carried forward?"
        )
    return (
        f"{start}: either the terms give each subject its own effect, or the response at one visit "
        "follows from the others."
    )


def _check_definite(covariance: Covariance, fit: RepeatedFit) -> list[ModelWarning]:
    """Each subject's matrix is positive definite. If none made all visits, the whole may not be."""
    if covariance.form.correlations not in ("free", "by lag"):
        return []
    matrices = covariance.matrices(fit.solution.coef)
    if (np.linalg.eigvalsh(matrices[np.isfinite(matrices).all(axis=(1, 2))]) > 0).all():
        return []
    return [
        ModelWarning(
            "The covariance of all the visits is not positive definite, though that of each "
            "subject's visits is. Use a structure with fewer parameters."
        )
    ]
