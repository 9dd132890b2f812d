"""Rows put into groups: ordered, copied, centred and summed, each in linear time."""

import numpy as np

from medmodels.numerics.threads import run_chunks, split_rows

from libc.string cimport memset

from medmodels.numerics._linalg cimport add_scaled, row_of


def group_order(const Py_ssize_t[::1] codes, Py_ssize_t n_groups):
    """Sort stably by codes below `n_groups`, leaving out rows whose code is negative.

    Returns the order and the n_groups + 1 bounds of the groups within it.
    """
    cdef Py_ssize_t i
    counts = np.zeros(n_groups + 2, dtype=np.intp)
    cdef Py_ssize_t[::1] slot = counts
    with nogil:
        for i in range(codes.shape[0]):
            if codes[i] >= 0:
                slot[codes[i] + 2] += 1
        for i in range(n_groups):
            slot[i + 2] += slot[i + 1]
    result = np.empty(slot[n_groups + 1], dtype=np.intp)
    cdef Py_ssize_t[::1] order = result
    with nogil:
        for i in range(codes.shape[0]):
            if codes[i] >= 0:
                order[slot[codes[i] + 1]] = i
                slot[codes[i] + 1] += 1
    return result, counts[: n_groups + 1]


def gather_rows(const double[::1, :] x, const Py_ssize_t[::1] rows):
    """Return the distinct `rows` of a column-major matrix, row-major."""
    cdef Py_ssize_t k, p = x.shape[1]
    result = np.empty((rows.shape[0], p))
    cdef double[:, ::1] z = result
    # Reading in order and writing at random misses the cache once a row, not once a value.
    cdef Py_ssize_t[::1] target = np.full(x.shape[0], -1, dtype=np.intp)
    for k in range(rows.shape[0]):
        target[rows[k]] = k
    cdef const Py_ssize_t[::1] bounds = split_rows(x.shape[0], p)

    def copy(Py_ssize_t chunk):
        with nogil:
            scatter(x, target, bounds[chunk], bounds[chunk + 1], z)

    run_chunks(copy, bounds.shape[0] - 1)
    return result


cdef void scatter(
    const double[::1, :] x, const Py_ssize_t[::1] target, Py_ssize_t start, Py_ssize_t stop,
    double[:, ::1] z,
) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(start, stop):
        if target[i] >= 0:
            for j in range(x.shape[1]):
                z[target[i], j] = x[i, j]


def centre_blocks(double[:, ::1] z, const Py_ssize_t[::1] bounds, Py_ssize_t skip):
    """Subtract from each block of rows its column means, except in the first `skip` columns.

    Returns the means, one row a block.
    """
    cdef Py_ssize_t block, i, j, p = z.shape[1]
    result = np.zeros((bounds.shape[0] - 1, p))
    cdef double[:, ::1] means = result
    cdef double* mean
    with nogil:
        for block in range(bounds.shape[0] - 1):
            mean = row_of(means, block)
            for i in range(bounds[block], bounds[block + 1]):
                add_scaled(mean, 1, row_of(z, i), p)
            for j in range(p):
                mean[j] /= bounds[block + 1] - bounds[block]
            memset(mean, 0, skip * sizeof(double))
            for i in range(bounds[block], bounds[block + 1]):
                add_scaled(row_of(z, i), -1, mean, p)
    return result


def group_sums(const double[:, :] values, const Py_ssize_t[::1] codes, Py_ssize_t n_groups):
    """Sum the rows of a matrix within groups."""
    cdef Py_ssize_t i, j
    result = np.zeros((n_groups, values.shape[1]))
    cdef double[:, ::1] sums = result
    with nogil:
        for i in range(values.shape[0]):
            for j in range(values.shape[1]):
                sums[codes[i], j] += values[i, j]
    return result
