"""The likelihood of censored times under a law with a linear predictor eta and a second parameter.

In the first three laws y = eta + exp(theta) z, for a standard z. In the last, y is the time, and
the hazard is exp(eta) (1 - exp(-theta y)) / theta. Each law gives the logs of its survival S and
its density with their derivatives, and every kind of censoring is made of those.

A row's code is 0 for an event after y, 1 for one at y, 2 for one by y, and 3 for one between y and
its upper limit. A row that has a finite start is conditional on surviving to it. Z is n by p and
row-major. The coefficients are those of Z, and then a theta for each stratum.
"""

import numpy as np

from medmodels.numerics.threads import count_chunks, run_chunks

cimport cython
from libc.math cimport INFINITY, M_PI, exp, expm1, fabs, log, log1p
from libc.string cimport memcpy
from scipy.special.cython_special cimport log_ndtr

from medmodels.numerics._linalg cimport (
    BLOCK, add_predictor, add_product, add_scaled, chunk_start, data_of, row_of, set_scaled
)
from medmodels.numerics._newton cimport Objective

cdef enum:
    EXTREME_VALUE
    LOGISTIC
    NORMAL
    SATURATING

LAWS = {"extreme": EXTREME_VALUE, "logistic": LOGISTIC, "normal": NORMAL, "saturating": SATURATING}


cdef struct Term:  # a log probability, and its derivatives in eta and theta
    double value, e, t, ee, et, tt


cdef inline Term plus(Term a, double times, Term b) noexcept nogil:
    return Term(
        a.value + times * b.value, a.e + times * b.e, a.t + times * b.t,
        a.ee + times * b.ee, a.et + times * b.et, a.tt + times * b.tt,
    )


cdef inline Term shifted(
    int law, double y, double eta, double theta, double shrink, bint is_density
) noexcept nogil:
    """`shrink` is exp(-theta)."""
    cdef double value, slope, bend, small, share, z = (y - eta) * shrink
    if law == EXTREME_VALUE:
        bend = -exp(z)
        value, slope = bend + is_density * z, bend + is_density
    elif law == LOGISTIC:
        small = exp(-fabs(z))
        share = (1 if z > 0 else small) / (1 + small)
        value = is_density * z - (1 + is_density) * (max(z, 0.0) + log1p(small))
        slope = is_density - (1 + is_density) * share
        bend = -(1 + is_density) * small / ((1 + small) * (1 + small))
    else:
        value, slope, bend = -(z * z + log(2 * M_PI)) / 2, -z, -1
        if not is_density:
            small = log_ndtr(-z)
            value, slope = small, -exp(value - small)
            bend = -slope * (slope + z)
    return Term(
        value - is_density * theta, -slope * shrink, -z * slope - is_density,
        bend * shrink * shrink, (slope + z * bend) * shrink, z * (slope + z * bend),
    )


cdef inline Term saturating(double y, double eta, double theta, bint is_density) noexcept nogil:
    """With m_j the integral of s^j exp(-theta y s) over (0, 1), nothing cancels near zero."""
    cdef double m0, m1, m2, m3 = 0, u = theta * y, last = exp(-u), term = 1
    cdef double level = -exp(eta) * y * y
    cdef int j
    if fabs(u) > 1:
        m0 = (1 - last) / u
        m1 = (m0 - last) / u
        m2 = (2 * m1 - last) / u
        m3 = (3 * m2 - last) / u
    else:
        for j in range(18):
            m3, term = m3 + term / (j + 4), -term * u / (j + 1)
        m2 = (u * m3 + last) / 3
        m1 = (u * m2 + last) / 2
        m0 = u * m1 + last
    cdef double value = level * (m0 - m1), slope = level * y * (m2 - m1)
    cdef Term found = Term(value, value, slope, value, slope, level * y * y * (m2 - m3))
    if not is_density:
        return found
    slope = -y * m1 / m0
    return plus(found, 1, Term(eta + log(y * m0), 1, slope, 0, 0, y * y * m2 / m0 - slope * slope))


cdef inline Term at(
    int law, double y, double eta, double theta, double shrink, bint is_density
) noexcept nogil:
    if law == SATURATING:
        return saturating(y, eta, theta, is_density)
    return shifted(law, y, eta, theta, shrink, is_density)


cdef inline Term between(Term low, Term high) noexcept nogil:
    """The log of the difference of two survival probabilities."""
    cdef Term gap = plus(low, -1, high)
    if not gap.value < 700:
        return low
    cdef double odds = 1 / expm1(gap.value), spread = odds * (1 + odds)
    cdef Term found = plus(low, odds, gap)
    found.value = low.value + log(-expm1(-gap.value))
    return plus(found, -spread, Term(0, 0, 0, gap.e * gap.e, gap.e * gap.t, gap.t * gap.t))


