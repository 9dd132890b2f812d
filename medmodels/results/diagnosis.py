"""The wording that all models share, above all of what can go wrong."""

import numpy as np

from medmodels.errors import (
    AliasWarning,
    ConvergenceWarning,
    DataError,
    ModelWarning,
    SeparationWarning,
    listing,
)
from medmodels.formula import Frame, Groups
from medmodels.numerics.basis import Basis
from medmodels.numerics.estimate import Divergence
from medmodels.numerics.solution import Solution

_MAX_EXPLAINED = 5


def alias_warnings(frame: Frame, basis: Basis, constant: str = "is constant") -> list[ModelWarning]:
    """Name each aliased column with the columns that it is a combination of."""
    if not basis.null_space.size:
        return []
    names, aliased = frame.design.names, np.flatnonzero(basis.aliased)
    causes = []
    for column, combination in zip(aliased[:_MAX_EXPLAINED], basis.null_space.T, strict=False):
        others = [names[j] for j in np.flatnonzero(combination) if j != column]
        cause = (
            constant if others in ([], ["Intercept"]) else f"is collinear with {listing(others)}"
        )
        causes.append(f"{names[column]!r} {cause}")
    if rest := [names[j] for j in aliased[_MAX_EXPLAINED:]]:
        causes.append(f"likewise {listing(rest)}")
    return [AliasWarning(f"Left out of the fit as aliased: {'; '.join(causes)}.")]


def divergence_warning(frame: Frame, divergence: Divergence, cause: str) -> ModelWarning:
    names = [frame.design.names[j] for j in np.flatnonzero(divergence.limits != 0)]
    penalty = ", or use the penalised fit of firth=True" if "firth" in frame.options else ""
    return SeparationWarning(
        f"No finite estimate, Wald test or interval exists for {listing(names)}: {cause}. "
        f"Merge sparse levels or leave the term out{penalty}."
    )


def describe_clusters(frame: Frame, clusters: Groups) -> str:
    return f"cluster-robust, {frame.count_subjects(clusters)} clusters of {clusters.name}"


def cluster_warnings(frame: Frame, clusters: Groups, rank: int) -> list[ModelWarning]:
    """Refuse a single cluster, and warn of too few for a sandwich of full rank."""
    n = frame.count_subjects(clusters)
    if len(clusters) < 2:
        raise DataError(f"All rows have the same {clusters.name}: a robust variance needs several.")
    if n > rank:
        return []
    return [
        ModelWarning(
            f"There are only {n} clusters of {clusters.name} for {rank} coefficients, so the "
            "robust standard errors are too small, and some may be zero."
        )
    ]


def convergence_warnings(solution: Solution, advice: str = "") -> list[ModelWarning]:
    if solution.converged:
        return []
    return [
        ConvergenceWarning(
            f"The fit did not converge, and its numbers should not be reported: after "
            f"{solution.iterations} iterations {solution.status.value}. {advice}".strip()
        )
    ]
