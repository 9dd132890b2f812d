"""A hazard as a spline, by maximum likelihood.

The events and the time at risk are shared out linearly between the points of a fine grid. The
likelihood is then that of Poisson counts, whatever the number of rows.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg import solve_triangular
lazy from scipy.optimize import nnls

from medmodels.errors import DataError
from medmodels.numerics._irls import QuasiLikelihood
from medmodels.numerics._newton import maximize
from medmodels.numerics._symmetric import invert
from medmodels.numerics.arrays import Floats, tally
from medmodels.numerics.families import FAMILIES
from medmodels.numerics.restricted import Penalised
from medmodels.numerics.scalar import descend
from medmodels.survival.hazard_kernels import Experience

_POINTS = 200  # evenly spaced, and as many again among the events
_MAX_KNOTS, _PENALISED_KNOTS = 8, 30


class _Binned(NamedTuple):
    """Times are shares of the follow-up."""

    grid: Floats
    deaths: Floats
    exposures: Floats

    @classmethod
    def of(cls, data: Experience, knots: Floats) -> _Binned:
        shares = np.linspace(0, 1, _POINTS)
        grid = np.unique(np.concatenate([shares, data.quantiles(shares), knots]).round(12))
        edges = np.union1d(grid, data.times).clip(0, 1)
        middles = (edges[1:] + edges[:-1]) / 2
        at_risk = data.at_risk[data.times.searchsorted(middles)]

        def share_out(times: Floats, weights: Floats) -> Floats:
            left = (grid.searchsorted(times, "right") - 1).clip(0, len(grid) - 2)
            far = weights * (times - grid[left]) / np.diff(grid)[left]
            return tally(left, weights - far, len(grid)) + tally(left + 1, far, len(grid))

        deaths, exposures = (
            share_out(data.times, data.deaths),
            share_out(middles, at_risk * np.diff(edges)),
        )
        return cls(*(part[exposures > 0] for part in (grid, deaths, exposures)))


@dataclass(frozen=True)
class SplineHazard:
    """Time counts from the `origin` in units of the `length` of follow-up."""

    origin: float
    length: float
    knots: Floats
    is_log: bool
    coef: Floats
    cov: Floats
    details: dict[str, float]

    def __call__(self, at: Floats) -> tuple[Floats, Floats]:
        """The hazard and its standard error."""
        shares = ((at - self.origin) / self.length).clip(0, 1)
        basis = (_lines if self.is_log else _cubics)(shares, self.knots)
        values, errors = basis @ self.coef, np.sqrt(np.abs(np.vecdot(basis @ self.cov, basis)))
        if self.is_log:
            values, errors = np.exp(values), np.exp(values) * errors
        return values / self.length, errors / self.length


def _rescaled(data: Experience) -> tuple[Experience, float, float]:
    origin, length = float(data.times[0]), float(data.times[-1] - data.times[0])
    return data._replace(times=(data.times - origin) / length), origin, length


def _cubics(shares: Floats, knots: Floats) -> Floats:
    return np.asarray(BSpline(np.r_[[0] * 4, knots, [1] * 4], np.eye(len(knots) + 4), 3)(shares))


def _lines(shares: Floats, knots: Floats) -> Floats:
    return np.column_stack([np.ones(len(shares)), shares, (shares[:, None] - knots).clip(0)])


def _inner(knots: Floats) -> Floats:
    return np.unique(knots[(knots > 0) & (knots < 1)])


def fit_bspline(data: Experience, n_knots: int | None) -> SplineHazard:
    """Cubic B-splines with no negative coefficient, and knots by AIC (Rosenberg, 1995)."""
    data, origin, length = _rescaled(data)
    binned, fits = _Binned.of(data, np.empty(0)), []
    most = min(_MAX_KNOTS, len(data.event_times) // 10)
    for count in range(most + 1) if n_knots is None else [n_knots]:
        knots = _inner(data.quantiles(np.arange(1, count + 1) / (count + 1)))
        coef, information, llf = _not_negative(_cubics(binned.grid, knots), binned)
        aic = 2 * (len(coef) - llf + data.deaths.sum() * np.log(length))
        details = {"knots": len(knots), "aic": aic}
        fits.append(SplineHazard(origin, length, knots, False, coef, invert(information), details))
    return min(fits, key=lambda fit: fit.details["aic"])


def _not_negative(basis: Floats, binned: _Binned) -> tuple[Floats, Floats, float]:
    """Newton's method, with each step a problem in non-negative least squares."""
    totals, died = binned.exposures @ basis, binned.deaths > 1e-9
    own, deaths = basis[died], binned.deaths[died]
    coef = np.full(len(totals), deaths.sum() / totals.sum())

    def value(coef: Floats) -> float:
        hazards = own @ coef
        return float(deaths @ np.log(hazards) - totals @ coef) if hazards.min() > 0 else -np.inf

    for _ in range(100):
        scaled = own / (own @ coef)[:, None]
        gradient, observed = deaths @ scaled - totals, scaled.T * deaths @ scaled
        root = np.linalg.cholesky(
            observed + 1e-9 * np.diag(observed.diagonal() + totals**2 / deaths.sum() + 1e-100)
        )
        target = root.T @ coef + solve_triangular(root, gradient, lower=True, check_finite=False)
        step = nnls(root.T, target, maxiter=1000)[0] - coef
        if gradient @ step < 1e-11:
            break
        while value(coef + step) < value(coef) and gradient @ step > 1e-11:
            step /= 2
        coef = coef + step
    # The expected information is finite where no event falls, which the observed is not.
    hazards = np.maximum(basis @ coef, 1 / totals.sum())
    expected = basis.T * (binned.exposures / hazards) @ basis
    return coef, expected + 1e-12 * np.trace(expected) * np.eye(len(coef)), value(coef)


def fit_penalised(data: Experience, n_knots: int | None) -> SplineHazard:
    """A linear spline of the log hazard, whose changes of slope are normal, with the variance that
    has the greatest marginal likelihood (Cai et al., 2002).
    """
    data, origin, length = _rescaled(data)
    count = min(_PENALISED_KNOTS, len(data.times) // 4) if n_knots is None else n_knots
    knots = _inner(np.quantile(data.times[1:], np.arange(1, count + 1) / (count + 1)))
    binned, is_knot = _Binned.of(data, knots), np.arange(len(knots) + 2) > 1
    rates = binned.deaths / binned.exposures
    plain = QuasiLikelihood(
        FAMILIES["poisson"], _lines(binned.grid, knots), rates, binned.exposures, 0 * rates
    )
    objective, coef = Penalised(plain, np.diag(1.0 * is_knot)), np.zeros(len(is_knot))
    coef[0] = np.log(binned.deaths.sum() / binned.exposures.sum())

    def evidence(log_penalty: float) -> float:
        objective.penalty = np.diag(np.exp(log_penalty) * is_knot)
        objective.evaluate(coef)
        if not (solution := maximize(objective, coef, 1e-10, 100)).converged:
            return -np.inf
        coef[:] = solution.coef
        volume = len(knots) * log_penalty - np.linalg.slogdet(objective.information)[1]
        return float(objective.value + volume / 2)

    trials = np.log(binned.deaths.sum()) + np.arange(4.0, -30, -1.5)
    if not np.isfinite(evidence(descend(lambda log: -evidence(log), trials, margin=6))):
        raise DataError("The log hazard has no finite fit. Use method='kernel'.")
    cov = invert(objective.information)
    details = {"knots": len(knots), "df": float(np.vdot(cov, plain.information))}
    return SplineHazard(origin, length, knots, True, coef, cov, details)
