"""Generalised estimating equations."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from medmodels.errors import (
    DataError,
    ModelWarning,
    checked_options,
    choose,
    flag,
    positive,
)
from medmodels.formula import (
    Frame,
    Grammar,
    order_rows,
    read_response,
)
from medmodels.marginal._gee import EstimatingEquations
from medmodels.marginal.clustered import check_has_coefficients
from medmodels.marginal.correlation import (
    Correlation,
    Structure,
    read_clusters,
    structure_type,
)
from medmodels.marginal.equations import build_equations, build_structure
from medmodels.marginal.gee_results import GEEResults
from medmodels.marginal.leverage import CORRECTIONS, corrected_scores
from medmodels.marginal.panel import Panel
from medmodels.marginal.quadratic import METHODS, QuadraticEstimator
from medmodels.numerics._families import inverse_link
from medmodels.numerics._newton import maximize
from medmodels.numerics._symmetric import invert
from medmodels.numerics.arrays import Floats
from medmodels.numerics.families import Family, resolve_family
from medmodels.numerics.regression import IndependentFit
from medmodels.numerics.sandwich import meat, sandwich
from medmodels.numerics.solution import Solution, Status
from medmodels.numerics.threads import own_threads
from medmodels.results import Call, cluster_warnings, convergence_warnings, fit_independent

_GRAMMAR = Grammar("gee", roles=("time",))
_TOLERANCE = 1e-13  # on the squared step in standard errors
_MAX_ITERATIONS = 500
_SIMPLER = "Use a simpler corstr; with 'independence' the robust standard errors stay valid."


@checked_options
def gee(
    formula: str,
    data: Any,
    *,
    family: Any = "gaussian",
    link: str | None = None,
    corstr: Any = "independence",
    time: Any = None,
    method: str = "moment",
    cov_type: str = "robust",
    scale: float | None = None,
    df_correction: bool = False,
    subset: Any = None,
    offset: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> GEEResults:
    """Fit a marginal model to clustered or repeated measures by estimating equations.

    Parameters
    ----------
    formula : str
        An R formula that ends in ``| subject``. Rows may come in any order.
    family, link
        As in `glm`. An open negative binomial theta is estimated under independence.
    corstr : str or array_like
        The working correlation: "independence", "exchangeable", "ar1", "ma1", "toeplitz",
        "unstructured", or a fixed matrix with a row for each visit.
    time : str, optional
        The column of visit times. Every `corstr` after "exchangeable" needs it. A lag is a
        difference in time, so missed visits are allowed for.
    method : {"moment", "qls", "gaussian"}
        Estimate the correlation by moments, by quasi-least squares, or from a normal likelihood of
        the residuals. The last two are for "exchangeable", "ar1" and "ma1". They always give a
        positive definite matrix, and `alpha` a standard error.
    cov_type : {"robust", "naive", "mancl-derouen", "kauermann-carroll", "fay-graubard"}
        The sandwich; the covariance that trusts the working model; or a sandwich that is corrected
        for few clusters. Those have t tests, on the number of clusters less that of coefficients.
    scale : float, optional
        Fix the scale. By default it is estimated, for every family.
    df_correction : bool
        Use SAS's moment estimates, which subtract the number of coefficients from each divisor.
    data, subset, offset, weights, freq_weights, missing, env
        As in `lm`.

    Returns
    -------
    GEEResults

    References
    ----------
    Liang and Zeger (1986), Biometrika 73, 13-22.

    Examples
    --------
    >>> import medmodels as mm
    >>> ohio = mm.datasets.load("ohio")
    >>> fit = mm.gee("resp ~ age + smoke | id", ohio, family="binomial", corstr="exchangeable")
    >>> print(f"{fit.params['smoke']:.5f} (SE {fit.bse['smoke']:.5f}), alpha {fit.alpha:.3f}")
    0.26508 (SE 0.17775), alpha 0.354
    """
    call = Call.of(gee, locals())
    family = resolve_family(family, link)
    choose("cov_type", cov_type, ("robust", "naive", *CORRECTIONS))
    if choose("method", method, METHODS) != "moment" and df_correction:
        raise DataError(f"df_correction is for method='moment', not {method!r}.")
    scale = None if scale is None else positive("scale", scale)
    frame = call.frame(_GRAMMAR)
    with own_threads(*frame.x.shape):
        return _fit(
            call, frame, family, corstr, cov_type, scale, flag("df_correction", df_correction)
        )


def _fit(
    call: Call,
    frame: Frame,
    family: Family,
    corstr: Any,
    cov_type: str,
    scale: float | None,
    df_correction: bool,
) -> GEEResults:
    kind = structure_type(corstr)
    subjects, visits = read_clusters(frame, kind, "gee")
    response = read_response(frame, family)
    order = order_rows(frame, subjects, visits if kind.needs_time else None, kind.by_pattern)
    start, warnings = fit_independent(frame, family, response, order, rough=True)
    check_has_coefficients(start, warnings)
    warnings += cluster_warnings(frame, subjects, start.basis.rank)

    lost_df = start.z.shape[1] * df_correction
    panel = Panel.of(frame, visits, response, start, lost_df)
    if panel.largest == 1 and kind is not Structure:
        warnings.append(
            ModelWarning("No cluster has two rows, so the fit is that of independence.")
        )
    structure, n_rows = build_structure(panel, call.options), panel.n_rows
    if n_rows <= start.z.shape[1]:
        raise DataError(f"{n_rows:.0f} rows are too few for {start.z.shape[1]} coefficients.")
    equations, solution = _solve(start, panel, structure, scale)

    correlation = structure.result()
    warnings += _check_solution(solution, correlation, cov_type)

    bread = invert(equations.information)
    counts = panel.counts(frame)
    scale = scale or equations.pearson / (n_rows - lost_df)
    if isinstance(structure, QuadraticEstimator):
        drifts = _drifts(start, solution.coef)[:, None] * start.z
        scale, correlation = structure.scale, structure.with_error(drifts, equations.scores @ bread)
    covs = {"robust": sandwich(bread, meat(equations.scores, counts)), "naive": scale * bread}
    df = int(len(equations.scores) if counts is None else counts.sum()) - len(bread)
    if cov_type in CORRECTIONS:
        if df < 1:
            raise DataError(
                f"cov_type={cov_type!r} needs more clusters than coefficients for its t tests, and "
                f"there are {df + len(bread)} for {len(bread)}. Use fewer terms."
            )
        name = partial(panel.name, frame)
        scores = corrected_scores(cov_type, equations, bread, start.transform, counts, name)
        covs[cov_type] = sandwich(bread, meat(scores, counts))
    is_count = family.name == "poisson" and frame.weights is None
    has_range = is_count or (response.is_binary and response.trials.max() == 1)
    return GEEResults(
        _call=call,
        _frame=frame,
        _estimate=start.estimate(solution.coef, covs[cov_type]),
        _response=response,
        _covs=covs,
        _visits=visits,
        _correlation=correlation,
        _df=df,
        _panel=panel,
        _ordered=_predictor(start, solution.coef) if has_range else None,
        converged=solution.converged and not start.divergence,
        iterations=solution.iterations,
        warnings=tuple(warnings),
        family=start.scoring.family,
        cov_type=cov_type,
        scale=scale,
    )


def _predictor(start: IndependentFit, coef: Floats) -> Floats:
    eta: Floats = start.z @ coef + start.outcome.offset
    return eta


def _drifts(start: IndependentFit, coef: Floats) -> Floats:
    """The derivative of each row's log SD in its linear predictor."""
    family = start.scoring.family
    mu, slopes = inverse_link(family, _predictor(start, coef))
    return slopes * family.log_variance_slopes(mu) / 2


