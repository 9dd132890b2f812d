"""The likelihood of the k-stage model of carcinogenesis, in its identifiable parameters.

r_j is the chance that a cell of stage j leads to cancer by a given age, over the product of the
mutation rates still to come. Going back a step h from that age, with r_k = 1,

    r_j += h (g_j r_j + m_j r_{j+1}),  less  h s r_j^2  for j = k - 1.

The cumulative hazard is exp(eta) r_0. g is a stage's net growth, m is what the dose does to a
mutation rate, and s is the last stage's birth rate times its mutation rate. The dose starts after
`onset` steps, so all ages share the first stretch of the recursion. The gradient reverses it.

Rows with the same covariates are a pattern, whose rates are ``fixed + maps @ point``: eta, log s,
log m, then g with the dose and without it.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, NAN, exp, expm1, log
from libc.string cimport memcpy, memset

from medmodels.numerics._linalg cimport add_scaled, dot
from medmodels.numerics._nuts cimport Density

cdef enum:
    MAX_STAGES = 12


@cython.final
cdef class Stages(Density):
    """Built from `Groups` and normal priors, whose precisions may be zero."""

    cdef const double[:, :, ::1] maps
    cdef const double[::1] fixed, y, sizes, means, precisions
    cdef const Py_ssize_t[::1] row_bounds, age_bounds, ages, starts, ends
    cdef double[::1] rates, by_rates, hazards, pulls
    cdef double[:, ::1] trunk, branch, seeds, spare
    cdef double[MAX_STAGES] dosed
    cdef double step, saturation
    cdef Py_ssize_t k, onset
    cdef bint is_binomial

    def __init__(self, groups, means, precisions):
        self.maps, self.fixed = groups.maps, groups.fixed
        self.y, self.sizes = groups.y, groups.sizes
        self.row_bounds, self.age_bounds = groups.row_bounds, groups.age_bounds
        self.ages, self.starts, self.ends = groups.ages, groups.starts, groups.ends
        self.step, self.onset, self.is_binomial = groups.step, groups.onset, groups.is_binomial
        self.means, self.precisions, self.k = means, precisions, (len(groups.fixed) - 2) // 3
        self.rates, self.by_rates = np.empty((2, len(groups.fixed)))
        self.hazards, self.pulls = np.empty((2, len(groups.ages)))
        longest = groups.ages.max(initial=0) + 1
        self.trunk, self.branch, self.seeds, self.spare = np.zeros((4, longest, self.k))
        Density.__init__(self, len(means), is_hessian=True)

    def increments(self, const double[:, ::1] points):
        """For each point, each row's cumulative hazard over its ages; NaN if it has none."""
        cdef Py_ssize_t draw, pattern, i
        cdef bint is_valid
        result = np.empty((points.shape[0], self.y.shape[0]))
        cdef double[:, ::1] out = result
        with nogil:
            for draw in range(points.shape[0]):
                for pattern in range(self.maps.shape[0]):
                    is_valid = self.set_hazards(pattern, &points[draw, 0])
                    for i in range(self.row_bounds[pattern], self.row_bounds[pattern + 1]):
                        out[draw, i] = self.increment(i) if is_valid else NAN
        return result

    cdef double log_density(self, const double* point, double* gradient) noexcept nogil:
        cdef Py_ssize_t pattern, i, p = self.means.shape[0]
        cdef double y, size, gain, pull, value = 0
        for i in range(p):
            gradient[i] = (self.means[i] - point[i]) * self.precisions[i]
            value -= gradient[i] * (self.means[i] - point[i]) / 2
        self.pulls[:] = 0
        for pattern in range(self.maps.shape[0]):
            if not self.set_hazards(pattern, point):
                return -INFINITY
            for i in range(self.row_bounds[pattern], self.row_bounds[pattern + 1]):
                y, size, gain = self.y[i], self.sizes[i], self.increment(i)
                if not gain >= 0:
                    return -INFINITY
                if self.is_binomial:
                    value += (y * log(-expm1(-gain)) if y else 0) - (size - y) * gain
                    pull = (y / expm1(gain) if y else 0) - (size - y)
                else:
                    value += (y * log(size * gain) if y else 0) - size * gain
                    pull = (y / gain if y else 0) - size
                self.pulls[self.ends[i]] += pull
                self.pulls[self.starts[i]] -= pull
            self.pull_rates(pattern)
            for i in range(self.rates.shape[0]):
                add_scaled(gradient, self.by_rates[i], &self.maps[pattern, i, 0], p)
        return value

    cdef inline double increment(self, Py_ssize_t i) noexcept nogil:
        return self.hazards[self.ends[i]] - self.hazards[self.starts[i]]

    cdef bint set_hazards(self, Py_ssize_t pattern, const double* point) noexcept nogil:
        """At a pattern's ages, which ascend. False if a step is too long for the rates."""
        cdef Py_ssize_t j, k = self.k, last = self.age_bounds[pattern + 1], p = self.maps.shape[2]
        for j in range(self.rates.shape[0]):
            self.rates[j] = self.fixed[j] + dot(&self.maps[pattern, j, 0], point, p)
            if j >= 2 + k and not -1 < self.rates[j] * self.step < 1:
                return False
        self.saturation = self.step * exp(self.rates[1])
        for j in range(k):
            self.dosed[j] = self.step * exp(self.rates[2 + j])
        self.advance(&self.trunk[0, 0], self.since_onset(last - 1), True)
        for j in range(self.age_bounds[pattern], last):
            self.hazards[j] = exp(self.rates[0]) * self.branch[self.grow_branch(j), 0]
        return True

    cdef void pull_rates(self, Py_ssize_t pattern) noexcept nogil:
        cdef Py_ssize_t j, k = self.k, last = self.age_bounds[pattern + 1]
        cdef Py_ssize_t n = self.since_onset(last - 1)
        cdef double[MAX_STAGES] pulls
        self.by_rates[:] = 0
        memset(&self.seeds[0, 0], 0, (n + 1) * k * sizeof(double))
        for j in range(self.age_bounds[pattern], last):
            memset(pulls, 0, sizeof(pulls))
            pulls[0] = self.pulls[j] * exp(self.rates[0])
            self.by_rates[0] += self.pulls[j] * self.hazards[j]
            self.retreat(&self.branch[0, 0], self.grow_branch(j), False, pulls)
            add_scaled(&self.seeds[self.since_onset(j), 0], 1, pulls, k)
        memset(pulls, 0, sizeof(pulls))
        self.retreat(&self.trunk[0, 0], n, True, pulls)

    cdef inline Py_ssize_t since_onset(self, Py_ssize_t age) noexcept nogil:
        return max(self.ages[age] - self.onset, 0)

    cdef Py_ssize_t grow_branch(self, Py_ssize_t age) noexcept nogil:
        """Go on from the onset back to birth, and return the number of those steps."""
        cdef Py_ssize_t n = min(self.ages[age], self.onset)
        memcpy(&self.branch[0, 0], &self.trunk[self.since_onset(age), 0], self.k * sizeof(double))
        self.advance(&self.branch[0, 0], n, False)
        return n

    cdef void advance(self, double* r, Py_ssize_t n, bint is_dosed) noexcept nogil:
        """Fill n more rows of r. A stage needs only the next, so each is a loop in registers."""
        cdef Py_ssize_t j, t, k = self.k
        cdef double value, keep, inflow, crowding
        for j in range(k - 1, -1, -1):
            value, keep = r[j], 1 + self.step * self.rates[2 + k * (2 - is_dosed) + j]
            inflow = self.dosed[j] if is_dosed else self.step
            crowding = self.saturation if j == k - 1 else 0
            if crowding:
                for t in range(n):
                    r[(t + 1) * k + j] = value = value * (keep - crowding * value) + inflow
            else:
                for t in range(n):
                    value = value * keep + (inflow if j == k - 1 else inflow * r[t * k + j + 1])
                    r[(t + 1) * k + j] = value

    cdef void retreat(self, double* r, Py_ssize_t n, bint is_dosed, double* pulls) noexcept nogil:
        """Carry the `pulls` on r's last row back to its first, and add those on the rates."""
        cdef Py_ssize_t j, t, k = self.k, growth = 2 + k * (2 - is_dosed)
        cdef double pull, keep, inflow, crowding, by_growth, by_inflow, by_crowding, value
        cdef double* seeds = &self.seeds[0, 0] if is_dosed else &self.spare[0, 0]
        if not is_dosed:
            memset(seeds, 0, (n + 1) * k * sizeof(double))
        for j in range(k):
            keep = 1 + self.step * self.rates[growth + j]
            inflow = self.dosed[j] if is_dosed else self.step
            crowding = self.saturation if j == k - 1 else 0
            pull, by_growth, by_inflow, by_crowding = pulls[j] + seeds[n * k + j], 0, 0, 0
            for t in range(n - 1, -1, -1):
                value = r[t * k + j]
                by_growth += pull * value
                if j == k - 1:
                    by_inflow += pull
                    by_crowding += pull * value * value
                else:
                    by_inflow += pull * r[t * k + j + 1]
                    seeds[t * k + j + 1] += pull * inflow
                pull = pull * (keep - 2 * crowding * value) + seeds[t * k + j]
            pulls[j] = pull
            self.by_rates[1] -= crowding * by_crowding
            self.by_rates[2 + j] += is_dosed * inflow * by_inflow
            self.by_rates[growth + j] += self.step * by_growth
