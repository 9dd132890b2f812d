"""The labels of several curves, and the frames that they index."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from medmodels.formula import headings
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.ranking import rank


@dataclass(frozen=True)
class Level:
    """One way in which curves differ. There is a curve for each combination of some levels."""

    name: str
    labels: Sequence[Any]

    @cached_property
    def coded(self) -> tuple[pd.Index[Any], Indices]:
        """The distinct labels in their own order, so that codes rise and lookups need no sort."""
        places = {label: i for i, label in enumerate(dict.fromkeys(self.labels))}
        index: pd.Index[Any] = pd.Index(list(places), name=self.name, tupleize_cols=False)
        return index, np.array([places[label] for label in self.labels], dtype=np.intp)

    @property
    def texts(self) -> list[str]:
        """A row that the user has named needs no more."""
        is_named = self.name == "row" and isinstance(self.labels[0], str)
        return [str(label) if is_named else f"{self.name} = {label}" for label in self.labels]


def describe_curves(levels: Sequence[Level]) -> list[str]:
    return [", ".join(parts) for parts in product(*(level.texts for level in levels))]


def curve_frame(
    columns: dict[str, Floats],
    levels: Sequence[Level],
    curves: Indices,
    states: Level | None,
    inner: tuple[str, Floats] | None = None,
) -> pd.DataFrame:
    """Each column has a row for each of `curves`, which rise, and a column for each state."""
    values = np.array([column.ravel() for column in columns.values()])
    rows, parts = np.arange(len(curves)), []
    if states:
        rows, state = np.divmod(np.arange(values.shape[1]), len(states.labels))
        order = (curves[rows] * len(states.labels) + state).argsort(kind="stable")
        values, rows, parts = values.take(order, axis=1), rows[order], [(states, state[order])]
    remaining = curves[rows]
    for level in reversed(levels):
        remaining, places = np.divmod(remaining, len(level.labels))
        parts.insert(0, (level, places))
    coded: list[Any] = [(level.coded[0], level.coded[1][places]) for level, places in parts]
    if inner:
        codes, distinct = rank(inner[1])
        coded.append((pd.Index(distinct, name=inner[0], copy=False), codes[rows]))
    index = coded[0][0].take(coded[0][1]) if len(coded) == 1 else None
    if len(coded) > 1:
        labels, numbers = zip(*coded, strict=True)
        names = [level.name for level in labels]
        index = pd.MultiIndex(labels, numbers, names=names, verify_integrity=False)
    return pd.DataFrame(values.T, index, headings(*columns), copy=False)
