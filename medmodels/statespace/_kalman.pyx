"""The Kalman filter and smoother of a local polynomial trend, with an exact diffuse start.

    y_t = level_t + x_t' b + noise,   state_t+1 = G state_t + disturbances,

where the state is the level, slope and curvature, and G = [[1, 1, 1], [0, 1, 2], [0, 0, 1]]. A
lower order leaves the last states at zero. The first state and b are unknowns with a flat prior.
The filter carries a column for each unknown beside the one for y, which ends in generalised least
squares (de Jong, 1991). The smoother's u, r, D and N are those of Durbin and Koopman (2012).

The caller sets `n`, `y` (NaN where missing), `x` (row-major), `variances` (of the noise, then the
disturbances) and `extra`, a known variance that each time adds to the noise.
"""

import numpy as np

cimport cython
from libc.math cimport M_PI, isnan, log, sqrt
from libc.string cimport memcpy, memset

from medmodels.numerics._linalg cimport add_scaled, dot


cdef inline void advance(double* a) noexcept nogil:
    """a = G a."""
    a[0], a[1] = a[0] + a[1] + a[2], a[1] + 2 * a[2]


cdef inline void retreat(double* r) noexcept nogil:
    """r = G' r."""
    r[1], r[2] = r[0] + r[1], r[0] + 2 * r[1] + r[2]


cdef inline void multiply(double* out, Symmetric m, const double* a) noexcept nogil:
    out[0] = m.s00 * a[0] + m.s01 * a[1] + m.s02 * a[2]
    out[1] = m.s01 * a[0] + m.s11 * a[1] + m.s12 * a[2]
    out[2] = m.s02 * a[0] + m.s12 * a[1] + m.s22 * a[2]


cdef inline Symmetric advanced(Symmetric p) noexcept nogil:
    """G P G'."""
    cdef double a = p.s00 + p.s01 + p.s02, b = p.s01 + p.s11 + p.s12, c = p.s02 + p.s12 + p.s22
    cdef double d = p.s12 + 2 * p.s22
    return Symmetric(a + b + c, b + 2 * c, c, p.s11 + 2 * p.s12 + 2 * d, d, p.s22)


cdef inline Symmetric retreated(Symmetric n) noexcept nogil:
    """G' N G."""
    cdef double a = n.s00 + 2 * n.s01 + n.s02, b = n.s01 + 2 * n.s11 + n.s12
    cdef double c = n.s02 + 2 * n.s12 + n.s22, d = n.s00 + n.s01
    return Symmetric(n.s00, d, a, d + n.s01 + n.s11, a + b, a + 2 * b + c)


