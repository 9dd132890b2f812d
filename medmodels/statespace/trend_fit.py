"""Local polynomial trends, for forecasting yearly counts and rates."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from medmodels.errors import (
    ConvergenceWarning,
    DataError,
    ModelWarning,
    checked_options,
    choose,
    listing,
)
from medmodels.formula import Frame, Grammar, read_response
from medmodels.numerics.arrays import Floats, Mask
from medmodels.numerics.basis import Basis, working_matrix
from medmodels.numerics.estimate import Estimate
from medmodels.numerics.families import Family, resolve_family
from medmodels.results import Call, alias_warnings
from medmodels.statespace.grid import Grid, read_counts, read_grid, with_exposure
from medmodels.statespace.trend_results import LocalTrendResults
from medmodels.statespace.trends import Model, Smoothed

_GRAMMAR = Grammar("local_trend", roles=("time", "exposure"), baseline=True)
MAX_COEFFICIENTS = 2_000


@checked_options
def local_trend(
    formula: str,
    data: Any,
    *,
    time: Any = None,
    order: int = 2,
    method: str = "ml",
    family: Any = "gaussian",
    exposure: Any = None,
    step: float = 1,
    subset: Any = None,
    offset: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> LocalTrendResults:
    """Fit a trend whose level, slope and curvature wander, to forecast a series.

    Parameters
    ----------
    formula : str
        ``deaths ~ 1``, or with covariates. A trailing ``| site`` fits each site's series by itself.
    data : DataFrame, dict of arrays, or Polars or Arrow table
        A row for each series and time, in any order. Times may be missing.
    time : str or array_like
        Required. The time of each row, as a number.
    order : {2, 1, 0}
        A local quadratic, line or level.
    method : {"ml", "moments"}
        How the variances are estimated. Either may give some as zero.
    family : {"gaussian", "poisson"}
        For rare events, "poisson" puts the trend on the log of their rate.
    exposure : str or array_like, optional
        For "poisson", the person-years at risk.
    step : float
        The spacing of the times, such as 0.25 for quarters that are given in years.
    subset, offset, missing, env
        As in `lm`.

    Returns
    -------
    LocalTrendResults

    References
    ----------
    Ghosh et al. (2008), in Khattree and Naik (eds), Computational Methods in Biomedical Research.

    Examples
    --------
    >>> import medmodels as mm
    >>> yearly = mm.datasets.load("testisdk").groupby("P", as_index=False).sum()
    >>> fit = mm.local_trend("D ~ 1", yearly, time="P", order=1)
    >>> fit.forecast(2).round(1)
           mean    se  lower  upper
    P
    1997  303.4  14.0  276.0  330.9
    1998  308.3  15.0  278.9  337.8
    """
    call = Call.of(local_trend, locals())
    found = _check_options(order, method, family, exposure)
    frame = call.frame(_GRAMMAR)
    grid = read_grid(frame, step)
    basis = _screen_columns(frame, grid, order)
    model = _read_model(frame, grid, found, int(order), method, ~basis.aliased)

    variances, converged = model.fit(model.whole)
    smoothed = model.smooth(model.whole, variances, grid.lengths)
    _check_fit(frame, model, variances, smoothed)
    warnings = alias_warnings(frame, basis, "is a polynomial in time, as the trend is")
    if not converged.all():
        where = grid.where(np.flatnonzero(~converged))
        warnings.append(ConvergenceWarning(f"The variances did not converge in {where}."))
    if method == "moments" and (bound := np.flatnonzero(~variances[:, : order + 2].all(1))).size:
        warnings.append(
            ModelWarning(
                f"In {grid.where(bound)}, the moment equations gave a negative variance. This is "
                "their best fit with none, and may forecast poorly. Compare method='ml'."
            )
        )
    return LocalTrendResults(
        _call=call,
        _frame=_by_series(frame, grid),
        _rows=frame,
        _estimate=_stack(basis, smoothed),
        _model=model,
        _variances=variances,
        _smoothed=smoothed,
        _kept=~basis.aliased,
        converged=bool(converged.all()),
        iterations=0,
        warnings=tuple(warnings),
        family=found,
    )


def _check_options(order: Any, method: str, family: Any, exposure: Any) -> Family:
    if isinstance(order, bool) or order not in (0, 1, 2):
        raise DataError(f"order must be 0 (a level), 1 (a line) or 2 (a quadratic), not {order!r}.")
    found = resolve_family(family, None)
    if (found.name, found.link) not in (("gaussian", "identity"), ("poisson", "log")):
        raise DataError(
            f"family must be 'gaussian' or 'poisson', with its usual link, not {found}."
        )
    if choose("method", method, ("ml", "moments")) == "moments" and found.name == "poisson":
        raise DataError("method='moments' is for family='gaussian'.")
    if exposure is not None and found.name != "poisson":
        raise DataError(
            "exposure= goes with family='poisson'. For a Gaussian trend, model the rate."
        )
    return found


def _screen_columns(frame: Frame, grid: Grid, order: int) -> Basis:
    """Which covariates are aliased with each other, or with a polynomial in time."""
    n, p = frame.x.shape
    if p * len(grid.origins) > MAX_COEFFICIENTS:
        raise DataError(
            f"The series have over {MAX_COEFFICIENTS:,} coefficients. Fit fewer at once."
        )
    if not p:
        nothing = np.empty((0, 0))
        return Basis(nothing, np.zeros(0, dtype=bool), nothing, nothing, np.empty(0), False)
    times = grid.origins[grid.series] + grid.step * (grid.places - grid.bounds[grid.series])
    powers = np.vander(times - times.mean(), order + 1, increasing=True)
    joined = np.asfortranarray(np.hstack([powers, frame.x]))
    basis, own = working_matrix(joined, np.arange(n), intercept=True)[1], slice(order + 1, None)
    aliased = basis.aliased[own]
    null_space = basis.null_space[own, basis.null_space.shape[1] - aliased.sum() :]
    return replace(
        basis,
        transform=np.eye(p)[:, ~aliased],
        aliased=aliased,
        null_space=null_space,
        spread=basis.spread[own],
    )


def _read_model(
    frame: Frame, grid: Grid, family: Family, order: int, method: str, kept: Mask
) -> Model:
    outcome, x = read_response(frame, family).outcome, frame.x[:, kept]
    offset, is_poisson = outcome.offset, family.name == "poisson"
    y = read_counts(frame) if is_poisson else outcome.y
    if "exposure" in frame.roles:
        offset = with_exposure(offset, frame.roles["exposure"], frame.option_name("exposure"))
    if method == "moments" and x.size:
        raise DataError("method='moments' takes no covariates. Use method='ml'.")
    least = order + 3 + x.shape[1]
    if (short := np.flatnonzero(np.bincount(grid.series) < least)).size:
        raise DataError(
            f"This model needs {least} times, but there are fewer in {grid.where(short)}."
        )
    levels = grid.means((np.log(y + 0.5) if is_poisson else y) - offset)
    centres = np.array([grid.means(column) for column in x.T]).reshape(-1, len(levels)).T
    arrays = (
        grid.spread(y, np.nan),
        grid.spread(x - centres[grid.series], 0.0),
        grid.spread(offset + levels[grid.series], 0.0),
    )
    return Model(grid, order, is_poisson, method, *arrays, centres, levels)


def _lacks_events(model: Model) -> Mask:
    """By series: do all the events fall at one end of a covariate's range?"""
    owners, found = model.grid.owners, np.zeros(len(model.levels), dtype=bool)
    for column in (*model.x.T, *-model.x.T):
        highest = np.full(len(found), -np.inf)
        np.maximum.at(highest, owners, np.where(np.isnan(model.y), -np.inf, column))
        found |= np.bincount(owners, (model.y > 0) & (column < highest[owners])) == 0
    return found


