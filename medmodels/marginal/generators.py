"""Draws of binary and Poisson data, with exactly the means and correlations asked for."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from medmodels.errors import DataError, checked_options, choose, whole
from medmodels.marginal.feasible import extremes, read_means
from medmodels.numerics.arrays import Floats, as_numbers, random_stream

_MAX_VALUES = 500_000_000
_SLACK = 1e-12


@checked_options
def correlated_binary(
    means: Any,
    correlation: Any,
    n: int | None = None,
    *,
    corstr: str = "exchangeable",
    seed: int | np.random.Generator | None = None,
) -> NDArray[np.int64]:
    """Draw clusters of yes-or-no responses, each linear in its mean on the earlier ones.

    Parameters
    ----------
    means : array_like
        The probability at each visit; or a row of those for each cluster.
    correlation : float or array_like
        The parameter of `corstr`, or a whole matrix.
    n : int, optional
        The number of clusters, where they share their means.
    corstr : {"exchangeable", "ar1", "ma1"}
        The structure, over evenly spaced visits.
    seed : int or numpy.random.Generator, optional
        Makes the draws repeatable.

    Returns
    -------
    ndarray
        Clusters by visits.

    References
    ----------
    Qaqish (2003), Biometrika 90, 455-463.

    Examples
    --------
    >>> import medmodels as mm
    >>> mm.correlated_binary([0.2, 0.3, 0.4], 0.5, 100_000, seed=1).mean(axis=0).round(2)
    array([0.2, 0.3, 0.4])
    """
    mu, matrix, n = _read(means, correlation, n, corstr, "binomial")
    rng, sds, root = random_stream(seed), np.sqrt(mu * (1 - mu)), np.linalg.cholesky(matrix)
    slopes = np.tril(-root.diagonal()[:, None] * np.linalg.inv(root), -1)
    draws = np.zeros((n, len(matrix)), dtype=np.int64)
    for j, own in enumerate(slopes):
        weights = own * sds[:, j, None] / sds
        base = mu[:, j] - np.vecdot(weights, mu)
        least, most = base + weights.clip(max=0).sum(axis=1), base + weights.clip(0).sum(axis=1)
        _check((least > -_SLACK) & (most < 1 + _SLACK), mu, matrix, j, "binomial")
        draws[:, j] = rng.random(n) < base + np.vecdot(weights, draws)
    return draws


@checked_options
def correlated_poisson(
    means: Any,
    correlation: Any,
    n: int | None = None,
    *,
    corstr: str = "exchangeable",
    seed: int | np.random.Generator | None = None,
) -> NDArray[np.int64]:
    """Draw clusters of Poisson counts, which share thinned copies of independent ones.

    Parameters
    ----------
    means, correlation, n, corstr, seed
        As in `correlated_binary`. No correlation can be negative.

    Returns
    -------
    ndarray
        Clusters by visits.

    References
    ----------
    Sim (1993), Journal of Statistical Computation and Simulation 47, 1-10.

    Examples
    --------
    >>> import medmodels as mm
    >>> mm.correlated_poisson([2, 3, 4], 0.5, 100_000, corstr="ar1", seed=1).var(axis=0).round(1)
    array([2., 3., 4.])
    """
    mu, matrix, n = _read(means, correlation, n, corstr, "poisson")
    rng, m = random_stream(seed), len(matrix)
    if corstr == "ar1" and not np.ndim(correlation):
        return _thinned_in_turn(mu, matrix, n, rng)
    if len(mu) * m * m > _MAX_VALUES:
        raise DataError(f"{len(mu):,} clusters with {m:,} means of their own are too many at once.")
    shares, rates = np.zeros((len(mu), m, m)), np.zeros((len(mu), m))
    sources, draws = np.zeros((2, n, m), dtype=np.int64)
    for j in range(m):
        own = shares[:, j]
        for k in range(j):
            rest = matrix[j, k] * np.sqrt(mu[:, j] * mu[:, k]) - np.vecdot(
                own * rates, shares[:, k]
            )
            own[:, k] = rest / np.maximum(rates[:, k], 1e-300)
        rates[:, j] = mu[:, j] - np.vecdot(own, rates)
        is_share = (np.abs(own - 0.5) < 0.5 + _SLACK).all(axis=1)
        _check(is_share & (rates[:, j] > -_SLACK * mu[:, j]), mu, matrix, j, "poisson")
        sources[:, j] = rng.poisson(rates[:, j].clip(0), n)
        draws[:, j] = sources[:, j] + rng.binomial(sources[:, :j], own[:, :j].clip(0, 1)).sum(
            axis=1
        )
    return draws


def _thinned_in_turn(
    mu: Floats, matrix: Floats, n: int, rng: np.random.Generator
) -> NDArray[np.int64]:
    """AR(1): each count keeps a share of the last (Al-Osh and Alzaid, 1987)."""
    draws = np.empty((n, len(matrix)), dtype=np.int64)
    draws[:, 0] = rng.poisson(mu[:, 0], n)
    for j in range(1, len(matrix)):
        kept = matrix[j, j - 1] * np.sqrt(mu[:, j] * mu[:, j - 1])
        most = np.minimum(mu[:, j], mu[:, j - 1])
        _check((kept >= 0) & (kept <= most * (1 + _SLACK)), mu, matrix, j, "poisson")
        kept = np.minimum(kept, most)
        draws[:, j] = rng.binomial(draws[:, j - 1], kept / mu[:, j - 1])
        draws[:, j] += rng.poisson(mu[:, j] - kept, n)
    return draws


def _read(
    means: Any, correlation: Any, n: Any, corstr: str, family: str
) -> tuple[Floats, Floats, int]:
    """Rows of means, of which there may be just one; the matrix; and the number of clusters."""
    mu, given = read_means(means, family), as_numbers("correlation", correlation)
    if mu.ndim not in (1, 2) or not mu.size or (mu.ndim == 2 and n not in (None, len(mu))):
        raise DataError("Give means for each visit and n, or a row of means for each cluster.")
    m = mu.shape[-1]
    n = len(mu) if mu.ndim == 2 else whole("n", n, 1, _MAX_VALUES // m)
    if m * m > _MAX_VALUES:
        raise DataError(f"{m:,} visits are too many. For clusters, give each a row of means.")
    lags = np.abs(np.arange(m)[:, None] - np.arange(m))
    forms = {"exchangeable": lags.clip(max=1), "ar1": lags, "ma1": lags}
    powers = forms[choose("corstr", corstr, forms)]
    matrix = given if given.ndim else given**powers * ((lags < 2) | (corstr != "ma1"))
    is_valid = matrix.shape == (m, m) and np.allclose(matrix, matrix.T)
    if not (is_valid and np.allclose(matrix.diagonal(), 1) and np.linalg.eigvalsh(matrix)[0] > 0):
        raise DataError(
            f"correlation must give a positive definite correlation matrix of {m} rows."
        )
    return np.atleast_2d(mu), matrix, n


def _check(is_feasible: Any, mu: Floats, matrix: Floats, j: int, family: str) -> None:
    if is_feasible.all():
        return
    row = mu[is_feasible.argmin()]
    low, high = (extremes(row[:j], np.full(j, row[j]), family, k) for k in (True, False))
    cause = "This generator cannot give these correlations together. Make them smaller."
    for k in np.flatnonzero((matrix[j, :j] < low) | (matrix[j, :j] > high)):
        cause = (
            f"Means of {row[k]:.4g} and {row[j]:.4g} allow correlations from {low[k]:.3f} to "
            f"{high[k]:.3f}, not {matrix[j, k]:.3f}."
        )
    raise DataError(f"At visit {j + 1} of cluster {is_feasible.argmin() + 1}: {cause}")
