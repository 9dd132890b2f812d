"""Anderson's acceleration of an iteration that climbs, such as EM (Walker and Ni, 2011).

A trial is the plain step, less the mix of the last moves whose changes in the step best explain it.
"""

import numpy as np

cimport cython
from libc.math cimport NAN, fabs, isfinite, isnan, sqrt
from libc.string cimport memcpy, memset
from scipy.linalg.cython_lapack cimport dposv

from medmodels.numerics._linalg cimport add_predictor, add_scaled, data_of, row_of

cdef enum:
    DEPTH = 8


@cython.final
cdef class Accelerator:
    """It remembers its last moves, which serve again for a problem that has changed a little."""

    cdef double[:, ::1] targets, changes  # of each move: scaled so that the change has length 1
    cdef double[DEPTH][DEPTH] products
    cdef int size, count

    def __init__(self, int size):
        self.targets, self.changes = np.zeros((2, DEPTH, size))
        self.size, self.count = size, 0

    def forget(self):
        self.count = 0

    def run(self, update, point, double tolerance, int limit=1000):
        """`update` gives a point's value and its plain step.

        Returns the last point that it was given, and whether its step was under the `tolerance`.
        """
        cdef const double[::1] step, further
        cdef double value, found, share = 1
        value, step = update(point)
        with np.errstate(all="ignore"):  # a trial may overshoot
            for _ in range(limit):
                if not largest(step) > tolerance:
                    return point, isfinite(value)
                trial = np.array(point)
                self.advance(trial, step, share)
                found, further = update(trial)
                if found >= value - 1e-12 * fabs(value) - 1e-10 and isfinite(largest(further)):
                    self.remember(point, trial, step, further)
                    point, value, step, share = trial, found, further, 1
                elif self.count:
                    self.count = 0
                else:
                    share /= 3
        update(point)
        return point, False

    cdef void advance(self, double[::1] point, const double[::1] step, double share) noexcept nogil:
        cdef int j, failed = 0, one = 1, depth = DEPTH, n = min(self.count, DEPTH)
        cdef double[DEPTH][DEPTH] factor
        cdef double[DEPTH] weights
        add_scaled(data_of(point), share, data_of(step), self.size)
        if not n:
            return
        memcpy(factor, self.products, sizeof(factor))
        memset(weights, 0, sizeof(weights))
        add_predictor(weights, row_of(self.changes, 0), n, self.size, data_of(step))
        dposv("L", &n, &one, factor[0], &depth, weights, &depth, &failed)
        for j in range(n):
            add_scaled(
                data_of(point), NAN if failed else -weights[j], row_of(self.targets, j), self.size
            )

    cdef void remember(
        self, const double[::1] point, const double[::1] trial, const double[::1] step,
        const double[::1] further,
    ) noexcept nogil:
        cdef int i, j, k = self.count % DEPTH
        cdef double length = 0
        cdef double* own = self.products[k]
        for i in range(self.size):
            length += (further[i] - step[i]) ** 2
        if not length:
            return
        length = sqrt(length)
        for i in range(self.size):
            self.changes[k, i] = (further[i] - step[i]) / length
            self.targets[k, i] = (trial[i] - point[i]) / length + self.changes[k, i]
        self.count += 1
        memset(own, 0, DEPTH * sizeof(double))
        add_predictor(
            own, row_of(self.changes, 0), min(self.count, DEPTH), self.size, row_of(self.changes, k)
        )
        own[k] += 1e-9
        for j in range(DEPTH):
            self.products[j][k] = own[j]


cdef double largest(const double[::1] values) noexcept nogil:
    """The largest size; NaN if any is."""
    cdef Py_ssize_t i
    cdef double found = 0
    for i in range(values.shape[0]):
        if isnan(values[i]):
            return NAN
        found = max(found, fabs(values[i]))
    return found
