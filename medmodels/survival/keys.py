"""The labels of several curves or groups, and the frames that they index."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from medmodels.formula import Groups, headings
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.ranking import rank


@dataclass(frozen=True)
class Level:
    """One way in which curves differ. Each curve has the one of `labels` that its code gives."""

    name: str
    labels: Sequence[Any]
    codes: Indices

    @classmethod
    def of(cls, name: str, labels: Sequence[Any]) -> Level:
        """From each curve's label. Their order is kept, so codes rise and lookups need no sort."""
        places = {label: i for i, label in enumerate(dict.fromkeys(labels))}
        return cls(name, list(places), np.array([places[label] for label in labels], dtype=np.intp))

    @cached_property
    def index(self) -> pd.Index[Any]:
        index: pd.Index[Any] = pd.Index(self.labels, name=self.name, tupleize_cols=False)
        return index

    @property
    def values(self) -> list[Any]:
        return [self.labels[code] for code in self.codes.tolist()]

    @property
    def texts(self) -> list[str]:
        """A stratum's label, and a row that the user has named, speak for themselves."""
        first, prefix = self.labels[0], f"{self.name.partition(',')[0]}="
        is_plain = isinstance(first, str) and (self.name == "row" or first.startswith(prefix))
        return [label if is_plain else f"{self.name} = {label}" for label in map(str, self.values)]


def levels_of_groups(groups: Groups | None) -> list[Level]:
    """One for each variable that the groups are combinations of."""
    if not groups or not groups.parts:
        return [Level(groups.name, groups.levels, np.arange(len(groups)))] if groups else []
    examples = np.zeros(len(groups), dtype=np.intp)
    examples[groups.factor.codes] = np.arange(len(groups.factor.codes))
    return [Level(part.name, part.levels, part.factor.codes[examples]) for part in groups.parts]


def cross_levels(first: list[Level], second: list[Level]) -> list[Level]:
    """Those of every pair of curves, with the first changing slowest."""
    m, n = (len(levels[0].codes) if levels else 1 for levels in (first, second))
    slow = [Level(own.name, own.labels, own.codes.repeat(n)) for own in first]
    return slow + [Level(own.name, own.labels, np.tile(own.codes, m)) for own in second]


def keys_of(levels: Sequence[Level]) -> list[Any]:
    """Each curve's label, or its tuple of them."""
    keys = zip(*(level.values for level in levels), strict=True)
    return [key if len(key) > 1 else key[0] for key in keys]


def describe_curves(levels: Sequence[Level]) -> list[str]:
    texts = zip(*(level.texts for level in levels), strict=True)
    return [", ".join(parts) for parts in texts] or [""]


def index_of(coded: list[tuple[pd.Index[Any], Indices]]) -> pd.Index[Any] | None:
    if len(coded) < 2:
        return coded[0][0].take(coded[0][1]) if coded else None
    labels, codes = zip(*coded, strict=True)
    names = [level.name for level in labels]
    return pd.MultiIndex(labels, codes, names=names, verify_integrity=False)


def curve_frame(
    columns: dict[str, Floats],
    levels: Sequence[Level],
    curves: Indices,
    states: Sequence[str],
    inner: tuple[str, Floats] | None = None,
) -> pd.DataFrame:
    """Each column has a row for each of `curves`, which rise, and a column for each state."""
    values = np.array([column.ravel() for column in columns.values()])
    rows, coded = np.arange(len(curves)), []
    if states:
        rows, state = np.divmod(np.arange(values.shape[1]), len(states))
        order = (curves[rows] * len(states) + state).argsort(kind="stable")
        values, rows = values.take(order, axis=1), rows[order]
        coded.append((Level.of("state", states).index, state[order]))
    coded[:0] = [(level.index, level.codes[curves[rows]]) for level in levels]
    if inner:
        codes, distinct = rank(inner[1])
        coded.append((pd.Index(distinct, name=inner[0], copy=False), codes[rows]))
    return pd.DataFrame(values.T, index_of(coded), headings(*columns), copy=False)
