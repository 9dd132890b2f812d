"""The products in one step towards the mode of a mixed Cox model.

A point is the p coefficients, and then the effects. Its columns are Z, which is n by p and
row-major, and a sparse part: row i has `values[i]` for the effects at `places[i]`.
"""

import numpy as np

cimport cython

from medmodels.numerics._linalg cimport add_predictor, add_sums, data_of, dot, row_of


@cython.final
cdef class Columns:
    cdef const double[:, ::1] z, values
    cdef const int[:, ::1] places
    cdef Py_ssize_t size

    def __init__(self, z, values, places, size):
        self.z, self.values, self.places, self.size = z, values, places, size

    def times(self, const double[::1] point):
        cdef Py_ssize_t i, j, n = self.z.shape[0], p = self.z.shape[1]
        result = np.zeros(n)
        cdef double[::1] out = result
        with nogil:
            add_predictor(&out[0], row_of(self.z, 0), n, p, data_of(point))
            for i in range(n):
                for j in range(self.places.shape[1]):
                    out[i] += self.values[i, j] * point[p + self.places[i, j]]
        return result

    def sums(self, const double[::1] rows):
        """Each column's product with `rows`."""
        cdef Py_ssize_t i, j, n = self.z.shape[0], p = self.z.shape[1]
        result = np.zeros(self.size)
        cdef double[::1] out = result
        with nogil:
            if p:
                add_sums(&out[0], row_of(self.z, 0), n, p, data_of(rows))
            for i in range(n):
                for j in range(self.places.shape[1]):
                    out[p + self.places[i, j]] += self.values[i, j] * rows[i]
        return result


def solve_bordered(
    const double[:, :, ::1] inverses, const double[:, ::1] solved, const double[:, ::1] rest,
    const Py_ssize_t[:, ::1] sparse, const Py_ssize_t[::1] dense, const double[::1] right,
):
    """For a matrix with a block A for each row of the `sparse` places, and a `dense` border B.

    `inverses` are those of A, `solved` is A^-1 B, and `rest` inverts Schur's complement.
    """
    cdef Py_ssize_t g, j, n = sparse.shape[0], q = sparse.shape[1], m = dense.shape[0]
    result = np.empty(right.shape[0])
    cdef double[::1] out = result, work = np.zeros(2 * (n * q + m))
    cdef double* own = &work[0]
    cdef double* taken = own + n * q
    cdef double* left = taken + n * q
    cdef double* border = left + m
    with nogil:
        for g in range(n):
            for j in range(q):
                own[g * q + j] = right[sparse[g, j]]
        if n and m:
            add_sums(left, row_of(solved, 0), n * q, m, own)
        for j in range(m):
            left[j] = right[dense[j]] - left[j]
        add_predictor(border, row_of(rest, 0), m, m, left)
        add_predictor(taken, row_of(solved, 0), n * q, m, border)
        for j in range(m):
            out[dense[j]] = border[j]
        for g in range(n):
            for j in range(q):
                out[sparse[g, j]] = dot(&inverses[g, j, 0], own + g * q, q) - taken[g * q + j]
    return result
