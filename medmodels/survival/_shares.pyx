"""What the risk sets' means take from the information on one group's own effects.

A row has the columns z for its group alone. With S the sum of r z over a group's rows at risk, and
D that over those with an event, an event time takes b0 S S' - b1 (S D' + D S') + b2 D D', in the
terms of _ties.pxd. S changes only as rows come and go, so the first part sums by parts in linear
time. `moments` and `log_hazard` are those of a sweep with no columns. A code below zero is no
group.
"""

import numpy as np

from libc.math cimport exp
from libc.string cimport memset

from medmodels.numerics._linalg cimport add_outer, add_scaled, row_of
from medmodels.survival._ties cimport Ties, tie_sums


def own_means(
    sets, const double[::1] risks, const Py_ssize_t[::1] codes, const double[:, ::1] z,
    Py_ssize_t n_groups, const double[::1] deaths, const double[::1] steps,
    const double[:, ::1] moments, const double[::1] log_hazard,
):
    """A row for each group, holding its matrix."""
    cdef const Py_ssize_t[::1] entries = sets.entries, blocks = sets.blocks
    cdef const Py_ssize_t[::1] leavers = sets.leavers, exits = sets.exits
    cdef Py_ssize_t block, k, i, j, g, q = z.shape[1]
    result = np.zeros((n_groups, q * q))
    cdef double[:, ::1] out = result, sums = np.zeros((n_groups, q)), dead = np.zeros((n_groups, q))
    cdef double[:, ::1] weights = np.empty((steps.shape[0], 3))
    cdef double scale, later
    cdef Ties t
    with nogil:
        for block in range(blocks.shape[0] - 1):
            later = 0
            for k in range(blocks[block + 1] - 1, blocks[block] - 1, -1):
                t = tie_sums(1, moments[k, 0], deaths[k], steps[k])
                scale = (exp(log_hazard[k]) / t.a0) ** 2
                later += t.b0 * scale
                weights[k, 0], weights[k, 1], weights[k, 2] = later, t.b1 * scale, t.b2 * scale
            for k in range(blocks[block], blocks[block + 1]):
                for j in range(exits[k], exits[k + 1] if k > blocks[block] else 0):
                    i = leavers[j]
                    if codes[i] >= 0:
                        change(out, sums, codes[i], -risks[i], row_of(z, i), weights[k, 0])
                for i in range(entries[2 * k], entries[2 * k + 2]):
                    if codes[i] >= 0:
                        change(out, sums, codes[i], risks[i], row_of(z, i), weights[k, 0])
                if steps[k] > 1:
                    for i in range(entries[2 * k + 1], entries[2 * k + 2]):
                        g = codes[i]
                        if g >= 0:
                            change(out, dead, g, risks[i], row_of(z, i), weights[k, 2])
                            scale = -weights[k, 1] * risks[i]
                            add_outer(row_of(out, g), scale, row_of(sums, g), row_of(z, i), q, q)
                            add_outer(row_of(out, g), scale, row_of(z, i), row_of(sums, g), q, q)
                    clear(dead, codes, entries[2 * k + 1], entries[2 * k + 2])
            clear(sums, codes, entries[2 * blocks[block]], entries[2 * blocks[block + 1]])
    return result


cdef inline void change(
    double[:, ::1] out, double[:, ::1] sums, Py_ssize_t g, double risk, double* z, double weight
) noexcept nogil:
    """Add risk z to a group's sum, and the change in its weighted square to `out`."""
    cdef Py_ssize_t q = sums.shape[1]
    add_outer(row_of(out, g), weight * risk, row_of(sums, g), z, q, q)
    add_scaled(row_of(sums, g), risk, z, q)
    add_outer(row_of(out, g), weight * risk, z, row_of(sums, g), q, q)


cdef inline void clear(
    double[:, ::1] sums, const Py_ssize_t[::1] codes, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(first, last):
        if codes[i] >= 0:
            memset(row_of(sums, codes[i]), 0, sums.shape[1] * sizeof(double))
