"""A table of fits, which prints whole."""

from __future__ import annotations

import pandas as pd


class FitTable(pd.DataFrame):
    """Formulas make long labels, and pandas would hide columns to make room for them."""

    @property
    def _constructor(self) -> type[FitTable]:
        return FitTable

    def __repr__(self) -> str:
        return self.to_string(na_rep="")
