"""A linear mixed model in the solver's terms."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from medmodels.errors import DataError
from medmodels.formula import Effects
from medmodels.mixed._linear import LinearLikelihood
from medmodels.mixed.response import EXACT, Standardised
from medmodels.mixed.satterthwaite import Satterthwaite
from medmodels.numerics._moments import moment_variances
from medmodels.numerics.arrays import Floats
from medmodels.numerics.effects import Structure
from medmodels.numerics.search import Peak, find_peak

_SAMPLE = 2_000  # groups from which the information is guessed


class LinearFit(NamedTuple):
    """In the response's units. `slopes` are the derivatives of `cov`, that of `coef`, in theta."""

    peak: Peak
    coef: Floats
    cov: Floats
    slopes: Floats
    scale: float
    modes: Floats
    llf: float


@dataclass(frozen=True)
class LinearProblem:
    """The solver's rows, whose `weights` have a mean of 1."""

    structure: Structure
    rows: Standardised
    weights: Floats

    def likelihood(self, reml: bool, with_scale: bool = False) -> LinearLikelihood:
        system = self.structure.system(self.rows.columns)
        return LinearLikelihood(system, self.structure.places, self.weights, reml, with_scale)

    def fit(self, reml: bool, start: Floats | None = None) -> LinearFit:
        start = self._moment_start() if start is None else start
        likelihood = self.likelihood(reml)
        guess = partial(self._information, likelihood)
        peak = find_peak(likelihood, self.structure, start, slice(None), likelihood.cov, guess)
        largest = 1e7 if peak.solution.converged else 1e4  # of a ratio of standard deviations
        if not (np.isfinite(peak.value) and np.abs(peak.solution.coef).max() < largest):
            raise DataError(f"The effects {EXACT}. Is the response constant within groups?")
        p, unit, square = len(self.rows.rough), self.rows.unit, self.rows.unit**2
        last = likelihood.system.border(p)[:, 0]  # in proportion to (-u, -coef, 1)
        solved = last[:-1] * (-unit / last[-1])
        modes, coef = solved[: len(solved) - p], solved[len(solved) - p :]
        cov, scale = square * likelihood.cov.reshape(p, p), square * likelihood.scale
        llf = peak.value - (len(self.weights) - reml * p) * float(np.log(unit))
        return LinearFit(peak, self.rows.rough + coef, cov, square * peak.slopes, scale, modes, llf)

    @staticmethod
    def satterthwaite(fit: LinearFit, df: int) -> Satterthwaite:
        # The residual variance was profiled out, and adds an uncertainty of its own.
        changes = np.vstack([fit.peak.spread().T @ fit.slopes, fit.cov.ravel() * (2 / df) ** 0.5])
        return Satterthwaite(fit.cov, changes.reshape(len(changes), *fit.cov.shape))

    def _information(self, likelihood: LinearLikelihood, theta: Floats) -> Floats:
        """The expected information, as if the groups of all factors were independent.

        A change dL of a root changes the effects' variance by the share S = L^-1 dL + (L^-1 dL)'.
        With K = I - Q for a group, that has the information tr(K S K S) / 2, less what the residual
        variance takes up.
        """
        structure, parts, traces = self.structure, [], []
        samples = likelihood.system.diagonal_blocks(_SAMPLE, without_last=True)
        for g, root, blocks in zip(
            structure.groupings, structure.roots(theta), samples, strict=True
        ):
            q, stand_for = g.size, g.n_levels / len(blocks)
            known = (np.eye(q) - blocks).reshape(-1, q * q)
            shares = np.linalg.pinv(root) @ np.eye(q * q).reshape(-1, q, q)
            shares += shares.transpose(0, 2, 1)
            products = stand_for * (known.T @ known).reshape(q, q, q, q)
            parts.append(np.einsum("ibc,abcd,jda->ij", shares, products, shares, optimize=q > 3))
            traces.append(stand_for * shares.reshape(q * q, -1) @ known.sum(axis=0))
        trace = np.concatenate(traces)
        information = (block_diag(*parts) - np.outer(trace, trace) / len(self.weights)) / 2
        return np.ascontiguousarray(information[np.ix_(structure.places, structure.places)])

    def _moment_start(self) -> Floats:
        scores = self.weights * self.rows.columns[:, -1]
        variances = (moment_variances(g, scores, self.weights) for g in self.structure.groupings)
        shares = [np.minimum(np.maximum(variance, 1e-3), 1) for variance in variances]
        within = max(1 - sum(share.sum() for share in shares), 0.1)
        return self.structure.theta([np.sqrt(share / within) for share in shares])


def check_identified(effects: Effects, rank: int) -> None:
    n = len(effects.rows)
    if n <= rank:
        raise DataError(f"{n} rows are too few for {rank} coefficients and the variances.")
    for factor, grouping in zip(effects.factors, effects.structure.groupings, strict=True):
        name = factor.groups.name
        if grouping.n_levels == n:
            raise DataError(
                f"Each {name} has one row, so its variance cannot be told from the residual "
                "variance. Use lm."
            )
        if (
            grouping.n_levels * grouping.size >= n
            and np.bincount(grouping.codes).max() <= grouping.size
        ):
            raise DataError(
                f"Each {name} has no more rows than its {grouping.size} random effects, which "
                "cannot then be told from the residual. Use fewer random effects."
            )
