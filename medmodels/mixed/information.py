"""What Kenward and Roger's adjustment needs of a linear mixed model.

V = 1 / w + Z G Z' is linear in the variances and covariances, with derivatives Z E_j Z'. V itself
stands in for the residual variance, which changes no result. The parameters' covariance is the
inverse of the expected information, as in Halekoh and Hojsgaard (2014). Everything comes from
products with A = Z' V^-1 Z, so no matrix has a row and a column for each observation.
"""

from collections.abc import Callable

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse.linalg import splu

from medmodels.errors import DataError
from medmodels.mixed.kenward_roger import KenwardRoger
from medmodels.mixed.linear import LinearFit, LinearProblem
from medmodels.numerics._rows import group_order
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.effects import Structure

_MAX_WORK = 2e10
_BATCH = 2_000_000  # values in the probes that are solved for at once


def kenward_roger(problem: LinearProblem, fit: LinearFit) -> KenwardRoger:
    structure, cov, p = problem.structure, fit.cov / fit.scale, len(fit.coef)
    times_a, u, work = _solver(problem, fit.peak.solution.coef)
    directions = _directions(structure)
    moved = _moved(structure, directions, u)
    k, side_by_side = len(moved), np.hstack(list(moved))
    q = (side_by_side.T @ times_a(side_by_side)).reshape(k, p, k, p)
    slopes = cov @ (u.T @ moved)  # -cov P_j

    squares, traces = _traces(structure, directions, times_a, work)
    squares += np.einsum("iab,jba->ij", slopes, slopes) - 2 * np.einsum("iajb,ab->ij", q, cov)
    traces -= slopes.trace(axis1=1, axis2=2)
    information = np.block(
        [[squares, traces[:, None]], [traces, np.array(len(problem.weights) - p)]]
    )
    sizes = np.sqrt(information.diagonal())
    values, axes = np.linalg.eigh(information / sizes / sizes[:, None] / 2)
    known = values > 1e-12
    spread = axes[:, known] / np.sqrt(values[known]) / sizes[:, None]

    # A change along V moves Q_ij and P_i cov P_j alike.
    own, whole = spread[:-1], spread[-1]
    along = np.tensordot(own @ whole, u.T @ moved, 1)
    second = (
        np.einsum("iajb,ij->ab", q, own @ own.T) + 2 * along + whole @ whole * np.linalg.inv(cov)
    )
    changes = np.tensordot(spread.T, np.concatenate([slopes @ fit.cov, fit.cov[None]]), 1)
    return KenwardRoger(fit.cov, changes, second / fit.scale)


def _moved(structure: Structure, directions: list[Floats], u: Floats) -> Floats:
    """E_j u for each j."""
    moved = []
    for f, (own, rows) in enumerate(zip(directions, structure.split(u), strict=True)):
        for direction in own:
            moved.append(np.zeros(u.shape))
            structure.split(moved[-1])[f][:] = direction @ rows
    return np.array(moved)


def _directions(structure: Structure) -> list[Floats]:
    """For each factor, the E_j of one group."""
    found = []
    for g in structure.groupings:
        axes = np.eye(g.size)
        lower = np.array(
            [np.outer(axes[a], axes[b]) for k in g.blocks for a in k for b in k if b <= a]
        )
        found.append(lower + lower.mT)
    return found


