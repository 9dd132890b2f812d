"""A few points that stand for many values, in any smooth function of them.

The values are gathered into panels. Within one, a function is its polynomial through Chebyshev
points: g(u_i) = sum_m L_im g(t_m), with L from the barycentric formula (Berrut and Trefethen,
2004). Panels have the width and the points to follow g = exp(k u), for a given steepness k, to
1e-9. One with no more distinct values than that has those values as its points, and is exact.
"""

import numpy as np

cimport cython
from libc.math cimport M_PI, cos
from libc.stdlib cimport qsort
from libc.string cimport memset

from medmodels.numerics._linalg cimport add_scaled, set_scaled

POINT = np.dtype([("value", np.float64), ("index", np.intp)], align=True)
cdef double REACH = 10  # the widest panel, times the steepness


cdef int compare(const void* a, const void* b) noexcept nogil:
    cdef double x = (<Point*> a).value, y = (<Point*> b).value
    return (x > y) - (x < y)


@cython.final
cdef class Grid:
    """After `lay`, row i of L is `basis[i, :width[i]]`, starting at column `first[i]`."""

    def __init__(self, Py_ssize_t n_values):
        self.points, self.ordered = np.empty(n_values), np.empty(n_values, dtype=POINT)
        self.first, self.width = np.empty((2, n_values), dtype=np.intp)
        self.basis = np.empty((n_values, ORDER))

    cdef void lay(self, const double* values, double steepness) noexcept nogil:
        """Choose the points for finite `values`, and functions of that `steepness`."""
        cdef Py_ssize_t i, start = 0, n = self.ordered.shape[0]
        for i in range(n):
            self.ordered[i] = Point(values[i], i)
        qsort(&self.ordered[0], n, sizeof(Point), compare)
        self.size = 0
        for i in range(1, n + 1):
            if i == n or self.ordered[i].value - self.ordered[start].value > REACH / steepness:
                self.add_panel(start, i, steepness)
                start = i

    cdef void add_panel(self, Py_ssize_t start, Py_ssize_t stop, double steepness) noexcept nogil:
        cdef Py_ssize_t i, m, row, before = self.size
        cdef double low = self.ordered[start].value, half = (self.ordered[stop - 1].value - low) / 2
        cdef Py_ssize_t order = <Py_ssize_t> min(9 + 2.4 * half * steepness, <double> ORDER)
        cdef double place, total
        cdef double[ORDER] places, signs
        for i in range(start, stop):
            if i == start or self.ordered[i].value != self.ordered[i - 1].value:
                self.points[self.size] = self.ordered[i].value
                self.size += 1
            row = self.ordered[i].index
            self.first[row], self.width[row], self.basis[row, 0] = self.size - 1, 1, 1
        if self.size - before <= order:
            return

        self.size = before + order
        for m in range(order):
            places[m] = 1 - cos(M_PI * m / (order - 1))
            signs[m] = (-1 if m % 2 else 1) * (1 if 0 < m < order - 1 else 0.5)
            self.points[before + m] = low + half * places[m]
        for i in range(start, stop):
            row, place, total = self.ordered[i].index, (self.ordered[i].value - low) / half, 0
            for m in range(order):  # the small term lets a value on a point take all the weight
                self.basis[row, m] = signs[m] / (place - places[m] + 1e-200)
                total += self.basis[row, m]
            set_scaled(&self.basis[row, 0], 1 / total, &self.basis[row, 0], order)
            self.first[row], self.width[row] = before, order

    cdef void spread(
        self, double* out, const double* weights, const double* rows, Py_ssize_t p
    ) noexcept nogil:
        """out = L' diag(weights) rows, with p columns. The weights may be left out."""
        cdef Py_ssize_t i, m
        cdef double* target
        cdef double weight
        memset(out, 0, self.size * p * sizeof(double))
        for i in range(self.first.shape[0]):
            weight, target = weights[i] if weights else 1, out + self.first[i] * p
            for m in range(self.width[i]):
                add_scaled(target + m * p, weight * self.basis[i, m], rows + i * p, p)

    cdef void collect(self, double* out, const double* rows, Py_ssize_t p) noexcept nogil:
        """out = L rows, with p columns."""
        cdef Py_ssize_t i, m
        memset(out, 0, self.first.shape[0] * p * sizeof(double))
        for i in range(self.first.shape[0]):
            for m in range(self.width[i]):
                add_scaled(out + i * p, self.basis[i, m], rows + (self.first[i] + m) * p, p)

    cdef void spread_square(self, double* out, const double* weights) noexcept nogil:
        """out = L' diag(weights) L."""
        cdef Py_ssize_t i, m
        cdef double* corner
        memset(out, 0, self.size * self.size * sizeof(double))
        for i in range(self.first.shape[0]):
            corner = out + self.first[i] * (self.size + 1)
            for m in range(self.width[i]):
                add_scaled(
                    corner + m * self.size, weights[i] * self.basis[i, m], &self.basis[i, 0],
                    self.width[i],
                )

    cdef bint is_exact(self) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.width.shape[0]):
            if self.width[i] > 1:
                return False
        return True
