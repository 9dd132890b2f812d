"""What an expression can evaluate to, and the conversions between those kinds.

A numeric column is a float64 array with NaN for missing. Constants are Python floats, strings
and booleans, or tuples of them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress, count, repeat
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from medmodels.errors import DataError, FormulaError, listing
from medmodels.numerics._scan import all_finite
from medmodels.numerics.arrays import Floats, Indices, Mask
from medmodels.numerics.ranking import rank

if TYPE_CHECKING:
    from medmodels.formula.contrasts import Contrast


@dataclass(frozen=True)
class Factor:
    """A column of labels; the code of a missing one is -1.

    Raw "text" and "dates" have their levels in no order, and are checked before use. A "typed" or
    "ordered" factor is taken as the user made it. A "logical" one has the levels False and True.
    """

    codes: Indices
    levels: Sequence[Any]
    kind: Literal["text", "dates", "typed", "ordered", "logical"] = "typed"
    contrast: Contrast | None = None

    @property
    def labels(self) -> list[str]:
        return labels_of(self.levels)

    @property
    def is_numbered(self) -> bool:
        """Whether the levels are numbers, as those of a categorical of visits may be."""
        return all(type(level) in (int, float) for level in self.levels)

    def numbers(self) -> Floats:
        return np.array([*self.levels, np.nan], dtype=np.float64)[self.codes]

    def spelling(self, level: object) -> str:
        """A constant as this factor writes it: TRUE, "TRUE" and 1 all find the level True."""
        label, labels = label_of(level), self.labels
        for truth in (("True", "TRUE", "1"), ("False", "FALSE", "0")):
            if label in truth and label not in labels:
                return next((other for other in truth if other in labels), label)
        return label

    def recode(self, new_codes: Sequence[int] | Indices, levels: Sequence[Any]) -> Factor:
        """Give each old level a new code, or -1 to make it missing."""
        return replace(
            self, codes=np.append(new_codes, -1).astype(np.intp)[self.codes], levels=levels
        )

    def with_levels(self, levels: Sequence[Any]) -> Factor:
        """Match levels by label. Labels that are not among them become missing."""
        places = dict(zip(labels_of(levels), count()))
        return self.recode(list(map(places.get, self.labels, repeat(-1))), levels)

    def conformed(self, known: Sequence[Any], name: str) -> Factor:
        """Code new labels as the fit's were coded, and refuse any that it did not see."""
        found = self.with_levels(known)
        if (lost := (found.codes < 0) & (self.codes >= 0)).any():
            unseen, labels = take(self, lost.nonzero()[0]).without_empty().labels, labels_of(known)
            raise DataError(
                f"{name} has levels that the fit did not see: {listing(unseen)}. "
                f"The known levels are {listing(sorted(labels, key=_sort_key), 20)}."
            )
        return found

    def without_empty(self) -> Factor:
        present = np.zeros(len(self.levels) + 1, dtype=bool)
        present[self.codes] = True
        if present[:-1].all():
            return self
        return self.recode(present[:-1].cumsum() - 1, list(compress(self.levels, present.tolist())))


class PatsyTerm(NamedTuple):
    """Each of its `factors` is a name, followed by what its transforms learned from the data."""

    label: str
    factors: frozenset[str]


@dataclass(frozen=True)
class Matrix:
    """Several numeric columns that act as one variable. Those of a `term` keep their own names."""

    values: Floats
    labels: Sequence[str]
    term: PatsyTerm | None = None


@dataclass(frozen=True)
class Surv:
    """Follow-up on (start, stop]. `status` is 1 for an event, and `event` says what that was.

    Where a model asks for it, `status` counts events; or numbers the `causes` from 1; or is 2 for
    an event by `stop`, and 3 for one between `stop` and `upper`.
    """

    start: Floats | None
    stop: Floats
    status: Floats
    event: str
    causes: tuple[str, ...] = ()
    censored: str = ""  # the label beside the causes
    upper: Floats | None = None


