"""The structure of random effects and its parameters, apart from any likelihood.

A factor's effects are ``transform @ root @ u`` with standard normal u. `transform` makes the
columns orthonormal, so that the units of the data do not matter. The parameters, theta, are the
free entries of the lower-triangular roots. Their signs are free, so zero is an ordinary value.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from medmodels.errors import DataError
from medmodels.numerics._blocked import BlockedSystem
from medmodels.numerics.arrays import Floats, Indices

MAX_CROSSED = 12_000  # effects in the dense part, which with its inverse then takes 1.7 GB


@dataclass(frozen=True)
class Grouping:
    """One grouping factor with all its effects. Effects in one of `blocks` may be correlated."""

    codes: Indices
    n_levels: int
    z: Floats
    transform: Floats
    blocks: Sequence[range]

    @property
    def size(self) -> int:
        return int(self.z.shape[1])


def lies_within(codes: Indices, n_levels: int, outer: Indices) -> bool:
    """Whether each group is inside one of the `outer` ones."""
    parents = np.empty(n_levels, dtype=np.intp)
    parents[codes] = outer
    return bool((parents[codes] == outer).all())


@dataclass(frozen=True)
class Structure:
    """Grouping factors in the order of elimination; the first `n_nested` each lie in the next."""

    groupings: Sequence[Grouping]
    n_nested: int

    @classmethod
    def of(cls, groupings: Sequence[Grouping]) -> tuple[Structure, list[int]]:
        """Order groupings that come by falling number of groups. Also returns that order."""
        chain: list[int] = [0]
        crossed: list[int] = []
        for f, grouping in enumerate(groupings[1:], start=1):
            inner = groupings[chain[-1]]
            (chain if lies_within(inner.codes, inner.n_levels, grouping.codes) else crossed).append(
                f
            )
        structure = cls([groupings[f] for f in chain + crossed], len(chain))
        if structure.n_crossed > MAX_CROSSED:
            raise DataError(
                f"The crossed factors, other than the largest, have {structure.n_crossed:,} random "
                f"effects, past the limit of {MAX_CROSSED:,}."
            )
        return structure, chain + crossed

    @property
    def n_crossed(self) -> int:
        """The number of effects in the dense part of the factorisation."""
        return sum(g.n_levels * g.size for g in self.groupings[self.n_nested :])

    @cached_property
    def places(self) -> Indices:
        """Where theta goes among the roots, laid end to end and row by row."""
        places, start = [], 0
        for g in self.groupings:
            places += [start + i * g.size + j for b in g.blocks for i in b for j in b if j <= i]
            start += g.size**2
        return np.array(places, dtype=np.intp)

    def theta(self, diagonals: Sequence[Floats]) -> Floats:
        """The parameters of diagonal roots."""
        return np.concatenate([np.diag(diagonal).ravel() for diagonal in diagonals])[self.places]

    def flat_roots(self, theta: Floats) -> Floats:
        flat = np.zeros(sum(g.size**2 for g in self.groupings))
        flat[self.places] = theta
        return flat

    def roots(self, theta: Floats) -> list[Floats]:
        flat, roots = self.flat_roots(theta), []
        for g in self.groupings:
            roots.append(flat[: g.size**2].reshape(g.size, g.size))
            flat = flat[g.size**2 :]
        return roots

    def split[T: np.generic](self, effects: NDArray[T]) -> list[NDArray[T]]:
        """Rows for all effects, as an array of groups by effects for each factor."""
        parts = []
        for g in self.groupings:
            parts.append(
                effects[: g.n_levels * g.size].reshape(g.n_levels, g.size, *effects.shape[1:])
            )
            effects = effects[g.n_levels * g.size :]
        return parts

    def scaled(self, unit: float) -> Structure:
        """The same, with parameters that count in `unit`s of the linear predictor."""
        if unit == 1:
            return self
        groupings = [replace(g, z=g.z * unit, transform=g.transform * unit) for g in self.groupings]
        return replace(self, groupings=groupings)

    def random_part(self, theta: Floats, effects: Sequence[Floats]) -> Floats:
        """Z L u, for `effects` that are split by factor and may have further columns."""
        total: Floats = np.zeros(())
        for grouping, root, u in zip(self.groupings, self.roots(theta), effects, strict=True):
            for j, column in enumerate((grouping.z @ root).T):
                total = total + (column * u[grouping.codes, j].T).T
        return total

    def system(self, dense: Floats) -> BlockedSystem:
        return BlockedSystem(self.groupings, self.n_nested, dense)
