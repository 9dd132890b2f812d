"""The extreme correlations of two Poisson counts (Frechet, 1951; Whitt, 1976).

They are reached where both counts are quantiles of one uniform variable, or one is of its mirror.
The covariance is summed while walking along both distributions.
"""

import numpy as np

from libc.math cimport ceil, exp, floor, lgamma, log, sqrt


cdef inline double reach(double mean) noexcept nogil:
    """Further from the mean, the probabilities are under 1e-15."""
    return 8.5 * sqrt(mean) + 12


cdef inline double chance(double count, double mean) noexcept nogil:
    return exp(count * log(mean) - mean - lgamma(count + 1))


cdef double coupled(double first, double second, bint mirrored) noexcept nogil:
    cdef double i = max(floor(first - reach(first)), 0.0)
    cdef double j = max(floor(second - reach(second)), 0.0), last = ceil(second + reach(second))
    if mirrored:
        j, last = last, j
    cdef double left = chance(i, first), right = chance(j, second), shared, total = 0
    cdef double p = left, q = right, end = first + reach(first)
    while True:
        shared = min(left, right)
        total += shared * (i - first) * (j - second)
        left, right = left - shared, right - shared
        if left <= 0:
            if i > end:
                break
            i += 1
            left = p = p * first / i
        elif j == last:
            break
        else:
            j += -1 if mirrored else 1
            right = q = chance(j, second) if mirrored else q * second / j
    return total / sqrt(first * second)


def poisson_extremes(const double[::1] first, const double[::1] second, bint lowest):
    """For positive means, the highest correlations or the `lowest`."""
    cdef Py_ssize_t i
    result = np.empty(first.shape[0])
    cdef double[::1] out = result
    with nogil:
        for i in range(first.shape[0]):
            out[i] = coupled(first[i], second[i], lowest)
    return result
