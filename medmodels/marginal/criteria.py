"""QIC across several GEE fits."""

from __future__ import annotations

import pandas as pd

from medmodels.errors import DataError, checked_options
from medmodels.marginal.gee_results import GEEResults
from medmodels.results import FitTable, check_same_data


@checked_options
def qic(*fits: GEEResults, scale: float | None = None) -> pd.DataFrame:
    """Compare GEE fits by Pan's criterion, all on one scale. Smaller is better.

    Parameters
    ----------
    *fits : GEEResults
        Fits of one response and family to the same rows.
    scale : float, optional
        By default the scale of the fit with the most coefficients (the first, if several tie),
        and 1 for a yes-or-no response.

    Returns
    -------
    DataFrame
        A row for each fit, in the order given and labelled by its formula and working
        correlation, with the columns of `GEEResults.qic`.

    Examples
    --------
    >>> import medmodels as mm
    >>> sleep = mm.datasets.load("sleepstudy")
    >>> days = mm.gee("Reaction ~ Days | Subject", sleep)
    >>> mm.qic(days.update(". ~ 1"), days)[["QIC", "CIC", "scale"]].round(1)
                                                QIC  CIC   scale
    Reaction ~ 1 | Subject (independence)     264.6  6.2  2251.4
    Reaction ~ Days | Subject (independence)  195.3  7.7  2251.4
    """
    if not fits or not all(isinstance(fit, GEEResults) for fit in fits):
        raise DataError("qic takes one or more results of gee, as in qic(fit1, fit2).")
    outcomes = [fit._response.outcome for fit in fits]
    check_same_data([fit._frame for fit in fits], [(o.y, o.weights) for o in outcomes])
    if len({(fit.family.variance, fit.family.theta) for fit in fits}) > 1:
        raise DataError(
            "QIC compares fits that have the same variance function. For negative binomial "
            "fits, give them all one theta with family=negative_binomial(theta)."
        )
    if scale is None:
        largest = max(fits, key=lambda fit: fit._estimate.basis.rank)
        scale = 1.0 if largest._response.is_binary else largest.scale
    labels = [f"{fit.formula} ({fit._correlation.name})" for fit in fits]
    table = pd.DataFrame([fit.qic(scale) for fit in fits], labels)
    return FitTable(table.astype({"params": int}))
