"""Design matrices from patsy, in place of a formula. Each of their terms becomes a variable."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, FormulaError, listing
from medmodels.formula.columns import as_pandas
from medmodels.formula.design import Design
from medmodels.formula.syntax import name_node
from medmodels.formula.values import Matrix, PatsyTerm

_INTERCEPT = "Intercept"


def as_formula(formula: Any, data: Any) -> tuple[Any, Any]:
    """Text and data for ``(y, X)`` or ``(y, X, more)``; or for y and X as the two arguments."""
    if not isinstance(formula, str | tuple) and _is_matrix(data):
        formula, data = (formula, data), None
    if not (isinstance(formula, tuple) and len(formula) in (2, 3)):
        return formula, data
    response, x, more = formula[0], formula[1], formula[2] if formula[2:] else ""
    if not (_is_matrix(x) and isinstance(more, str)):
        raise FormulaError(
            "Give patsy's matrices as (y, X) or (y, X, '| subject'), just as patsy made them: a "
            "slice or a copy has lost its design_info."
        )
    columns = _joined(x, data)
    if not isinstance(response, str):
        name, values = _response(response)
        if np.shape(response)[:1] != (len(x),) or not _index(response, x).equals(
            _index(x, response)
        ):
            raise DataError("The response and the matrix differ in their rows. Use dmatrices.")
        response, columns[name] = name_node(name).text, values
    terms = [name_node(_key(name)).text for name in x.design_info.term_names if name != _INTERCEPT]
    start = [] if _INTERCEPT in x.design_info.term_names else ["0"]
    return f"{response} ~ {' + '.join(start + terms) or 1} {more}".strip(), columns


def as_new_data(design: Design, data: Any) -> dict[str, Any]:
    """From a matrix with the columns of the fit's, or from a pair of that and a frame."""
    x, data = data if isinstance(data, tuple) and len(data) == 2 else (data, None)
    if not _is_matrix(x):
        raise DataError(
            "The fit was to a design matrix, so new rows must be one too. Make it with "
            "patsy.build_design_matrices([X.design_info], frame)[0]."
        )
    if unknown := [n for n in x.design_info.column_names if n not in (*design.names, _INTERCEPT)]:
        raise DataError(f"The fit's matrix has no columns {listing(unknown)}.")
    columns = _joined(x, data)
    for block in design.blocks:
        given = columns.get(block.variables[0].head)
        if isinstance(given, Matrix) and list(given.labels) != design.names[block.columns]:
            raise DataError(f"The columns of {block.label} are not those of the fit's matrix.")
    return columns


def _is_matrix(value: Any) -> bool:
    return hasattr(value, "design_info")


def _key(term: str) -> str:
    """A name that leaves the data's own column of that term in reach."""
    return f"[{term.replace('`', '')}]"


def _index(first: Any, second: Any) -> pd.Index[Any]:
    labelled = (own.index for own in (first, second) if isinstance(own, pd.Series | pd.DataFrame))
    return next(labelled, pd.RangeIndex(0))


def _joined(x: Any, data: Any) -> dict[str, Any]:
    """The matrix's terms, beside the same rows of the data."""
    info, values, is_labelled = (
        x.design_info,
        np.asarray(x, np.float64),
        isinstance(x, pd.DataFrame),
    )
    if is_labelled and list(x.columns) != info.column_names:
        raise DataError("The matrix's columns were changed after patsy made it. Make it anew.")
    if data is None:
        data = pd.DataFrame(index=x.index if is_labelled else range(len(x)))
    elif is_labelled and isinstance(data, pd.DataFrame) and not data.index.equals(x.index):
        if not (data.index.is_unique and x.index.isin(data.index).all()):
            raise DataError("The matrix's index must be the data's, or part of a unique one.")
        data = data.loc[x.index]
    elif len(data := as_pandas(data)) != len(x):
        raise DataError(
            f"The matrix has {len(x)} rows and the data {len(data)}. If patsy dropped some, build "
            "it from a pandas frame with return_type='dataframe', which keeps their labels."
        )
    factors = {
        term.name(): [_describe(info.factor_infos[factor]) for factor in term.factors]
        for term in info.terms or ()
    }
    columns: dict[str, Any] = {_key(""): data.index.to_series(), **dict(data.items())}
    for name, span in info.term_name_slices.items():
        term = PatsyTerm(name, frozenset(factors.get(name, [name])))
        columns[_key(name)] = Matrix(values[:, span], info.column_names[span], term)
    return columns


def _describe(info: Any) -> str:
    learned = [vars(transform) for transform in info.state.get("transforms", {}).values()]
    return f"{info.factor.name()} {learned}"


def _response(y: Any) -> tuple[str, Any]:
    """patsy gives a yes-or-no outcome a column for each level, and the event is the second."""
    if not _is_matrix(y):
        return str(getattr(y, "name", None) or "y"), np.asarray(y)
    names, values = y.design_info.column_names, np.asarray(y, dtype=np.float64)
    if len(names) > 2:
        raise FormulaError(f"The response has {len(names)} columns: {listing(names)}.")
    if len(y.design_info.term_names) == 1:
        return names[-1].replace("`", ""), values[:, -1]
    return f"cbind({', '.join(names)})", Matrix(values, names)