type Column = Floats | Factor | Matrix | Surv
type Value = Column | Contrast | float | str | bool | tuple[Any, ...] | None


def label_of(level: object) -> str:
    """A level as text. Numbers read the same whether they were stored as integers or not."""
    if isinstance(level, float):
        return str(int(level)) if level.is_integer() and abs(level) < 1e17 else f"{level:.15g}"
    return str(level)


def labels_of(levels: Sequence[Any]) -> list[str]:
    return list(levels if is_text(levels) else map(label_of, levels))


def is_text(levels: Sequence[Any]) -> bool:
    """Identifiers may be as many as the rows, so text is kept out of Python's loops."""
    return set(map(type, levels)) == {str}


def as_whole(levels: Sequence[Any]) -> Sequence[Any]:
    """As integers, if all are whole numbers."""
    is_whole = all(isinstance(level, float) and level.is_integer() for level in levels)
    return list(map(int, levels)) if is_whole else levels


def logical(truth: Mask, missing: Mask | None = None) -> Factor:
    codes = truth.astype(np.intp)
    if missing is not None:
        codes[missing] = -1
    return Factor(codes, (False, True), "logical")


def as_factor(value: Value, what: str) -> Factor:
    """A factor with its levels in order: numbers by size, text by its letters in any case."""
    factor = as_labels(value, what)
    if factor.kind not in ("text", "dates"):
        return factor
    levels = factor.levels
    keys: list[Any] = list(map(str.casefold if is_text(levels) else _sort_key, levels))
    if len(set(keys)) < len(keys):  # only then does case decide
        keys = list(map(_sort_key, levels))
    order = sorted(range(len(levels)), key=keys.__getitem__)
    ordered = factor.recode(np.argsort(order), list(map(levels.__getitem__, order)))
    return replace(ordered, kind="typed")


def as_labels(value: Value, what: str) -> Factor:
    """A factor whose levels need be in no order."""
    if isinstance(value, Factor):
        return value
    if not isinstance(value, np.ndarray):
        raise FormulaError(f"{what} needs one column of labels.")
    codes, levels = rank(value)
    factor = Factor(codes, levels.tolist())
    if (levels == np.rint(levels)).all():
        return factor
    return factor.with_levels([float(label) for label in dict.fromkeys(factor.labels)])


def _sort_key(level: object) -> tuple[float, str, str]:
    if isinstance(level, int | float):
        return level, "", ""
    return np.inf, str(level).casefold(), str(level).swapcase()


def missing_rows(value: Column) -> Mask:
    if isinstance(value, Factor):
        return value.codes < 0
    return np.asarray(np.logical_or.reduce([np.isnan(part) for part in _numeric_parts(value)]))


def unusable_rows(value: Column) -> Mask | None:
    """The rows that are missing or infinite, or None if there are none."""
    if isinstance(value, np.ndarray):
        return None if all_finite(value) else ~np.isfinite(value)
    if isinstance(value, Factor):
        return value.codes < 0 if value.codes.min(initial=0) < 0 else None
    bad = [~np.isfinite(part) for part in _numeric_parts(value) if not all_finite(part)]
    return np.asarray(np.logical_or.reduce(bad)) if bad else None


def _numeric_parts(value: Floats | Matrix | Surv) -> list[Floats]:
    if isinstance(value, Surv):
        parts = value.start, value.stop, value.status, value.upper
        return [part for part in parts if part is not None]
    return list(value.values.T) if isinstance(value, Matrix) else [value]


def take(value: Any, rows: Indices | None) -> Any:
    """A copy of some rows of a column, or of all of them."""
    if isinstance(value, np.ndarray):
        return value.copy() if rows is None else value[rows]
    if isinstance(value, Factor):
        return replace(value, codes=take(value.codes, rows))
    if isinstance(value, Matrix):
        return replace(value, values=take(value.values, rows))
    start, upper = (
        None if part is None else take(part, rows) for part in (value.start, value.upper)
    )
    stop, status = take(value.stop, rows), take(value.status, rows)
    return replace(value, start=start, stop=stop, status=status, upper=upper)
