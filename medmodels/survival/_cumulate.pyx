"""Running sums and searches within runs of rows."""

import numpy as np

from libc.math cimport exp, log

from medmodels.numerics._linalg cimport add_scaled, row_of

cdef double ROUNDING = 1.5e-8  # a product of many shares misses a level that it reaches exactly


def log_cumulative_sums(const double[:] logs, const Py_ssize_t[:] runs):
    """log(cumsum(exp(logs))), starting again wherever `runs` changes. `logs` are finite."""
    cdef Py_ssize_t i
    cdef double origin = 0, total = 0
    result = np.empty(logs.shape[0])
    cdef double[::1] out = result
    with nogil:
        for i in range(logs.shape[0]):
            if i == 0 or runs[i] != runs[i - 1]:
                origin, total = logs[i], 0
            elif logs[i] > origin + 100:
                origin, total = logs[i], total * exp(origin - logs[i])
            total += exp(logs[i] - origin)
            out[i] = origin + log(total)
    return result


def running_sums(double[:, ::1] values, const Py_ssize_t[::1] bounds, bint backwards=False):
    """Overwrite each column with its cumulative sums within each run of rows."""
    cdef Py_ssize_t run, row, way = -1 if backwards else 1
    with nogil:
        for run in range(bounds.shape[0] - 1):
            row = bounds[run + 1] - 1 if backwards else bounds[run]
            for _ in range(bounds[run + 1] - bounds[run] - 1):
                add_scaled(row_of(values, row + way), 1, row_of(values, row), values.shape[1])
                row += way


def running_products(double[::1] values, const Py_ssize_t[::1] bounds):
    """Overwrite a vector with its cumulative products within each run."""
    cdef Py_ssize_t run, i
    with nogil:
        for run in range(bounds.shape[0] - 1):
            for i in range(bounds[run] + 1, bounds[run + 1]):
                values[i] *= values[i - 1]


def crossings(
    const double[::1] times, const double[:, :] values, const Py_ssize_t[::1] bounds,
    const double[::1] levels,
):
    """By run and level, for each column, when it falls to that level; NaN if it never does.

    Where it stays there, that is the middle of the stretch, unless the level is zero.
    """
    cdef Py_ssize_t row, j, i, reached, last
    cdef double level
    result = np.full(((bounds.shape[0] - 1) * levels.shape[0], values.shape[1]), np.nan)
    cdef double[:, ::1] out = result
    with nogil:
        for row in range(out.shape[0]):
            level, last = levels[row % levels.shape[0]], bounds[row // levels.shape[0] + 1] - 1
            for j in range(out.shape[1]):
                reached = -1
                for i in range(bounds[row // levels.shape[0]], last + 1):
                    if reached < 0 and values[i, j] <= level + ROUNDING:
                        reached = i
                    if reached >= 0 and (values[i, j] < level - ROUNDING or i == last or not level):
                        out[row, j] = (times[reached] + times[i]) / 2
                        break
    return result
