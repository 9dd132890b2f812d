"""Sandwich covariances for few clusters, which make up for each cluster's pull on the fit.

A cluster with score u and information A has the leverage A B, where B is the inverse of the whole
information. Its score is multiplied by (I - A B)^-1 (Mancl and DeRouen, 2001); by the root of that
(Kauermann and Carroll, 2001); or by the root of its bounded diagonal (Fay and Graubard, 2001).
"""

from collections.abc import Callable

import numpy as np
from scipy.special import binom

from medmodels.errors import DataError
from medmodels.marginal._gee import EstimatingEquations
from medmodels.numerics.arrays import Floats

CORRECTIONS = {
    "mancl-derouen": "Mancl and DeRouen's",
    "kauermann-carroll": "Kauermann and Carroll's",
    "fay-graubard": "Fay and Graubard's",
}
_BOUND = 0.75  # Fay and Graubard's
_BATCH = 200_000  # values in the clusters' matrices at one time
_SLIGHT, _TERMS = 0.01, 8  # a power series of so many terms is exact for a leverage so slight


def corrected_scores(
    method: str,
    equations: EstimatingEquations,
    bread: Floats,
    transform: Floats,
    counts: Floats | None,
    name: Callable[[int], str],
) -> Floats:
    """A cluster with a frequency in `counts` has the score of so many, and the leverage of one."""
    n, p = equations.scores.shape
    scores, root, step = np.empty((n, p)), np.linalg.cholesky(bread), _BATCH // p**2 + 1
    for first in range(0, n, step):
        some = slice(first, first + step)
        own, informations = (
            equations.scores[some],
            equations.informations(first, min(first + step, n)),
        )
        if counts is not None:
            informations /= counts[some, None, None]
        if method == "fay-graubard":  # a diagonal depends on the coordinates, so take the user's
            inverse = _left_inverse(transform)
            leverages = np.vecdot(inverse.T @ informations, transform @ bread)
            scores[some] = (own @ inverse / np.sqrt(1 - np.minimum(leverages, _BOUND))) @ transform
        else:
            power = -1 if method == "mancl-derouen" else -0.5
            whitened = _inflate(root.T @ informations @ root, own @ root, power)
            scores[some] = whitened @ np.linalg.inv(root)
    if (alone := np.isnan(scores).any(axis=1)).any():
        raise DataError(
            f"cov_type={method!r} is undefined: {name(int(alone.argmax()))} alone determines a "
            "coefficient (leverage 1). Merge levels that have one cluster, or use 'fay-graubard'."
        )
    return scores


def _left_inverse(transform: Floats) -> Floats:
    """It has more rows than columns if some coefficients are aliased or diverge."""
    sizes = np.linalg.norm(transform, axis=1)
    sizes[sizes == 0] = 1
    q, r = np.linalg.qr(transform / sizes[:, None])
    return np.asarray(np.linalg.solve(r, q.T) / sizes)


def _inflate(leverages: Floats, scores: Floats, power: float) -> Floats:
    """(I - H)^power u for each symmetric H; NaN where that is singular."""
    inflated, term = scores.copy(), scores
    for k in range(1, _TERMS):
        term = np.einsum("cij,cj->ci", leverages, term)
        inflated += abs(binom(power, k) if power % 1 else 1) * term
    large = np.einsum("cij,cij->c", leverages, leverages) > _SLIGHT**2
    values, axes = np.linalg.eigh(leverages[large])
    gains = np.where(values < 1 - 1e-8, 1 - values, np.nan) ** power
    inflated[large] = np.einsum("cij,cj,ckj,ck->ci", axes, gains, axes, scores[large])
    return inflated