@cython.final
cdef class Kalman:
    """The columns are the first states, the covariates, and last of all y."""

    def __init__(self, int order, int n_covariates, Py_ssize_t longest):
        self.order, self.n_unknown = order, order + 1 + n_covariates
        self.width = width = self.n_unknown + 1
        self.y, self.extra, self.inverses, self.precisions = np.zeros((4, longest))
        self.innovations, self.gains = np.empty((longest, width)), np.empty((longest, 3))
        self.pulls, self.spreads = np.empty((longest, 4)), np.empty((longest, 6))
        self.products, self.current = np.empty((width, width)), np.empty((width, 3))
        self.means = np.empty((longest, width, 3))

    cdef bint filter(self, bint keep) noexcept nogil:
        """Run forwards, and `keep` what `smooth` needs for the states. False if singular."""
        cdef Py_ssize_t t, j, k = self.order + 1, width = self.width, p = self.n_unknown - k
        cdef double* w = self.variances
        cdef double* a = &self.current[0, 0]
        cdef double* v
        cdef double* gain
        cdef double inverse, product = 1, span = <double> self.n * self.n
        # Under the flat prior any first variance gives the same answer. One of this size loses
        # no digits, and keeps each innovation's variance positive.
        cdef double noise = w[0] + (self.extra[0] if not isnan(self.y[0]) else 0)
        cdef Symmetric s = Symmetric(noise + w[1] + w[2] + w[3], 0, 0, 0, 0, 0)
        s.s11 = (noise / span + w[2] + w[3]) * (k > 1)
        s.s22 = (noise / span / span + w[3]) * (k > 2)
        memset(a, 0, 3 * width * sizeof(double))
        memset(&self.products[0, 0], 0, width * width * sizeof(double))
        for j in range(k):
            a[4 * j] = -1
        self.log_det, self.n_seen = 0, 0
        for t in range(self.n):
            if keep:
                (<Symmetric*> &self.spreads[t, 0])[0] = s
                memcpy(&self.means[t, 0, 0], a, 3 * width * sizeof(double))
            if not isnan(self.y[t]):
                v, gain = &self.innovations[t, 0], &self.gains[t, 0]
                self.inverses[t] = inverse = 1 / (s.s00 + w[0] + self.extra[t])
                gain[0], gain[1], gain[2] = s.s00 * inverse, s.s01 * inverse, s.s02 * inverse
                for j in range(width):
                    v[j] = 0 if j < k else self.x[t * p + j - k] if j < k + p else self.y[t]
                    v[j] -= a[3 * j]
                    add_scaled(a + 3 * j, v[j], gain, 3)
                    add_scaled(&self.products[j, 0], v[j] * inverse, v, j + 1)
                s = Symmetric(
                    s.s00 - gain[0] * s.s00, s.s01 - gain[0] * s.s01, s.s02 - gain[0] * s.s02,
                    s.s11 - gain[1] * s.s01, s.s12 - gain[1] * s.s02, s.s22 - gain[2] * s.s02,
                )
                advance(gain)
                self.n_seen += 1
                product *= inverse  # one logarithm serves many times
                if not 1e-100 < product < 1e100:
                    self.log_det, product = self.log_det - log(product), 1
            for j in range(width):
                advance(a + 3 * j)
            s = advanced(s)
            s.s00, s.s11, s.s22 = s.s00 + w[1], s.s11 + w[2], s.s22 + w[3]
        self.log_det -= log(product)
        return self.solve()

    cdef bint solve(self) noexcept nogil:
        """Factor the products in place. The last pivot is the residual sum of squares."""
        cdef Py_ssize_t i, j, d = self.n_unknown
        cdef double* row
        cdef double pivot, product = 1
        for i in range(d + 1):
            row = &self.products[i, 0]
            for j in range(i):
                row[j] = (row[j] - dot(row, &self.products[j, 0], j)) / self.products[j, j]
            pivot = row[i] - dot(row, row, i)
            if i == d:
                self.squares = pivot if pivot > 1e-13 * row[i] else 0
            elif pivot > 1e-11 * row[i]:
                row[i], product = sqrt(pivot), product * pivot
                if not 1e-100 < product < 1e100:
                    self.log_det, product = self.log_det + log(product), 1
            else:
                return False
        self.log_det += log(product)
        return True

    cdef inline void resolve(self, double* values, Py_ssize_t stride) noexcept nogil:
        """Turn a value of each column into those for unit unknowns, and for y's residual."""
        cdef Py_ssize_t i, j
        for i in range(self.width):
            for j in range(i):
                values[i * stride] -= self.products[i, j] * values[j * stride]
            if i < self.n_unknown:
                values[i * stride] /= self.products[i, i]

    cdef void smooth(self, double* states, Py_ssize_t first=0) noexcept nogil:
        """Run back to the time `first`. For y's residual, `pulls` become u and r, and `precisions`
        the variance of u. `traces` are the variances of the pulls, summed over time.

        With `states`, which needs a filter that kept them, fill a row for each time: see `report`.
        """
        cdef Py_ssize_t t, j, i, d = self.n_unknown, width = self.width
        cdef double* r = &self.current[0, 0]
        cdef double* v
        cdef double* gain
        cdef double[3] g
        cdef double u = 0, precision, unknown
        cdef Symmetric n = Symmetric(0, 0, 0, 0, 0, 0)
        memset(r, 0, 3 * width * sizeof(double))
        memset(self.traces, 0, sizeof(self.traces))
        for t in range(self.n - 1, first - 1, -1):
            self.traces[1] += n.s00
            self.traces[2] += n.s11
            self.traces[3] += n.s22
            for i in range(3):
                self.pulls[t, 1 + i] = r[3 * d + i]
                for j in range(d):
                    self.traces[1 + i] -= r[3 * j + i] * r[3 * j + i]
            if isnan(self.y[t]):
                for j in range(width):
                    retreat(r + 3 * j)
                n, self.pulls[t, 0], self.precisions[t] = retreated(n), 0, 0
            else:
                v, gain, unknown = &self.innovations[t, 0], &self.gains[t, 0], 0
                self.resolve(v, 1)
                for j in range(width):
                    u = v[j] * self.inverses[t] - dot(gain, r + 3 * j, 3)
                    unknown += u * u * (j < d)
                    retreat(r + 3 * j)
                    r[3 * j] += u
                multiply(g, n, gain)
                precision = self.inverses[t] + dot(gain, g, 3)
                retreat(g)
                n = retreated(n)
                n.s00, n.s01, n.s02 = n.s00 + precision - 2 * g[0], n.s01 - g[1], n.s02 - g[2]
                self.pulls[t, 0], self.precisions[t] = u, precision - unknown
                self.traces[0] += self.precisions[t]
            if states:
                self.report(t, n, states + t * (6 + d))

    cdef void report(self, Py_ssize_t t, Symmetric n, double* out) noexcept nogil:
        """The three states, their variances, and the level's loadings on the unit unknowns."""
        cdef Py_ssize_t i, j, d = self.n_unknown
        cdef Symmetric s = (<Symmetric*> &self.spreads[t, 0])[0]
        cdef double* means = &self.means[t, 0, 0]
        cdef double[3] column, moved
        for i in range(3):
            self.resolve(means + i, 3)
            column[0], column[1], column[2] = i == 0, i == 1, i == 2
            multiply(moved, s, column)
            multiply(column, n, moved)
            out[3 + i] = max(moved[i] - dot(moved, column, 3), 0.0)
            for j in range(d + 1):
                means[3 * j + i] += dot(moved, &self.current[j, 0], 3)
                out[3 + i] += means[3 * j + i] ** 2 * (j < d)
            out[i] = means[3 * d + i]
        for j in range(d):
            out[6 + j] = -means[3 * j]

    cdef double log_likelihood(self) noexcept nogil:
        """With no covariates and no gaps, this is the likelihood of y's differences."""
        cdef double constant = (self.n_seen - self.n_unknown) * log(2 * M_PI)
        return log(2) * (self.order == 2) - (constant + self.log_det + self.squares) / 2

    cdef void coefficients(self, double* coef, double* loadings) noexcept nogil:
        """Set b, and each of its elements' loadings on the unit unknowns."""
        cdef Py_ssize_t i, j, k = self.order + 1, d = self.n_unknown
        cdef double* unit = &self.current[0, 0]
        for i in range(d - k):
            memset(unit, 0, self.width * sizeof(double))
            unit[k + i] = 1
            self.resolve(unit, 1)
            coef[i] = -unit[d]
            for j in range(d):
                loadings[i * d + j] = unit[j]