def _check_fit(frame: Frame, model: Model, variances: Floats, smoothed: Smoothed) -> None:
    grid, name = model.grid, frame.response_name
    if model.is_poisson:
        # With fewer, some polynomial could send every other time's mean to zero.
        least = model.order + 1 + model.x.shape[1]
        events = np.bincount(grid.owners, model.y > 0)
        if (few := np.flatnonzero(events < least)).size:
            raise DataError(
                f"In {grid.where(few)}, {name} is above zero at fewer than {least} times, too few "
                "for this model. Merge series, or lower the order."
            )
    is_failed = np.isnan(smoothed.llf) | (model.is_poisson and _lacks_events(model))
    if (failed := np.flatnonzero(is_failed)).size:
        cause = (
            "too few of its times are consecutive"
            if model.method == "moments"
            else (
                f"among {listing(frame.design.names)}, one is constant there, a polynomial in "
                "time, or without events"
                if model.x.size
                else "its trend has no finite estimate"
            )
        )
        raise DataError(f"No trend can be fitted to {grid.where(failed)}: {cause}.")
    if not model.is_poisson and (exact := np.flatnonzero(~variances.any(axis=1))).size:
        raise DataError(
            f"In {grid.where(exact)}, {name} is fitted exactly, which leaves no variance."
        )


def _by_series(frame: Frame, grid: Grid) -> Frame:
    """The frame with the names of every series' coefficients."""
    if not (groups := grid.groups):
        return frame
    labels = groups.factor.labels if frame.design.names else []
    names = [f"{groups.name}[{label}]:{name}" for label in labels for name in frame.design.names]
    return replace(frame, design=replace(frame.design, names=names, blocks=()))


def _stack(basis: Basis, smoothed: Smoothed) -> Estimate:
    coef, m = smoothed.coef.ravel(), len(smoothed.coef)
    if not basis.aliased.size:
        return Estimate(basis, basis.transform, coef, basis.transform)
    cov = block_diag(*smoothed.loadings @ smoothed.loadings.mT)
    transform = np.asarray(np.kron(np.eye(m), basis.transform), dtype=np.float64)
    return Estimate(
        replace(basis, transform=transform, aliased=np.tile(basis.aliased, m)), transform, coef, cov
    )
