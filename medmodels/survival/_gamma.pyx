"""The integral over a gamma frailty with a mean of 1 and the variance t.

For a cluster with y events and the exposure mu, its log is

    sum over k < y of log(1 + t k) - (y + 1 / t) log(1 + t mu),

which is written so that it stays exact at t = 0. `beyond` counts the clusters with over k events.
"""

import numpy as np

from libc.math cimport log1p


def integrate_gamma(
    double variance, const double[::1] events, const double[::1] exposures,
    const Py_ssize_t[::1] beyond,
):
    """The sum of the logs, its slope in the variance, and each cluster's posterior mean."""
    cdef Py_ssize_t i, k
    cdef double x, mu, logged, share, excess, value = 0, slope = 0
    result = np.empty(events.shape[0])
    cdef double[::1] means = result
    with nogil:
        for k in range(1, beyond.shape[0]):
            value += beyond[k] * log1p(variance * k)
            slope += beyond[k] * k / (1 + variance * k)
        for i in range(events.shape[0]):
            mu = exposures[i]
            x = variance * mu
            logged, share = log1p(x), 1 / (1 + x)
            excess = (logged - x * share) / (x * x) if x > 1e-4 else 0.5 - x * (2.0 / 3 - 0.75 * x)
            value -= events[i] * logged + mu * (x * excess + share)
            slope += mu * (mu * excess - events[i] * share)
            means[i] = (1 + variance * events[i]) * share
    return value, slope, result
