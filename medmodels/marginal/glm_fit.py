"""Linear and generalised linear models."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from medmodels.errors import DataError, ModelWarning, checked_options
from medmodels.formula import Frame, Grammar, Response, read_response
from medmodels.marginal.glm_results import GLMResults, LMResults
from medmodels.marginal.robust import Fitted, resolve_cov_type, robust_meat
from medmodels.numerics._families import Variance
from medmodels.numerics._symmetric import invert
from medmodels.numerics.families import FAMILIES, Family, resolve_family
from medmodels.numerics.regression import IndependentFit
from medmodels.numerics.sandwich import sandwich
from medmodels.numerics.threads import own_threads
from medmodels.results import Call, cluster_warnings, convergence_warnings, fit_independent


@checked_options
def lm(
    formula: str,
    data: Any,
    *,
    cov_type: str | None = None,
    subset: Any = None,
    offset: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> LMResults:
    """Fit a linear model by least squares.

    Parameters
    ----------
    formula : str
        An R formula. A trailing ``| subject`` asks for cluster-robust standard errors.
    data : DataFrame, dict of arrays, or Polars or Arrow table
        It is never changed.
    cov_type : {"nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster"}, optional
        By default model-based or, with a subject, cluster-robust as in R's ``vcovCL``.
    subset : str or array_like of bool, optional
        The rows to use, as an R expression such as ``"age > 50 & sex == 'F'"`` or as a mask.
    offset : str or array_like, optional
        Added to the linear predictor: a column name, an R expression or a vector.
    weights : str or array_like, optional
        Precision weights: a row's variance is the scale over its weight.
    freq_weights : str or array_like, optional
        How many times each row occurs. With a subject, how many times the whole subject does.
    missing : {"drop", "raise"}
        What to do about rows with a missing value in a column that the model uses.
    env : dict, optional
        Functions and constants of your own for the formula to use.

    Returns
    -------
    LMResults

    Examples
    --------
    >>> import medmodels as mm
    >>> fit = mm.lm("bwt ~ smoke + factor(race)", mm.datasets.load("birthwt"))
    >>> fit.params.round(1)
    Intercept            3334.9
    smoke                -428.7
    factor(race)[T.2]    -450.4
    factor(race)[T.3]    -452.9
    dtype: float64
    """
    return _fit(Call.of(lm, locals()), FAMILIES["gaussian"], LMResults, clustered_default="HC1")


@checked_options
def glm(
    formula: str,
    data: Any,
    *,
    family: Any = "gaussian",
    link: str | None = None,
    cov_type: str | None = None,
    subset: Any = None,
    offset: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> GLMResults:
    """Fit a generalised linear model by maximum likelihood or quasi-likelihood.

    Parameters
    ----------
    formula : str
        An R formula. A binomial response is 0/1, true/false, a factor whose second level is the
        event, a share with its trials as `weights`, or ``cbind(successes, failures)``.
    family : str or family object
        "gaussian", "binomial", "poisson", "negative_binomial" (with theta estimated), "gamma",
        "inverse_gaussian", "quasibinomial" or "quasipoisson"; what `quasi` or
        `negative_binomial` returns; or a statsmodels family.
    link : str, optional
        "identity", "log", "logit", "probit", "cloglog", "cauchit", "inverse", "inverse_squared"
        or "sqrt". By default R's for the family.
    data, cov_type, subset, offset, weights, freq_weights, missing, env
        As in `lm`.

    Returns
    -------
    GLMResults

    Warns
    -----
    SeparationWarning
        If some coefficients have no finite estimate.

    Examples
    --------
    >>> import medmodels as mm
    >>> fit = mm.glm("low ~ smoke + lwt", mm.datasets.load("birthwt"), family="binomial")
    >>> fit.tidy(exponentiate=True).round(2)
            term  estimate  std_error  statistic  p_value  conf_low  conf_high
    0  Intercept      1.86       0.80       0.78     0.43      0.39       8.86
    1      smoke      1.97       0.32       2.08     0.04      1.04       3.72
    2        lwt      0.99       0.01      -2.19     0.03      0.98       1.00
    """
    call = Call.of(glm, locals())
    return _fit(call, resolve_family(family, link), GLMResults, clustered_default="HC0")


def _fit[R: GLMResults](call: Call, family: Family, results: type[R], clustered_default: str) -> R:
    frame = call.frame(Grammar(call.fitter.__name__))
    with own_threads(*frame.x.shape):
        cov_type = resolve_cov_type(frame, call.options["cov_type"], clustered_default)
        return results(_call=call, **fit_frame(frame, family, cov_type))


def fit_frame(frame: Frame, family: Family, cov_type: str) -> dict[str, Any]:
    """The fields of `GLMResults`."""
    response = read_response(frame, family)
    fit, warnings = fit_independent(frame, family, response, np.arange(frame.rows.n_used))
    if frame.subject:
        warnings += cluster_warnings(frame, frame.subject, fit.basis.rank)
    scale = 1.0 if family.has_unit_scale else _scale(frame, fit)
    if fit.scoring.is_exact and not family.has_unit_scale:
        warnings.append(ModelWarning("The fit is exact, so its standard errors are only rounding."))
    if fractional := _fractional_counts(family, response):
        warnings.append(fractional)

    cov = invert(fit.scoring.information)
    if cov_type == "nonrobust":
        cov *= scale
    elif len(cov):
        eta = fit.predictor(frame.x, response.outcome.offset)
        fitted = Fitted(fit.scoring.family, fit.rows, fit.z, fit.outcome, eta, fit.basis.rank)
        cov = sandwich(cov, robust_meat(frame, fitted, cov, cov_type))
    solution = fit.scoring.solution
    warnings += convergence_warnings(solution)
    theta = family.theta
    if family.variance == Variance.NEGATIVE_BINOMIAL and theta is None:
        theta = fit.scoring.family.theta or np.inf
    return {
        "_frame": frame,
        "_estimate": fit.estimate(solution.coef, cov),
        "_response": response,
        "_has_likelihood": not (family.is_quasi or fractional),
        "_theta_estimated": theta != family.theta,
        "_information": fit.scoring.information,
        "converged": solution.converged and not fit.divergence,
        "iterations": solution.iterations,
        "warnings": tuple(warnings),
        "family": fit.scoring.family,
        "cov_type": cov_type,
        "scale": scale,
        "deviance": fit.scoring.deviance,
        "theta": theta,
        "theta_se": fit.scoring.theta_se,
    }


def _scale(frame: Frame, fit: IndependentFit) -> float:
    """Pearson's statistic over its degrees of freedom."""
    n, rank = frame.n_observations, fit.basis.rank
    if n <= rank:
        raise DataError(
            f"{n} rows leave no degrees of freedom to estimate the variance from, with {rank} "
            "coefficients. Use fewer terms."
        )
    return fit.scoring.pearson / (n - rank)


def _fractional_counts(family: Family, response: Response) -> ModelWarning | None:
    if not response.is_fractional(family):
        return None
    quasi = "quasibinomial" if family.name == "binomial" else "quasipoisson"
    return ModelWarning(
        "The response does not come to whole counts, so there is no likelihood and the model's "
        f"variance may be far off. Consider family={quasi!r} or cov_type='HC3'."
    )