def _check_solution(
    solution: Solution, correlation: Correlation, cov_type: str
) -> list[ModelWarning]:
    """An indefinite working correlation still gives valid equations, if they can be solved."""
    if correlation.is_definite:
        if solution.status is Status.SINGULAR:
            raise DataError(f"The estimates ran away under this working correlation. {_SIMPLER}")
        return convergence_warnings(solution, _SIMPLER)
    problem = f"The estimated {correlation.name} working correlation is not positive definite"
    if cov_type != "robust" or not solution.converged:
        raise DataError(f"{problem}. {_SIMPLER}")
    return [ModelWarning(f"{problem}, so the estimates may be needlessly imprecise. {_SIMPLER}")]


def _solve(
    start: IndependentFit, panel: Panel, structure: Structure, scale: float | None
) -> tuple[EstimatingEquations, Solution]:
    if start.scoring.is_exact:
        raise DataError("The terms fit the response exactly, which leaves no variance to estimate.")
    family = start.scoring.family
    equations = build_equations(family, start.z, start.outcome, panel, structure, scale)
    coef = start.scoring.solution.coef
    equations.evaluate(coef)
    tolerance = _TOLERANCE * equations.pearson / panel.n_rows
    return equations, maximize(equations, coef, tolerance, _MAX_ITERATIONS)
