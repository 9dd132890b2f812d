"""The likelihood of h(t | x) = h0(t exp(x'alpha)) exp(x'beta) (Etezadi-Amoli and Ciampi, 1987).

h0 is a quadratic spline that levels off at its last knot. Its B-splines' coefficients are squares,
so that it is never negative, and zero is an ordinary value.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.interpolate import BSpline, PPoly

from medmodels.numerics._newton import Objective
from medmodels.numerics.arrays import Floats
from medmodels.survival.surfaces import Spells


@dataclass(frozen=True)
class QuadraticBasis:
    """`knots` run from zero to the last."""

    knots: Floats

    @property
    def size(self) -> int:
        return len(self.knots)

    @cached_property
    def values(self) -> PPoly:
        padded, coefs = np.r_[0, 0, self.knots, [self.knots[-1]] * 2], np.eye(self.size)
        spline = BSpline(padded, np.vstack([coefs, coefs[-1]]), 2)
        pieces = np.array([spline(self.knots, 2) / 2, spline(self.knots, 1), spline(self.knots)])
        pieces[:2, -1] = 0
        return PPoly(pieces, np.append(self.knots, 2 * self.knots[-1]))

    @cached_property
    def areas(self) -> PPoly:
        return self.values.antiderivative()


class ExtendedLikelihood(Objective):
    """A function of beta, alpha and the roots of the baseline's coefficients."""

    def __init__(self, z: Floats, spells: Spells, basis: QuadraticBasis) -> None:
        super().__init__(2 * z.shape[1] + basis.size, is_hessian=True)
        self.z, self.spells, self.basis = z, spells, basis
        self.died, self.late = np.flatnonzero(spells.died), np.flatnonzero(spells.start)

    def evaluate(self, coef: Floats) -> int:
        z, spells, basis, died, late = self.z, self.spells, self.basis, self.died, self.late
        beta, alpha, roots = np.split(np.asarray(coef), [z.shape[1], 2 * z.shape[1]])
        with np.errstate(all="ignore"):  # a trial step may leave the domain
            level, speed, gamma = z @ beta, np.exp(z @ alpha), roots**2
            u, entry = spells.stop * speed, spells.start[late] * speed[late]
            values, areas, risks = (
                basis.values(u),
                basis.areas(u),
                spells.counts * np.exp(level) / speed,
            )
            hazards = values @ gamma
            ends = u * hazards
            areas[late] -= basis.areas(entry)
            ends[late] -= entry * (basis.values(entry) @ gamma)
            expected, deaths = risks * (areas @ gamma), spells.counts[died]
            self.value = float(deaths @ (level[died] + np.log(hazards[died])) - expected.sum())
            by_speed, shares = expected - risks * ends, deaths / hazards[died]
            by_speed[died] += shares * u[died] * (basis.values(u[died], 1) @ gamma)
            by_level = spells.counts * spells.died - expected
            by_gamma = shares @ values[died] - risks @ areas
            self.gradient[:] = np.concatenate([by_level @ z, by_speed @ z, 2 * roots * by_gamma])
        return 0
