"""Gaussian and quasi-least-squares estimates of a working correlation (Chaganty and Mav, 2008).

Both rest on Q(a), the sum of z' R(a)^-1 z over the clusters' Pearson residuals z. It is linear in a
few products f, whose mean is the scale times E(alpha). With c the slopes of their weights,

    Gaussian:  c(alpha) . (f - scale E(alpha)) = 0
    QLS:       c(a) . f = 0 for the first stage a, and then c(a) . E(alpha) = 0.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
lazy from scipy.optimize import brentq

from medmodels.errors import DataError
from medmodels.marginal.correlation import Correlation, OneParameter, Structure
from medmodels.marginal.panel import Panel
from medmodels.marginal.products import products_for
from medmodels.numerics._rows import group_sums
from medmodels.numerics.arrays import Floats, tally

METHODS = {"moment": "moments", "qls": "quasi-least squares", "gaussian": "Gaussian estimation"}
_MARGIN = 1e-9  # the share of its range that a correlation keeps from each end


class QuadraticEstimator(Structure):
    """Sets the parameter of another structure. `scale` is the fixed one, or else Q per row."""

    def __init__(self, base: OneParameter, panel: Panel, is_qls: bool, fixed: float | None) -> None:
        self.base, self.panel, self.is_qls, self.fixed = base, panel, is_qls, fixed
        self.inverse, self.items = base.inverse, products_for(base, panel)
        self.counts = panel.root_counts[panel.bounds[:-1]] ** 2
        self.n_rows = panel.n_rows
        self.sizes = tally(self.items.classes, self.counts[self.items.clusters])
        self.to_pearson = np.sqrt(panel.root_counts / panel.weights)
        low, high = self.items.range
        self.grid = low + (high - low) * np.linspace(_MARGIN, 1 - _MARGIN, 41)

    def estimate(self, u: Floats, scale: float) -> None:
        items, z = self.items, u * self.to_pearson
        self.products = items.products(z)
        self.squares = np.add.reduceat(z * z, self.panel.bounds[:-1])
        totals, plain = (
            group_sums(self.products, items.classes, len(self.sizes)),
            self.squares.sum(),
        )

        def scale_at(a: float) -> float:
            return self.fixed or float(plain + np.vdot(items.weights(a), totals)) / self.n_rows

        def expected(a: float, alpha: float) -> float:
            return float(self.sizes @ np.vecdot(items.slopes(a), items.means(alpha)))

        def value(a: float) -> float:
            q = plain + np.vdot(items.weights(a), totals)
            if self.is_qls:
                return float(q)
            fit = q / self.fixed if self.fixed else self.n_rows * np.log(max(q, 1e-300))
            return float(fit + self.sizes @ items.log_determinants(a))

        def slope(a: float) -> float:
            own = float(np.vdot(items.slopes(a), totals))
            return own if self.is_qls else own / scale_at(a) - expected(a, a)

        best = int(np.argmin([value(a) for a in self.grid]))
        self.stage = self.alpha = _root(slope, *self.grid[[max(best - 1, 0), min(best + 1, 40)]])
        if self.stage == self.grid[0] and not items.range[0]:  # it cannot be negative
            self.alpha = 0.0
        elif self.is_qls:  # at even lags the other sign can give a root too
            side = (1e-300, self.grid[-1]) if self.stage > 0 else (self.grid[0], -1e-300)
            self.alpha = _root(lambda alpha: -expected(self.stage, alpha), *side)
        if self.alpha in self.grid[[0, -1]]:
            raise DataError(
                f"The {self.base.name} correlation is estimated at the end of its range. Use "
                "another corstr; with 'independence' the robust standard errors stay valid."
            )
        self.scale = scale_at(self.alpha)
        self.base.set(self.alpha)

    def result(self) -> Correlation:
        return self.base.result()

    def with_error(self, drifts: Floats, influences: Floats) -> Correlation:
        """The result, with the standard error of a sandwich over all the parameters.

        `drifts` are the derivatives of each row's log SD in the coefficients, and `influences` the
        clusters' on those.
        """
        items, scale, alpha, n = self.items, self.scale, self.alpha, len(self.counts)
        if not (alpha or items.range[0]):
            unknown = np.full(1, np.nan)
            return replace(self.result(), errors=unknown, conditional_errors=unknown)
        classes, repeats = items.classes, self.counts[items.clusters]
        slopes, means = items.slopes(self.stage)[classes], items.means(alpha)[classes]
        expected = repeats * np.vecdot(slopes, means)
        own = np.vecdot(slopes, self.products) - scale * expected
        forms = np.vecdot(items.weights(alpha)[classes], self.products)
        rows = self.counts * np.diff(self.panel.bounds)
        scores = np.column_stack(
            [
                tally(items.clusters, own, n),
                self.squares + tally(items.clusters, forms, n) - scale * rows,
            ]
        )
        # A coefficient moves both equations through the variance function.
        pulls = [expected @ items.average(drifts), self.panel.root_counts**2 @ drifts]
        alone = scores[:, 0].copy()
        scores -= 2 * scale * influences @ np.transpose(pulls)
        at_alpha = self.sizes @ np.vecdot(items.slopes(alpha), items.means(alpha))
        change = self.sizes @ np.vecdot(items.slopes(self.stage), items.mean_slopes(alpha))
        information = np.array([[scale * change, expected.sum()], [-scale * at_alpha, self.n_rows]])
        free = slice(1 if self.fixed else 2)
        moves = scores[:, free] @ np.linalg.inv(information[free, free])[0]
        errors = np.sqrt(np.array([[moves], [alone / information[0, 0]]]) ** 2 @ (1 / self.counts))
        return replace(self.result(), errors=errors[0], conditional_errors=errors[1])


def _root(rising: Callable[[float], float], low: float, high: float) -> float:
    """Or the end of the range that it lies beyond."""
    if rising(low) >= 0 or rising(high) <= 0:
        return low if rising(low) >= 0 else high
    return float(brentq(rising, low, high, xtol=1e-14))
