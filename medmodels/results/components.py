"""Variance components and predicted random effects, under the user's names and units."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from medmodels.errors import listing
from medmodels.formula import Effects, Factor, as_factor
from medmodels.numerics.arrays import Floats, Indices

_ZERO = 1e-5  # a standard deviation, on the solver's scale, that only rounding keeps from zero


class Component(NamedTuple):
    """The standard deviation of one effect or, if the two differ, their correlation."""

    factor: int
    first: int
    second: int


@dataclass(frozen=True)
class Components:
    """The covariance of a factor's effects is ``scale * loading @ loading.T``."""

    effects: Effects
    theta: Floats
    scale: float

    @staticmethod
    def without_noise(theta: Floats) -> Floats:
        return np.where(np.abs(theta) < _ZERO / 10, 0.0, theta)

    @cached_property
    def roots(self) -> list[Floats]:
        return self.effects.structure.roots(self.theta)

    @cached_property
    def loadings(self) -> list[Floats]:
        groupings = self.effects.structure.groupings
        return [g.transform @ root for g, root in zip(groupings, self.roots, strict=True)]

    @cached_property
    def covs(self) -> list[Floats]:
        return [self.scale * (loading @ loading.T) for loading in self.loadings]

    def __iter__(self) -> Iterator[Component]:
        for f in self.effects.as_written:
            grouping = self.effects.structure.groupings[f]
            yield from (Component(f, j, j) for j in range(grouping.size))
            for block in grouping.blocks:
                yield from (Component(f, j, k) for j in block for k in block if j < k)

    def label(self, component: Component) -> tuple[str, str]:
        factor = self.effects.factors[component.factor]
        first, second = factor.names[component.first], factor.names[component.second]
        return factor.groups.name, f"sd({first})" if first == second else f"cor({first}, {second})"

    def value(self, component: Component) -> float:
        f, j, k = component
        cov = self.covs[f].tolist()
        if j == k:
            return float(cov[j][j] ** 0.5)
        if not (product := cov[j][j] * cov[k][k]):
            return np.nan
        return float(min(max(cov[j][k] / product**0.5, -1), 1))  # rounding can take it beyond

    def cov_frame(self) -> pd.DataFrame:
        factors = self.effects.factors
        labels = [
            (factors[f].groups.name, name)
            for f in self.effects.as_written
            for name in factors[f].names
        ]
        index = pd.MultiIndex.from_tuples(labels, names=["group", "term"])
        cov = block_diag(*(self.covs[f] for f in self.effects.as_written))
        return pd.DataFrame(cov, index, index)

    def row_variances(self, matrices: Sequence[Floats]) -> list[Floats]:
        """What each factor adds to the variance of rows with these columns for the random terms."""
        loaded = (
            f.columns(matrices) @ m
            for f, m in zip(self.effects.factors, self.loadings, strict=True)
        )
        return [self.scale * np.vecdot(rows, rows) for rows in loaded]

    def between(self, matrices: Sequence[Floats]) -> dict[str, float]:
        """Its mean over the fit's own rows, by the factor's name."""
        effects, variances = self.effects, self.row_variances(matrices)
        return {
            effects.factors[f].groups.name: float(variances[f][effects.rows].mean())
            for f in effects.as_written
        }

    def in_order(self, f: int) -> tuple[pd.Index[str], Indices]:
        """A factor's labels in their order, with the solver's number for each."""
        factor = self.effects.factors[f]
        labels = factor.groups.factor
        ordered = as_factor(Factor(np.arange(len(labels.levels)), labels.levels, labels.kind), "")
        index = pd.Index(ordered.levels, name=factor.groups.name)
        if index.dtype.kind == "f" and (index.to_numpy() % 1 == 0).all():
            index = index.astype(np.int64)
        return index, factor.first_copies[ordered.codes.argsort()]

    def facts(self) -> dict[str, str]:
        """A line of the summary for each grouping factor."""
        lines: dict[int, list[str]] = {}
        for component in self:
            value = self.value(component)
            number = f"{value:.5g}" if component.first == component.second else f"{value:.3f}"
            text = f"{self.label(component)[1]} {'undefined' if np.isnan(value) else number}"
            lines.setdefault(component.factor, []).append(text)
        groupings, factors = self.effects.structure.groupings, self.effects.factors
        return {
            f"{factors[f].groups.name} ({groupings[f].n_levels} groups)": ", ".join(parts)
            for f, parts in lines.items()
        }

    def boundary_notes(self) -> list[str]:
        """Name the components that are estimated on the edge of their range."""
        notes = []
        for f in self.effects.as_written:
            factor, root = self.effects.factors[f], self.roots[f]
            for block in self.effects.structure.groupings[f].blocks:
                if min(abs(root[j, j]) for j in block) > _ZERO:
                    continue
                names = [factor.names[j] for j in block]
                zero = [factor.names[j] for j in block if not self.covs[f][j, j]]
                what = f"The variance of {listing(zero)} is estimated as zero"
                if not zero:
                    what = f"The effects {listing(names)} are estimated as perfectly dependent"
                notes.append(
                    f"{what} for {factor.groups.name}. That is a valid fit, on the boundary."
                )
        return notes
