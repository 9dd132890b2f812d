"""Sums over Epanechnikov windows, for a local linear smoother, in linear time.

With u = (t - at) / width for each row in a window, they are the sums of (1 - u^2) u^k v, for
k = 0, 1, 2 and each column v of `values`. Running sums of powers are kept about an origin that is
never more than one width away, so little cancels. `times` rise within each run between `bounds`,
and a window stays within its run.
"""

import numpy as np

from libc.string cimport memset

from medmodels.numerics._linalg cimport add_scaled, row_of

cdef enum:
    POWERS = 5


def window_sums(
    const double[::1] times, const double[:, ::1] values, const Py_ssize_t[::1] bounds, double width
):
    """An array of k by rows by columns, for the windows centred on each of the `times`."""
    cdef Py_ssize_t run, i, j, k, low, high, q = values.shape[1]
    result = np.empty((3, values.shape[0], q))
    cdef double[:, :, ::1] out = result
    cdef double[:, ::1] sums = np.empty((POWERS, q))
    cdef double[POWERS] moments
    cdef double shift, origin = 0
    with nogil:
        for run in range(bounds.shape[0] - 1):
            low = high = bounds[run]
            for i in range(bounds[run], bounds[run + 1]):
                if i == bounds[run] or times[i] - origin > width / 2:
                    while times[low] <= times[i] - width:
                        low += 1
                    high, origin = low, times[i] + width / 2
                    memset(row_of(sums, 0), 0, POWERS * q * sizeof(double))
                while high < bounds[run + 1] and times[high] < times[i] + width:
                    add_row(sums, 1, (times[high] - origin) / width, row_of(values, high))
                    high += 1
                while times[low] <= times[i] - width:
                    add_row(sums, -1, (times[low] - origin) / width, row_of(values, low))
                    low += 1
                shift = (origin - times[i]) / width
                for j in range(q):
                    for k in range(POWERS):
                        moments[k] = sums[k, j]
                    recentre(moments, shift)
                    for k in range(3):
                        out[k, i, j] = moments[k] - moments[k + 2]
    return result


cdef inline void add_row(
    double[:, ::1] sums, double sign, double u, const double* row
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(POWERS):
        add_scaled(row_of(sums, k), sign, row, sums.shape[1])
        sign *= u


cdef inline void recentre(double* moments, double shift) noexcept nogil:
    """From powers of u to those of u + shift, by Pascal's triangle."""
    cdef Py_ssize_t j, k
    for j in range(1, POWERS):
        for k in range(POWERS - 1, j - 1, -1):
            moments[k] += shift * moments[k - 1]
