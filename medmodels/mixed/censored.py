"""A linear mixed model with one grouping factor, whose responses are known to lie in ranges.

Given a group's effects its rows are independent, so the likelihood is an integral over those alone.
Each group gets the coarsest rule of quadrature that agrees with the next finer one.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from medmodels.errors import ConvergenceWarning, DataError, ModelWarning
from medmodels.mixed.linear import LinearFit, LinearProblem
from medmodels.mixed.response import EXACT
from medmodels.mixed.rules import Rules
from medmodels.mixed.satterthwaite import Satterthwaite
from medmodels.numerics._quadrature import Quadrature
from medmodels.numerics._rows import group_sums
from medmodels.numerics._truncated import truncated_moments
from medmodels.numerics.arrays import Floats, Mask, tally
from medmodels.numerics.effects import Grouping
from medmodels.numerics.families import FAMILIES
from medmodels.numerics.irls import Outcome
from medmodels.numerics.points import MAX_NODES
from medmodels.numerics.search import Peak, approach_peak, climb_again, find_peak

MAX_EFFECTS = 6
_TOLERANCE, _ROUGH = 2e-5, 5e-3  # in a group's log-likelihood
_DOUBTFUL = 0.02  # in their sum


class CensoredFit(NamedTuple):
    """In the response's units, as a `LinearFit`. `modes` are the posterior means of the effects.

    Attributes
    ----------
    gains
        What each row's expected value has over its stand-in.
    rules, tolerance, error
        The groups' rules of quadrature, what they were chosen to meet, and the error in `llf` of
        those that do not.
    linear
        The fit itself, if no row is censored.
    covs
        The posterior covariances of the standard effects, if they came with the fit.
    """

    peak: Peak
    coef: Floats
    cov: Floats
    theta: Floats
    scale: float
    modes: Floats
    llf: float
    gains: Floats
    rules: Rules | None
    tolerance: float = np.inf
    error: float = 0.0
    linear: LinearFit | None = None
    covs: Floats | None = None

    def warnings(self) -> list[ModelWarning]:
        message = (
            f"The log-likelihood may be out by {self.error:.2g}, as the finest quadrature was too "
            "coarse. Use fewer random effects."
        )
        return [ConvergenceWarning(message)] if self.error > _DOUBTFUL else []


@dataclass(frozen=True)
class CensoredProblem:
    """`linear` has a stand-in for each response, and `margins` reach from that to its two limits.

    A point is the coefficients of the standardised residuals, the root of their effects'
    covariance, and the log of their residual SD.
    """

    linear: LinearProblem
    margins: Floats

    @cached_property
    def is_censored(self) -> Mask:
        return np.asarray(self.margins[0] < self.margins[1])

    @cached_property
    def x(self) -> Floats:
        return self.linear.rows.x

    @cached_property
    def _limits(self) -> Floats:
        """Those of the standardised residuals."""
        return np.asarray(self.linear.rows.columns[:, -1] + self.margins / self.linear.rows.unit)

    @property
    def grouping(self) -> Grouping:
        return self.linear.structure.groupings[0]

    @property
    def roots(self) -> slice:
        return slice(self.x.shape[1], -1)

    def fit(self, start: CensoredFit | None = None, is_rough: bool = False) -> CensoredFit:
        """From a `start`, the coefficients begin at zero. Only a rough fit seeks other maxima."""
        if not self.is_censored.any():
            return self._substituted(start)
        if self.grouping.size > MAX_EFFECTS:
            raise DataError(f"With censoring there may be {MAX_EFFECTS} random effects at most.")
        if start:
            return self._climb(start._replace(coef=np.zeros(self.x.shape[1])), is_rough)
        rough = self._climb(self._substituted(None), is_rough=True)
        return rough if is_rough else self._climb(rough, is_rough=False)

    def point(self, fit: CensoredFit) -> Floats:
        rows = self.linear.rows
        sd = fit.scale**0.5 / rows.unit
        return np.concatenate([(fit.coef - rows.rough) / rows.unit, fit.theta * sd, [np.log(sd)]])

    def likelihood(self, rules: Rules | None, offset: Floats | None = None) -> Quadrature:
        linear, size, (low, high) = self.linear, self.grouping.size, self._limits
        outcome = Outcome(low, linear.weights, np.zeros(len(low)) if offset is None else offset)
        n = np.count_nonzero(~self.is_censored)

        def constants(log_sd: float) -> tuple[float, float, float, float]:
            precision = float(np.exp(-2 * np.clip(log_sd, -30, 30)))
            return precision, -2, n / 2 * np.log(precision / (2 * np.pi)), n / 2

        one = np.zeros((1, size)), np.zeros(1)
        likelihood = Quadrature(
            FAMILIES["gaussian"], self.x, outcome, linear.structure, constants, *one, high
        )
        if rules:
            likelihood.use(*rules.laid_out())
        return likelihood

    def moments(self, fit: CensoredFit) -> Floats:
        """Those of `truncated_moments` for the standard errors of rows, given the effects."""
        linear = self.linear
        random = linear.structure.random_part(fit.theta, linear.structure.split(fit.modes))
        residuals = linear.rows.y - self.x @ fit.coef - random
        return truncated_moments(*(residuals + self.margins) * np.sqrt(linear.weights / fit.scale))

    def working(self, fit: CensoredFit) -> LinearProblem:
        """The uncensored problem whose rows are as informative as these."""
        return replace(self.linear, weights=self.linear.weights * (1 - self.moments(fit)[2]))

    def satterthwaite(self, fit: CensoredFit) -> Satterthwaite:
        if fit.linear:
            return self.linear.satterthwaite(fit.linear, len(self.x))
        likelihood, p = self.working(fit).likelihood(False, with_scale=True), self.x.shape[1]

        def cov(point: Floats) -> Floats:
            likelihood.evaluate(np.append(point[:-1] / np.exp(point[-1]), point[-1]))
            return likelihood.cov.reshape(p, p).copy()

        best, spread = fit.peak.solution.coef[p:], fit.peak.spread()[p:]
        changes = [(cov(best + 1e-4 * s) - cov(best - 1e-4 * s)) / 2e-4 for s in _thin(spread).T]
        return Satterthwaite(cov(best), np.array(changes))

    def posterior_covs(self, fit: CensoredFit) -> Floats:
        """Those of the standard effects: the change in their posterior means with the prior's."""
        if fit.covs is not None:
            return fit.covs
        structure, point = self.linear.structure, self.point(fit)
        (grouping,), offset = structure.groupings, np.zeros(len(self.x))
        loaded, sums = grouping.z @ structure.roots(point[self.roots])[0], grouping.n_levels
        likelihood = self.likelihood(fit.rules, offset)

        def means(shift: Floats) -> Floats:
            offset[:] = shift
            likelihood.evaluate(point)
            return group_sums(loaded * likelihood.row_scores[:, None], grouping.codes, sums)

        slopes = np.stack([means(1e-3 * own) - means(-1e-3 * own) for own in loaded.T], 1) / 2e-3
        return np.asarray(np.eye(grouping.size) + (slopes + slopes.mT) / 2)

    def _substituted(self, start: CensoredFit | None) -> CensoredFit:
        own = self.linear.fit(False, start and start.theta)
        parts = own.coef, own.cov, own.peak.solution.coef, own.scale, own.modes, own.llf
        return CensoredFit(own.peak, *parts, np.zeros(len(self.x)), None, linear=own)

    def _climb(self, start: CensoredFit, is_rough: bool) -> CensoredFit:
        linear, structure, p = self.linear, self.linear.structure, self.x.shape[1]
        point, peak, unit = self.point(start), start.peak, linear.rows.unit
        likelihood, tolerance = self.likelihood(start.rules), _ROUGH if is_rough else _TOLERANCE
        rules, gaps = start.rules, np.zeros(0)
        if start.tolerance > tolerance:  # rules for a rougher fit would seldom serve
            rules, _ = self._checked(likelihood, point, None, tolerance)
        for _ in range(5):
            if is_rough:
                peak = approach_peak(likelihood, structure, point, self.roots)
            elif peak.solution.converged:
                peak = climb_again(likelihood, point, peak.information)
            else:
                peak = find_peak(likelihood, structure, point, self.roots, np.empty(0))
            point, before = peak.solution.coef, rules
            if not (np.isfinite(peak.value) and -12 < point[-1] < 12):
                raise DataError(f"The effects {EXACT}. Are too few responses uncensored?")
            scores = likelihood.row_scores.copy()
            if not is_rough:
                rules, gaps = self._checked(likelihood, point, rules, tolerance)
            if rules is before:
                break
        sd, (grouping,) = float(np.exp(point[-1])), structure.groupings
        loaded = grouping.z @ structure.roots(point[self.roots])[0] * scores[:, None]
        modes = unit * sd * group_sums(loaded, grouping.codes, grouping.n_levels).ravel()
        coef, theta = linear.rows.rough + unit * point[:p], point[self.roots] / sd
        fitted = self.x @ coef + structure.random_part(theta, structure.split(modes))
        gains = fitted + unit * sd**2 * scores / linear.weights - linear.rows.y
        llf = peak.value + gaps.sum() - np.count_nonzero(~self.is_censored) * np.log(unit)
        parts = coef, unit**2 * peak.leading_cov(p), theta, (unit * sd) ** 2, modes, float(llf)
        gains = self.is_censored * gains.clip(*self.margins)
        error = float(np.abs(gaps[np.abs(gaps) > tolerance]).sum())
        return CensoredFit(peak, *parts, gains, rules, tolerance, error)

    def _checked(
        self, likelihood: Quadrature, point: Floats, rules: Rules | None, tolerance: float
    ) -> tuple[Rules, Floats]:
        """The same rules if they serve, or else better ones; and what finer ones would add."""

        def values(own: Rules, groups: Mask) -> Floats:
            likelihood.use(*own.laid_out(groups))
            likelihood.evaluate(point)
            return likelihood.by_group.copy()

        grouping = self.grouping
        poor = tally(grouping.codes, self.is_censored.astype(np.float64), grouping.n_levels) > 0
        gaps = np.zeros((grouping.n_levels, grouping.size))
        if rules is None:
            rules = Rules.single(*gaps.shape)
        else:
            _, gaps = rules.refined(values, poor, np.inf)
            poor &= (np.abs(gaps) > tolerance).any(axis=1) & (rules.sizes < MAX_NODES / 3)
            poor &= np.abs(gaps[poor]).sum() > tolerance * min(len(gaps) / 10, 250)
        if poor.any():
            axes = rules.axes
            if grouping.size > 1:
                values(Rules.single(*gaps.shape), poor)  # for the modes
                axes = self.axes(point, likelihood.modes)
            fresh = rules.afresh(poor, axes)
            rules, left = fresh.refined(values, poor, tolerance / 3)
            gaps[poor] = left[poor]
        likelihood.use(*rules.laid_out())
        return rules, gaps

    def axes(self, point: Floats, modes: Floats) -> Floats:
        """By group, the directions in which its limits bend the posterior, from the most."""
        grouping, linear, (q, codes) = (
            self.grouping,
            self.linear,
            (self.grouping.size, self.grouping.codes),
        )
        roots = np.sqrt(linear.weights) * np.exp(-point[-1])
        loaded = grouping.z @ linear.structure.roots(point[self.roots])[0]
        fitted = self.x @ point[: self.x.shape[1]] + np.vecdot(loaded, modes.reshape(-1, q)[codes])
        gaps, loaded = (self._limits - fitted) * roots, loaded * roots[:, None]

        def sums(rows: Floats, weights: Floats) -> Floats:
            parts = (
                group_sums(rows * (weights * own)[:, None], codes, grouping.n_levels)
                for own in rows.T
            )
            return np.stack(list(parts), axis=1)

        curvatures = np.eye(q) + sums(loaded, 1 - truncated_moments(*gaps)[2])
        turned = np.einsum(
            "ijk,ik->ij", np.linalg.inv(np.linalg.cholesky(curvatures))[codes], loaded
        )
        nearness = np.exp(-(gaps**2).min(axis=0) / (4 + 4 * np.vecdot(turned, turned))) + 1e-6
        return np.asarray(np.linalg.eigh(sums(turned, self.is_censored * nearness))[1][..., ::-1])


def _thin(root: Floats) -> Floats:
    """A square root of the same matrix, with no more columns than rows."""
    return np.asarray(np.linalg.qr(root.T, mode="r")).T
