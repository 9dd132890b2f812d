"""A rule of quadrature for each group: a product of rules of its own fineness along its own axes.

Censored rows make a posterior other than normal in few directions, so the rest need few nodes.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from medmodels.numerics.arrays import Floats, Indices, Mask
from medmodels.numerics.points import MAX_NODES, hermite_grid
from medmodels.numerics.ranking import rank

_ORDERS = (1, 2, 3, 5, 7, 11, 17)
_LEVELS = 20


class Rules(NamedTuple):
    """By group. The columns of `axes` are in the units of `Quadrature`'s nodes."""

    levels: Indices
    axes: Floats

    @classmethod
    def single(cls, n_groups: int, size: int) -> Rules:
        """One node, which is exact for a normal posterior."""
        return cls(
            np.zeros((n_groups, size), dtype=np.intp), np.tile(np.eye(size), (n_groups, 1, 1))
        )

    @property
    def sizes(self) -> Indices:
        return np.asarray(_counts()[self.levels].prod(axis=1))

    def laid_out(self, groups: Mask | bool = True) -> tuple[Floats, Floats, Indices, Floats]:
        """For `Quadrature.use`, which then leaves out the other `groups`."""
        keys, kinds = rank(self.levels @ float(_LEVELS) ** np.arange(self.levels.shape[1]))[::-1]
        grids = [_product(int(key), self.levels.shape[1]) for key in keys]
        nodes, logs = map(np.concatenate, zip(*grids, strict=True))
        counts = np.array([len(grid[1]) for grid in grids])
        spans = np.array([(counts.cumsum() - counts)[kinds], counts[kinds] * groups]).T.copy()
        return nodes, logs, spans, np.ascontiguousarray(self.axes)

    def afresh(self, groups: Mask, axes: Floats) -> Rules:
        """Some groups take new axes, of which the first matters most, and a coarse rule."""
        first = np.maximum(2 - np.arange(self.levels.shape[1]), 1)
        return Rules(
            np.where(groups[:, None], first, self.levels),
            np.where(groups[:, None, None], axes, self.axes),
        )

    def refined(
        self, values: Callable[[Rules, Mask], Floats], groups: Mask, tolerance: float
    ) -> tuple[Rules, Floats]:
        """Refine some groups until no finer axis changes their `values` by over the `tolerance`.

        Also returns those changes, by group and axis.
        """
        levels, gaps = self.levels.copy(), np.zeros(self.levels.shape)
        known = values(self, groups)
        for j, step in enumerate(np.eye(levels.shape[1], dtype=np.intp)):
            is_open = groups.copy()
            while is_open.any():
                finer = self._replace(levels=(levels + step) * is_open[:, None])
                gaps[is_open, j] = (values(finer, is_open) - known)[is_open]
                is_open &= (np.abs(gaps[:, j]) > tolerance) & (finer.sizes <= MAX_NODES)
                is_open &= levels[:, j] < _LEVELS - 2
                levels[is_open, j] += 1
                known[is_open] += gaps[is_open, j]
        return self._replace(levels=levels), gaps


@lru_cache(maxsize=1)
def _counts() -> Indices:
    return np.array([len(_line(level)[1]) for level in range(_LEVELS)])


@lru_cache(maxsize=_LEVELS)
def _line(level: int) -> tuple[Floats, Floats]:
    """Gauss-Hermite rules, and then trapezoid ones, which resolve a sharp edge with fewer nodes.

    These thin out and reach further in the tails, which may be much wider than the peak.
    """
    if (beyond := level - len(_ORDERS)) < 0:
        nodes, logs = hermite_grid(_ORDERS[level], 1)
        return nodes[:, 0], logs
    step = 0.45 / 1.5**beyond
    half = int(min(6.5 + beyond / 2, 11) / step)
    even = step * np.arange(-half, half + 1) / 3
    return 3 * np.sinh(even), np.log(step * np.cosh(even) / np.sqrt(2 * np.pi))


@lru_cache(maxsize=256)
def _product(key: int, size: int) -> tuple[Floats, Floats]:
    """The levels are the digits of the `key`."""
    levels = [key // _LEVELS**j % _LEVELS for j in range(size)]
    nodes, logs = (np.meshgrid(*parts) for parts in zip(*map(_line, levels), strict=True))
    return np.stack(nodes, axis=-1).reshape(-1, size), np.stack(logs).sum(axis=0).ravel()
