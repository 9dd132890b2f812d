"""Rough variances of random effects, to start a search from."""

import numpy as np


def moment_variances(grouping, const double[:] scores, const double[:] weights):
    """For each effect, the excess spread of the groups' sums of a plain fit's `scores`.

    `weights` are the variances that the scores would have without random effects.
    """
    cdef const double[:, ::1] z = grouping.z
    cdef const Py_ssize_t[::1] codes = grouping.codes
    cdef double[:, ::1] totals = np.empty((grouping.n_levels, 2))
    cdef Py_ssize_t i, j
    cdef double own, excess, pairs
    result = np.empty(z.shape[1])
    for j in range(z.shape[1]):
        totals[:, :], excess, pairs = 0, 0, 0
        for i in range(z.shape[0]):
            own = z[i, j] * z[i, j] * weights[i]
            totals[codes[i], 0] += z[i, j] * scores[i]
            totals[codes[i], 1] += own
            pairs -= own * own
        for i in range(totals.shape[0]):
            excess += totals[i, 0] * totals[i, 0] - totals[i, 1]
            pairs += totals[i, 1] * totals[i, 1]
        result[j] = excess / pairs if pairs > 0 else 0
    return result
