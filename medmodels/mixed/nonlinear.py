"""Lindstrom and Bates's (1990) alternation, with Vaida et al.'s (2007) step for censored rows.

Given the coefficients and the variances, each group's effects minimise its penalised squares. The
mean is then linearised about them, and a linear mixed model gives the next coefficients and
variances, and the censored rows' expected values. The estimate is the fixed point.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from medmodels.errors import DataError, listing
from medmodels.formula import Parameters
from medmodels.mixed._groups import Groups
from medmodels.mixed.censored import CensoredFit, CensoredProblem
from medmodels.mixed.linear import LinearProblem
from medmodels.mixed.response import Standardised
from medmodels.numerics._acceleration import Accelerator
from medmodels.numerics._curve import Curve
from medmodels.numerics._rows import group_order
from medmodels.numerics.arrays import Floats, Mask
from medmodels.numerics.basis import Basis
from medmodels.numerics.effects import Structure
from medmodels.numerics.solution import Solution, Status

_TOLERANCE = 1e-5  # in standard errors
_NEAR = 1.0
_ROUNDS, _STEPS = 4, 30


class Linearised(NamedTuple):
    """The linear model about some coefficients, its fit, and the coefficients that this gives."""

    problem: CensoredProblem
    basis: Basis
    fit: CensoredFit
    coef: Floats


@dataclass(frozen=True)
class NonlinearProblem:
    """The solver's rows. `x` and `z` are the columns of the parameters' own linear models."""

    parameters: Parameters
    structure: Structure
    inputs: Floats
    x: Floats
    z: Floats
    y: Floats
    margins: Floats
    weights: Floats
    aliased: Mask

    def kernels(self) -> tuple[Curve, Groups]:
        (grouping,), curve = self.structure.groupings, Curve(self.parameters.tape, self.inputs)
        bounds = group_order(grouping.codes, grouping.n_levels)[1]
        return curve, Groups(curve, self.z, self.parameters.random_owners, self.weights, bounds)

    def curve_at(self, coef: Floats, effects: Floats) -> Curve:
        """The `effects` are those of the grouping's columns."""
        (grouping,), curve = self.structure.groupings, Curve(self.parameters.tape, self.inputs)
        own = self.z * (effects @ grouping.transform.T)[grouping.codes]
        curve.evaluate(by_parameter(self.parameters, self.x, coef, own))
        return curve

    def linearised(self, effects: Floats, curve: Curve) -> tuple[CensoredProblem, Basis]:
        """About a `curve` that stands at these effects. Its coefficients are steps from there."""
        (grouping,), slopes, parameters = self.structure.groupings, curve.slopes, self.parameters
        if not np.abs(slopes).max() + np.abs(curve.values).max() < 1e100:
            raise DataError("The mean has no derivative where the search went. Try another start=.")
        x = slopes[:, parameters.owners] * self.x
        z = (slopes[:, parameters.random_owners] * self.z) @ grouping.transform
        y = self.y - curve.values + np.vecdot(z, effects[grouping.codes])
        rows, basis = Standardised.of(x, y, np.arange(len(y)), False)
        if (lost := basis.aliased & ~self.aliased).any():
            names = [parameters.design.names[j] for j in np.flatnonzero(lost)]
            raise DataError(
                f"The data cannot tell {listing(names)} from the other parameters "
                f"{'where the search went' if effects.any() else 'at the start'}. Try another "
                "start=, or a curve with fewer parameters."
            )
        structure = replace(self.structure, groupings=[replace(grouping, z=z)])
        return CensoredProblem(LinearProblem(structure, rows, self.weights), self.margins), basis

    def fit(self, start: Floats, is_rough: bool = False) -> tuple[Linearised, Solution]:
        """A rough fit is a start for another."""
        search = _Search(self, start)
        if is_rough:
            search.approach()
            return search.last, Solution(search.last.coef, Status.CONVERGED, search.count)
        status = Status.EXHAUSTED
        for _ in range(_ROUNDS):
            if search.finish(search.approach()):
                status = search.last.fit.peak.solution.status
                break
        return search.last, Solution(search.last.coef, status, search.count)


def by_parameter(
    parameters: Parameters, x: Floats, coef: Floats, effects: Floats | None = None
) -> Floats:
    """Each row's parameters. Its `effects` have been multiplied by their columns."""
    axes = np.eye(len(parameters.designs))
    values = x @ (coef[:, None] * axes[parameters.owners])
    return np.asarray(
        values if effects is None else values + effects @ axes[parameters.random_owners]
    )


class _State(NamedTuple):
    """The effects' covariance is relative to the residual variance."""

    coef: Floats
    cov: Floats
    gains: Floats  # of the censored rows


