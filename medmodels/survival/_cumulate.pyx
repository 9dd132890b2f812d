"""Running sums within runs of rows."""

import numpy as np

from libc.math cimport exp, log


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
