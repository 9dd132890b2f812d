"""Estimated marginal means, or least-squares means."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from medmodels.errors import DataError, FormulaError, as_names, checked_options, choose
from medmodels.formula import Grid, label_of, read_formula
from medmodels.inference.estimates import MarginalMeans
from medmodels.inference.terms import check_regression
from medmodels.numerics.arrays import Floats, as_numbers
from medmodels.numerics.estimate import significant
from medmodels.results import Results


@checked_options
def emmeans(
    fit: Results,
    specs: Any = (),
    *,
    by: Any = None,
    at: Mapping[str, Any] | None = None,
    weights: str = "equal",
    type: str = "link",
    offset: float | None = None,
    param: str | None = None,
) -> MarginalMeans:
    """Estimate the mean at each level of some factors, averaged over the others.

    The reference grid has every level of each factor, and each covariate at its mean over the rows
    that were fitted. A column with just two values counts as a factor.

    Parameters
    ----------
    fit : Results
        A regression of any family. Its covariance and degrees of freedom carry over.
    specs : str or list of str
        The columns whose means are wanted, or a formula such as ``"~ arm | visit"``.
    by : str or list of str, optional
        Columns within whose levels the contrasts are made and adjusted.
    at : dict, optional
        Other values for a covariate, or some of a factor's levels.
    weights : {"equal", "proportional"}
        Average over the other factors' combinations equally, or by their frequency in the data.
    type : {"link", "response"}
        Report on the scale of the linear predictor, or transform back through the link or a
        response such as ``log(y)``. Averages, tests and limits are made on the first.
    offset : float, optional
        In place of the fit's. After ``offset(log(years))``, 0 gives rates per year.
    param : str, optional
        For `nlme`, the parameter whose means are wanted.

    Returns
    -------
    MarginalMeans

    References
    ----------
    Searle, Speed and Milliken (1980), The American Statistician 34, 216-221.

    Examples
    --------
    >>> import medmodels as mm
    >>> fit = mm.lm("bwt ~ factor(race) + smoke + lwt", mm.datasets.load("birthwt"))
    >>> print(mm.emmeans(fit, "race"))
    Estimated marginal means
    <BLANKLINE>
    Model:         lm(bwt ~ factor(race) + smoke + lwt)
    Averaged over: smoke, with equal weights
    At:            lwt = 129.81
    <BLANKLINE>
    race   Estimate        SE     df  Lower 95%  Upper 95%
    1     3110.5663   69.7154  184.0  2973.0221  3248.1106
    2     2606.6524  136.7987  184.0  2336.7567  2876.5480
    3     2715.5871   92.3809  184.0  2533.3251  2897.8492
    """
    check_regression(fit, "Marginal means")
    if fit._frame.terms.special("tt"):
        raise DataError("With tt() the hazard ratios change with time. Use fit.ratio_over_time.")
    if not isinstance(at, Mapping | None):
        raise DataError("at must be a dict of columns and values, as in {'age': [50, 70]}.")
    is_proportional = choose("weights", weights, ("equal", "proportional")) == "proportional"
    on_response = choose("type", type, ("link", "response")) == "response"
    is_part = param is not None or fit._customs.has_parameters
    sources, columns = fit._of_parameter(param) if is_part else (fit._sources, None)
    specs, given = _read_specs(specs, grid := Grid(sources, at or {}))
    specs, by = as_names(specs), as_names(given) + as_names(by)
    is_own = len(fit._outcomes(sources[0].x[:0])) > 1
    by = list(
        dict.fromkeys(grid.name(name) for name in by if not (is_own and name == "transition"))
    )
    specs = [name for name in dict.fromkeys(map(grid.name, specs)) if name not in by]

    kept = (specs + by)[::-1]  # as in R, the first changes fastest
    x, offsets = grid.means(kept, is_proportional)
    if columns is not None:
        x, offsets = x @ np.eye(len(columns))[columns], 0 * offsets
    if offset is not None:
        if (value := as_numbers("offset", offset)).ndim or not np.isfinite(value):
            raise DataError("offset must be one finite number, on the scale of the link.")
        offsets = np.full(len(x), value)
    outcomes = fit._outcomes(x)
    shape = len(outcomes), *(len(grid.axes[name]) for name in kept)
    outcome, *places = np.indices(shape).reshape(len(shape), -1)
    codes = dict(zip(kept, places, strict=True))
    levels = {name: (list(grid.axes[name].labels), codes[name]) for name in by + specs}
    if is_own:
        levels, by = {"transition": (list(outcomes), outcome), **levels}, ["transition", *by]

    others = {name: axis for name, axis in grid.axes.items() if name not in kept}
    facts = {"Model": fit._text} | ({"Parameter": param} if param else {})
    if averaged := [name for name, axis in others.items() if len(axis) > 1]:
        facts["Averaged over"] = f"{', '.join(averaged)}, with {weights} weights"
    if fixed := [f"{k} = {_brief(axis.labels[0])}" for k, axis in others.items() if len(axis) == 1]:
        facts["At"] = ", ".join(fixed)
    if offsets.any() or offset is not None:
        facts["Offset"] = " to ".join(dict.fromkeys(map(_brief, (offsets.min(), offsets.max()))))
    x, offsets = np.vstack(list(outcomes.values())), np.tile(offsets, len(outcomes))
    gaps, strata = _gaps(fit, x), None
    if fit._link.is_relative:
        stratifying = {name for node in fit._frame.terms.special("strata") for name in node.names}
        own = [outcome, *(codes[name] for name in kept if name in stratifying)]
        strata = np.unique(own, axis=1, return_inverse=True)[1].ravel()
    return MarginalMeans(
        fit, x, offsets, gaps, levels, tuple(by), fit._link, on_response, facts, strata
    )


def _gaps(fit: Results, x: Floats) -> Floats:
    """How rows differ, along the aliased directions, from a fitted one, which is estimable."""
    frame, null_space = fit._frame, fit._estimate.basis.null_space
    known = frame.x[frame.phases.validated.argmax() if frame.phases else 0]
    return significant(
        np.hstack([x, np.broadcast_to(-known, x.shape)]), np.vstack(2 * [null_space])
    )


def _brief(value: Any) -> str:
    return f"{value:.5g}" if isinstance(value, float) else label_of(value)


def _read_specs(specs: Any, grid: Grid) -> tuple[Any, Any]:
    """The names before and after the bar, if it is a formula."""
    if not isinstance(specs, str) or specs in grid.axes or not set(specs) & set("~|*+:"):
        return specs, None
    formula = read_formula(specs if "~" in specs else f"~ {specs}")
    if formula.response:
        raise FormulaError(
            f"Leave out the left side, and call .contrast({formula.response.text!r}) on the means."
        )
    return formula.predictors.names, formula.subject and formula.subject.names
