"""What every tool of selection returns."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, starmap
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from medmodels.errors import DataError, ModelWarning, warn
from medmodels.formula import update_formula
from medmodels.numerics.arrays import Mask
from medmodels.results import Facts, FitTable, Results, Summary
from medmodels.results.summary import PrintsSummary, format_p
from medmodels.selection.space import Space

_CAUTION = (
    "The chosen fit's tests and intervals take its terms as given. They do not allow for the "
    "selection, so they overstate the evidence."
)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Selection(PrintsSummary):
    """The outcome of a choice among a fit's terms. It prints as its summary.

    Attributes
    ----------
    terms : list of str
        Those that were chosen, with those of ``keep=``.
    formula : str
        The chosen model's.
    fit : Results
        The chosen fit.
    refit : Results
        The plain fit of `formula` to the full fit's rows, with its options. After a search it is
        the same as `fit`.
    table : DataFrame
        The models that were compared.
    warnings : tuple of ModelWarning
        The summary repeats them.
    """

    terms: list[str]
    warnings: tuple[ModelWarning, ...]
    _full: Results
    _labels: list[str]
    _facts: Facts
    _columns: dict[str, Any]  # of the table

    _title: ClassVar[str]

    def __post_init__(self) -> None:
        for warning in self.warnings:
            warn(warning)

    @property
    def table(self) -> pd.DataFrame:
        return FitTable(self._columns, copy=True)

    @property
    def formula(self) -> str:
        frame = self._full._frame
        return update_formula(frame.formula, frame.terms, self._change)

    @property
    def fit(self) -> Results:
        return self.refit

    @cached_property
    def refit(self) -> Results:
        frame, options = self._full._frame, {}
        if frame.rows.n_missing:  # rows that only a dropped term lacked would come back
            options["subset"] = np.zeros(len(frame.rows.all_labels), dtype=bool)
            options["subset"][frame.rows.positions] = True
        fit = self._full.update(self._change, options=options)
        if not _has_same_data(self._full, fit):
            raise DataError("The data have changed since the full fit was made. Make it again.")
        return fit

    def summary(self) -> Summary:
        """What was compared, the leading rows of the table, and the choice.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.lm("bwt ~ age + lwt + smoke", mm.datasets.load("birthwt"))
        >>> print(mm.step(fit).summary())
        Stepwise selection
        ...
        Chosen: lwt + smoke
        ...
        """
        rows = self._shown
        cells = [
            [name, *(_cell(name, values[row]) for row in rows)]
            for name, values in self._columns.items()
        ]
        setup = {"Full fit": self._full._text, "Rows": str(self._full._frame.rows), **self._facts}
        notes = [f"Warning: {warning}" for warning in self.warnings]
        n_labels = sum(isinstance(values[0], str) for values in self._columns.values())
        chosen = {"Chosen": " + ".join(self.terms) or "no terms"}
        table = list(zip(*cells, strict=True))
        return Summary(self._title, setup, table, chosen, [*notes, _CAUTION], n_labels)

    @property
    @abstractmethod
    def _shown(self) -> Sequence[int]:
        """The rows of the table that the summary has."""

    @property
    def _change(self) -> str:
        frame, chosen = self._full._frame, set(self.terms)
        parts = [block.parts for block in frame.design.blocks if block.label in chosen]
        # An aliased margin is no choice, but it decides how its interactions are coded.
        gone = {
            b.variables for b in frame.design.blocks if not any(b.parts <= own for own in parts)
        }
        products = tuple(product for product in frame.terms.products if product not in gone)
        return f". ~ {replace(frame.terms, products=products)}"


def fields_of(space: Space, chosen: Mask, facts: Facts) -> dict[str, Any]:
    """Those that follow from the space."""
    if space.kept.any():
        facts = facts | {"Kept": space.text(space.kept)}
    if not space.live.all():
        aliased = (
            b.label for b, live in zip(space.design.blocks, space.live, strict=True) if not live
        )
        facts = facts | {"Left out as aliased": ", ".join(aliased)}
    terms = [label for label, is_in in zip(space.labels, chosen, strict=True) if is_in]
    return {"terms": terms, "_full": space.fit, "_labels": space.labels, "_facts": facts}


def _has_same_data(full: Results, fit: Results) -> bool:
    whole, part = full._frame, fit._frame
    places = {name: j for j, name in enumerate(whole.design.names)}
    shared = (
        (whole.x[:, places[n]], part.x[:, j])
        for j, n in enumerate(part.design.names)
        if n in places
    )
    responses = zip(full._comparable().response, fit._comparable().response, strict=True)
    return whole.rows.same_as(part.rows) and all(starmap(np.array_equal, chain(shared, responses)))


def _cell(column: str, value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    if np.isnan(value):
        return ""
    if column in ("p_value", "test_df"):
        return format_p(value) if column == "p_value" else f"{value:.0f}"
    return f"{value:.2f}" if 100 <= abs(value) < 1e9 else f"{value:#.5g}" if value else "0"
