"""QIC across several GEE fits."""

import pandas as pd

from medmodels.errors import DataError, checked_options
from medmodels.marginal.gee_results import GEEResults, common_scale
from medmodels.results import FitTable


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
    default = common_scale(fits)
    labels = [f"{fit.formula} ({fit._correlation.name})" for fit in fits]
    table = pd.DataFrame([fit.qic(default if scale is None else scale) for fit in fits], labels)
    return FitTable(table.astype({"params": int}))
