"""Single expressions over the caller's data, for tools that reshape it and keep every row."""

from collections.abc import Mapping
from typing import Any

import narwhals as nw
import pandas as pd

from medmodels.errors import DataError, FormulaError
from medmodels.formula.call import Memory
from medmodels.formula.frame import Frame
from medmodels.formula.mask import RowMask
from medmodels.formula.scope import Scope
from medmodels.formula.table import Table
from medmodels.formula.values import Column, take, unusable_rows


def evaluate(
    text: object, data: Any, env: Mapping[str, Any] | None, memory: Memory | None = None
) -> Column:
    """A column's name, or an expression."""
    if not isinstance(text, str):
        raise FormulaError(f"Give a column's name or an expression, not {type(text).__name__}.")
    mask = RowMask(Scope(Table(data), env, memory or Memory()))
    return mask.scope.column(mask.node(text))


def read_again(frame: Frame, data: Any, option: Any, what: str) -> Column:
    """One more column or vector, for the rows of a frame that was made from `data`."""
    mask = RowMask(Scope(Table(data), frame.options["env"], Memory()))
    if not mask.table.index.equals(frame.rows.all_labels):
        raise DataError("The data have changed since the fit was made. Make it again.")
    value: Column = take(mask.read_option(option, what), frame.rows.positions)
    if (bad := unusable_rows(value)) is not None:
        raise DataError(f"{what} is missing in {frame.rows.name(bad)}, which the fit uses.")
    return value


def as_pandas(data: Any) -> pd.DataFrame:
    """It may be the caller's own frame."""
    if not Table(data).n_rows:
        raise DataError("The data have no rows.")
    if isinstance(data, pd.DataFrame | Mapping):
        return data if isinstance(data, pd.DataFrame) else pd.DataFrame(data)
    frame: pd.DataFrame = nw.from_native(data, eager_only=True).to_pandas()
    return frame
