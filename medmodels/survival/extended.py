"""The likelihood of h(t | x) = h0(t exp(x'alpha)) exp(x'beta) (Etezadi-Amoli and Ciampi, 1987).

The log of H0 is a spline in log time (Royston and Parmar, 2002). So a Weibull baseline, under which
alpha is unknown, is one of the fits, and no artefact of the spline seems to determine alpha. The
spline's slope has squared coefficients, so that it is never negative.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.interpolate import BSpline, PPoly

from medmodels.numerics._newton import Objective
from medmodels.numerics._symmetric import quadratic_form
from medmodels.numerics.arrays import Floats
from medmodels.survival.surfaces import Spells


class Logs(NamedTuple):
    """The logs of something in each row, and their gradients."""

    values: Floats
    slopes: Floats


@dataclass(frozen=True)
class Surface:
    """The slope of log H0 is a quadratic spline that is level beyond the `knots`.

    Its coefficients are beta, alpha, log H0 at a time of 1, and the roots of the spline's.
    """

    knots: Floats

    @property
    def size(self) -> int:
        """The baseline's coefficients."""
        return len(self.knots)

    @cached_property
    def _basis(self) -> PPoly:
        knots, coefs = self.knots, np.eye(self.size - 1)
        spline = BSpline(np.pad(knots, 2, "edge"), np.pad(coefs, [(1, 1), (0, 0)], "edge"), 2)
        pieces = np.array([spline(knots, 2) / 2, spline(knots, 1), spline(knots)])
        pieces = np.pad(pieces, [(0, 0), (1, 0), (0, 0)], "edge")
        pieces[:2, [0, -1]] = 0
        return PPoly(pieces, np.r_[knots[0] - 1, knots, knots[-1] + 1])

    @cached_property
    def _areas(self) -> PPoly:
        areas = self._basis.antiderivative()
        areas.c[-1] -= areas(0)
        return areas

    def cumulative(self, z: Floats, coef: Floats, times: Floats) -> Logs:
        beta, alpha, level, roots = _parts(coef, z.shape[1])
        v = np.log(times.clip(1e-300)) + z @ alpha
        areas, by_speed = self._areas(v), self._basis(v) @ roots**2 - 1
        slopes = np.column_stack([z, z * by_speed[:, None], np.ones(len(z)), 2 * roots * areas])
        return Logs(level + areas @ roots**2 + z @ (beta - alpha), slopes)

    def hazard(self, z: Floats, coef: Floats, times: Floats) -> Logs:
        (values, slopes), p = self.cumulative(z, coef, times), z.shape[1]
        _, alpha, _, roots = _parts(coef, p)
        logs = np.log(times.clip(1e-300))
        basis = self._basis(v := logs + z @ alpha)
        power = (basis @ roots**2).clip(1e-300)[:, None]
        slopes[:, p : 2 * p] += z * (self._basis(v, 1) @ roots**2)[:, None] / power
        slopes[:, 2 * p + 1 :] += 2 * roots * basis / power
        return Logs(values + np.log(power[:, 0]) - logs, slopes)


def _parts(coef: Floats, p: int) -> tuple[Floats, Floats, float, Floats]:
    return coef[:p], coef[p : 2 * p], coef[2 * p], coef[2 * p + 1 :]


class ExtendedLikelihood(Objective):
    """A function of a `Surface`'s coefficients."""

    def __init__(self, z: Floats, spells: Spells, surface: Surface) -> None:
        super().__init__(2 * z.shape[1] + surface.size, is_hessian=True)
        died, stop = spells.died > 0, spells.stop.copy()
        self.surface, self.deaths, self.brackets = surface, spells.counts[died], spells.brackets()
        self.died = z[died], stop[died]
        if self.brackets is not None:
            stop[died] = self.brackets[0]
        left, late = stop > 0, spells.start > 0
        self.ends = np.vstack([z[left], z[late]]), np.append(stop[left], spells.start[late])
        self.signs = np.append(spells.counts[left], -spells.counts[late])

    def evaluate(self, coef: Floats) -> int:
        point = np.asarray(coef)
        with np.errstate(all="ignore"):  # a trial step may leave the domain
            self.hazards, shares = self._deaths_at(point)
            logs, slopes = self.surface.cumulative(self.ends[0], point, self.ends[1])
            expected = self.signs * np.exp(logs)
            self.value = float(self.deaths @ self.hazards.values - expected.sum())
            self.gradient[:] = (self.deaths * shares) @ self.hazards.slopes - expected @ slopes
        return 0

    def _deaths_at(self, point: Floats) -> tuple[Logs, Floats | float]:
        """The log hazards; or with rounded times, the log chances of death for a unit of a period.

        The slopes are then those of the log of the period's hazard, of which a share counts.
        """
        if self.brackets is None:
            return self.surface.hazard(self.died[0], point, self.died[1]), 1.0
        first, last = (self.surface.cumulative(self.died[0], point, t) for t in self.brackets)
        before, after = np.exp(first.values) * (self.brackets[0] > 0), np.exp(last.values)
        gain = after - before
        slopes = (after[:, None] * last.slopes - before[:, None] * first.slopes) / gain[:, None]
        values = np.log(-np.expm1(-gain) / (self.brackets[1] - self.brackets[0]))
        return Logs(values, slopes), gain / np.expm1(gain)

    def score_statistic(self, coef: Floats, free: Floats) -> float:
        """Of a special case, whose maximum is `coef` and whose directions are `free`."""
        self.evaluate(coef)
        # A coefficient of the baseline that is at zero has no information, and no score.
        slopes = self.hazards.slopes
        information = slopes.T * self.deaths @ slopes + 1e-9 * np.eye(len(coef))
        whole = quadratic_form(information, self.gradient)
        return max(whole - quadratic_form(free.T @ information @ free, self.gradient @ free), 0)
