"""Whether the outcome has the distribution that the efficient estimators rely on."""

import numpy as np

from medmodels.numerics.arrays import Floats
from medmodels.sampling._law import Kind
from medmodels.sampling.law import Law

_TELLING = 4.5  # standard errors
_MEAN_SIZE = (2 / np.pi) ** 0.5  # of a standard normal variable


def find_misfit(law: Law, y: Floats, eta: Floats, weights: Floats, counts: Floats) -> str | None:
    """In words, what is plainly wrong in rows that stand for `weights` of the population.

    Each check is a weighted mean that is zero under the model, beside its error there.
    """
    if law.kind == Kind.GAUSSIAN:
        gaps = y - eta - np.average(y - eta, weights=weights)
        r = gaps / np.sqrt(np.average(gaps**2, weights=weights))
        checks: dict[str, tuple[Floats, Floats | float]] = {  # the first is Geary's (1935)
            "the residuals' tails are not normal": (np.abs(r) - _MEAN_SIZE, 1 - 3 / np.pi),
            "the residuals are skewed": (r * np.abs(r), 3 - 8 / np.pi),
        }
    elif law.kind == Kind.POISSON:
        mu = np.exp(eta.clip(max=100))
        checks = {"the counts do not have Poisson's variance": ((y - mu) ** 2 - y, 2 * mu**2)}
    else:
        return None
    found = [
        words
        for words, (values, variances) in checks.items()
        if (weights @ values) ** 2 > _TELLING**2 * (weights**2 / counts * variances).sum()
    ]
    return " and ".join(found) or None
