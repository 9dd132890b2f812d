"""Linear mixed models."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from medmodels.errors import checked_options, flag
from medmodels.formula import Frame, Grammar, read_effects, read_response
from medmodels.mixed.information import kenward_roger
from medmodels.mixed.kenward_roger import KenwardRoger
from medmodels.mixed.linear import LinearFit, LinearProblem, check_identified
from medmodels.mixed.lmer_results import LMMResults
from medmodels.mixed.response import Standardised, design_units, relative_weights
from medmodels.mixed.satterthwaite import Satterthwaite
from medmodels.mixed.small_sample import check_method
from medmodels.numerics.estimate import Estimate
from medmodels.numerics.families import FAMILIES
from medmodels.results import Call, alias_warnings, convergence_warnings
from medmodels.results.components import Components

_GRAMMAR = Grammar("lmer", frozenset(["offset"]), random=True)


@checked_options
def lmer(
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
) -> LMMResults:
    """Fit a linear mixed model.

    Parameters
    ----------
    formula : str
        An R formula with random effects: ``(x | g)`` correlated, ``(x || g)`` uncorrelated,
        ``(1 | a/b)`` nested, ``(1 | a) + (1 | b)`` crossed. A trailing ``| g`` is ``(1 | g)``.
    reml : bool
        Restricted maximum likelihood or, if false, maximum likelihood.
    ddf : {"satterthwaite", "kenward-roger", "asymptotic"}
        Refer tests to t and F with Satterthwaite's degrees of freedom; with Kenward and Roger's,
        and their wider standard errors; or to the normal.
    data, subset, offset, weights, freq_weights, missing, env
        As in `lm`. Frequency weights repeat the groups of the outermost factor.

    Returns
    -------
    LMMResults

    References
    ----------
    Bates, Maechler, Bolker and Walker (2015), Journal of Statistical Software 67(1).

    Examples
    --------
    >>> import medmodels as mm
    >>> fit = mm.lmer("Reaction ~ Days + (Days | Subject)", mm.datasets.load("sleepstudy"))
    >>> fit.tidy()[["term", "estimate", "std_error", "df"]].round(2)
            term  estimate  std_error    df
    0  Intercept   251.41       6.82  17.0
    1       Days    10.47       1.55  17.0
    """
    call = Call.of(lmer, locals())
    check_method(ddf, flag("reml", reml))
    return _fit(call, call.frame(_GRAMMAR), bool(reml))


def _fit(call: Call, frame: Frame, reml: bool) -> LMMResults:
    response = read_response(frame, FAMILIES["gaussian"])
    effects = read_effects(frame)
    rows, outcome = effects.rows, response.outcome
    check_identified(effects, frame.x.shape[1])

    weights, unit = relative_weights(response, rows)
    llf = 0.0 if frame.weights is None else float(np.log(weights).sum()) / 2
    y = outcome.y if frame.offset is None else outcome.y - frame.offset
    standardised, basis = Standardised.of(frame.x, y, rows, frame.design.intercept)
    effects.check_apart_from(standardised.columns[:, :-1])
    problem = LinearProblem(effects.structure, standardised, weights)
    fit = problem.fit(reml)
    method = _small_sample(call.options["ddf"], problem, fit, len(rows) - reml * basis.rank)
    cov = method.adjusted if isinstance(method, KenwardRoger) else fit.cov

    solution = fit.peak.solution
    return LMMResults(
        _call=call,
        _frame=frame,
        _estimate=Estimate(basis, basis.transform, fit.coef, cov),
        _response=response,
        _components=Components(effects, Components.without_noise(solution.coef), fit.scale),
        _method=method,
        _modes=fit.modes,
        _problem=problem,
        _fit=fit,
        converged=solution.converged,
        iterations=solution.iterations,
        warnings=(*alias_warnings(frame, basis), *convergence_warnings(solution)),
        family=FAMILIES["gaussian"],
        cov_type="nonrobust",
        scale=fit.scale * unit,
        llf=fit.llf + llf + reml * design_units(basis),
        reml=reml,
    )


def _small_sample(
    ddf: str, problem: LinearProblem, fit: LinearFit, df: int
) -> Satterthwaite | None:
    if ddf != "satterthwaite":
        return None if ddf == "asymptotic" else kenward_roger(problem, fit)
    return problem.satterthwaite(fit, df)