class _Units(NamedTuple):
    """Roughly the standard errors of a state, as steps from the `origin` of its coefficients."""

    origin: Floats
    ways: Floats
    back: Floats
    cov: Floats
    gains: Floats

    def pack(self, state: _State) -> Floats:
        parts = (
            self.back @ (state.coef - self.origin),
            state.cov / self.cov,
            state.gains / self.gains,
        )
        return np.concatenate(parts, axis=None)

    def unpack(self, point: Floats) -> _State:
        coef, cov, gains = np.split(point, np.cumsum([len(self.back), self.cov.size]))
        own = cov.reshape(self.cov.shape) * self.cov, gains * self.gains
        return _State(self.origin + self.ways @ coef, *own)


class _Search:
    """`last` is the linearisation at the `state`."""

    def __init__(self, problem: NonlinearProblem, start: Floats) -> None:
        self.problem, self.count, (self.grouping,) = problem, 0, problem.structure.groupings
        self.curve, self.groups = problem.kernels()
        self.censored = np.flatnonzero(problem.margins[0] < problem.margins[1])
        self.effects = np.zeros((self.grouping.n_levels, self.grouping.size))
        self.curve.evaluate(by_parameter(problem.parameters, problem.x, start))
        self.last = self._linearise(start, None, is_rough=True)
        self.state = self._proposal()._replace(coef=start)

    def approach(self) -> _Units:
        """Plain steps, halved until the penalised squares fall. It ends once they shrink."""
        before = -np.inf
        for _ in range(_STEPS):
            units, target, coef = self._units(), self._proposal(), self.state.coef
            step = units.pack(target) - units.pack(self.state)
            if (size := float(step @ step)) < min(_NEAR, before / 2 + _TOLERANCE):
                break
            self._take_effects()
            before, least, start = size, self._solve(target._replace(coef=coef)), self.effects
            for length in (*0.5 ** np.arange(12), 0):
                self.effects, trial = start, coef + length * (target.coef - coef)
                if self._solve(target._replace(coef=trial)) <= least * (1 + 1e-12):
                    break
            self.last = self._linearise(trial, self.last.fit, is_rough=True)
        return units

    def finish(self, units: _Units) -> bool:
        """Accelerated steps."""

        def update(point: Floats) -> tuple[float, Floats]:
            self._take_effects()
            if not np.isfinite(self._solve(units.unpack(point))):
                return -np.inf, 0 * point
            self.last = self._linearise(self.state.coef, self.last.fit)
            step = units.pack(self._proposal()) - point
            return -max(float(step @ step), _NEAR), step  # small steps need not shrink

        point = units.pack(self._proposal())
        return Accelerator(len(point)).run(update, point, _TOLERANCE, _STEPS)[1]

    def _proposal(self) -> _State:
        (root,) = self.problem.structure.roots(self.last.fit.theta)
        return _State(self.last.coef, root @ root.T, self.last.fit.gains[self.censored])

    def _units(self) -> _Units:
        fit, sds = self.last.fit, np.sqrt(self._proposal().cov.diagonal() + 0.1)
        ways = self.last.basis.transform * np.sqrt(fit.cov.diagonal())
        sizes = np.linalg.norm(ways, axis=1).clip(1e-300)
        cov = np.outer(sds, sds) * (2 / self.grouping.n_levels) ** 0.5
        gains = 3 * np.sqrt(fit.scale / self.problem.weights[self.censored])
        return _Units(
            self.last.coef, ways, np.linalg.pinv(ways / sizes[:, None]) / sizes, cov, gains
        )

    def _take_effects(self) -> None:
        (root,) = self.problem.structure.roots(self.last.fit.theta)
        self.effects = self.last.fit.modes.reshape(self.effects.shape) @ root.T

    def _solve(self, state: _State) -> float:
        """Go to a state, move the effects to their modes, and return the penalised squares."""
        coef, cov, gains = self.state = state
        problem, (values, axes) = self.problem, np.linalg.eigh(cov)
        sds, y = np.sqrt(values.clip(1e-16)), problem.y.copy()
        y[self.censored] += gains
        root, modes = axes * sds, self.effects @ (axes / sds * (values > 1e-16))
        fixed = by_parameter(problem.parameters, problem.x, coef)
        squares = self.groups.solve(fixed, self.grouping.transform @ root, y, y, 1.0, modes)
        self.effects = modes @ root.T
        return squares

    def _linearise(
        self, coef: Floats, start: CensoredFit | None, is_rough: bool = False
    ) -> Linearised:
        self.count += 1
        linear, basis = self.problem.linearised(self.effects, self.curve)
        fit = linear.fit(start, is_rough)
        return Linearised(linear, basis, fit, coef + basis.transform @ fit.coef)
