"""Nonlinear mixed models."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from medmodels.errors import DataError, checked_options, choose, listing
from medmodels.formula import Parameters, new_rows, read_effects, read_limits, read_parameters
from medmodels.mixed.integrated import Integrated
from medmodels.mixed.linear import check_identified
from medmodels.mixed.lmec_fit import METHODS, find_divergence, parts_of_results
from medmodels.mixed.nlme_results import NLMEResults
from medmodels.mixed.nonlinear import NonlinearProblem, by_parameter
from medmodels.mixed.response import relative_weights
from medmodels.mixed.small_sample import check_method
from medmodels.mixed.starts import first_coefficients
from medmodels.numerics._curve import Curve
from medmodels.numerics.arrays import Floats
from medmodels.numerics.estimate import Estimate
from medmodels.numerics.threads import SERIAL_BLAS
from medmodels.results import Call, alias_warnings


@checked_options
def nlme(
    formula: str,
    data: Any,
    *,
    fixed: Any = None,
    random: str | None = None,
    start: Any = None,
    method: str | None = None,
    ddf: str = "satterthwaite",
    subset: Any = None,
    offset: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> NLMEResults:
    """Fit a nonlinear mixed model.

    Parameters
    ----------
    formula : str
        The right side is an expression in columns and parameters. It may call R's ``SSlogis``,
        ``SSfpl``, ``SSasymp``, ``SSbiexp`` and ``SSfol``. The response may be ``Censored``, as in
        `lmec`.
    fixed : str or list of str, optional
        Linear models of the parameters, such as ``["Asym ~ arm", "xmid + scal ~ 1"]``. A parameter
        that is left out is the same in all rows.
    random : str
        The parameters that vary by group, such as ``"Asym + xmid ~ 1 | id"``. With ``||`` they are
        independent. With no left side, all of them vary.
    start : dict or list, optional
        Values by the name of a parameter or of a coefficient, or in their order. A mean that is one
        of R's five curves needs none.
    method : {"lindstrom-bates", "ml"}, optional
        R's linearisation, which is the default if no row is censored. Or else maximum likelihood by
        adaptive quadrature, which takes longer and is free of the linearisation's bias.
    ddf, data, subset, offset, weights, freq_weights, missing, env
        As in `lmec`.

    Returns
    -------
    NLMEResults

    References
    ----------
    Lindstrom and Bates (1990), Biometrics 46, 673-687.

    Examples
    --------
    >>> import medmodels as mm
    >>> theoph = mm.datasets.load("theoph")
    >>> curve = "conc ~ SSfol(Dose, Time, lKe, lKa, lCl)"
    >>> fit = mm.nlme(curve, theoph, random="lKa + lCl ~ 1 || Subject")
    >>> fit.tidy()[["term", "estimate", "std_error"]].round(3)
      term  estimate  std_error
    0  lKe    -2.455      0.052
    1  lKa     0.466      0.199
    2  lCl    -3.227      0.060
    """
    call = Call.of(nlme, locals())
    check_method(ddf, False, METHODS)
    if method is not None:
        choose("method", method, ("lindstrom-bates", "ml"))
    with SERIAL_BLAS:
        return _fit(call)


def _fit(call: Call) -> NLMEResults:
    parameters = read_parameters(call.formula, call.data, call.options)
    own, (response, limits) = new_rows(parameters.source, None), read_limits(parameters.source)
    outcome, y = response.outcome, response.outcome.y - response.outcome.offset
    start, aliased = first_coefficients(parameters, own, y, outcome.weights, call.options["start"])
    inputs, x, z = parameters.inputs(own), parameters.columns(own), parameters.random_columns(own)
    curve = Curve(parameters.tape, inputs)
    values = curve.evaluate(by_parameter(parameters, x, start))
    if (bad := ~(np.abs(values) + np.abs(curve.slopes).sum(axis=1) < 1e100)).any():
        raise DataError(
            f"At the start, the mean or its derivative is undefined in "
            f"{parameters.source.rows.name(bad)}. Give other values in start=."
        )
    if flat := [k for k, v in zip(parameters.designs, curve.slopes.T, strict=True) if not v.any()]:
        raise DataError(
            f"At the start, the mean does not depend on {listing(flat)}. Change start=."
        )
    slopes = curve.slopes[:, parameters.random_owners] * z
    effects = read_effects(parameters.linearised(x, slopes, call.options))
    check_identified(effects, len(start))
    rows = effects.rows
    problem = NonlinearProblem(
        parameters,
        effects.structure,
        inputs[rows],
        x[rows],
        z[rows],
        y[rows],
        (limits - outcome.y).take(rows, axis=1),
        relative_weights(response, rows)[0],
        aliased,
    )
    _check_finite(parameters, curve.slopes[:, parameters.owners] * x, limits)
    method = call.options["method"] or ("ml" if problem.margins.any() else "lindstrom-bates")
    first, solution = problem.fit(start, is_rough=method == "ml")
    linear, basis, fit, coef = Integrated(problem, first).fit() if method == "ml" else first
    solution = fit.peak.solution if method == "ml" else solution

    (grouping,) = linear.linear.structure.groupings
    slopes[rows] = grouping.z @ np.linalg.inv(grouping.transform)
    frame = parameters.linearised(x, slopes, call.options)
    working = np.asarray(np.linalg.solve(basis.transform[~aliased], coef[~aliased]))
    cov = fit.cov * len(rows) / (len(rows) - basis.rank * (method != "ml"))  # as in R's summary
    warnings = alias_warnings(frame, basis)
    return NLMEResults(
        _frame=frame,
        _estimate=Estimate(basis, basis.transform, working, cov),
        _nonlinear=problem,
        _first=first,
        method=method,
        converged=solution.converged,
        **parts_of_results(call, response, limits, effects, linear, fit, solution, warnings),
    )


def _check_finite(parameters: Parameters, x: Floats, limits: Floats) -> None:
    if found := find_divergence(np.asfortranarray(x), limits, intercept=False):
        _, kept, divergence = found
        names = [parameters.design.names[j] for j in np.flatnonzero(divergence.limits != 0)]
        raise DataError(
            f"No finite estimate exists for {listing(names)}: the responses are all censored on "
            f"one side in {parameters.source.rows.name(np.setdiff1d(np.arange(len(x)), kept))}. "
            "Leave out those rows, or the term."
        )
