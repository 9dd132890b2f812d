"""Separation: rows at the edge of the response's range that some direction fits exactly.

The likelihood has no maximum if a direction d has ``side * x'd >= 0`` in every row at an edge,
strictly in some, and ``x'd = 0`` in all other rows (Albert and Anderson, 1984). A linear program
decides this. An ordinary fit first shows which rows could be separated, so that it is rarely
needed and then small.
"""

import numpy as np
lazy from scipy.optimize import linprog

from medmodels.numerics._families import pearson_residuals
from medmodels.numerics.arrays import Floats, Indices, Mask
from medmodels.numerics.basis import Basis, without_noise, working_matrix
from medmodels.numerics.estimate import Divergence
from medmodels.numerics.families import PROBABILITY_LINKS, Family
from medmodels.numerics.irls import Outcome

_MARGIN = 1e-7
_BATCH = 500


def suspect_sides(family: Family, outcome: Outcome, eta: Floats, below: float) -> Floats:
    """For rows at an edge whose squared residual is `below` a bar, the sign of the way to it."""
    residuals, slopes = pearson_residuals(family, outcome.y, eta)
    sides = np.where(outcome.y <= 0, -np.sign(slopes), 0.0)
    if family.link in PROBABILITY_LINKS:
        sides[outcome.y >= 1] = 1
    sides[outcome.weights * residuals**2 > below] = 0
    return sides


def find_separation(
    x: Floats, rows: Indices, sides: Floats, basis: Basis, intercept: bool
) -> tuple[Mask, Divergence] | None:
    """Which of `rows` are separated, and how the coefficients diverge; None if none is."""
    if not (suspect := sides != 0).any():
        return None
    free = _null_space(x, rows[~suspect], basis, intercept)
    if not free.size:
        return None
    suspects = x[rows[suspect]]
    margins = _margins(suspects, sides[suspect], free)
    direction = np.zeros(free.shape[1])
    strict = np.zeros(len(margins), dtype=bool)
    while not strict.all():  # the sum of two such directions separates the rows of both
        step = _furthest(margins, margins[~strict].sum(axis=0))
        gained = (margins @ step > _MARGIN) & ~strict
        if not gained.any():
            break
        direction += step
        strict |= gained
    if not strict.any():
        return None

    separated = suspect.copy()
    separated[suspect] = strict
    way = without_noise((free @ direction)[:, None], basis.spread)[:, 0]
    null_space = _null_space(x, rows[~separated], basis, intercept)
    if not null_space.size:
        return None
    limits = _limits(null_space, _margins(suspects[strict], sides[separated], null_space))
    return separated, Divergence(null_space, way, limits)


def _null_space(x: Floats, rows: Indices, basis: Basis, intercept: bool) -> Floats:
    """The directions that leave `rows` unmoved, apart from those that move no row at all."""
    if not len(rows):
        return basis.transform
    reduced = working_matrix(x, rows, intercept=intercept)[1]
    null_space = reduced.null_space[:, ~basis.aliased[reduced.aliased]]
    return without_noise(null_space, basis.spread)


def _margins(x: Floats, sides: Floats, directions: Floats) -> Floats:
    """How far each direction moves each row towards its edge."""
    margins = x @ directions
    margins[np.abs(margins) <= _MARGIN * (np.abs(x) @ np.abs(directions))] = 0
    return np.asarray(margins * sides[:, None])


def _limits(null_space: Floats, margins: Floats) -> Floats:
    """A coefficient has a limit only if no separating direction moves it the other way."""
    moves = np.zeros((2, len(null_space)), dtype=bool)  # up, and down
    for j in np.flatnonzero(null_space.any(axis=1)):
        for side, sign in enumerate((1, -1)):
            if not moves[side, j]:  # each direction found speaks for the other coefficients too
                step = _furthest(margins, sign * null_space[j])
                change, size = null_space @ step, np.abs(null_space) @ np.abs(step)
                moves |= np.array([change, -change]) > _MARGIN * size
    up, down = moves
    return np.select([up & ~down, down & ~up, null_space.any(axis=1)], [np.inf, -np.inf, np.nan], 0)


def _furthest(margins: Floats, gain: Floats) -> Floats:
    """Maximise ``gain @ d`` over a box, subject to ``margins @ d >= 0``.

    Few constraints bind, so they are brought in only as they are broken.
    """
    scale = np.abs(margins).max(axis=0)
    scale[scale == 0] = 1
    scaled, cost = margins / scale, -gain / scale
    if not cost.any():
        return np.zeros(len(gain))
    cost /= np.abs(cost).max()
    step = -np.sign(cost)
    active = np.zeros(len(margins), dtype=bool)
    while (broken := np.flatnonzero((scaled @ step < -1e-10) & ~active)).size:
        active[broken[np.argsort(scaled[broken] @ step)[:_BATCH]]] = True
        limits = np.zeros(np.count_nonzero(active))
        step = np.asarray(linprog(cost, A_ub=-scaled[active], b_ub=limits, bounds=(-1, 1)).x)
    return step / scale if cost @ step < -_MARGIN else np.zeros(len(gain))
