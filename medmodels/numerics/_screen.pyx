"""The quick test that a design's columns are far from dependent."""

import numpy as np

from libc.math cimport isfinite, sqrt
from scipy.linalg.cython_lapack cimport dpotrf

from medmodels.numerics._linalg cimport row_of


def screen_columns(
    double[:, ::1] gram, const double[:, ::1] centres, const Py_ssize_t[::1] bounds
):
    """Judge Z from Z'Z, which becomes its Cholesky factor, and
    the `centres` taken from each block of its rows.

    Returns whether normal equations will keep ten digits; the length below which what is left of
    each column counts as nothing; and each column's spread, as `Basis` has it.
    """
    cdef int j, failed = 0, p = gram.shape[0]
    cdef Py_ssize_t block, n = bounds[bounds.shape[0] - 1]
    cdef double squares, raw, floor
    result = np.empty((3, p))
    cdef double[:, ::1] out = result
    for j in range(p):
        raw = squares = gram[j, j]
        for block in range(centres.shape[0]):
            raw += (bounds[block + 1] - bounds[block]) * centres[block, j] * centres[block, j]
        # R's tolerance of 1e-7 on the raw length, relaxed for a column merely far from zero.
        floor = max(min(1e-14 * raw, 1e-10 * squares), 1e-24 * raw)
        out[0, j] = sqrt(floor)
        out[1, j] = sqrt((squares if squares > floor else raw) / n) if raw != 0 else 1
        out[2, j] = sqrt(max(1e-5 * squares, floor))
    if p:
        dpotrf("L", &p, row_of(gram, 0), &p, &failed)
    for j in range(p):
        failed |= not (isfinite(out[1, j]) and gram[j, j] > out[2, j])
    return not failed, result[0], result[1]
