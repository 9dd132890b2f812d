"""Single expressions over the caller's data, for tools that reshape it and keep every row."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import narwhals as nw
import pandas as pd

from medmodels.errors import DataError, FormulaError
from medmodels.formula.call import Memory
from medmodels.formula.mask import RowMask
from medmodels.formula.scope import Scope
from medmodels.formula.table import Table
from medmodels.formula.values import Column


def evaluate(
    text: object, data: Any, env: Mapping[str, Any] | None, memory: Memory | None = None
) -> Column:
    """A column's name, or an expression."""
    if not isinstance(text, str):
        raise FormulaError(f"Give a column's name or an expression, not {type(text).__name__}.")
    mask = RowMask(Scope(Table(data), env, memory or Memory()))
    return mask.scope.column(mask.node(text))


def as_pandas(data: Any) -> pd.DataFrame:
    """It may be the caller's own frame."""
    if not Table(data).n_rows:
        raise DataError("The data have no rows.")
    if isinstance(data, pd.DataFrame | Mapping):
        return data if isinstance(data, pd.DataFrame) else pd.DataFrame(data)
    frame: pd.DataFrame = nw.from_native(data, eager_only=True).to_pandas()
    return frame
