"""Linear mixed models for a response that is censored at an assay's limits."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from medmodels.errors import DataError, FormulaError, ModelWarning, checked_options
from medmodels.formula import Effects, Grammar, Response, read_effects, read_limits
from medmodels.mixed.censored import CensoredFit, CensoredProblem
from medmodels.mixed.censored_results import LMECResults
from medmodels.mixed.linear import LinearProblem, check_identified
from medmodels.mixed.response import Standardised, relative_weights
from medmodels.mixed.small_sample import check_method
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.basis import Basis, working_matrix
from medmodels.numerics.estimate import Divergence, Estimate
from medmodels.numerics.families import FAMILIES
from medmodels.numerics.separation import find_separation
from medmodels.numerics.solution import Solution
from medmodels.numerics.threads import SERIAL_BLAS
from medmodels.results import Call, alias_warnings, convergence_warnings, divergence_warning
from medmodels.results.components import Components

METHODS = ("satterthwaite", "asymptotic")
_GRAMMAR = Grammar("lmec", frozenset(["offset"]), random=True, status="limits")


@checked_options
def lmec(
    formula: str,
    data: Any,
    *,
    ddf: str = "satterthwaite",
    subset: Any = None,
    offset: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> LMECResults:
    """Fit a linear mixed model to a censored response, by maximum likelihood.

    Parameters
    ----------
    formula : str
        As in `lmer`, with one grouping factor. The response is one of these.

        - ``Censored(y, left=flag, right=flag)``: where a flag is true, y holds the limit.
        - ``Censored(y, below=limit, above=limit)``: values at or past a limit are censored at it.
          A limit is a number or a column.
        - ``Censored(low, high)``: a range, whose end is missing or infinite if it is open.
    ddf : {"satterthwaite", "asymptotic"}
        Refer tests to t and F, or to the normal.
    data, subset, offset, weights, freq_weights, missing, env
        As in `lmer`.

    Returns
    -------
    LMECResults

    Warns
    -----
    SeparationWarning
        If some coefficients have no finite estimate, as when all of a group is under the limit.

    References
    ----------
    Vaida, Ghosh and Liu (2008), in Computational Methods in Biomedical Research, chapter 7.

    Examples
    --------
    >>> import medmodels as mm
    >>> sleep = mm.datasets.load("sleepstudy")
    >>> fit = mm.lmec("Censored(Reaction, above=400) ~ Days + (Days | Subject)", sleep)
    >>> fit.params.round(2).tolist()
    [251.68, 10.32]
    """
    call = Call.of(lmec, locals())
    check_method(ddf, False, METHODS)
    frame = call.frame(_GRAMMAR)
    response, limits = read_limits(frame)
    whole, kept, divergence = find_divergence(frame.x, limits, frame.design.intercept) or (
        None,
        None,
        None,
    )
    if (
        kept is not None
        and np.bincount(frame.random[0].groups.factor.codes[kept]).max(initial=0) < 2
    ):
        raise DataError("So many responses are censored that no finite estimate exists.")
    effects = read_effects(frame, kept)
    if len(effects.factors) > 1:
        names = " and ".join(factor.groups.name for factor in effects.factors)
        raise FormulaError(f"lmec takes the random effects of one factor, not of {names}.")
    check_identified(effects, frame.x.shape[1])
    rows, y = effects.rows, response.outcome.y
    shifted = y - response.outcome.offset
    standardised, basis = Standardised.of(frame.x, shifted, rows, frame.design.intercept)
    effects.check_apart_from(standardised.columns[:, :-1])
    linear = LinearProblem(effects.structure, standardised, relative_weights(response, rows)[0])
    problem = CensoredProblem(linear, (limits - y).take(rows, axis=1))
    with SERIAL_BLAS:
        fit = problem.fit()
    warnings = alias_warnings(frame, whole or basis)
    if divergence:
        lost = np.setdiff1d(np.arange(len(y)), rows)
        cause = f"the responses are all censored on one side in {frame.rows.name(lost)}"
        warnings.append(divergence_warning(frame, divergence, cause))
    return LMECResults(
        _frame=frame,
        _estimate=Estimate(whole or basis, basis.transform, fit.coef, fit.cov, divergence),
        converged=fit.peak.solution.converged and not divergence,
        **parts_of_results(
            call, response, limits, effects, problem, fit, fit.peak.solution, warnings
        ),
    )


def parts_of_results(
    call: Call,
    response: Response,
    limits: Floats,
    effects: Effects,
    problem: CensoredProblem,
    fit: CensoredFit,
    solution: Solution,
    warnings: list[ModelWarning],
) -> dict[str, Any]:
    """The fields that do not depend on the form of the mean."""
    (weights, unit), imputed = relative_weights(response, effects.rows), response.outcome.y.copy()
    imputed[effects.rows] += fit.gains
    return {
        "_call": call,
        "_response": replace(response, outcome=replace(response.outcome, y=imputed)),
        "_components": Components(effects, Components.without_noise(fit.theta), fit.scale),
        "_method": None if call.options["ddf"] == "asymptotic" else problem.satterthwaite(fit),
        "_modes": fit.modes,
        "_problem": problem,
        "_fit": fit,
        "_limits": limits,
        "warnings": (*warnings, *fit.warnings(), *convergence_warnings(solution)),
        "family": FAMILIES["gaussian"],
        "cov_type": "nonrobust",
        "scale": fit.scale * unit,
        "llf": fit.llf + float(np.log(weights[~problem.is_censored]).sum()) / 2,
        "iterations": solution.iterations,
        "reml": False,
    }


def find_divergence(
    x: Floats, limits: Floats, intercept: bool
) -> tuple[Basis, Indices, Divergence] | None:
    """If some coefficients run off: the basis of all rows, the rows that are left, and the way."""
    sides, rows = 1.0 * np.isinf(limits[1]) - np.isinf(limits[0]), np.arange(len(x))
    if sides.any():
        basis = working_matrix(x, rows, intercept=intercept)[1]
        if found := find_separation(x, rows, sides, basis, intercept):
            return basis, rows[~found[0]], found[1]
    return None
