"""Rows put into groups: ordered, copied, centred and summed, each in linear time."""

import numpy as np

from medmodels.numerics.threads import count_chunks, run_chunks

from medmodels.numerics._linalg cimport BLOCK, add_scaled, chunk_start, row_of, set_scaled

cdef enum:
    STREAMS = 16  # columns read side by side; a processor cannot follow many more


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


def gather_rows(const double[::1, :] x, const Py_ssize_t[::1] rows, const double[::1] centre):
    """Return some `rows` of a column-major matrix, less `centre` and row-major."""
    cdef Py_ssize_t k, n = x.shape[0], n_chunks = count_chunks(n, x.shape[1])
    result = np.empty((rows.shape[0], x.shape[1]))
    cdef double[:, ::1] z = result
    # Reading in order and writing at random misses the cache once a row, not once a value.
    cdef Py_ssize_t[::1] target = np.empty(n, dtype=np.intp)
    cdef Py_ssize_t repeats = 0
    target[:] = -1
    for k in range(rows.shape[0]):
        repeats += target[rows[k]] >= 0
        target[rows[k]] = k

    def copy(Py_ssize_t chunk):
        cdef Py_ssize_t start = chunk_start(chunk, n_chunks, n)
        with nogil:
            scatter(x, target, centre, start, chunk_start(chunk + 1, n_chunks, n), z)

    run_chunks(copy, n_chunks)
    for k in range(rows.shape[0] if repeats else 0):
        set_scaled(row_of(z, k), 1, row_of(z, target[rows[k]]), z.shape[1])
    return result


cdef void scatter(
    const double[::1, :] x, const Py_ssize_t[::1] target, const double[::1] centre,
    Py_ssize_t start, Py_ssize_t stop, double[:, ::1] z,
) noexcept nogil:
    cdef Py_ssize_t i, j, first, p = x.shape[1]
    while start < stop:
        first = 0
        while first < p:
            for i in range(start, min(start + BLOCK, stop)):
                if target[i] >= 0:
                    for j in range(first, min(first + STREAMS, p)):
                        z[target[i], j] = x[i, j] - centre[j]
            first += STREAMS
        start += BLOCK


def centre_blocks(double[:, ::1] z, const Py_ssize_t[::1] bounds, const Py_ssize_t[::1] anchors):
    """Subtract from each block of rows its anchor row, and return those rows."""
    cdef Py_ssize_t block, i, p = z.shape[1]
    result = np.empty((anchors.shape[0], p))
    cdef double[:, ::1] centres = result
    with nogil:
        for block in range(anchors.shape[0]):
            set_scaled(row_of(centres, block), 1, row_of(z, anchors[block]), p)
            for i in range(bounds[block], bounds[block + 1]):
                add_scaled(row_of(z, i), -1, row_of(centres, block), p)
    return result


def collapse_rows(double[:, ::1] values, const Py_ssize_t[::1] codes, Py_ssize_t n_groups):
    """Sum rows within groups, into the first rows of `values`. Returns those rows' codes."""
    cdef Py_ssize_t i, count = 0, p = values.shape[1]
    cdef Py_ssize_t[::1] place = np.full(n_groups, -1, dtype=np.intp)
    result = np.empty(n_groups, dtype=np.intp)
    cdef Py_ssize_t[::1] seen = result
    with nogil:
        for i in range(values.shape[0]):
            if place[codes[i]] < 0:
                place[codes[i]], seen[count] = count, codes[i]
                set_scaled(row_of(values, count), 1, row_of(values, i), p)
                count += 1
            else:
                add_scaled(row_of(values, place[codes[i]]), 1, row_of(values, i), p)
    return result[:count]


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
