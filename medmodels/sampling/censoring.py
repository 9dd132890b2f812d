"""Outcomes that lie beyond what the donors can explain.

Some unvalidated subjects have a more extreme exposure than any donor. Their outcomes then look like
outliers, and drag the fit. So an outcome that few donors could explain counts only as being beyond
the point at which enough of them can. That is still a likelihood, of censored data.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from medmodels.numerics.arrays import Floats, Indices
from medmodels.sampling._law import Kind
from medmodels.sampling.subjects import Subjects

_ENOUGH = 12  # effective donors
_POINTS = 60
_BEYOND = 6  # standard deviations past the last donor, as far as is looked


class Outcomes(NamedTuple):
    """A side of 1 says only that the outcome is above `y`, and -1 that it is at or below it."""

    y: Floats
    sides: Indices


def censor(
    subjects: Subjects, rows: Indices, lent: Floats, masses: Floats, counts: Floats, coef: Floats
) -> Outcomes | None:
    """The outcomes of a node's `rows`, given what its donors have `lent`; None if all stand."""
    law, y = subjects.law, subjects.y[rows]
    if law.is_categorical:
        return None
    width, effects = len(coef) - law.n_own, lent[:, : len(coef)] @ coef
    eta = subjects.z[rows, :width] @ coef[law.n_own :] + subjects.offset[rows]
    limits = []
    for side in (-1, 1):
        if law.kind == Kind.GAUSSIAN:
            noise = float(np.exp(coef[0]))
        else:  # of a log count, where the donors end
            noise = float(np.exp(-(eta.mean() + side * (side * effects).max()) / 2))
        limit = eta + side * _reach(side * effects / noise, masses, counts) * noise
        limits.append(limit if law.kind == Kind.GAUSSIAN else np.floor(np.exp(limit.clip(max=700))))
    low, high = limits
    sides = np.where(y > high, 1, np.where(y < low, -1, 0))
    if not sides.any():
        return None
    if law.kind == Kind.POISSON:  # a count below `low` is at or below the one before it
        low -= 1
    return Outcomes(np.choose(sides + 1, [low, y, high]), sides)


def _reach(effects: Floats, masses: Floats, counts: Floats) -> float:
    """The highest residual that enough donors could explain, with noise of variance 1."""
    points = np.linspace(masses @ effects, effects.max() + _BEYOND, _POINTS)
    logs = -0.5 * (points[:, None] - effects) ** 2
    densities = np.exp(logs - logs.max(axis=1, keepdims=True))
    effective = (densities @ masses) ** 2 / (densities**2 @ (masses**2 / counts))
    enough = np.flatnonzero(effective >= min(_ENOUGH, effective.max() / 2))[-1]
    return np.inf if enough == _POINTS - 1 else float(points[enough])