def _solver(
    problem: LinearProblem, theta: Floats
) -> tuple[Callable[[Floats], Floats], Floats, int]:
    """Multiplication by A; Z' V^-1 X; and the work of one product."""
    structure, n = problem.structure, len(problem.weights)
    places = structure.split(np.arange(sum(g.n_levels * g.size for g in structure.groupings)))
    size, roots = sum(own.size for own in places), structure.roots(theta)

    def matrix(values: Floats, columns: Indices, lengths: Indices) -> sparse.csr_array:
        starts = np.append(0, lengths.cumsum())
        return sparse.csr_array((values.ravel(), columns.ravel(), starts), (len(lengths), size))

    columns = np.hstack([own[g.codes] for g, own in zip(structure.groupings, places, strict=True)])
    scales = np.sqrt(problem.weights)[:, None]
    values = np.hstack([g.z for g in structure.groupings]) * scales
    z = matrix(values, columns, np.full(n, columns.shape[1]))
    root = matrix(
        np.concatenate(
            [np.tile(r.ravel(), len(own)) for r, own in zip(roots, places, strict=True)]
        ),
        np.concatenate([np.tile(own, own.shape[1]).ravel() for own in places]),
        np.concatenate([np.full(own.size, own.shape[1]) for own in places]),
    )
    gram = z.T @ z
    loaded = gram @ root
    system = (root.T @ loaded + sparse.eye_array(size)).tocsc()
    factor = splu(system, "NATURAL", diag_pivot_thresh=0, options={"SymmetricMode": True})

    def reduced(sums: Floats) -> Floats:  # from Z' w y to Z' V^-1 y
        return np.asarray(sums - loaded @ factor.solve(root.T @ sums))

    return lambda v: reduced(gram @ v), reduced(z.T @ (scales * problem.rows.x)), factor.nnz


def _traces(
    structure: Structure, directions: list[Floats], times_a: Callable[[Floats], Floats], work: int
) -> tuple[Floats, Floats]:
    """tr(A E_i A E_j) and tr(A E_j), from the columns of A.

    Independent subjects have no entries in common, so one probe finds a column for each of them.
    """
    groupings, ranks = structure.groupings, _ranks(structure)
    n_effects = sum(g.n_levels * g.size for g in groupings)
    if (
        work * sum((own.max() + 1) * g.size for g, own in zip(groupings, ranks, strict=True))
        > _MAX_WORK
    ):
        raise DataError(
            f"This design's {n_effects:,} random effects are too many for Kenward and Roger's "
            "method, which is for small samples. Use ddf='satterthwaite'."
        )
    blocks, traces = [], []
    for f, (g, own) in enumerate(zip(groupings, ranks, strict=True)):
        squares = [np.zeros((other.size * g.size,) * 2) for other in groupings]
        diagonal, step = np.zeros((g.size, g.size)), max(_BATCH // (n_effects * g.size), 1)
        for first in range(0, own.max() + 1, step):
            levels = np.flatnonzero((own >= first) & (own < first + step))
            probes = np.zeros((n_effects, own[levels].max() + 1 - first, g.size))
            structure.split(probes)[f][levels, :, own[levels] - first] = np.eye(g.size)
            found = structure.split(times_a(probes.reshape(n_effects, -1)).reshape(probes.shape))
            diagonal += found[f][levels, :, own[levels] - first].sum(axis=0)
            for total, part in zip(squares, found, strict=True):
                entries = part.swapaxes(1, 2).reshape(-1, len(total))
                total += entries.T @ entries
        traces.append(np.tensordot(directions[f], diagonal))
        blocks.append(
            [
                np.tensordot(directions[f], np.tensordot(sums, theirs, ((0, 2), (1, 2))), 2)
                for total, theirs in zip(squares, directions, strict=True)
                for sums in [total.reshape(2 * (theirs.shape[1], g.size))]
            ]
        )
    return np.block(blocks), np.concatenate(traces)


def _ranks(structure: Structure) -> list[Indices]:
    """The place of each group among those of its factor in the same subject."""
    outermost, found = structure.groupings[-1], []
    for g in structure.groupings:
        subjects, ranks = np.zeros((2, g.n_levels), dtype=np.intp)
        if not structure.n_crossed:
            subjects[g.codes] = outermost.codes
        order, bounds = group_order(subjects, outermost.n_levels)
        ranks[order] = np.arange(g.n_levels) - bounds[subjects[order]]
        found.append(ranks)
    return found