@cython.final
cdef class Times:
    """Built from `Bounds`."""

    cdef const double[::1] y, upper, start, codes
    cdef int law
    cdef bint has_starts

    def __init__(self, int law, bounds):
        self.law, self.y, self.codes, self.has_starts = law, bounds.y, bounds.codes, False
        self.upper = bounds.y if bounds.upper is None else bounds.upper
        if bounds.start is not None:
            self.start, self.has_starts = bounds.start, True

    def terms(self, const double[::1] eta, const double[::1] theta):
        """For each row: its log-likelihood, its two slopes, and its three second derivatives."""
        cdef Py_ssize_t i
        result = np.empty((eta.shape[0], 6))
        cdef double[:, ::1] out = result
        with nogil:
            for i in range(eta.shape[0]):
                (<Term*> &out[i, 0])[0] = self.term(i, eta[i], theta[i], exp(-theta[i]))
        return result

    cdef inline Term term(
        self, Py_ssize_t i, double eta, double theta, double shrink
    ) noexcept nogil:
        cdef Term found = at(self.law, self.y[i], eta, theta, shrink, self.codes[i] == 1)
        if self.codes[i] == 2:
            found = between(Term(0, 0, 0, 0, 0, 0), found)
        elif self.codes[i] == 3:
            found = between(found, at(self.law, self.upper[i], eta, theta, shrink, False))
        if self.has_starts and self.start[i] > -INFINITY:
            found = plus(found, -1, at(self.law, self.start[i], eta, theta, shrink, False))
        return found


cdef class Likelihood(Objective):
    cdef Times times
    cdef const double[:, ::1] z
    cdef const double[::1] weights, offset, coef, shrinks
    cdef const Py_ssize_t[::1] strata
    cdef double[:, ::1] sums
    cdef Py_ssize_t p, n_strata

    def __init__(self, Times times, z, weights, offset, strata, Py_ssize_t n_strata):
        self.times, self.z, self.weights, self.offset = times, z, weights, offset
        self.strata, self.n_strata, self.p = strata, n_strata, z.shape[1]
        Objective.__init__(self, self.p + n_strata, is_hessian=True)
        size = 1 + self.p * (self.p + 1) + n_strata * (self.p + 2)
        self.sums = np.empty((count_chunks(len(z), self.p + 10), size))

    cpdef int evaluate(self, const double[::1] coef) except -1:
        cdef Py_ssize_t i, j, p = self.p
        cdef double* sums = row_of(self.sums, 0)
        cdef double* own
        cdef double[::1] shrinks = np.empty(self.n_strata)
        for j in range(self.n_strata):
            shrinks[j] = exp(-coef[p + j])
        self.coef, self.shrinks, self.sums[:, :] = coef, shrinks, 0
        run_chunks(self._add_chunk, self.sums.shape[0])
        for i in range(1, self.sums.shape[0]):
            add_scaled(sums, 1, row_of(self.sums, i), self.sums.shape[1])
        self.value = sums[0]
        for i in range(p):
            self._gradient[i] = sums[1 + i]
            memcpy(&self._information[i, 0], sums + 1 + p * (i + 1), p * sizeof(double))
        self._information[p:, :] = 0
        for j in range(self.n_strata):
            own = sums + 1 + p * (p + 1) + j * (p + 2)
            self._gradient[p + j], self._information[p + j, p + j] = own[0], own[1]
            for i in range(p):
                self._information[i, p + j] = self._information[p + j, i] = own[2 + i]
        return 0

    def _add_chunk(self, Py_ssize_t chunk):
        """A chunk's sums are the value, Z's gradient and information, and then each stratum's."""
        cdef Py_ssize_t i, n, stratum, p = self.p, n_chunks = self.sums.shape[0]
        cdef Py_ssize_t row = chunk_start(chunk, n_chunks, self.z.shape[0])
        cdef Py_ssize_t stop = chunk_start(chunk + 1, n_chunks, self.z.shape[0])
        cdef double[:, ::1] scaled = np.empty((BLOCK, p))
        cdef double[BLOCK] eta
        cdef double weight
        cdef double* z
        cdef double* own
        cdef double* sums = row_of(self.sums, chunk)
        cdef Term term
        with nogil:
            while row < stop:
                n = min(stop - row, <Py_ssize_t> BLOCK)
                memcpy(eta, &self.offset[row], n * sizeof(double))
                add_predictor(eta, row_of(self.z, row), n, p, data_of(self.coef))
                for i in range(n):
                    stratum, weight = self.strata[row + i], self.weights[row + i]
                    term = self.times.term(
                        row + i, eta[i], self.coef[p + stratum], self.shrinks[stratum]
                    )
                    z, own = row_of(self.z, row + i), sums + 1 + p * (p + 1) + stratum * (p + 2)
                    sums[0] += weight * term.value
                    add_scaled(sums + 1, weight * term.e, z, p)
                    set_scaled(row_of(scaled, i), -weight * term.ee, z, p)
                    own[0] += weight * term.t
                    own[1] -= weight * term.tt
                    add_scaled(own + 2, -weight * term.et, z, p)
                if p:
                    add_product(sums + 1 + p, row_of(scaled, 0), row_of(self.z, row), n, p, p)
                row += n
