"""The likelihood of a multivariate probit model (Ashford and Sowden, 1970)."""

from dataclasses import dataclass

import numpy as np

from medmodels.marginal._orthant import Orthants
from medmodels.marginal.panel import Panel
from medmodels.numerics._newton import Objective
from medmodels.numerics._quasi_newton import Climber
from medmodels.numerics.arrays import Floats, Indices, tally
from medmodels.numerics.irls import Outcome
from medmodels.numerics.points import sobol_points
from medmodels.numerics.solution import Solution
from medmodels.numerics.threads import SERIAL_BLAS


@dataclass(frozen=True)
class Latent:
    """The distinct clusters, each occurring `counts` times.

    By a cluster's pattern, rows j > k have the correlation ``alpha[owners[j, k]] ** lags[j, k]``.
    Where the lag is zero, they have none.
    """

    z: Floats
    signs: Floats
    offset: Floats
    bounds: Indices
    counts: Floats
    patterns: Indices
    owners: Indices
    lags: Floats
    n_points: int

    @classmethod
    def of(
        cls, z: Floats, outcome: Outcome, panel: Panel, owners: Indices, lags: Floats, n_points: int
    ) -> Latent:
        """`owners` and `lags` go with the panel's pairs of rows."""
        (first, second), m, starts = panel.pairs(), panel.largest, panel.bounds[:-1]
        clusters, places = panel.clusters, np.arange(len(z)) - starts[panel.clusters]
        # Sums with random marks tell unequal clusters apart.
        rng, cells = np.random.default_rng(0), places[second] * m + places[first]
        marks = rng.random((2, m * m))[:, cells]
        keys = tally(clusters[first], marks[0] * lags + marks[1] * (1 + owners), len(starts))
        _, examples, patterns = np.unique(keys, return_index=True, return_inverse=True)
        rows = np.column_stack([z, outcome.y, outcome.offset, np.ones(len(z))])
        weights = rng.random((m, rows.shape[1]))[places]
        sums = np.add.reduceat(np.vecdot(rows, weights), starts)
        _, kept, copies = np.unique(sums + 1j * patterns, return_index=True, return_inverse=True)
        counts = np.zeros(len(starts))
        counts[kept] = tally(copies, panel.root_counts[starts] ** 2)

        tables = np.zeros((2, len(examples), m * m))
        shown = examples[patterns[clusters[first]]] == clusters[first]
        tables[:, patterns[clusters[first[shown]]], cells[shown]] = owners[shown], lags[shown]
        used, own = counts[clusters] > 0, counts > 0
        by_pattern = tables[0].reshape(-1, m, m).astype(np.intp), tables[1].reshape(-1, m, m)
        bounds = np.append(0, np.diff(panel.bounds)[own].cumsum())
        by_row = z[used], 2 * outcome.y[used] - 1, outcome.offset[used]
        return cls(*by_row, bounds, counts[own], patterns[own], *by_pattern, n_points)

    def fit(self, start: Floats) -> tuple[Solution, ProbitLikelihood]:
        """The coefficients come first, and then the correlations."""
        likelihood = ProbitLikelihood(self, len(start))
        with SERIAL_BLAS:
            climber = Climber(likelihood, np.empty(0), 1e-6, likelihood.outer_scores)
            return climber.climb(start), likelihood

    def correlations(self, alpha: Floats) -> tuple[Floats, Floats]:
        """Each pattern's matrix, and the derivatives of its lower triangle."""
        own, is_tied = np.append(alpha, 0)[self.owners], self.lags > 0
        with np.errstate(all="ignore"):  # a trial step may leave the domain
            lower = np.where(is_tied, own**self.lags, 0)
            slopes = np.where(is_tied, self.lags * own ** (self.lags - 1), 0)
        return lower + lower.mT + np.eye(lower.shape[1]), slopes

    def margin(self, alpha: Floats) -> float:
        """The least eigenvalue of any of the matrices; 0 where they are undefined."""
        matrices, slopes = self.correlations(alpha)
        return float(np.linalg.eigvalsh(matrices).min()) if np.isfinite(slopes).all() else 0.0

    def maximum(self, start: Floats) -> float:
        if len(start):
            return self.fit(start)[1].value
        (likelihood := ProbitLikelihood(self, 0)).evaluate(start)
        return likelihood.value


class ProbitLikelihood(Objective):
    def __init__(self, latent: Latent, width: int) -> None:
        super().__init__(width, is_hessian=True)
        points = sobol_points(latent.lags.shape[1] - 1, latent.n_points)
        self.latent, self.orthants = (
            latent,
            Orthants(latent.bounds, latent.patterns, latent.signs, points),
        )

    def evaluate(self, coef: Floats) -> int:
        latent, orthants, (p, m) = (
            self.latent,
            self.orthants,
            (self.latent.z.shape[1], self.latent.lags.shape[1]),
        )
        coef = np.asarray(coef)
        matrices, slopes = latent.correlations(coef[p:])
        if not latent.margin(coef[p:]) > 1e-8:
            self.value = np.nan
            return 0
        factors = np.asarray(np.linalg.cholesky(matrices))
        orthants.evaluate(latent.z @ coef[:p] + latent.offset, factors)
        self.value = float(latent.counts @ orthants.values)
        if not np.isfinite(self.value):
            return 0
        # From the derivatives in a Cholesky factor to those in its matrix (Murray, 2016).
        own, inverse = factors[latent.patterns], np.linalg.inv(factors)[latent.patterns]
        halved = own.mT @ orthants.by_factor.reshape(own.shape) * (np.tri(m) - np.eye(m) / 2)
        by_entry = inverse.mT @ (halved + halved.mT) @ inverse * slopes[latent.patterns]
        n, k = len(own), max(len(coef) - p, 1)
        places = latent.owners[latent.patterns] + k * np.arange(n)[:, None, None]
        by_alpha = tally(places.ravel(), by_entry.ravel(), n * k).reshape(n, k)[:, : len(coef) - p]
        by_coef = np.add.reduceat(latent.z * orthants.by_eta[:, None], latent.bounds[:-1])
        self.scores = np.hstack([by_coef, by_alpha])
        self.gradient[:] = latent.counts @ self.scores
        return 0

    def outer_scores(self, coef: Floats) -> Floats:
        """A guess at the information, at the point just evaluated."""
        return np.asarray((self.scores.T * self.latent.counts) @ self.scores)
