"""The multivariate probit model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from medmodels.errors import DataError, ModelWarning, checked_options, choose, whole
from medmodels.formula import Frame, Grammar, order_rows, read_response
from medmodels.marginal.clustered import check_has_coefficients
from medmodels.marginal.correlation import STRUCTURES, Correlation, read_clusters
from medmodels.marginal.latent import Latent
from medmodels.marginal.mvprobit_results import ProbitResults
from medmodels.marginal.panel import Panel, whole_lags
from medmodels.numerics._symmetric import invert
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.families import resolve_family
from medmodels.results import Call, fit_independent

MAX_SIZE = 30
_NEAR_THE_END = (
    "The latent correlation is within a standard error of the end of its range, so it is poorly "
    "determined, and the standard errors are rough."
)
_GRAMMAR = Grammar("mvprobit", roles=("time",))


@checked_options
def mvprobit(
    formula: str,
    data: Any,
    *,
    corstr: str = "exchangeable",
    time: Any = None,
    points: int | None = None,
    subset: Any = None,
    offset: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> ProbitResults:
    """Fit clustered yes-or-no responses, as the signs of correlated normal variables.

    The coefficients are those of the population's probit curve, as in `gee`. Here there is a
    likelihood, and every latent correlation is feasible whatever the means.

    Parameters
    ----------
    formula : str
        An R formula that ends in ``| subject``. A cluster may have up to 30 rows.
    corstr, time
        As in `gee`, for the latent variables. A fixed matrix is not allowed.
    points : int, optional
        The number in each cluster's integral, a power of two. By default from 512 to 4,096, by
        the size of the clusters.
    data, subset, offset, freq_weights, missing, env
        As in `lm`. Frequency weights repeat whole subjects.

    Returns
    -------
    ProbitResults

    References
    ----------
    Ashford and Sowden (1970), Biometrics 26, 535-546.

    Examples
    --------
    >>> import medmodels as mm
    >>> fit = mm.mvprobit("resp ~ age + smoke | id", mm.datasets.load("ohio"))
    >>> print(f"{fit.params['smoke']:.2f}, alpha {fit.alpha:.2f} (SE {fit.alpha_se:.2f})")
    0.14, alpha 0.60 (SE 0.04)
    """
    call = Call.of(mvprobit, locals())
    choose("corstr", corstr, STRUCTURES)
    if points is not None and whole("points", points, 16, 2**20) & (points - 1):
        raise DataError(f"points must be a power of two, not {points}.")
    return _fit(call, call.frame(_GRAMMAR), corstr, points)


def _fit(call: Call, frame: Frame, corstr: str, points: int | None) -> ProbitResults:
    kind, family = STRUCTURES[corstr], resolve_family("binomial", "probit")
    subjects, visits = read_clusters(frame, kind, "mvprobit")
    response = read_response(frame, family)
    if not (response.is_binary and (response.trials == 1).all()):
        raise DataError(f"{frame.response_name} must be one yes or no in each row.")
    order = order_rows(frame, subjects, visits if kind.needs_time else None)
    start, warnings = fit_independent(frame, family, response, order)
    check_has_coefficients(start, warnings)
    panel = Panel.of(frame, visits, response, start, 0)
    if corstr == "independence":  # every row is then a cluster
        panel = replace(panel, bounds=np.arange(len(start.rows) + 1))
    elif frame.count_subjects(subjects) < 2:
        raise DataError(f"All rows have the same {subjects.name}. mvprobit needs several.")
    elif not 1 < panel.largest <= MAX_SIZE:
        raise DataError(
            f"The largest {subjects.name} has {panel.largest} row{'s' * (panel.largest > 1)}, and "
            f"mvprobit takes 2 to {MAX_SIZE}. Use gee, or glmer with the probit link."
        )
    correlation = kind(panel).result()

    # The search wants coefficients in like units; and the integral, an order that is not arbitrary.
    coef, rows = start.scoring.solution.coef, np.arange(len(start.rows))
    root = np.linalg.cholesky(start.scoring.information / frame.n_observations).T
    change, outcome = np.linalg.inv(root), start.outcome
    if not kind.needs_time:
        eta = start.z @ coef + outcome.offset
        rows = np.lexsort((outcome.y, ((2 * outcome.y - 1) * eta).round(9), panel.clusters))
    points = points or 2 ** min(max(6 + panel.largest, 9), 12)
    latent = Latent.of(
        start.z[rows] @ change, outcome.take(rows), panel, *_pairs(correlation, panel), points
    )
    p, alpha = len(coef), np.full(len(correlation.alpha), 0.3)
    solution, likelihood = latent.fit(np.append(root @ coef, alpha))
    cov = invert(likelihood.information)
    alpha, errors = solution.coef[p:], np.sqrt(np.abs(cov.diagonal()[p:]))
    if not (solution.converged and np.isfinite(cov).all() and latent.margin(alpha) > 1e-5):
        cause = "as when responses hardly differ within clusters. Use a simpler corstr, or gee"
        if corstr == "ar1" and abs(alpha[0]) < 0.05:
            cause = "which starts at 0 for uneven times. Use corstr='independence'"
        raise DataError(
            f"The latent {corstr} correlation has no estimate inside its range, {cause}."
        )
    if any(latent.margin(alpha + step) <= 0 for step in (*np.diag(errors), *np.diag(-errors))):
        warnings.append(ModelWarning(_NEAR_THE_END))
    transform = np.hstack([start.transform @ change, np.zeros((len(start.transform), len(alpha)))])
    return ProbitResults(
        _call=call,
        _frame=frame,
        _estimate=replace(start, transform=transform).estimate(solution.coef, cov),
        _response=response,
        _latent=latent,
        _visits=visits,
        _correlation=correlation.at(alpha, errors),
        converged=not start.divergence,
        iterations=solution.iterations,
        warnings=tuple(warnings),
        family=family,
        cov_type="nonrobust",
        scale=1.0,
        llf=likelihood.value,
    )


def _pairs(correlation: Correlation, panel: Panel) -> tuple[Indices, Floats]:
    """The parameter of each pair of rows, and its power."""
    first, second = panel.pairs()
    owners, lags = np.zeros_like(first), np.ones(len(first))
    if correlation.owners is not None:
        owners = correlation.owners[panel.codes[first], panel.codes[second]]
    elif correlation.name in ("ar1", "ma1"):
        times = panel.timed(correlation.name)[panel.codes]
        lags = whole_lags((times[second] - times[first]) / correlation.step)
    return owners, lags * (lags == 1) if correlation.name == "ma1" else lags
