"""Dense ranks of real numbers: equal values share one, and none is skipped. NaN gets -1."""

import numpy as np

from libc.math cimport INFINITY, fabs, isnan


def rank_whole_numbers(const double[:] values):
    """Rank by a table, without sorting. None unless the values are whole and close together."""
    cdef Py_ssize_t i, count = 0, n = values.shape[0]
    cdef double low = INFINITY, high = -INFINITY
    for i in range(n):
        if not isnan(values[i]):
            if not fabs(values[i]) < 1e15 or <long long> values[i] != values[i]:
                return None
            low, high = min(low, values[i]), max(high, values[i])
    if not 0 <= high - low < 4 * n + 4000:
        return None

    cdef int[::1] table = np.zeros(<Py_ssize_t> (high - low) + 1, dtype=np.intc)
    ranks, distinct = np.empty(n, dtype=np.intp), np.empty(min(n, table.shape[0]))
    cdef Py_ssize_t[::1] out = ranks
    cdef double[::1] found = distinct
    with nogil:
        for i in range(n):
            if not isnan(values[i]):
                table[<Py_ssize_t> (values[i] - low)] = 1
        for i in range(table.shape[0]):
            if table[i]:
                found[count], table[i] = low + i, count
                count += 1
        for i in range(n):
            out[i] = -1 if isnan(values[i]) else table[<Py_ssize_t> (values[i] - low)]
    return ranks, distinct[:count].copy()


def rank_in_order(double[::1] ordered, const Py_ssize_t[::1] order):
    """Rank values, given them sorted and where each came from. `ordered` is overwritten."""
    cdef Py_ssize_t i, count = 0
    ranks = np.empty(order.shape[0], dtype=np.intp)
    cdef Py_ssize_t[::1] out = ranks
    with nogil:
        for i in range(order.shape[0]):
            if not isnan(ordered[i]) and (count == 0 or ordered[i] != ordered[count - 1]):
                ordered[count] = ordered[i]
                count += 1
            out[order[i]] = -1 if isnan(ordered[i]) else count - 1
    return ranks, count
