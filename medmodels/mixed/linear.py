"""A linear mixed model in the solver's terms."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from medmodels.errors import DataError
from medmodels.mixed._linear import LinearLikelihood
from medmodels.mixed.search import Peak, find_peak, moment_variances
from medmodels.numerics._products import cross_product
from medmodels.numerics.arrays import Floats
from medmodels.numerics.effects import Structure


class LinearFit(NamedTuple):
    """`cov` is that of `coef`, and `peak.slopes` are its derivatives in theta."""

    peak: Peak
    coef: Floats
    cov: Floats
    scale: float
    modes: Floats


@dataclass(frozen=True)
class LinearProblem:
    """The solver's rows. `residuals` are those of the least-squares fit `rough`.

    Fitting them in place of the response keeps a large mean out of the cross-products.
    """

    structure: Structure
    x: Floats
    residuals: Floats
    weights: Floats
    rough: Floats

    @classmethod
    def of(cls, structure: Structure, x: Floats, y: Floats, weights: Floats) -> LinearProblem:
        """For orthonormal columns `x`."""
        rough = np.einsum("ij,i->j", x, y) / len(y)
        return cls(structure, x, y - np.einsum("ij,j->i", x, rough), weights, rough)

    def likelihood(self, reml: bool, with_scale: bool = False) -> LinearLikelihood:
        system = self.structure.system(self.x, self.residuals[:, None])
        return LinearLikelihood(system, self.structure.places, self.weights, reml, with_scale)

    def fit(self, reml: bool, start: Floats | None = None) -> LinearFit:
        likelihood = self.likelihood(reml)
        start = self._moment_start() if start is None else start
        guess = partial(self._information, likelihood)
        peak = find_peak(likelihood, self.structure, start, slice(None), likelihood.cov, guess)
        largest = 1e7 if peak.solution.converged else 1e4  # of a ratio of standard deviations
        if not (np.isfinite(peak.value) and np.abs(peak.solution.coef).max() < largest):
            raise DataError(
                "The fixed and random effects fit the response exactly, which leaves no residual "
                "variance. Is the response constant within groups?"
            )
        p = len(self.rough)
        coef, cov = self.rough + likelihood.coef, likelihood.cov.reshape(p, p).copy()
        return LinearFit(peak, coef, cov, likelihood.scale, likelihood.modes())

    def _information(self, likelihood: LinearLikelihood, theta: Floats) -> Floats:
        """The expected information, as if the groups of all factors were independent.

        A change dL of a root changes the effects' variance by the share S = L^-1 dL + its transpose.
        With K = I - Q for a group, that has the information tr(K S K S) / 2, less what the residual
        variance takes up.
        """
        structure, parts, traces = self.structure, [], []
        for root, blocks in zip(structure.roots(theta), likelihood.blocks(), strict=True):
            q = len(root)
            known = (np.eye(q) - blocks).reshape(-1, q * q)
            shares = np.linalg.pinv(root) @ np.eye(q * q).reshape(-1, q, q)
            shares += shares.transpose(0, 2, 1)
            products = cross_product(known).reshape(q, q, q, q)
            parts.append(np.einsum("ibc,abcd,jda->ij", shares, products, shares, optimize=q > 3))
            traces.append(shares.reshape(q * q, -1) @ np.einsum("gj->j", known))
        trace = np.concatenate(traces)
        information = (block_diag(*parts) - np.outer(trace, trace) / len(self.weights)) / 2
        return np.ascontiguousarray(information[np.ix_(structure.places, structure.places)])

    def _moment_start(self) -> Floats:
        weighted = self.weights * self.residuals
        total = np.einsum("i,i", weighted, self.residuals) / len(weighted)
        variances = moment_variances(self.structure, weighted / np.sqrt(total or 1), self.weights)
        shares = [np.clip(variance, 1e-3, 1) for variance in variances]
        within = max(1 - sum(share.sum() for share in shares), 0.1)
        return self.structure.theta([np.sqrt(share / within) for share in shares])
