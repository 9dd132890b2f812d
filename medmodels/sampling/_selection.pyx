"""What outcome-dependent selection adds to the likelihood, once the covariates are profiled out.

A level of the auxiliary has a random sample of n_0 and supplements of n_k from the intervals of
the outcome. With P_k(x) the probability of interval k and a_k = -log pi_k, the level adds

    sum_k n_k a_k - sum_i w_i log D_i,   D_i = n_0 + sum_k n_k exp(a_k) P_k(x_i)

(Zhou et al., 2002; Wang and Zhou, 2006). The parameters are the law's own, one for each column of
z, then the a_k. `places` has each a_k's place among them, or -1 if it is held at zero.
"""

import numpy as np

from libc.math cimport exp, log
from libc.string cimport memset

from medmodels.numerics._linalg cimport (
    BLOCK, add_product, add_scaled, data_of, dot, mirror_mean, row_of, set_scaled
)
from medmodels.numerics._newton cimport Objective
from medmodels.sampling._law cimport Law, Terms, interval_at, law_of


cdef class Selection(Objective):
    """After `evaluate`, `totals` has each row's D, and `scores` the gradient of its -log D."""

    cdef Law law
    cdef Py_ssize_t n_own, p
    cdef const double[:, ::1] z, sizes, locations, shapes
    cdef const double[::1] offset, weights, random_sizes, cuts
    cdef const Py_ssize_t[::1] levels
    cdef const Py_ssize_t[:, ::1] places
    cdef double[:, ::1] _scores, crosses, scaled, rates, bend, terms
    cdef double[::1] _totals, slope, pull
    cdef readonly object scores, totals

    def __init__(self, subjects, levels, random_sizes, sizes, places):
        law = subjects.law
        self.law, self.n_own, self.cuts = law_of(law), law.n_own, law.cuts
        self.z, self.offset, self.weights = subjects.z, subjects.offset, subjects.counts
        self.levels, self.places = levels, places
        self.random_sizes, self.sizes = random_sizes, sizes
        self.p = max(self.n_own + self.z.shape[1], places.max() + 1)
        Objective.__init__(self, self.p, is_hessian=True)
        # Within a row, derivatives are taken in the law's own parameters and the linear predictor.
        tables = np.zeros((2, law.n_intervals, self.n_own + 1))
        tables[:, :, : self.n_own], tables[0, :, self.n_own] = (law.locations, law.shapes), 1
        self.locations, self.shapes = tables
        self._scores = self.scores = np.zeros((len(levels), self.p))
        self.crosses, self.scaled = np.zeros((2, BLOCK, self.p))
        self._totals = self.totals = np.empty(len(levels))
        self.rates, self.bend = np.empty(sizes.shape), np.empty((self.n_own + 1, self.n_own + 1))
        self.terms = np.empty((law.n_intervals, sizeof(Terms) // sizeof(double)))
        self.slope, self.pull = np.empty((2, self.n_own + 1))

    cpdef int evaluate(self, const double[::1] coef) except -1:
        cdef Py_ssize_t i, k, level, place, n = self.levels.shape[0]
        cdef double value = 0
        self._information[:, :] = 0
        self._gradient[:] = 0
        with nogil:
            for level in range(self.sizes.shape[0]):
                for k in range(self.sizes.shape[1]):
                    self.rates[level, k], place = self.sizes[level, k], self.places[level, k]
                    if place >= 0:
                        self.rates[level, k] *= exp(coef[place])
                        self._gradient[place] = self.sizes[level, k]
                        value += self.sizes[level, k] * coef[place]
            for i in range(n):
                self.add_row(i, &coef[0])
                value -= self.weights[i] * log(self._totals[i])
                if (i + 1) % BLOCK == 0 or i + 1 == n:
                    self.add_block(i - i % BLOCK, i % BLOCK + 1)
            mirror_mean(&self._information[0, 0], self.p)
        self.value = value
        return 0

    cdef void add_block(self, Py_ssize_t start, int n) noexcept nogil:
        cdef Py_ssize_t i
        cdef int p = self.p, width = self.z.shape[1]
        cdef double* scores = &self._scores[start, 0]
        cdef double* information = &self._information[0, 0]
        for i in range(n):
            set_scaled(&self.scaled[i, 0], -self.weights[start + i], scores + i * p, p)
            add_scaled(&self._gradient[0], -1, &self.scaled[i, 0], p)
        add_product(information, &self.scaled[0, 0], scores, n, p, p)
        if width:
            information += self.n_own * p
            add_product(information, row_of(self.z, start), &self.crosses[0, 0], n, width, p)

    cdef void add_row(self, Py_ssize_t i, const double* coef) noexcept nogil:
        """Set the row's score, and add w D''/D with each term off the diagonal on one side.

        The part that holds z waits in `crosses`.
        """
        cdef Py_ssize_t j, k, place, own = self.n_own, q = own + 1, width = self.z.shape[1]
        cdef Py_ssize_t level = self.levels[i]
        cdef double eta = self.offset[i] + dot(row_of(self.z, i), coef + own, width)
        cdef double rate, weight, total = self.random_sizes[level]
        cdef double* score = &self._scores[i, 0]
        cdef double* cross = &self.crosses[i % BLOCK, 0]
        cdef const double* u
        cdef const double* c
        cdef Terms t
        cdef Terms* terms = <Terms*> &self.terms[0, 0]
        for k in range(self.sizes.shape[1]):
            if self.sizes[level, k]:
                u, c = &self.locations[k, 0], &self.shapes[k, 0]
                terms[k] = interval_at(
                    self.law, data_of(self.cuts), k, eta + dot(u, coef, own), dot(c, coef, own)
                )
                total += self.rates[level, k] * terms[k].f
        self._totals[i], weight = total, self.weights[i]

        memset(cross, 0, self.p * sizeof(double))
        memset(&self.slope[0], 0, q * sizeof(double))
        memset(&self.bend[0, 0], 0, q * q * sizeof(double))
        for k in range(self.sizes.shape[1]):
            if not self.sizes[level, k]:
                continue
            t, u, c = terms[k], &self.locations[k, 0], &self.shapes[k, 0]
            rate, place = self.rates[level, k] / total, self.places[level, k]
            set_scaled(&self.pull[0], rate * t.e, u, q)
            add_scaled(&self.pull[0], rate * t.s, c, q)
            add_scaled(&self.slope[0], 1, &self.pull[0], q)
            for j in range(q):
                if u[j] or c[j]:
                    add_scaled(&self.bend[j, 0], rate * (t.ee * u[j] + t.es * c[j]), u, q)
                    add_scaled(&self.bend[j, 0], rate * (t.es * u[j] + t.ss * c[j]), c, q)
            if place >= 0:
                score[place], cross[place] = -rate * t.f, 2 * weight * self.pull[own]
                add_scaled(&self._information[place, 0], 2 * weight, &self.pull[0], own)
                self._information[place, place] += weight * rate * t.f
        set_scaled(score, -1, &self.slope[0], own)
        set_scaled(score + own, -self.slope[own], row_of(self.z, i), width)
        set_scaled(cross, 2 * weight, &self.bend[own, 0], own)
        set_scaled(cross + own, weight * self.bend[own, own], row_of(self.z, i), width)
        for j in range(own):
            add_scaled(&self._information[j, 0], weight, &self.bend[j, 0], own)
