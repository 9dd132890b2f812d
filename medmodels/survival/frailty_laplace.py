"""A mixed Cox model by penalised partial likelihood (Ripatti and Palmgren, 2000).

With effects L u and the information H of all the columns, theta maximises

    max over (beta, u) of [partial likelihood - u'u / 2] - log |L'HL + I| / 2, on the effects.

H is dense. Where one factor has many groups, the determinant leaves out the entries between those
that are small, as R's coxme does. The estimates for a given theta, and their covariance, are exact.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import block_diag

from medmodels.errors import DataError
from medmodels.numerics._acceleration import Accelerator
from medmodels.numerics._newton import Objective
from medmodels.numerics._symmetric import invert
from medmodels.numerics.arrays import Floats, Indices, Mask
from medmodels.numerics.effects import Structure
from medmodels.numerics.search import Peak, find_peak
from medmodels.survival._shares import own_means
from medmodels.survival._steps import Columns, solve_bordered
from medmodels.survival.frailty import FrailtyFit, FrailtyProblem

_MANY, _SMALL = 50, 0.02  # R's: the groups of a sparse factor, and a sparse group's share of rows
_AFFORDABLE = 2_000_000  # rows times effects, up to which several factors are all dense
MAX_DENSE = 100_000_000
_STEP, _WIDE = 5e-5, 0.01  # in theta, for the gradient and for the curvature
_NEAR = 0.05  # an entry of theta below which zero is tried


class _Information(NamedTuple):
    """H among the dense columns, between them and the sparse groups, and within each of those.

    `bounds` leave out the risk sets' means, and so keep the whole positive definite.
    """

    dense: Floats
    between: Floats
    blocks: Floats
    bounds: Floats


class _Factor(NamedTuple):
    """L'HL + I by blocks: the sparse groups' `inverses`, and that of what is left of the rest."""

    inverses: Floats
    solved: Floats
    rest: Floats
    log_determinant: float


class Laplace(Objective):
    """A function of theta. A `point` is beta, and then u by factor and group."""

    def __init__(self, problem: FrailtyProblem) -> None:
        structure, cohort = problem.structure, problem.cohort
        super().__init__(len(structure.places), is_hessian=True)
        self.problem, self.structure, self.cohort, self.p = problem, structure, cohort, cohort.width
        self.noise = 1e-9 * cohort.deaths.sum() + 1e-7
        self.places, design = _effects_design(structure)
        self.transposed, first = design.T, structure.groupings[0]
        is_sparse, q = _sparse_groups(structure), first.size
        self.sparse = self.p + np.flatnonzero(is_sparse)[:, None] * q + np.arange(q)
        self.codes: Indices = np.where(is_sparse, is_sparse.cumsum() - 1, -1)[first.codes]
        self.point = np.zeros(self.p + design.shape[1])
        self.dense = np.setdiff1d(np.arange(len(self.point)), self.sparse, assume_unique=True)
        if len(self.dense) * (len(cohort.z) + len(self.dense)) > MAX_DENSE:
            raise DataError(
                f"Besides the largest factor's, there are {len(self.dense):,} effects for "
                f"{len(cohort.z):,} rows, whose product is past the limit of {MAX_DENSE:,}."
            )
        border = design[:, self.dense[self.p :] - self.p].toarray()
        columns = np.hstack([cohort.z, border]) if border.size else cohort.z
        self.plain, self.scoring = problem.sweep(), problem.sweep(columns)
        self.layout = _layout(structure, self.p, len(self.sparse))
        self.accelerator = Accelerator(len(self.point))
        # The last theta, its point, and how that moves with each of its entries.
        self.theta, self.anchor = problem.start(), self.point
        self.tangents = np.zeros((len(self.theta), len(self.point)))
        self.seen: dict[bytes, tuple[float, Floats]] = {}
        self._load(self.theta)
        self._update_predictor(self.point)
        self.known = self._measure()

    def evaluate(self, coef: Floats) -> int:
        theta = np.array(coef)
        if seen := self.seen.get(theta.tobytes()):  # the search ends by going back to its best
            self.value, self.gradient[:] = seen
            return 0
        self.value, anchor = self.at(theta), self.point
        if not np.isfinite(self.value):
            return 0
        for j, step in enumerate(_STEP * np.eye(len(theta))):
            near = anchor + _STEP * self.tangents[j]
            self.gradient[j] = (self.at(theta + step, near) - self.value) / _STEP
            self.tangents[j] = (self.point - anchor) / _STEP
        self.theta, self.anchor = theta, anchor
        self.seen[theta.tobytes()] = self.value, self.gradient.copy()
        return 0

    def at(self, theta: Floats, near: Floats | None = None) -> float:
        """From a point that is `near`, the last factor serves for the steps."""
        self._load(theta)
        self.point = self.anchor + (theta - self.theta) @ self.tangents if near is None else near
        if near is None:
            self.factor = self._factorise()
        for _ in range(12):
            self.point, is_done = self.accelerator.run(self._step, self.point, 2e-8, limit=12)
            if not np.isfinite(self.penalised):
                break
            self.known = self._measure()
            self.factor = self._factorise()
            if is_done:
                return self.penalised - self.factor.log_determinant / 2
        return np.nan

    def fit(self) -> FrailtyFit:
        self._warm_up()
        peak = find_peak(self, self.structure, self.theta, slice(None), np.empty(0), is_rough=True)
        llf = self.at(theta := self._on_boundary(peak))
        means, covs, coef = self._effects(self.point), self._effect_covs(), self.point[: self.p]
        cov, offsets = self._cov(), self._log_mean_frailties(covs)
        return FrailtyFit(peak.solution, llf, coef, cov, theta, None, means, covs, offsets)

    def spread(self, fit: FrailtyFit) -> Floats:
        """That of theta. The search's own differences of differences are too noisy to report."""
        theta, k = fit.theta, len(fit.theta)
        centre, steps = self.at(theta), _WIDE * np.abs(theta).clip(1)
        self.theta, self.anchor, axes = theta, self.point, np.diag(steps)
        falls = np.empty((k, k))
        for i, j in zip(*np.tril_indices(k), strict=True):
            way = axes[i] + axes[j] * (i != j)
            falls[i, j] = falls[j, i] = 2 * centre - self.at(theta + way) - self.at(theta - way)
        own = falls.diagonal()
        information = np.where(np.eye(k), own, (falls - own - own[:, None]) / 2)
        return Peak(fit.solution, centre, information / steps / steps[:, None], theta).spread()

    def _on_boundary(self, peak: Peak) -> Floats:
        """Its theta, with zero where that is as good. The likelihood is flat near a boundary."""
        theta = np.where(np.abs(peak.solution.coef) < 4 * _STEP, 0, peak.solution.coef)
        for j in np.flatnonzero(theta * (np.abs(theta) < _NEAR)).tolist():
            trial = theta * (np.arange(len(theta)) != j)
            if self.at(trial) >= peak.value - self.noise:
                theta = trial
        return theta

    def _log_mean_frailties(self, covs: list[Floats]) -> Floats:
        """By a normal approximation to the posterior (Ormerod and Wand, 2012).

        With the modes in their place, small groups would get a baseline that is too high.
        """
        parts = zip(self.structure.groupings, covs, strict=True)
        halves = sum(np.einsum("ij,ijk,ik->i", g.z, cov[g.codes], g.z) for g, cov in parts) / 2
        self.cohort = replace(self.cohort, offset=self.cohort.offset + halves)
        point, _ = self.accelerator.run(self._step, self.point, 1e-6)
        point = np.append(np.zeros(self.p), point[self.p :])
        return np.asarray(self.columns.times(point) + halves)

    def _warm_up(self) -> None:
        """Rough rounds of EM for the variances, which nearly finish if the groups are large."""
        for _ in range(2):
            self.factor = self._factorise()
            point, _ = self.accelerator.run(self._step, self.anchor, 1e-2, limit=2)
            self.known = self._measure()
            effects = self._effects(point)
            sds = [
                np.sqrt((own**2 + covs.diagonal(0, 1, 2)).mean(axis=0))
                for own, covs in zip(effects, self._effect_covs(), strict=True)
            ]
            units = [(own / sd).ravel() for own, sd in zip(effects, sds, strict=True)]
            self.theta, self.anchor = (
                self.structure.theta(sds),
                np.hstack([point[: self.p], *units]),
            )
            self._load(self.theta)
            self.accelerator.forget()

    def _load(self, theta: Floats) -> None:
        """Set L, and the columns that a point then has."""
        self.roots, z = self.structure.roots(theta), self.cohort.z
        loaded = zip(self.structure.groupings, self.roots, strict=True)
        values = np.hstack([np.dot(g.z, root) for g, root in loaded])
        self.columns = Columns(z, values, self.places, len(self.point))

    def _effects(self, point: Floats) -> list[Floats]:
        """L u, by factor and group."""
        parts = zip(self.structure.split(point[self.p :]), self.roots, strict=True)
        return [u @ root.T for u, root in parts]

    def _update_predictor(self, point: Floats) -> float:
        np.add(self.cohort.offset, self.columns.times(point), out=self.problem.predictor)
        return self.plain.run(point[:0])

    def _step(self, point: Floats) -> tuple[float, Floats]:
        u = point[self.p :]
        self.penalised = self._update_predictor(point) - float(u @ u) / 2
        gradient = self.columns.sums(self.cohort.events - self.plain.expected)
        gradient[self.p :] -= u
        return self.penalised, self._solve(gradient)

    def _measure(self) -> _Information:
        """At the last point that was swept."""
        cohort, plain, z = self.cohort, self.plain, self.structure.groupings[0].z
        scores = self.scoring.score_residuals(np.zeros(len(self.dense)), 0 * cohort.events)
        products = -np.concatenate([cohort.z.T @ scores, self.transposed @ scores])
        n, q = self.sparse.shape
        bounds = blocks = np.empty((0, q, q))
        if n:
            bounds = (self.transposed @ (z * plain.expected[:, None]))[self.sparse - self.p]
            rows = np.exp(self.problem.predictor), self.codes, z, n
            times = cohort.deaths, cohort.steps, plain.moments, plain.log_hazard
            blocks = bounds - own_means(cohort.sets, *rows, *times).reshape(n, q, q)
        return _Information(products[self.dense], products[self.sparse], blocks, bounds)

    def _factorise(self) -> _Factor:
        known, root, p, (n, q) = self.known, self.roots[0], self.p, self.sparse.shape
        loading = np.concatenate([[0, 1], *(own.ravel() for own in self.roots)])[self.layout]
        both = np.einsum("ij,kl->ikjl", root, root).reshape(q * q, q * q)
        blocks, bounds = (
            (own.reshape(n, q * q) @ both).reshape(n, q, q) + np.eye(q)
            for own in (known.blocks, known.bounds)
        )
        between = (
            np.einsum("jk,gjm->gkm", root, known.between).reshape(n * q, len(loading)) @ loading
        )
        inverses = np.asarray(1 / bounds if q == 1 else np.linalg.inv(bounds))
        solved = np.einsum("gjk,gkm->gjm", inverses, between.reshape(n, q, len(loading)))
        solved = solved.reshape(between.shape)
        rest = loading.T @ known.dense @ loading - between.T @ solved
        rest[p:, p:] += np.eye(len(rest) - p)
        logs = np.log(blocks) if q == 1 else np.linalg.slogdet(blocks)[1]
        log_determinant = float(logs.sum() + np.linalg.slogdet(rest[p:, p:])[1])
        return _Factor(inverses, solved, invert((rest + rest.T) / 2), log_determinant)

    def _solve(self, right: Floats) -> Floats:
        """Exactly if no group is sparse, and otherwise nearly."""
        inverses, solved, rest, _ = self.factor
        return solve_bordered(inverses, solved, rest, self.sparse, self.dense, right)

    def _cov(self) -> Floats:
        """A column at a time, by the iteration that found the fit, on the same equations."""
        p, rows = self.p, np.empty((len(self.cohort.z), 1))
        if not (self.sparse.size and p):
            return self.factor.rest[:p, :p]
        del self.scoring  # the largest thing held, and no longer needed
        scoring, unit, cov = self.problem.sweep(rows), np.zeros(len(self.point)), np.empty((p, p))
        solved, scales = np.empty((p, len(unit))), self.factor.rest.diagonal()[:p] ** 0.5

        left = np.empty_like(unit)

        def step(found: Floats) -> tuple[float, Floats]:
            rows[:, 0] = self.columns.times(found)
            scores = scoring.score_residuals(np.zeros(1), 0 * self.cohort.events)
            left[:] = unit + self.columns.sums(scores.ravel())
            left[p:] -= found[p:]
            return float(found @ (unit + left)), self._solve(left)

        for j in range(p):
            unit[:p] = np.eye(p)[j] / scales[j]
            solved[j], _ = self.accelerator.run(step, self._solve(unit), 1e-4)
            # With what is left of the equations, the error is of the second order.
            own = solved[j, : j + 1] + scales[: j + 1] * (solved[: j + 1] @ left)
            cov[j, : j + 1] = cov[: j + 1, j] = scales[j] * own
        return cov

    def _effect_covs(self) -> list[Floats]:
        factor, (n, q), places = self.factor, self.sparse.shape, np.arange(len(self.point))
        places[self.dense], places[self.sparse] = np.arange(len(self.dense)), -1
        covs = []
        for root, own in zip(self.roots, self.structure.split(places[self.p :]), strict=True):
            cov, is_dense = np.empty((*own.shape, len(root))), own[:, 0] >= 0
            cov[is_dense] = factor.rest[own[is_dense, :, None], own[is_dense, None]]
            if not is_dense.all():
                solved = factor.solved.reshape(n, q, len(factor.rest))
                cov[~is_dense] = factor.inverses + solved @ factor.rest @ solved.mT
            covs.append(np.einsum("ij,gjk,lk->gil", root, cov, root))
        return covs


