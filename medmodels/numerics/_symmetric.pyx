"""Small positive definite matrices. A singular one gives NaN, for the caller to explain."""

import numpy as np

from libc.math cimport NAN
from scipy.linalg.cython_lapack cimport dposv

from medmodels.numerics._linalg cimport data_of, row_of


cdef bint solve_in_place(double* matrix, double* right, int p, int n_right) noexcept nogil:
    """Turn `matrix` into its Cholesky factor and each row of `right` into its solution."""
    cdef int failed = 0
    if p:
        dposv("L", &p, &n_right, matrix, &p, right, &p, &failed)
    return not failed


def solve(matrix, right):
    """matrix^-1 right, for a vector or the identity matrix."""
    cdef double[:, ::1] factor = np.array(matrix, order="C")
    cdef int p = factor.shape[0]
    result = np.array(right, order="C")
    cdef double[::1] flat = result.ravel()
    if not solve_in_place(row_of(factor, 0), data_of(flat), p, p if result.ndim > 1 else 1):
        result[:] = NAN
    return result


def invert(matrix):
    return solve(matrix, np.eye(len(matrix)))


def quadratic_form(const double[:, :] matrix, const double[:] vector):
    """vector' matrix^-1 vector; NaN also for a matrix that only rounding keeps regular."""
    cdef Py_ssize_t j, p = vector.shape[0]
    cdef double[:, ::1] work = np.empty((p + 1, p))
    cdef double total = 0
    work[:p], work[p, :] = matrix, vector
    if not solve_in_place(row_of(work, 0), row_of(work, p), p, 1):
        return NAN
    for j in range(p):
        total += vector[j] * work[p, j] if work[j, j] * work[j, j] > 1e-12 * matrix[j, j] else NAN
    return total
