"""A table of fits, which prints whole."""

import html

import pandas as pd


class FitTable(pd.DataFrame):
    """Formulas make long labels, and pandas would hide columns to make room for them.

    It prints any ``attrs["notes"]`` below itself.
    """

    @property
    def _constructor(self) -> type[FitTable]:
        return FitTable

    def __repr__(self) -> str:
        return "\n".join([self.to_string(na_rep=""), *self.attrs.get("notes", ())])

    def _repr_html_(self) -> str:
        notes = (f"<p>{html.escape(note)}</p>" for note in self.attrs.get("notes", ()))
        return "\n".join([self.to_html(na_rep=""), *notes])
