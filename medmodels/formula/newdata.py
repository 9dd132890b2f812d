"""New rows, put through a fitted model's terms with everything that they learned."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError
from medmodels.formula.frame import Frame, join_strata, read_offset
from medmodels.formula.mask import RowMask
from medmodels.formula.scope import Scope
from medmodels.formula.table import Table
from medmodels.formula.values import Column, take
from medmodels.numerics.arrays import Floats, Indices


@dataclass(frozen=True)
class NewRows:
    """The complete rows of the data to predict for, and where they stand among all of them."""

    index: pd.Index[Any]
    positions: Indices | None
    x: Floats
    offset: Floats | None
    strata: Indices | None
    response: Column | None

    def spread(self, values: Floats) -> Floats:
        """Values for the complete rows, with NaN in the others."""
        if self.positions is None:
            return values
        full = np.full((len(self.index), *values.shape[1:]), np.nan)
        full[self.positions] = values
        return full

    def series(self, values: Floats) -> pd.Series[float]:
        return pd.Series(self.spread(values), self.index, copy=False)


def new_rows(
    frame: Frame, data: Any, *, with_response: bool = False, with_strata: bool = True
) -> NewRows:
    """The rows of `data`, or the fit's own if it is None."""
    if data is None:
        strata = frame.strata.factor.codes if frame.strata else None
        return NewRows(frame.rows.labels, None, frame.x, frame.offset, strata, frame.response)
    if not isinstance(frame.options["offset"], str | None):
        raise DataError(
            "The offset was given as a vector, so it is unknown for new rows. Refit with the "
            "offset as a column name or an expression."
        )
    table = Table(data)
    mask = RowMask(Scope(table, frame.options["env"], frame.memory))
    nodes = [node for block in frame.design.blocks for node in block.variables]
    nodes += frame.terms.special("strata") if with_strata else []
    variables = {node: mask.read(node) for node in dict.fromkeys(nodes)}
    offset = read_offset(mask, frame.terms, frame.options["offset"])
    response = (
        mask.read(frame.formula.response) if with_response and frame.formula.response else None
    )
    positions = mask.complete_rows()

    def used(value: Any) -> Any:
        return value if value is None or positions is None else take(value, positions)

    values = {node: frame.design.conform(node, used(value)) for node, value in variables.items()}
    x = frame.design.fill(values, table.n_rows if positions is None else len(positions))
    strata = None
    if with_strata and frame.strata and (groups := join_strata(frame.terms, values)):
        strata = groups.factor.conformed(frame.strata.factor.labels, groups.name).codes
    return NewRows(table.index, positions, x, used(offset), strata, used(response))
