"""The true likelihood of a nonlinear mixed model, by adaptive quadrature on the curve itself."""

import numpy as np

from medmodels.errors import DataError
from medmodels.mixed.censored import MAX_EFFECTS, CensoredFit
from medmodels.mixed.nonlinear import Linearised, NonlinearProblem, by_parameter
from medmodels.mixed.rules import Rules
from medmodels.numerics._newton import Objective
from medmodels.numerics.arrays import Floats, Mask
from medmodels.numerics.points import MAX_NODES
from medmodels.numerics.search import Peak, approach_peak, climb_again

_TOLERANCE, _ROUGH = 2e-4, 3e-3  # in a group's log-likelihood
_LEAST = 2  # the level with three nodes


class Integrated(Objective):
    """A point is that of the `CensoredProblem` of a linearisation, from which the search starts."""

    def __init__(self, problem: NonlinearProblem, start: Linearised) -> None:
        self.problem, self.start, self.grouping = problem, start, start.problem.grouping
        self.unit, self.p = start.problem.linear.rows.unit, start.basis.rank
        super().__init__(self.p + len(problem.structure.places) + 1, is_hessian=True)
        self.ways = self.unit * start.basis.transform
        self.origin = start.coef - self.ways @ start.problem.point(start.fit)[: self.p]
        _, self.groups = problem.kernels()
        self.limits, self.n_measured = (
            problem.y + problem.margins,
            (~start.problem.is_censored).sum(),
        )
        self.modes = start.fit.modes.reshape(-1, self.grouping.size) / start.fit.scale**0.5

    def follow(self, rules: Rules, groups: Mask | bool = True) -> None:
        self.nodes = rules.laid_out(groups)

    def evaluate(self, coef: Floats) -> int:
        point, problem, parameters = np.asarray(coef), self.problem, self.problem.parameters
        log_sd = float(np.clip(point[-1], -30, 30) + np.log(self.unit))
        (root,), transform = (
            problem.structure.roots(point[self.p : -1]),
            self.unit * self.grouping.transform,
        )
        fixed = by_parameter(parameters, problem.x, self.origin + self.ways @ point[: self.p])
        low, high = self.limits
        self.groups.solve(fixed, transform @ root, low, high, np.exp(-2 * log_sd), self.modes)
        self.sums = sums = self.groups.integrate(*self.nodes)
        self.value = float(sums.values.sum()) - self.n_measured * (log_sd + np.log(2 * np.pi) / 2)
        with np.errstate(all="ignore"):  # outside the domain, which the value shows
            by_coef = np.vecdot(sums.by_parameter[:, parameters.owners].T, problem.x.T)
            self.gradient[: self.p] = by_coef @ self.ways
            by_root = transform.T @ sums.by_root.sum(axis=0).reshape(root.shape)
        self.gradient[self.p : -1] = by_root.ravel()[problem.structure.places]
        self.gradient[-1] = -2 * sums.by_precision.sum() - self.n_measured
        return 0

    def fit(self) -> Linearised:
        """The model as it is linearised about the maximum, with the maximum's own estimates."""
        start, problem, (n, q) = self.start, self.problem, self.modes.shape
        if q > MAX_EFFECTS:
            raise DataError(f"method='ml' takes {MAX_EFFECTS} random effects at most.")
        point, rules = start.problem.point(start.fit), Rules.single(n, q)
        if q > 1 and start.problem.is_censored.any():
            rules = rules._replace(axes=start.problem.axes(point, self.modes))
        rules, _ = self._refined(rules._replace(levels=rules.levels + _LEAST), point, _ROUGH)
        peak = approach_peak(self, problem.structure, point, slice(self.p, -1))
        for _ in range(3):
            rules, gaps = self._refined(rules, peak.solution.coef, _TOLERANCE)
            # A gradient is a harder integral than its value, so the rules go one level further.
            is_finer = rules._replace(levels=rules.levels + 1).sizes <= 2 * MAX_NODES
            self.follow(finer := rules._replace(levels=rules.levels + is_finer[:, None]))
            gaps[is_finer] = 0
            before, peak = peak, climb_again(self, peak.solution.coef, peak.information)
            step = peak.solution.coef - before.solution.coef
            if not step @ peak.information @ step > 0.5:
                break
        if not np.isfinite(peak.value):
            raise DataError("The likelihood is undefined near the linearised fit.")
        peak = self._polished(peak) if peak.solution.converged else peak

        point, sums = peak.solution.coef, self.sums
        coef, sd = self.origin + self.ways @ point[: self.p], self.unit * float(np.exp(point[-1]))
        theta, means = point[self.p : -1] / np.exp(point[-1]), sums.means
        effects = sd * means @ problem.structure.roots(theta)[0].T
        linear, basis = problem.linearised(effects, problem.curve_at(coef, effects))
        back = np.linalg.solve(basis.transform[~basis.aliased], self.ways[~basis.aliased])
        fit = CensoredFit(
            peak=peak,
            coef=np.zeros(self.p),
            cov=back @ peak.leading_cov(self.p) @ back.T,
            theta=theta,
            scale=sd**2,
            modes=sd * means.ravel(),
            llf=peak.value + float(gaps.sum()),
            gains=(sums.responses - problem.y).clip(*problem.margins),
            rules=finer,
            tolerance=self.noise,
            error=float(np.abs(gaps[np.abs(gaps) > _TOLERANCE]).sum()),
            covs=sums.squares.reshape(n, q, q) - means[:, :, None] * means[:, None],
        )
        return Linearised(linear, basis, fit, coef)

    def _polished(self, peak: Peak) -> Peak:
        """The value's noise ends a climb early. Newton's steps need only the gradient."""
        point, spread = peak.solution.coef, peak.spread()
        for _ in range(4):
            if not 1e-11 < (step := self.gradient @ spread) @ step < 1:
                break
            self.evaluate(point := point + spread @ step)
        return peak._replace(solution=peak.solution._replace(coef=point), value=self.value)

    def _refined(self, rules: Rules, point: Floats, tolerance: float) -> tuple[Rules, Floats]:
        def values(own: Rules, groups: Mask) -> Floats:
            self.follow(own, groups)
            self.evaluate(point)
            return self.sums.values

        rules, gaps = rules.refined(values, np.ones(len(self.modes), dtype=bool), tolerance)
        self.follow(rules)
        # The gradient is the true one's quadrature, and so not quite that of the value.
        self.noise = float(np.abs(gaps).sum()) / 10
        return rules, gaps
