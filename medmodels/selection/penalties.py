"""The penalties, and their paths from the kept model."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from medmodels.errors import DataError, positive, spelled
from medmodels.numerics.arrays import Floats
from medmodels.numerics.losses import Loss
from medmodels.selection._descent import Descent
from medmodels.selection._path import Path
from medmodels.selection._penalties import Shape, derivatives
from medmodels.selection.layout import Layout

_RATIO = 1e-4 ** (1 / 99)  # between neighbours in glmnet's grid
_FEW = 20  # lambdas, for which the last digits cost little
RIDGE = 1e-10  # shares out what overlapping groups have in common, where no penalty does


class Penalty(NamedTuple):
    name: str
    shape: Shape
    a: float

    @classmethod
    def read(cls, name: Any, shape: Any) -> Penalty:
        name = spelled("penalty", name, {key: key for key in _PENALTIES})
        penalty, (low, high) = _PENALTIES[name], _RANGES.get(name, (0, 0))
        if shape is None:
            return penalty
        if low == high:
            raise DataError(f"shape= is for 'scad', 'mcp' and 'bridge', not {name!r}.")
        if not low < positive("shape", shape) <= high:
            limit = f" and at most {high}" * (high < np.inf)
            raise DataError(f"The shape of {name!r} must be above {low}{limit}, not {shape}.")
        return penalty._replace(a=float(shape))

    @property
    def power(self) -> float:
        """That of the size of a small coefficient."""
        return self.a if self.shape == Shape.POWER else 1

    @property
    def is_convex(self) -> bool:
        return self.shape == Shape.POWER and self.a >= 1

    def __str__(self) -> str:
        if self.name in ("scad", "mcp"):
            return f"{self.name.upper()} (a = {self.a:g})"
        return f"bridge (power {self.a:g})" if self.name == "bridge" else self.name


_PENALTIES = {
    own.name: own
    for own in (
        Penalty("lasso", Shape.POWER, 1),
        Penalty("scad", Shape.SCAD, 3.7),
        Penalty("mcp", Shape.MCP, 3),
        Penalty("ridge", Shape.POWER, 2),
        Penalty("bridge", Shape.POWER, 0.5),
    )
}
_RANGES = {"scad": (2, np.inf), "mcp": (1, np.inf), "bridge": (0, 2)}


class Points(NamedTuple):
    """For each lambda. The `values` are the objective's, and 0 for an estimating equation."""

    coefs: Floats
    values: Floats
    dfs: Floats


@dataclass(frozen=True)
class Tracer:
    """A penalty on some rows, whose objective is divided by their `total` weight."""

    layout: Layout
    penalty: Penalty
    total: float
    weights: Floats
    curvatures: Floats
    reaches: Floats  # the size that one Newton step from the kept model gives each group
    path: Path

    @classmethod
    def of(cls, layout: Layout, penalty: Penalty, loss: Loss, share: float = 1.0) -> Tracer:
        candidates, fixed = layout.space.candidates, layout.to_working[:, : layout.n_fixed]
        objective, start = layout.objective(loss), np.zeros(layout.bounds[-1])
        least = candidates.solve(np.ascontiguousarray(fixed), loss).coef
        start[: layout.n_fixed] = np.linalg.lstsq(fixed, least)[0]
        objective.evaluate(start)
        total, widths = share * float(candidates.weights.sum()), np.diff(layout.bounds)
        curvatures = np.add.reduceat(objective.information.diagonal(), layout.bounds[:-1])
        curvatures = np.maximum(curvatures, 1e-12 * curvatures.max()) / (widths * total)
        weights = widths ** (1 - penalty.power / 2)
        weights[: layout.n_fixed] = 0
        reaches = layout.sizes(objective.gradient) / (total * curvatures)
        descent = Descent(start, layout.bounds, weights, curvatures, RIDGE * layout.overlaps)
        path = Path(
            objective, descent, total, candidates.unit, candidates.n_rows, loss.is_quadratic
        )
        return cls(layout, penalty, total, weights, curvatures, reaches, path)

    def grid(self) -> Floats:
        """From where every term is out, or nearly so, to where none is shrunk by 1% of its SE."""
        free, power = slice(self.layout.n_fixed, None), self.penalty.power
        curvatures, reaches, weights = self.curvatures[free], self.reaches[free], self.weights[free]
        noise = np.sqrt(self.layout.space.candidates.unit / (self.total * curvatures))
        reaches = np.maximum(reaches, 1e-6 * noise)
        top = (curvatures * reaches ** (2 - power) / weights).max() * 1e3 ** max(power - 1, 0)
        low = (0.01 * curvatures * noise * np.maximum(reaches, noise) ** (1 - power)).min()
        ratio = _RATIO ** (1 + abs(power - 1) / 2)
        return np.asarray(
            top * ratio ** np.arange(np.clip(np.log(low / top) / np.log(ratio), 100, 400))
        )

    def follow(self, lambdas: Floats, df: str | None) -> Points:
        """For falling lambdas, as far down as finite solutions are found."""
        penalty, asked = self.penalty, lambdas
        slack = 5e-7 if len(lambdas) > _FEW else 1e-9
        if not penalty.is_convex:  # the solution depends on the way there
            grid = self.grid()
            ahead = grid < lambdas[0] if penalty.power < 1 else grid > lambdas[-1]
            lambdas = np.union1d(lambdas, grid[ahead])[::-1].copy()
        if penalty.power >= 1:
            found = self.path.follow(lambdas, penalty.shape, penalty.a, slack, df)
            rows = np.arange(len(found[0]))
        else:  # zero is always a local minimum, so this path rises from the full fit
            slight = 1e-6 * self.curvatures.min(keepdims=True)
            self.path.follow(slight, Shape.POWER, 2, slack, None)
            found = self.path.follow(lambdas[::-1].copy(), penalty.shape, penalty.a, slack, df)
            rows = np.arange(len(lambdas) if len(found[0]) == len(lambdas) else 0)[::-1]
        if lambdas is not asked:
            rows = rows[np.isin(lambdas[: len(rows)], asked)]
        return Points(*(part[rows] for part in found))

    def bends(self, coef: Floats, level: float) -> Floats:
        """What the penalty adds to the information. A concave one counts as its tangent."""
        layout, shape, power = self.layout, self.penalty.shape, self.penalty.a
        widths, sizes = np.diff(layout.bounds), layout.sizes(coef)
        found = np.diag(RIDGE * layout.overlaps * self.curvatures.repeat(widths))
        for g in np.flatnonzero(sizes * self.weights * ((widths > 1) | (self.penalty.power > 1))):
            own, size = slice(layout.bounds[g], layout.bounds[g + 1]), sizes[g]
            slope, bend = derivatives(
                shape, power, level * self.weights[g], self.curvatures[g], size
            )
            along = np.outer(coef[own] / size, coef[own] / size)
            found[own, own] += slope / size * (np.eye(widths[g]) - along) + max(bend, 0) * along
        return np.asarray(self.total * found)
