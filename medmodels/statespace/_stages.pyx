"""The likelihood of the k-stage model of carcinogenesis, in its identifiable parameters.

r_j is the chance that a cell of stage j leads to cancer by a given age, over the product of the
mutation rates still to come. Going back a step h from that age, with r_k = 1,

    r_j += h (g_j r_j + m_j r_{j+1}),  less  h s r_j^2  for j = k - 1.

The cumulative hazard is exp(eta) r_0. g is a stage's net growth, m is what the dose does to a
mutation rate, and s is the last stage's birth rate times its mutation rate. The dose starts after
`onset` steps, so all ages share the first stretch of the recursion. The gradient reverses it.
With constant rates, no s and one g at most, `tail` gives r_0 in closed form.

Rows with the same covariates are a pattern, whose rates are ``fixed + maps @ point``: eta, log s,
log m, then g with the dose and without it.

The data fix the expected total far better than they fix the intercept, which bends the posterior
into a ridge. So a sampler may have the log of that total as its first parameter. The change of
variables has a Jacobian of 1.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, NAN, exp, expm1, fabs, log, log1p
from libc.string cimport memcpy, memset

from medmodels.numerics._linalg cimport add_scaled, dot, set_scaled
from medmodels.numerics._nuts cimport Density

cdef enum:
    ROOM = 12

MAX_STAGES = ROOM


cdef inline (double, double) tail(double n, Py_ssize_t k, double x, double rise) noexcept nogil:
    """The sum over j of C(n, k + j) x^j, and its slope in x. `rise` is log(1 + x)."""
    cdef Py_ssize_t j
    cdef double value, slope, inverse, term = 1
    if n * fabs(x) > k:
        value, inverse = exp(n * rise), 1 / x
        slope = n * value / (1 + x)
        for j in range(k):
            value = (value - term) * inverse
            slope, term = (slope - value) * inverse, term * (n - j) / (j + 1)
        return value, slope
    for j in range(k):  # that would cancel, but the series now shrinks from its first term
        term *= (n - j) / (j + 1)
    value, slope, j = term, 0, k
    while fabs(term) > 1e-17 * value:
        term *= (n - j) / (j + 1)
        slope, term, j = slope + (j + 1 - k) * term, term * x, j + 1
        value += term
    return value, slope


@cython.final
cdef class Stages(Density):
    """Built from `Groups` and normal priors, whose precisions may be zero."""

    cdef const double[:, :, ::1] maps
    cdef const double[:, ::1] fixed
    cdef const double[::1] y, sizes, means, precisions
    cdef const Py_ssize_t[::1] row_bounds, age_bounds, ages, starts, ends
    cdef double[::1] point, rates, by_rates, hazards, slopes, pulls
    cdef double[:, ::1] trunk, branch, seeds, spare
    cdef double[ROOM] dosed
    cdef double step, level, saturation
    cdef Py_ssize_t k, onset, growth
    cdef bint is_binomial, is_by_total, is_closed

    def __init__(self, groups, means, precisions, is_by_total=False):
        self.maps, self.fixed = groups.maps, groups.fixed
        self.y, self.sizes = groups.y, groups.sizes
        self.row_bounds, self.age_bounds = groups.row_bounds, groups.age_bounds
        self.ages, self.starts, self.ends = groups.ages, groups.starts, groups.ends
        self.step, self.onset, self.is_binomial = groups.step, groups.onset, groups.is_binomial
        self.means, self.precisions, self.k = means, precisions, self.fixed.shape[1] // 3
        self.rates, self.by_rates = np.empty((2, self.fixed.shape[1]))
        self.point, self.is_by_total = np.empty(len(means)), is_by_total
        self.hazards, self.slopes, self.pulls = np.empty((3, len(groups.ages)))
        used = groups.maps.any(axis=(0, 2)) | groups.fixed.any(axis=0)
        growing = np.flatnonzero(used[2 + self.k : 2 + 2 * self.k])
        self.growth = 2 + self.k + growing.max(initial=0)
        self.is_closed = not (self.onset or len(growing) > 1 or np.exp(groups.fixed[:, 1]).any())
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

    cdef double log_density(self, const double* given, double* gradient) noexcept nogil:
        cdef Py_ssize_t pattern, i, p = self.means.shape[0]
        cdef double y, size, gain, pull, by_total, value = 0
        cdef double* point = &self.point[0]
        memcpy(point, given, p * sizeof(double))
        for pattern in range(self.maps.shape[0]):
            if not self.set_hazards(pattern, point):
                return -INFINITY
        if self.is_by_total:
            self.match_total(point)
        for i in range(p):
            gradient[i] = (self.means[i] - point[i]) * self.precisions[i]
            value -= gradient[i] * (self.means[i] - point[i]) / 2
        self.pulls[:], by_total = 0, gradient[0]
        for i in range(self.y.shape[0]):
            y, size, gain = self.y[i], self.sizes[i], self.increment(i)
            if not gain >= 0:
                return -INFINITY
            if self.is_binomial:
                value += (y * log(-expm1(-gain)) if y else 0) - (size - y) * gain
                pull = (y / expm1(gain) if y else 0) - (size - y)
            else:
                value += (y * log(size * gain) if y else 0) - size * gain
                pull = (y / gain if y else 0) - size
            self.pull_row(i, pull)
            by_total += pull * gain
        if self.is_by_total:  # the intercept gives way to whatever would move the total
            pull = -by_total * exp(-given[0])
            for i in range(self.y.shape[0]):
                self.pull_row(i, pull * self.sizes[i])
        for pattern in range(self.maps.shape[0]):
            if self.is_closed:
                self.pull_tails(pattern)
            else:
                self.pull_rates(pattern, point)
            for i in range(self.rates.shape[0]):
                add_scaled(gradient, self.by_rates[i], &self.maps[pattern, i, 0], p)
        if self.is_by_total:
            gradient[0] = by_total
        return value

    cdef inline double increment(self, Py_ssize_t i) noexcept nogil:
        return self.hazards[self.ends[i]] - self.hazards[self.starts[i]]

    cdef inline void pull_row(self, Py_ssize_t i, double pull) noexcept nogil:
        self.pulls[self.ends[i]] += pull
        self.pulls[self.starts[i]] -= pull

    cdef void match_total(self, double* point) noexcept nogil:
        """Turn the log total into the intercept that gives it, and rescale the hazards."""
        cdef Py_ssize_t i
        cdef double total = 0
        for i in range(self.y.shape[0]):
            total += self.sizes[i] * self.increment(i)
        set_scaled(&self.hazards[0], exp(point[0]) / total, &self.hazards[0], self.ages.shape[0])
        point[0] += point[0] - log(total)

    cdef bint set_rates(self, Py_ssize_t pattern, const double* point) noexcept nogil:
        """False if a step is too long for them."""
        cdef Py_ssize_t j, p = self.maps.shape[2]
        for j in range(self.rates.shape[0]):
            self.rates[j] = self.fixed[pattern, j] + dot(&self.maps[pattern, j, 0], point, p)
            if j >= 2 + self.k and not -1 < self.rates[j] * self.step < 1:
                return False
        return True

    cdef bint set_hazards(self, Py_ssize_t pattern, const double* point) noexcept nogil:
        """At a pattern's ages, which ascend."""
        cdef Py_ssize_t j
        if not self.set_rates(pattern, point):
            return False
        if self.is_closed:
            self.set_tails(pattern)
        else:
            self.grow_trunk(pattern)
            for j in range(self.age_bounds[pattern], self.age_bounds[pattern + 1]):
                self.hazards[j] = self.level * self.branch[self.grow_branch(j), 0]
        return True

    cdef void set_tails(self, Py_ssize_t pattern) noexcept nogil:
        """`slopes` are those of the log hazards in the growth rate."""
        cdef Py_ssize_t j
        cdef double value, slope, level = self.rates[0], x = self.step * self.rates[self.growth]
        cdef double rise = log1p(x), unit = 1
        for j in range(self.k):
            level, unit = level + self.rates[2 + j], unit * self.step
        level = unit * exp(level)
        for j in range(self.age_bounds[pattern], self.age_bounds[pattern + 1]):
            value, slope = tail(self.ages[j], self.k, x, rise)
            self.hazards[j] = level * value
            self.slopes[j] = self.step * slope / value if value else 0

    cdef void pull_tails(self, Py_ssize_t pattern) noexcept nogil:
        cdef Py_ssize_t j
        cdef double by_level = 0, by_growth = 0
        for j in range(self.age_bounds[pattern], self.age_bounds[pattern + 1]):
            by_level += self.pulls[j] * self.hazards[j]
            by_growth += self.pulls[j] * self.hazards[j] * self.slopes[j]
        for j in range(self.rates.shape[0]):
            self.by_rates[j] = by_level if j != 1 and j < 2 + self.k else 0
        self.by_rates[self.growth] = by_growth

    cdef void grow_trunk(self, Py_ssize_t pattern) noexcept nogil:
        cdef Py_ssize_t j
        self.level, self.saturation = exp(self.rates[0]), self.step * exp(self.rates[1])
        for j in range(self.k):
            self.dosed[j] = self.step * exp(self.rates[2 + j])
        self.advance(&self.trunk[0, 0], self.since_onset(self.age_bounds[pattern + 1] - 1), True)

    cdef void pull_rates(self, Py_ssize_t pattern, const double* point) noexcept nogil:
        cdef Py_ssize_t j, k = self.k, last = self.age_bounds[pattern + 1]
        cdef Py_ssize_t n = self.since_onset(last - 1)
        cdef double[ROOM] pulls
        self.set_rates(pattern, point)
        self.grow_trunk(pattern)
        self.by_rates[:] = 0
        memset(&self.seeds[0, 0], 0, (n + 1) * k * sizeof(double))
        for j in range(self.age_bounds[pattern], last):
            memset(pulls, 0, sizeof(pulls))
            pulls[0] = self.pulls[j] * self.level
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
