"""The log probability that a normal vector has given signs, with its gradient (Genz, 1992).

The vector is eta + L e, for a lower-triangular L and standard normal e. Each e_j is taken in turn
from the range that gives the right sign. The probability is the mean, over fixed points, of the
product of those ranges' chances. The gradient is that of this mean, by the chain rule backwards.

Cluster c has the rows bounds[c]:bounds[c + 1], and its L is the top left of factors[patterns[c]].
"""

import numpy as np

from medmodels.numerics.threads import run_chunks

cimport cython
from libc.math cimport M_SQRT1_2, erfc, exp, log
from libc.string cimport memset
from scipy.special.cython_special cimport ndtri

from medmodels.numerics._linalg cimport add_scaled, chunk_start, dot, row_of

cdef double NORMAL = 0.3989422804014327  # the density at zero


@cython.final
cdef class Orthants:
    """`signs` are 1 or -1 by row. `points` are uniform, with a column for each row but the last.

    An evaluation sets each cluster's `values`, and their derivatives `by_eta` and `by_factor`.
    """

    cdef readonly object values, by_eta, by_factor
    cdef const Py_ssize_t[::1] bounds, patterns
    cdef const double[::1] signs, eta
    cdef const double[:, ::1] points, factors
    cdef double[::1] _values, _by_eta
    cdef double[:, ::1] _by_factor
    cdef Py_ssize_t m, n_chunks

    def __init__(self, bounds, patterns, signs, points):
        self.bounds, self.patterns, self.signs, self.points = bounds, patterns, signs, points
        self.m, self.n_chunks = points.shape[1] + 1, 8 if len(signs) * len(points) > 20_000 else 1
        self._values = self.values = np.empty(len(patterns))
        self._by_eta = self.by_eta = np.empty(len(signs))
        self._by_factor = self.by_factor = np.empty((len(patterns), self.m * self.m))

    def evaluate(self, eta, factors):
        self.eta, self.factors = eta, factors.reshape(len(factors), -1)
        run_chunks(self._evaluate_chunk, self.n_chunks)

    def _evaluate_chunk(self, Py_ssize_t chunk):
        cdef Py_ssize_t c, n = self.patterns.shape[0]
        cdef double[::1] work = np.empty(5 * self.m)
        with nogil:
            for c in range(
                chunk_start(chunk, self.n_chunks, n), chunk_start(chunk + 1, self.n_chunks, n)
            ):
                self.integrate(c, &work[0])

    cdef void integrate(self, Py_ssize_t c, double* work) noexcept nogil:
        cdef Py_ssize_t i, j, m = self.m, row = self.bounds[c], size = self.bounds[c + 1] - row
        cdef Py_ssize_t n_points = self.points.shape[0] if size > 1 else 1
        cdef const double* factor = row_of(self.factors, self.patterns[c])
        cdef const double* signs = &self.signs[row]
        cdef double* by_eta = &self._by_eta[row]
        cdef double* by_factor = row_of(self._by_factor, c)
        cdef double* limits = work
        cdef double* draws = work + m
        cdef double* of_log = work + 2 * m  # the derivatives in a limit, of its log chance
        cdef double* of_draw = work + 3 * m  # and of its draw
        cdef double* by_draw = work + 4 * m
        cdef double product, chance, density, share, total = 0
        memset(by_eta, 0, size * sizeof(double))
        memset(by_factor, 0, m * m * sizeof(double))
        for i in range(n_points):
            product = 1
            for j in range(size):
                limits[j] = (self.eta[row + j] + dot(factor + j * m, draws, j)) / factor[j * m + j]
                chance = max(erfc(-signs[j] * limits[j] * M_SQRT1_2) / 2, 1e-290)
                density = NORMAL * exp(-limits[j] * limits[j] / 2)
                product *= chance
                of_log[j], of_draw[j], by_draw[j] = signs[j] * density / chance, 0, 0
                if j < size - 1:
                    draws[j] = -signs[j] * ndtri(self.points[i, j] * chance)
                    of_draw[j] = -self.points[i, j] * exp((draws[j] ** 2 - limits[j] ** 2) / 2)
            total += product
            for j in range(size - 1, -1, -1):
                share = (product * of_log[j] + by_draw[j] * of_draw[j]) / factor[j * m + j]
                by_eta[j] += share
                by_factor[j * m + j] -= share * limits[j]
                add_scaled(by_factor + j * m, share, draws, j)
                add_scaled(by_draw, share, factor + j * m, j)
        self._values[c] = log(total / n_points)
        for j in range(size):
            by_eta[j] /= total
        for j in range(m * m):
            by_factor[j] /= total
