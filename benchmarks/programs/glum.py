"""glum, without a penalty."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from glum import GeneralizedLinearRegressor
from numpy.typing import ArrayLike

from benchmarks.programs import BaseAdapter


class Fit(NamedTuple):
    """A fitted regressor with its coefficient table, which needs the data again."""

    regressor: Any
    table: pd.DataFrame


class Adapter(BaseAdapter):
    """Asks for model-based standard errors, as the other programs give."""

    def fit(self, frame: pd.DataFrame) -> Fit:
        model = self.model
        offset = np.log(frame[model.exposure].to_numpy()) if model.exposure else None
        regressor = GeneralizedLinearRegressor(
            formula=f"{model.response[0]} ~ {' + '.join(model.terms)}",
            family=model.family,
            alpha=0,
            drop_first=True,
            robust=False,
        ).fit(frame, offset=offset)
        table = regressor.coef_table(
            frame,
            frame[model.response[0]].to_numpy(),
            offset=offset,
            dispersion=None if model.family == "gaussian" else 1,
        )
        return Fit(regressor, table)

    def summary(self, fit: Fit) -> str:
        return fit.table.to_string()

    def estimates(self, fit: Fit) -> tuple[ArrayLike, ArrayLike]:
        return fit.table["coef"], fit.table["se"]

    def predict(self, fit: Fit, frame: pd.DataFrame) -> ArrayLike:
        return fit.regressor.predict(frame)
