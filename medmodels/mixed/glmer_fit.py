"""Generalised linear mixed models."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from medmodels.errors import DataError, ModelWarning, checked_options, whole
from medmodels.formula import (
    Effects,
    Frame,
    Grammar,
    Response,
    read_effects,
    read_response,
)
from medmodels.mixed.generalised import GeneralisedProblem
from medmodels.mixed.glmer_results import GLMMResults
from medmodels.numerics._families import inverse_link
from medmodels.numerics._products import linear_predictor
from medmodels.numerics.basis import orthonormal_matrix
from medmodels.numerics.estimate import Estimate
from medmodels.numerics.families import FAMILIES, PROBABILITY_LINKS, Family, resolve_family
from medmodels.numerics.likelihoods import log_likelihood
from medmodels.results import Call, convergence_warnings, fit_independent
from medmodels.results.components import Components
from medmodels.results.independent import NOT_OVERDISPERSED

_GRAMMAR = Grammar("glmer", frozenset(["offset"]), random=True)
_FAMILIES = ("binomial", "poisson", "negative_binomial", "gamma")
_MAX_NAGQ = 100
_UNBOUNDED = "The variance between groups has no finite estimate; use gee, or one value a group."
_MAX_SPREAD = (
    300  # a standard deviation, on the link's scale, that only a search for infinity finds
)
_POISSON_THETA = 1e5  # beyond it, the negative binomial likelihood is the Poisson one


@checked_options
def glmer(
    formula: str,
    data: Any,
    *,
    family: Any = "binomial",
    link: str | None = None,
    nagq: int = 1,
    subset: Any = None,
    offset: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> GLMMResults:
    """Fit a generalised linear mixed model by maximum likelihood.

    Parameters
    ----------
    formula : str
        An R formula with random effects, as in `lmer`. The response is as in `glm`.
    family : str or family object
        "binomial", "poisson", "negative_binomial" or "gamma".
    link : str, optional
        As in `glm`.
    nagq : int
        The points of adaptive Gauss-Hermite quadrature for each effect. 1 is Laplace's
        approximation; more need a single grouping factor, and are worth it for binary responses
        in small groups.
    data, subset, offset, weights, freq_weights, missing, env
        As in `lmer`.

    Returns
    -------
    GLMMResults

    Warns
    -----
    SeparationWarning
        If some coefficients have no finite estimate.

    Examples
    --------
    >>> import medmodels as mm
    >>> cbpp = mm.datasets.load("cbpp")
    >>> fit = mm.glmer("cbind(incidence, size - incidence) ~ period + (1 | herd)", cbpp)
    >>> fit.params.round(3).tolist()
    [-1.399, -0.992, -1.129, -1.58]
    """
    call = Call.of(glmer, locals())
    family = resolve_family(family, link)
    if family.name not in _FAMILIES:
        mend = "lmer" if family.name == "gaussian" else "gee, or a random effect for each row"
        raise DataError(
            f"glmer fits the families {', '.join(_FAMILIES)}. For {family.name}, use {mend}."
        )
    nagq = whole("nagq", nagq, 1, _MAX_NAGQ)
    frame = call.frame(_GRAMMAR)
    return _fit(call, frame, family, nagq)


def _fit(call: Call, frame: Frame, family: Family, nagq: int) -> GLMMResults:
    response = read_response(frame, family)
    if response.is_fractional(family):
        raise DataError(f"The response {frame.response_name} does not come to whole counts.")
    # An open theta would only slow the start, and is found with the other parameters.
    plain = replace(FAMILIES["poisson"], link=family.link)
    plain = plain if family.name == "negative_binomial" else family
    start, warnings = fit_independent(
        frame, plain, response, np.arange(frame.rows.n_used), rough=True
    )
    if not len(start.rows):
        raise DataError(f"There is nothing left to estimate. {warnings[-1]}")
    effects = read_effects(frame, start.rows if start.divergence else None)
    _check_identified(effects, family, nagq, response)

    rows, unit = effects.rows, _unit_of_link(family, response.outcome.mean)
    x, basis = orthonormal_matrix(frame.x, rows, frame.design.intercept)
    effects.check_apart_from(x)
    x *= unit
    effects = replace(effects, structure=effects.structure.scaled(unit))
    outcome = replace(response.outcome, weights=response.precision).take(rows)
    problem = GeneralisedProblem(effects.structure, family, x, outcome, nagq)
    fixed = linear_predictor(frame.x, start.transform @ start.scoring.solution.coef)[rows]
    design_basis, divergence = start.basis, start.divergence
    del start  # its working matrix is as large as the design
    fit = problem.fit(problem.start(plain, fixed))

    has_shape, scale = problem.has_shape, 1.0
    shape = problem.shape(fit.peak.solution.coef[-1])[0]
    if family.name == "gamma":
        scale = 1 / shape
    elif has_shape and shape < _POISSON_THETA:
        family = replace(family, theta=shape)
    elif has_shape:
        family, problem = plain, replace(problem, family=plain)
        fit = problem.fit(fit.peak.solution.coef[:-1])
        warnings.append(ModelWarning(NOT_OVERDISPERSED))

    solution, llf = fit.peak.solution, fit.peak.value
    if not problem.has_shape:
        llf += log_likelihood(
            family, outcome.y, outcome.weights, np.ones(len(rows)), response.trials[rows], 0.0
        )
    if np.abs(solution.coef[problem.theta]).max() > _MAX_SPREAD:
        raise DataError(f"{_UNBOUNDED} The response is nearly constant within groups.")
    p = x.shape[1]
    estimate = Estimate(
        design_basis,
        basis.transform * unit,
        solution.coef[:p],
        fit.peak.leading_cov(p),
        divergence,
    )
    return GLMMResults(
        _call=call,
        _frame=frame,
        _estimate=estimate,
        _response=response,
        _components=Components(
            effects, Components.without_noise(solution.coef[problem.theta]), 1.0
        ),
        _modes=fit.modes,
        _problem=problem,
        _fit=fit,
        _has_shape=has_shape,
        converged=solution.converged and not divergence,
        iterations=solution.iterations,
        warnings=(*warnings, *convergence_warnings(solution)),
        family=family,
        cov_type="nonrobust",
        scale=scale,
        llf=llf,
    )


def _unit_of_link(family: Family, mean: float) -> float:
    """A large change in the linear predictor: one that moves the mean by about its own size."""
    if family.link in ("log", *PROBABILITY_LINKS):
        return 1.0
    return float(mean / abs(inverse_link(family, family.apply_link(np.array([mean])))[1][0]))


def _check_identified(effects: Effects, family: Family, nagq: int, response: Response) -> None:
    if nagq > 1 and len(effects.factors) > 1:
        raise DataError("Quadrature needs a single grouping factor. With several, use nagq=1.")
    y = response.outcome.y[effects.rows]
    for factor, grouping in zip(effects.factors, effects.structure.groupings, strict=True):
        name, sizes = factor.groups.name, np.bincount(grouping.codes)
        if sizes.max() == 1 and (response.is_binary or family.name == "gamma"):
            raise DataError(
                f"Each {name} has one row, which says nothing of the variance between them in a "
                f"{family.name} model. Use glm."
            )
        if response.is_binary and "Intercept" in factor.names:
            events = np.bincount(grouping.codes, y)
            if not (events * (sizes - events)).any():
                raise DataError(f"{_UNBOUNDED} The response is constant within each {name}.")
