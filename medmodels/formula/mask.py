"""The one decision on which rows a model uses."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, listing
from medmodels.formula.scope import Scope
from medmodels.formula.syntax import Node, name_node, parse
from medmodels.formula.table import name_rows
from medmodels.formula.values import Column, Factor, missing_rows, unusable_rows
from medmodels.numerics.arrays import Floats, Indices, Mask


@dataclass(frozen=True)
class Rows:
    """Which of the caller's rows are in use, and why the others are not."""

    all_labels: pd.Index[Any]
    positions: Indices | None  # None if every row is
    n_used: int
    n_outside_subset: int = 0
    n_missing: int = 0
    n_weightless: int = 0
    incomplete: tuple[str, ...] = ()  # the columns that had missing values

    @property
    def labels(self) -> pd.Index[Any]:
        return self.all_labels if self.positions is None else self.all_labels[self.positions]

    def name(self, rows: Mask | Indices) -> str:
        """Some of the rows in use, for a message."""
        return name_rows(self.labels, rows)

    def spread(self, values: Floats, elsewhere: float) -> Floats:
        """Those of the rows in use, among all the caller's."""
        whole = np.full(len(self.all_labels), elsewhere, dtype=np.float64)
        whole[slice(None) if self.positions is None else self.positions] = values
        return whole

    def same_as(self, other: Rows) -> bool:
        """Labels decide, unless they repeat and so cannot."""
        same_places = np.array_equal(np.asarray(self.positions), np.asarray(other.positions))
        comparable = len(self.all_labels) == len(other.all_labels) and not self.all_labels.is_unique
        return self.labels.equals(other.labels) and (same_places or not comparable)

    def __str__(self) -> str:
        reasons = [
            (self.n_missing, f"dropped for missing values in {', '.join(self.incomplete)}"),
            (self.n_outside_subset, "outside the subset"),
            (self.n_weightless, "dropped for zero weight"),
        ]
        return "; ".join([f"{self.n_used} used"] + [f"{n} {why}" for n, why in reasons if n])


class RowMask:
    """Evaluates a model's variables, noting the rows in which any is missing or invalid."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.table = scope.table
        self.selected: Mask | None = None
        self.missing: dict[str, Mask] = {}
        self.invalid: dict[str, Mask] = {}
        self.weightless: list[Mask] = []
        self.excused: dict[Node, Mask] = {}  # the rows that need no value of a variable

    def node(self, option: str) -> Node:
        """An option's text: a column's name, however odd, or else an expression."""
        return name_node(option) if option in self.table else parse(option)

    def read(self, node: Node) -> Column:
        value = self.scope.column(node)
        if (bad := unusable_rows(value)) is None:
            return value
        absent = missing_rows(value)
        if node in self.excused:
            bad, absent = bad & ~self.excused[node], absent & ~self.excused[node]
            if not bad.any():
                return value
        explained = np.zeros_like(bad)
        if node.kind == "name" or any(inner.key == "nan" for inner in node.walk()):
            explained = self.missing[node.label] = absent
        else:
            for name in node.names:
                if name in self.table and (gaps := missing_rows(self.table[name]) & absent).any():
                    self.missing[name] = gaps | self.missing.get(name, False)
                    explained |= gaps
        self._note_invalid(node.label, bad & ~explained)
        return value

    def read_option(self, option: Any, what: str) -> Column:
        """An option that is a column's name, an expression or a vector."""
        if isinstance(option, str):
            return self.read(self.node(option))
        value = self.table.aligned(option, what)
        if (bad := unusable_rows(value)) is not None:
            self.missing[what] = missing_rows(value)
            self._note_invalid(what, bad & ~self.missing[what])
        return value

    def items(self, option: Any) -> list[Any]:
        """The parts of an option that may list several. A list as long as the data is a vector."""
        if isinstance(option, list | tuple) and len(option) != self.table.n_rows:
            return list(option)
        return [] if option is None else [option]

    def _note_invalid(self, label: str, rows: Mask) -> None:
        if rows.any():
            self.invalid[label] = rows

    def drop_weightless(self, weights: Floats) -> None:
        if (zero := weights == 0).any():
            self.weightless.append(zero)

    def select(self, subset: Any) -> None:
        if isinstance(subset, str):
            value = self.scope.column(self.node(subset))
        else:
            value = self.table.aligned(subset, "subset")
        if not (isinstance(value, Factor) and value.kind == "logical"):
            raise DataError("subset must be true or false in each row, as in 'age > 50'.")
        self.selected = value.codes == 1

    def decide(self, refuse_missing: bool) -> Rows:
        """The rows to use: selected, complete and with weight."""
        index, n = self.table.index, self.table.n_rows
        if self.selected is None and not (self.missing or self.invalid or self.weightless):
            return Rows(index, None, n)
        keep = np.ones(n, dtype=bool) if self.selected is None else self.selected.copy()
        counts = [n, int(np.count_nonzero(keep))]
        missing = {name: gaps for name, rows in self.missing.items() if (gaps := rows & keep).any()}
        if missing and refuse_missing:
            name, gaps = next(iter(missing.items()))
            raise DataError(
                f"{name} is missing in {name_rows(index, gaps)}. Fill in the values, or "
                "leave such rows out with missing='drop'."
            )
        for masks in (missing.values(), self.weightless):
            for rows in masks:
                keep &= ~rows
            counts.append(int(np.count_nonzero(keep)))
        self._refuse_invalid(keep)
        positions = None if counts[-1] == n else np.flatnonzero(keep)
        lost = (-np.diff(counts)).tolist()
        result = Rows(index, positions, counts[-1], lost[0], lost[1], lost[2], tuple(missing))
        if not result.n_used:
            empty = [name for name, rows in self.missing.items() if rows.all()]
            cause = f" Every value of {listing(empty)} is missing." if empty else ""
            raise DataError(f"No rows are left to fit ({result}).{cause}")
        return result

    def complete_rows(self) -> Indices | None:
        """The rows in which nothing is missing, or None if that is all of them."""
        if not (self.missing or self.invalid):
            return None
        keep = np.ones(self.table.n_rows, dtype=bool)
        for rows in self.missing.values():
            keep &= ~rows
        self._refuse_invalid(keep)
        return np.flatnonzero(keep)

    def _refuse_invalid(self, keep: Mask) -> None:
        for label, rows in self.invalid.items():
            if (bad := rows & keep).any():
                raise DataError(
                    f"{label} is infinite or undefined in {name_rows(self.table.index, bad)}, "
                    "where the data are not missing (as with the log of 0, or a value outside "
                    "the given breaks or levels). Change the term, or leave those rows out."
                )
