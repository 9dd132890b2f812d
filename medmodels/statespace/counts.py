"""The law of a count that is Poisson about a log-normal mean."""

import numpy as np
from scipy.special import ndtr, ndtri, pdtr, roots_hermitenorm

from medmodels.numerics.arrays import Floats

_N_NODES = 32


def count_quantiles(eta: Floats, sd: Floats, level: float) -> Floats:
    """By bisection, about the mean's own quantile. A count's root has an SD of about a half."""
    z = ndtri(level)
    root, reach = np.exp(np.minimum(eta + z * sd, 600) / 2), abs(z) + 1
    low, high = np.floor((root - reach).clip(0) ** 2) - 1, np.ceil((root + reach) ** 2)
    while (wide := np.flatnonzero(high - low > np.maximum(1, 1e-9 * high))).size:
        middle = (low[wide] + high[wide]) // 2
        is_enough = _at_most(middle, eta[wide], sd[wide]) >= level
        high[wide[is_enough]], low[wide[~is_enough]] = middle[is_enough], middle[~is_enough]
    return np.asarray(high)


def _at_most(y: Floats, eta: Floats, sd: Floats) -> Floats:
    """That is the chance of a Gamma(y + 1) above the mean. Integrate over the narrower of them."""
    nodes, weights = roots_hermitenorm(_N_NODES)
    found, is_narrow = np.empty(len(y)), sd**2 * (y + 1) < 1
    count, centre, spread = (values[is_narrow, None] for values in (y, eta, sd))
    found[is_narrow] = pdtr(count, np.exp(centre + spread * nodes)) @ weights / weights.sum()
    shape, centre, spread = (values[~is_narrow, None] for values in (y + 1, eta, sd))
    logs = nodes / np.sqrt(shape)
    masses = weights * np.exp(nodes**2 / 2 - shape * (np.expm1(logs) - logs))
    above = ndtr((np.log(shape) + logs - centre) / spread)
    found[~is_narrow] = np.vecdot(masses, above) / masses.sum(axis=1)
    return found
