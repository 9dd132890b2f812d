"""The least of a quadratic plus the sum over groups g of p(|b_g|; lambda w_g).

Coordinate descent on the groups (Friedman et al., 2010), with each concave penalty replaced by its
tangent (Zou and Li, 2008), finds which are not zero. Newton's method on those then ends what would
be a long crawl. Groups are runs of coefficients between `bounds`. One of weight 0 has no penalty.
"""

import numpy as np

cimport cython
from libc.math cimport NAN, fabs, isfinite, sqrt
from libc.string cimport memcpy
from scipy.linalg.cython_blas cimport daxpy, ddot, dtrsv
from scipy.linalg.cython_lapack cimport dpotrf, dtrtri

from medmodels.numerics._linalg cimport dot, row_of
from medmodels.selection._penalties cimport POWER, Cost, cost_at, shrink_smoothly

cdef enum:
    MAX_SWEEPS = 20000

cdef enum:  # how a penalty's curvature along a group's own direction enters a system
    TRUE_BENDS
    CONVEX_BENDS  # a concave penalty is its tangent
    QUADRATIC_BENDS  # as across the group, p'(t) / t (Fan and Li, 2001)

cdef int ONE = 1


@cython.final
cdef class Descent:
    """Its owner sets `hessian` and calls `reset`. `gradient` is minus the quadratic's, at `coef`.

    A `ridge` above zero settles coefficients that overlapping groups share.
    """

    def __init__(self, start, bounds, weights, curvatures, double ridge):
        self.bounds, self.weights, self.curvatures, self.ridge = bounds, weights, curvatures, ridge
        self.m, self.n_groups = len(start), len(weights)
        self.coef, self.steepest = np.array(start), np.empty(self.n_groups)
        self.gradient, self.step, self.trial, self.change = np.empty((4, self.m))
        self.active, self.groups, self.is_listed = np.zeros((3, self.m), dtype=np.intp)
        self.hessian, self.factor = np.empty((2, self.m, self.m))

    cdef void reset(self) noexcept nogil:
        """Forget the factor, and bound each group's curvature by Gershgorin's circles."""
        cdef Py_ssize_t g, j, k
        cdef double radius
        self.n_factored = 0
        for g in range(self.n_groups):
            self.steepest[g] = 0
            for j in range(self.bounds[g], self.bounds[g + 1]):
                radius = 0
                for k in range(self.bounds[g], self.bounds[g + 1]):
                    radius += fabs(self.hessian[j, k])
                self.steepest[g] = max(self.steepest[g], radius)

    cdef bint solve(self) noexcept nogil:
        cdef Py_ssize_t g, sweep, quiet = 0
        cdef double change = 0
        for sweep in range(MAX_SWEEPS):
            self.list_active()
            # A system costs about as much as so many sweeps, unless it only extends the last.
            if 16 * quiet > self.n_active + 16 or (self.is_linear() and sweep < 8):
                quiet = 0
                while self.polish():
                    self.list_active()
            change, quiet = 0, quiet + 1
            for g in range(self.n_groups):
                change += self.update(g)
            if not change > 0:
                return isfinite(change)
        return False

    cdef double penalty(self, const double* b) noexcept nogil:
        cdef Py_ssize_t g
        cdef double total = 0
        for g in range(self.n_groups):
            total += self.cost(g, self.size(b, g)).value
        return total

    cdef double degrees_of_freedom(self, bint is_trace) noexcept nogil:
        """tr((H + S)^-1 H), which is the count less tr((H + S)^-1 S).

        S is p'(t) / t if `is_trace`, and otherwise the penalty's curvature less any concave part.
        """
        cdef int i, k, failed = 0
        cdef double along = 0, df, t = 0, pull = 0
        cdef Py_ssize_t g, j
        self.list_active()
        df = self.n_active
        if not (df and self.needs_hessian(is_trace)):
            return df
        self.n_factored = 0
        if not self.decompose(QUADRATIC_BENDS if is_trace else CONVEX_BENDS, self.ridge):
            return NAN
        dtrtri("U", "N", &self.n_active, &self.factor[0, 0], &self.m, &failed)
        self.n_factored = 0
        for k in range(self.n_active):  # a row r of the inverse root takes away r S r'
            for i in range(k + 1):
                g, j = self.groups[i], self.active[i]
                if j == self.bounds[g]:
                    t, along = self.size(&self.coef[0], g), 0
                    pull = self.cost(g, t).slope / t if t else 0
                df -= (pull + self.ridge * self.curvatures[g]) * self.factor[k, i] ** 2
                along += self.factor[k, i] * self.coef[j]
                if t and not is_trace and (i == k or j + 1 == self.bounds[g + 1]):
                    df += (pull - max(self.cost(g, t).bend, 0.0)) * (along / t) ** 2
        return df

    cdef bint needs_hessian(self, bint is_trace) noexcept nogil:
        """Whether the degrees of freedom are more than a count."""
        return is_trace or self.n_groups < self.m or (self.shape == POWER and self.a > 1)

    cdef bint is_linear(self) noexcept nogil:
        """Whether the penalty adds nothing to a system, which then stays as lambda moves."""
        return self.shape == POWER and self.a == 1 and self.n_groups == self.m

    cdef inline double size(self, const double* b, Py_ssize_t g) noexcept nogil:
        cdef Py_ssize_t first = self.bounds[g], width = self.bounds[g + 1] - first
        return fabs(b[first]) if width == 1 else sqrt(dot(b + first, b + first, width))

    cdef inline Cost cost(self, Py_ssize_t g, double t) noexcept nogil:
        return cost_at(self.shape, self.a, self.lam * self.weights[g], self.curvatures[g], t)

    cdef inline void move(self, Py_ssize_t j, double value) noexcept nogil:
        cdef double back = self.coef[j] - value
        if back:
            daxpy(&self.m, &back, row_of(self.hessian, j), &ONE, &self.gradient[0], &ONE)
            self.coef[j] = value

    cdef inline double update(self, Py_ssize_t g) noexcept nogil:
        """Minimise a bound on the whole in one group. Returns twice the gain, if that counts."""
        cdef Py_ssize_t j, first = self.bounds[g], last = self.bounds[g + 1]
        cdef double h = self.steepest[g], old = self.size(&self.coef[0], g), size, kept, change = 0
        if not h > 1e-12 * self.curvatures[g]:  # a fold can lack a level
            return 0
        for j in range(first, last):
            self.trial[j] = self.coef[j] + self.gradient[j] / h
        size = self.size(&self.trial[0], g)
        if self.shape == POWER and self.a > 1:
            kept = shrink_smoothly(size, self.lam * self.weights[g] / h, self.a)
        else:
            kept = size - self.cost(g, old).slope / h
        kept = kept if kept > 1e-12 * size else 0
        for j in range(first, last):
            self.trial[j] = self.trial[j] * (kept / size) if kept else 0
            change += h * (self.trial[j] - self.coef[j]) ** 2
        if change <= self.tolerance + 1e-30 * h * old * old and not (old and not kept):
            return 0
        for j in range(first, last):
            self.move(j, self.trial[j])
        return change if isfinite(size) else NAN

    cdef void list_active(self) noexcept nogil:
        """In the order of entry, so that the factor's leading rows stay right."""
        cdef Py_ssize_t i, j, g
        cdef int n = 0
        for i in range(self.n_active):
            g = self.groups[i]
            self.is_listed[g] = not self.weights[g] or self.size(&self.coef[0], g) > 0
            if self.is_listed[g]:
                self.active[n], self.groups[n] = self.active[i], g
                n += 1
            else:
                self.n_factored = min(self.n_factored, n)
        for g in range(self.n_groups):
            if not self.is_listed[g] and (not self.weights[g] or self.size(&self.coef[0], g)):
                self.is_listed[g] = True
                for j in range(self.bounds[g], self.bounds[g + 1]):
                    self.active[n], self.groups[n] = j, g
                    n += 1
        self.n_active = n

    cdef bint decompose(self, int bends, double ridge) noexcept nogil:
        """Cholesky's lower factor of the active coefficients' system, by rows."""
        cdef int i, k, failed = 0, n = self.n_active, first = self.n_factored
        cdef Py_ssize_t g, j
        cdef double t, pull, bend
        cdef double* row
        cdef double* corner = &self.factor[0, 0]
        first = first if 5 * (n - first) < n else 0
        for i in range(first, n):
            g, j, row = self.groups[i], self.active[i], row_of(self.factor, i)
            for k in range(i + 1):
                row[k] = self.hessian[j, self.active[k]]
            row[i] += ridge * self.curvatures[g]
            t = 0 if self.is_linear() and bends == TRUE_BENDS else self.size(&self.coef[0], g)
            if t:
                pull, bend = self.cost(g, t).slope / t, self.cost(g, t).bend
                bend = pull if bends == QUADRATIC_BENDS else bend
                bend = max(bend, 0.0) if bends == CONVEX_BENDS else bend
                row[i] += pull
                for k in range(i - (j - self.bounds[g]), i + 1):
                    row[k] += (bend - pull) * (self.coef[j] / t) * (self.coef[self.active[k]] / t)
            if first:
                dtrsv("U", "T", "N", &i, corner, &self.m, row, &ONE)
                row[i] -= ddot(&i, row, &ONE, row, &ONE)
                failed |= not row[i] > 0
                row[i] = sqrt(row[i])
        if not first:
            dpotrf("U", &n, corner, &self.m, &failed)
        self.n_factored = n if self.is_linear() and not failed else 0
        return not failed

    cdef bint polish(self) noexcept nogil:
        """Take Newton's step as far as the first group that reaches zero. True if one did."""
        cdef Py_ssize_t i, j, g, first = -1
        cdef int n = self.n_active
        cdef double t, inward, length = 1
        if not (n and (self.decompose(TRUE_BENDS, 1e-13) or self.decompose(CONVEX_BENDS, 1e-13))):
            return False
        for i in range(n):
            j, t = self.active[i], self.size(&self.coef[0], self.groups[i])
            self.step[i] = self.gradient[j]
            if t:
                self.step[i] -= self.cost(self.groups[i], t).slope * self.coef[j] / t
        dtrsv("U", "T", "N", &n, &self.factor[0, 0], &self.m, &self.step[0], &ONE)
        dtrsv("U", "N", "N", &n, &self.factor[0, 0], &self.m, &self.step[0], &ONE)
        for i in range(n if self.lam and not (self.shape == POWER and self.a > 1) else 0):
            j, g = self.active[i], self.groups[i]
            if j == self.bounds[g] and self.weights[g]:
                t = self.size(&self.coef[0], g)
                inward = -dot(&self.coef[j], &self.step[i], self.bounds[g + 1] - j) / t
                if inward * length > t:
                    length, first = t / inward, g
        for _ in range(8):
            memcpy(&self.trial[0], &self.coef[0], self.m * sizeof(double))
            for i in range(n):
                j = self.active[i]
                self.trial[j] += -self.coef[j] if self.groups[i] == first else length * self.step[i]
            if self.is_linear() or self.gains():
                for i in range(n):
                    self.move(self.active[i], self.trial[self.active[i]])
                return first >= 0
            length, first = length / 2, -1
        return False

    cdef bint gains(self) noexcept nogil:
        """Whether `trial` is no worse than `coef`."""
        cdef Py_ssize_t j
        cdef double bend, before = self.penalty(&self.coef[0]), gain = 0
        for j in range(self.m):
            self.change[j] = self.trial[j] - self.coef[j]
        for j in range(self.m):
            if self.change[j]:
                bend = ddot(&self.m, row_of(self.hessian, j), &ONE, &self.change[0], &ONE)
                gain += self.change[j] * (self.gradient[j] - bend / 2)
        return gain - (self.penalty(&self.trial[0]) - before) >= -1e-15 * before
