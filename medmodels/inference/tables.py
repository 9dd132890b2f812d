"""Fits side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, checked_options, choose, flag
from medmodels.results import Criteria, Results, Summary
from medmodels.results.comparison import check_same_rows
from medmodels.results.links import LOG
from medmodels.results.summary import format_level, format_p
from medmodels.results.table import decimals_for, format_number


@dataclass(frozen=True, repr=False, kw_only=True)
class Comparison(Summary):
    """What `compare` returns. It prints, and has ``as_text()``, ``as_html()`` and ``as_latex()``.

    Attributes
    ----------
    params, bse : DataFrame
        With a column for each fit.
    criteria : DataFrame
        With a row for each fit.
    """

    _fits: dict[str, Results]
    _criteria: dict[str, list[float]]

    @property
    def params(self) -> pd.DataFrame:
        return pd.concat({name: fit.params for name, fit in self._fits.items()}, axis=1)

    @property
    def bse(self) -> pd.DataFrame:
        return pd.concat({name: fit.bse for name, fit in self._fits.items()}, axis=1)

    @property
    def criteria(self) -> pd.DataFrame:
        return pd.DataFrame(self._criteria, list(self._fits))


@checked_options
def compare(
    *fits: Results,
    names: Sequence[str] | None = None,
    show: str = "se",
    exponentiate: bool = False,
    criteria: bool = True,
    alpha: float = 0.05,
) -> Comparison:
    """Set fits side by side, with their AIC and BIC or their QIC on one scale.

    REML fits get the criteria of their ML refits unless they have the same fixed effects. GEE fits
    get QIC on the scale of the largest.

    Parameters
    ----------
    *fits : Results
        Of any families.
    names : list of str, optional
        Their headings; by default their numbers.
    show : {"se", "ci", "p"}
        What goes in parentheses after each estimate.
    exponentiate : bool
        Give the estimates and limits as ratios. Standard errors stay on the log scale.
    criteria : bool
        Criteria need one response and the same rows, so turn them off to set subgroups or
        different outcomes side by side.
    alpha : float
        One minus the level of the intervals.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> import medmodels as mm
    >>> crude = mm.glm("low ~ smoke", mm.datasets.load("birthwt"), family="binomial")
    >>> mm.compare(crude, crude.update(". ~ . + lwt"), names=["Crude", "Adjusted"])
    Comparison of fits
    <BLANKLINE>
    Crude:    glm(low ~ smoke, family='binomial')
    Adjusted: glm(low ~ smoke + lwt, family='binomial')
    <BLANKLINE>
                               Crude            Adjusted
    Intercept       -1.0871 (0.2147)   0.62200 (0.79592)
    smoke            0.7041 (0.3196)   0.67667 (0.32470)
    lwt                               -0.01332 (0.00609)
    Observations                 189                 189
    Log-likelihood           -114.90             -112.17
    AIC                       233.80              230.34
    BIC                       240.29              240.07
    <BLANKLINE>
    Estimates, with standard errors in parentheses.
    """
    if not fits or not all(isinstance(fit, Results) for fit in fits):
        raise DataError("compare takes one or more fits, as in compare(fit1, fit2).")
    choose("show", show, ("se", "ci", "p"))
    headings = [f"({i + 1})" for i in range(len(fits))] if names is None else list(map(str, names))
    if isinstance(names, str) or not len(headings) == len(set(headings)) == len(fits):
        raise DataError(f"names must be a list of {len(fits)} different headings.")
    found = _criteria(fits) if flag("criteria", criteria) else Criteria({}, [])
    as_ratios = flag("exponentiate", exponentiate)
    columns = [_cells(fit, show, as_ratios, alpha) for fit in fits]
    rows: dict[tuple[str, ...], list[str]] = {}
    for i, column in enumerate(columns, start=1):
        for name, cell in column.items():  # a:b is the same coefficient as b:a
            rows.setdefault(tuple(sorted(name.split(":"))), [name, *[""] * len(fits)])[i] = cell
    table = [["", *headings], *rows.values()]
    if as_ratios and len(kinds := [fit._ratio or "Ratio" for fit in fits]) > kinds.count(kinds[0]):
        table.insert(1, ["", *kinds])
    table.append(["Observations", *(str(fit.nobs) for fit in fits)])
    for name, values in found.values.items():
        table.append([name, *("" if np.isnan(value) else f"{value:.2f}" for value in values)])

    inside = {"se": "standard errors", "ci": f"{format_level(alpha)} intervals", "p": "p-values"}
    logs = " of their logs" * (as_ratios and show == "se")
    notes = [f"{'Ratios' if as_ratios else 'Estimates'}, with {inside[show]}{logs} in parentheses."]
    named = dict(zip(headings, fits, strict=True))
    notes += found.notes + [
        f"Warning in {k}: {w}" for k, fit in named.items() for w in fit.warnings
    ]
    setup = {name: fit._text for name, fit in named.items()}
    return Comparison(
        "Comparison of fits", setup, table, {}, notes, _fits=named, _criteria=found.values
    )


def _criteria(fits: Sequence[Results]) -> Criteria:
    kinds: dict[Any, list[int]] = {}
    for i, fit in enumerate(fits):
        kinds.setdefault(fit._criteria, []).append(i)
    values, notes = {}, []
    try:
        check_same_rows([fit._frame for fit in fits])
        for find, places in kinds.items():
            found = find([fits[i] for i in places])
            notes += found.notes
            for name, own in found.values.items():
                by_place = dict(zip(places, own, strict=True))
                values[name] = [by_place.get(i, np.nan) for i in range(len(fits))]
    except DataError as error:
        raise DataError(f"{error} For the coefficients alone, use criteria=False.") from None
    return Criteria(values, notes)


def _cells(fit: Results, show: str, as_ratios: bool, alpha: float) -> dict[str, str]:
    ratio = LOG.ratio if fit._ratio else fit._link.ratio
    if as_ratios and not ratio:
        raise DataError(f"The coefficients of {fit.formula} are not logs of ratios.")
    wald, design, cells = fit._wald(alpha), fit._frame.design, {}
    decimals = decimals_for(wald["std_error"].tolist())
    if as_ratios and ratio:
        wald |= {key: ratio(wald[key])[0] for key in ("estimate", "conf_low", "conf_high")}
    for j, name in enumerate(design.names):
        if (as_ratios and j < design.intercept) or (fit._shown is not None and not fit._shown[j]):
            continue
        value, se, low, high = (
            format_number(wald[key][j], decimals)
            for key in ("estimate", "std_error", "conf_low", "conf_high")
        )
        if fit._estimate.estimable[j]:
            inside = {"se": se, "ci": f"{low} to {high}", "p": format_p(wald["p_value"][j])}
            cells[name] = f"{value} ({inside[show]})"
        else:
            cells[name] = "aliased" if fit._estimate.basis.aliased[j] else "no estimate"
    return cells
