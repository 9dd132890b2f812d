"""Standard normal variables that are known to lie in ranges."""

import numpy as np


def truncated_moments(const double[:] low, const double[:] high):
    """Rows of each range's log probability, mean and variance. A point has its log density."""
    cdef Py_ssize_t i
    cdef Truncated t
    result = np.zeros((3, low.shape[0]))
    cdef double[:, ::1] out = result
    with nogil:
        for i in range(low.shape[0]):
            if low[i] == high[i]:
                out[0, i], out[1, i] = -(low[i] * low[i] + log(2 * M_PI)) / 2, low[i]
            else:
                t = truncated(low[i], high[i])
                out[0, i], out[1, i], out[2, i] = t.log_chance, t.m1, max(t.m2 - t.m1 * t.m1, 0.0)
    return result
