"""Kernel sums over a hazard's jumps, with the boundary kernels of Mueller and Wang (1994).

Within q < 1 bandwidths of an edge, at x bandwidths from the point towards that edge,

    K(x) = 12 (1 + x) [(1 - 2q) x + (3q^2 - 2q + 1) / 2] / (1 + q)^4  on [-1, q].

At q = 1 that is Epanechnikov's kernel. `times` rise.
"""

import numpy as np


def kernel_sums(
    const double[::1] times, const double[::1] jumps, const double[::1] variances,
    const double[::1] points, const double[::1] widths, double low, double high,
):
    """At each point, the sums of K jumps / width and of K^2 variances / width^2."""
    cdef Py_ssize_t i, j
    cdef double q, way, x, kernel, slope, level, total, squares
    ends = np.asarray(points) + np.array([[-1], [1]]) * np.asarray(widths)
    cdef Py_ssize_t[::1] first = np.searchsorted(times, np.maximum(ends[0], low))
    cdef Py_ssize_t[::1] last = np.searchsorted(times, np.minimum(ends[1], high), "right")
    result = np.empty((2, points.shape[0]))
    cdef double[:, ::1] out = result
    with nogil:
        for i in range(points.shape[0]):
            way = (1 if points[i] - low < high - points[i] else -1) / widths[i]
            q = min(min(points[i] - low, high - points[i]) / widths[i], 1.0)
            slope = 12 * (1 - 2 * q) / (1 + q) ** 4
            level = 6 * (3 * q * q - 2 * q + 1) / (1 + q) ** 4
            total = squares = 0
            for j in range(first[i], last[i]):
                x = (points[i] - times[j]) * way
                kernel = (1 + x) * (slope * x + level)
                total += kernel * jumps[j]
                squares += kernel * kernel * variances[j]
            out[0, i], out[1, i] = total / widths[i], squares / widths[i] ** 2
    return result
