"""Running sums and searches within runs of rows."""

import numpy as np

from libc.math cimport exp, log

from medmodels.numerics._linalg cimport add_scaled, row_of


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
    cdef Py_ssize_t run, i, row, way = -1 if backwards else 1
    with nogil:
        for run in range(bounds.shape[0] - 1):
            row = bounds[run + 1] - 1 if backwards else bounds[run]
            for i in range(1, bounds[run + 1] - bounds[run]):
                add_scaled(row_of(values, row + way), 1, row_of(values, row), values.shape[1])
                row += way


def running_products(double[::1] values, const Py_ssize_t[::1] bounds):
    """Overwrite a vector with its cumulative products within each run."""
    cdef Py_ssize_t run, i
    with nogil:
        for run in range(bounds.shape[0] - 1):
            for i in range(bounds[run] + 1, bounds[run + 1]):
                values[i] *= values[i - 1]


def first_at_most(
    const double[:] values, const Py_ssize_t[::1] bounds, const double[::1] levels
):
    """For each run and level, the first place with a value no higher; -1 if there is none."""
    cdef Py_ssize_t run, j, i
    result = np.full((bounds.shape[0] - 1, levels.shape[0]), -1, dtype=np.intp)
    cdef Py_ssize_t[:, ::1] out = result
    with nogil:
        for run in range(out.shape[0]):
            for j in range(out.shape[1]):
                for i in range(bounds[run], bounds[run + 1]):
                    if values[i] <= levels[j]:
                        out[run, j] = i
                        break
    return result
