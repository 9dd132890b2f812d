"""Heteroscedasticity-consistent and cluster-robust covariances for `lm` and `glm`."""

from typing import NamedTuple

import numpy as np

from medmodels.errors import DataError, choose
from medmodels.formula import Frame
from medmodels.numerics._families import pearson_residuals
from medmodels.numerics._products import cross_product
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.families import Family
from medmodels.numerics.irls import Outcome
from medmodels.numerics.sandwich import clustered_meat

COV_TYPES = ("nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster")


class Fitted(NamedTuple):
    """Some of a frame's `rows`, with their columns and linear predictor."""

    family: Family
    rows: Indices
    z: Floats
    outcome: Outcome
    eta: Floats
    rank: int


def resolve_cov_type(frame: Frame, cov_type: str | None, clustered_default: str) -> str:
    """The covariance to compute. With clusters it names the small-sample factor, HC0 or HC1."""
    if cov_type is not None:
        choose("cov_type", cov_type, COV_TYPES)
    if not frame.subject:
        if cov_type == "cluster":
            raise DataError("cov_type='cluster' needs clusters: end the formula with | subject.")
        return cov_type or "nonrobust"
    if cov_type in (None, "cluster"):
        return clustered_default
    if cov_type not in ("HC0", "HC1"):
        raise DataError(
            f"With clusters ({frame.subject.name}), cov_type is 'cluster', 'HC0' or 'HC1', not "
            f"{cov_type!r}. Take the subject out of the formula to ignore them."
        )
    return cov_type


def robust_meat(frame: Frame, fit: Fitted, bread: Floats, cov_type: str) -> Floats:
    """That of MacKinnon and White (1985), or its clustered form (Zeileis et al., 2020)."""
    residuals, slopes = pearson_residuals(fit.family, fit.outcome.y, fit.eta)
    scores = fit.outcome.weights * residuals * slopes
    n, rank = frame.n_observations, fit.rank
    if n <= rank:
        raise DataError(f"Robust standard errors need more than {n} rows for {rank} coefficients.")
    if clusters := frame.subject:
        counts = frame.subject_counts(clusters)
        total = frame.count_subjects(clusters)
        codes = clusters.factor.codes[fit.rows]
        filling = clustered_meat(fit.z * scores[:, None], codes, len(clusters), counts)
        factor = total / (total - 1) * ((n - 1) / (n - rank) if cov_type == "HC1" else 1)
        return factor * filling

    repeats = 1.0 if frame.counts is None else frame.counts[fit.rows]
    squares = scores**2 / repeats
    if cov_type == "HC1":
        squares *= n / (n - rank)
    elif cov_type in ("HC2", "HC3"):
        leverage = np.einsum("ij,ij->i", fit.z @ bread, fit.z)
        leverage *= fit.outcome.weights / repeats * slopes**2
        if (alone := leverage > 1 - 1e-8).any():
            raise DataError(
                f"{cov_type} is undefined: {frame.rows.name(fit.rows[alone])} alone determine a "
                "coefficient (leverage 1). Merge levels that have one row."
            )
        squares /= (1 - leverage) ** (1 if cov_type == "HC2" else 2)
    return cross_product(fit.z, squares)
