"""The posterior of an infection curve, given counts of cases.

The curve is a sum of B-splines, all of one shape and `stride` periods apart. So all their cases
follow one `response`: the shape convolved with the delays. A period has `fine` cells of time.

The parameters are the log sizes of the splines, the log of their roughness, the log of the counts'
coefficient of variation, the reporting coefficients, and, if the law is uncertain, a shift and a
log stretch of the log incubation time. All but the later sizes have normal priors.
"""

import numpy as np

cimport cython
from libc.math cimport exp, log, log1p
from libc.string cimport memset
from scipy.linalg.cython_blas cimport ddot
from scipy.special.cython_special cimport gammaln, psi

from medmodels.numerics._families cimport clip
from medmodels.numerics._linalg cimport add_scaled, dot, row_of
from medmodels.numerics._nuts cimport Density

cdef double PERSISTENCE = 0.7  # of the curve's logarithmic slope, from one knot to the next


cdef inline double long_dot(const double* a, const double* b, int n) noexcept nogil:
    cdef int one = 1
    return ddot(&n, <double*> a, &one, <double*> b, &one)


@cython.final
cdef class Epidemic(Density):
    """Built from a `Curve`, the `Counts`, and the priors' means and standard deviations."""

    cdef const double[::1] y, offset, distinct, ties, shape, edges, alive, cdf, slopes, means, sds
    cdef const double[:, ::1] x
    cdef const Py_ssize_t[::1] periods
    cdef double[::1] delays, delay_pulls, densities, response, response_pulls, cases, pulls
    cdef double[::1] factors
    cdef Py_ssize_t n_periods, n_sizes, stride, fine, lead
    cdef double low, width
    cdef bint is_uncertain

    def __init__(self, curve, counts, means, sds):
        self.y, self.periods, self.x, self.offset = counts
        self.distinct, self.ties = np.array(np.unique(counts.y, return_counts=True), dtype=float)
        self.n_periods, self.n_sizes = curve.n_periods, curve.n_sizes
        self.stride, self.fine, self.is_uncertain = curve.stride, curve.fine, curve.is_uncertain
        self.shape = np.convolve(curve.shape, np.ones(self.fine))  # it is symmetric
        self.lead = self.shape.shape[0] - 1  # zeros before the delays
        self.edges, self.alive, self.low, self.width, self.cdf, self.slopes = curve.tables
        self.means, self.sds = means, sds
        self.delays, self.delay_pulls = np.zeros((2, self.lead + self.edges.shape[0] + 1))
        self.response, self.response_pulls, self.cases, self.pulls = np.zeros((4, self.n_periods))
        self.densities, self.factors = np.empty(self.edges.shape[0]), np.empty(self.y.shape[0])
        self.set_response(0, 0)
        Density.__init__(self, len(means), is_hessian=True)

    cdef double log_density(self, const double* point, double* gradient) noexcept nogil:
        cdef Py_ssize_t k, start, n = self.n_periods, last = self.means.shape[0] - 1
        cdef double size, value = self.log_prior(point, gradient)
        if self.is_uncertain:
            self.set_response(point[last - 1], point[last])
        self.cases[:] = 0
        self.pulls[:] = 0
        self.response_pulls[:] = 0
        for k in range(self.n_sizes):
            start = k * self.stride
            add_scaled(&self.cases[start], exp(point[k]), &self.response[0], n - start)
        value += self.log_likelihood(point + self.n_sizes + 1, gradient + self.n_sizes + 1)
        for k in range(self.n_sizes):
            start, size = k * self.stride, exp(point[k])
            gradient[k] += size * long_dot(&self.pulls[start], &self.response[0], n - start)
            if self.is_uncertain:
                add_scaled(&self.response_pulls[0], size, &self.pulls[start], n - start)
        if self.is_uncertain:
            self.pull_law(point + last - 1, gradient + last - 1)
        return value

    cdef double log_prior(self, const double* point, double* gradient) noexcept nogil:
        """The sizes' differences are a stationary autoregression."""
        cdef Py_ssize_t k, n = self.n_sizes
        cdef double z, pull, value = 0, precision = exp(-2 * point[n])
        memset(gradient, 0, self.means.shape[0] * sizeof(double))
        for k in range(self.means.shape[0]):
            if k == 0 or k >= n:
                z = (point[k] - self.means[k]) / self.sds[k]
                value, gradient[k] = value - z * z / 2, -z / self.sds[k]
        for k in range(1, n):
            z = point[k] - point[k - 1]
            if k == 1:
                pull = z * precision * (1 - PERSISTENCE * PERSISTENCE)
            else:
                z -= PERSISTENCE * (point[k - 1] - point[k - 2])
                pull = z * precision
                gradient[k - 1] += PERSISTENCE * pull
                gradient[k - 2] -= PERSISTENCE * pull
            gradient[k] -= pull
            gradient[k - 1] += pull
            gradient[n] += z * pull - 1
            value -= z * pull / 2 + point[n]
        return value

    cdef double log_likelihood(self, const double* point, double* gradient) noexcept nogil:
        """Negative binomial. The covariates' factors average 1, so they only move cases about."""
        cdef Py_ssize_t i, n = self.y.shape[0], q = self.x.shape[1]
        cdef double y, cases, share, mu, damping, logged, pull
        cdef double value = 0, mean = 0, total = 0, by_phi = 0, phi = exp(-2 * point[0])
        for i in range(n):
            self.factors[i] = exp(dot(row_of(self.x, i), point + 1, q)) if q else 1
            mean += self.factors[i] / n
        for i in range(n):
            y, cases = self.y[i], self.cases[self.periods[i]]
            share = self.factors[i] * self.offset[i] / mean
            mu = share * cases
            damping, logged = phi / (phi + mu), log1p(mu / phi)
            value += (y * log(mu / phi) if y else 0) - (y + phi) * logged
            self.pulls[self.periods[i]] = ((y / cases if y else 0) - share) * damping
            pull = (y - mu) * damping
            add_scaled(gradient + 1, pull, row_of(self.x, i), q)
            total, by_phi = total + pull, by_phi - phi * logged - pull
        for i in range(n if q else 0):
            add_scaled(gradient + 1, -total * self.factors[i] / mean / n, row_of(self.x, i), q)
        for i in range(self.distinct.shape[0]):
            value += self.ties[i] * gammaln(self.distinct[i] + phi)
            by_phi += self.ties[i] * phi * psi(self.distinct[i] + phi)
        gradient[0] -= 2 * (by_phi - n * phi * psi(phi))
        return value - n * gammaln(phi)

    cdef void set_response(self, double shift, double stretch) noexcept nogil:
        """The law's distribution function, of the log time over its median, is a cubic's table."""
        cdef Py_ssize_t lag, i, j
        cdef double place, t, gap, square, cube, below, before = 0, shrink = exp(-stretch)
        for lag in range(self.edges.shape[0]):
            place = ((self.edges[lag] - shift) * shrink - self.low) / self.width
            place = clip(place if place == place else 0, 0, self.cdf.shape[0] - 1.000001)
            i = <Py_ssize_t> place
            t, gap = place - i, self.cdf[i + 1] - self.cdf[i]
            cube = self.slopes[i] + self.slopes[i + 1] - 2 * gap
            square = gap - self.slopes[i] - cube
            below = self.cdf[i] + t * (self.slopes[i] + t * (square + t * cube))
            self.densities[lag] = (self.slopes[i] + t * (2 * square + 3 * t * cube)) / self.width
            self.delays[self.lead + lag], before = max(below - before, 0.0) * self.alive[lag], below
        for j in range(self.n_periods):
            self.response[j] = long_dot(
                &self.shape[0], &self.delays[(j + 1) * self.fine - 1], self.lead + 1
            )

    cdef void pull_law(self, const double* point, double* gradient) noexcept nogil:
        cdef Py_ssize_t lag, j
        cdef double pull, later = 0, shrink = exp(-point[1])
        self.delay_pulls[:] = 0
        for j in range(self.n_periods):
            add_scaled(
                &self.delay_pulls[(j + 1) * self.fine - 1], self.response_pulls[j], &self.shape[0],
                self.lead + 1,
            )
        for lag in range(self.edges.shape[0] - 1, -1, -1):
            pull = self.delay_pulls[self.lead + lag] * self.alive[lag]
            pull, later = (pull - later) * self.densities[lag] * shrink, pull
            gradient[0] -= pull
            gradient[1] -= pull * (self.edges[lag] - point[0])