def _effects_design(structure: Structure) -> tuple[NDArray[np.int32], sparse.csr_array]:
    """Each row's effects, and their columns."""
    starts = np.cumsum([0, *(g.n_levels * g.size for g in structure.groupings)])
    columns = np.hstack(
        [
            start + g.codes[:, None] * g.size + np.arange(g.size)
            for g, start in zip(structure.groupings, starts, strict=False)
        ]
    )
    values, (n, width) = np.hstack([g.z for g in structure.groupings]), columns.shape
    places, bounds = columns.astype(np.int32), np.arange(n + 1, dtype=np.int32) * width
    return places, sparse.csr_array((values.ravel(), places.ravel(), bounds), (n, starts[-1]))


def _layout(structure: Structure, p: int, n_sparse: int) -> Indices:
    """For each entry of L among the dense columns, its place in 0, 1 and the roots end to end."""
    blocks: list[Any] = [np.eye(p)]
    first = 2
    for f, g in enumerate(structure.groupings):
        places = first + np.arange(g.size**2).reshape(g.size, g.size)
        blocks.append(np.kron(np.eye(g.n_levels - n_sparse * (f == 0)), places))
        first += g.size**2
    return np.asarray(block_diag(*blocks), dtype=np.intp)


def _sparse_groups(structure: Structure) -> Mask:
    first, *others = structure.groupings
    n_effects, n = sum(g.n_levels * g.size for g in structure.groupings), len(first.codes)
    if first.n_levels < _MANY or (others and n_effects * (n + n_effects) <= _AFFORDABLE):
        return np.zeros(first.n_levels, dtype=bool)
    return np.bincount(first.codes, minlength=first.n_levels) <= _SMALL * n
