"""The exact partial likelihood for tied events (Cox, 1972; Gail et al., 1981).

At a time with d events the denominator is B_d, the sum over all subsets of d rows at risk of the
product of their risks. Adding a row of risk r turns B_j into B_j + r B_(j-1). To keep clear of
overflow and cancellation, each j holds the ratio B_j / B_(j-1), and the mean and covariance of the
subsets' summed z. These carry over to the next event time unless a row leaves, so right-censored
data need one pass for all their times.

Z is n by p, row-major and in the order of risk_sets.py. `runs` are the bounds of the runs of
times within which no row leaves, and `depths` the largest d in each.
"""

import numpy as np

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, exp, log
from libc.string cimport memcpy, memset

from medmodels.numerics._linalg cimport add_predictor, add_scaled, data_of, row_of
from medmodels.numerics._newton cimport Objective

cdef Py_ssize_t BETWEEN_SIGNALS = 50_000_000


@cython.final
cdef class ExactLikelihood(Objective):
    cdef const double[:, ::1] z
    cdef const double[::1] counts, offset, deaths
    cdef const Py_ssize_t[::1] entries, ends, runs, depths
    cdef Py_ssize_t[::1] active
    cdef double[::1] eta, ratios, gap
    cdef double[:, ::1] means, covs
    cdef Py_ssize_t p, n_active, n_added, work

    def __init__(self, sets, z, counts, offset, deaths, runs, depths):
        n, p = z.shape
        Objective.__init__(self, p, is_hessian=True)
        self.p, self.z, self.counts, self.offset, self.deaths = p, z, counts, offset, deaths
        self.entries, self.ends, self.runs, self.depths = sets.entries, sets.ends, runs, depths
        self.eta, self.gap, self.active = np.empty(n), np.empty(p), np.empty(n, dtype=np.intp)
        self.ratios = np.empty(depths.max() + 1)
        self.means = np.zeros((depths.max() + 1, p))
        self.covs = np.zeros((depths.max() + 1, p * (p + 1) // 2))

    cpdef int evaluate(self, const double[::1] coef) except -1:
        cdef Py_ssize_t run, n = self.z.shape[0]
        self.value, self.n_active = 0, 0
        self.gradient[:] = self.information[:] = 0
        with nogil:
            memcpy(&self.eta[0], &self.offset[0], n * sizeof(double))
            add_predictor(&self.eta[0], row_of(self.z, 0), n, self.p, data_of(coef))
            for run in range(self.depths.shape[0]):
                self.add_run(self.runs[run], self.runs[run + 1], self.depths[run])
        return 0

    cdef int add_run(self, Py_ssize_t first, Py_ssize_t last, Py_ssize_t depth) except -1 nogil:
        """Add the event times from `first` to `last`, between which no row leaves."""
        cdef Py_ssize_t i, j, k, kept = 0
        cdef double origin = -INFINITY
        for j in range(self.n_active):
            if self.ends[self.active[j]] > first:
                self.active[kept] = self.active[j]
                kept += 1
        self.n_active = kept
        for i in range(self.entries[2 * first], self.entries[2 * last]):
            self.active[self.n_active] = i
            self.n_active += 1
        for j in range(self.n_active):
            origin = max(origin, self.eta[self.active[j]])

        self.n_added = 0
        memset(&self.ratios[0], 0, (depth + 1) * sizeof(double))
        for j in range(kept):
            self.add_row(self.active[j], origin, depth)
        for k in range(first, last):
            for i in range(self.entries[2 * k], self.entries[2 * k + 2]):
                self.add_row(i, origin, depth)
            self.count_events(k, origin)
        return 0

    cdef int add_row(self, Py_ssize_t i, double origin, Py_ssize_t depth) except -1 nogil:
        cdef Py_ssize_t j, a, b, p = self.p
        cdef double risk = exp(max(self.eta[i] - origin, -700.0)), joins, stays, spread
        cdef const double* z = row_of(self.z, i)
        cdef double* gap = data_of(self.gap)
        cdef double* mean
        cdef double* cov
        cdef const double* below
        for _ in range(<Py_ssize_t> self.counts[i]):
            self.n_added += 1
            for j in range(min(self.n_added, depth), 0, -1):
                # A subset of j rows either holds the new row, or stays as it was.
                joins = risk / (self.ratios[j] + risk)
                stays = self.ratios[j] / (self.ratios[j] + risk)
                self.ratios[j] += risk
                if j > 1:
                    self.ratios[j] *= self.ratios[j - 1] / (self.ratios[j - 1] + risk)
                mean, below = row_of(self.means, j), row_of(self.means, j - 1)
                for a in range(p):
                    gap[a] = below[a] + z[a] - mean[a]
                    mean[a] = stays * mean[a] + joins * (below[a] + z[a])
                cov, below = row_of(self.covs, j), row_of(self.covs, j - 1)
                for a in range(p):
                    spread = joins * stays * gap[a]
                    for b in range(a + 1):
                        cov[b] = stays * cov[b] + joins * below[b] + spread * gap[b]
                    cov += a + 1
                    below += a + 1
            self.work += depth * (p + 3) * (p + 3)
            if self.work > BETWEEN_SIGNALS:
                self.work = 0
                with gil:
                    PyErr_CheckSignals()
        return 0

    cdef void count_events(self, Py_ssize_t k, double origin) noexcept nogil:
        cdef Py_ssize_t i, a, b, p = self.p, d = <Py_ssize_t> self.deaths[k]
        cdef double* gradient = data_of(self._gradient)
        cdef const double* cov = row_of(self.covs, d)
        for i in range(self.entries[2 * k + 1], self.entries[2 * k + 2]):
            self.value += self.counts[i] * (self.eta[i] - origin)
            add_scaled(gradient, self.counts[i], row_of(self.z, i), p)
        for i in range(1, d + 1):
            self.value -= log(self.ratios[i])
        add_scaled(gradient, -1, row_of(self.means, d), p)
        for a in range(p):
            for b in range(a + 1):
                self._information[a, b] += cov[a * (a + 1) // 2 + b]
                self._information[b, a] = self._information[a, b]
