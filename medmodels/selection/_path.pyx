"""The path of a penalised fit: for each lambda in turn, from the last solution, maximise

    value(b) / total - sum over groups g of p(|b_g|; lambda w_g).

An outer loop takes the objective's quadratic model. An inner one solves that by coordinate descent
on the groups (Friedman et al., 2010), with each concave penalty replaced by its tangent (Zou and
Li, 2008), and finishes by Newton's method on the groups that are not zero.

Groups are runs of coefficients between `bounds`. One of weight 0 has no penalty. SCAD's and MCP's
knots are in units of a group's `curvature`, which is 1 in least squares.
"""

import numpy as np

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport NAN, exp, fabs, isfinite, log, pow, sqrt
from libc.string cimport memcpy
from scipy.linalg.cython_lapack cimport dpotrf, dtrtri

from medmodels.numerics._linalg cimport add_scaled, dot, row_of, set_scaled
from medmodels.numerics._newton cimport Objective
from medmodels.numerics._symmetric cimport solve_in_place


cpdef enum Shape:
    POWER  # t^q / q
    SCAD
    MCP


cdef enum:
    MAX_STEPS = 200
    MAX_SWEEPS = 20000


cdef struct Cost:  # a penalty, with its first two derivatives in the size
    double value, slope, bend


cdef inline Cost cost_at(Shape shape, double a, double level, double h, double t) noexcept nogil:
    cdef double slope
    if not level:
        return Cost(0, 0, 0)
    if shape == POWER:
        slope = level if a == 1 else level * pow(t, a - 1)
        return Cost(slope * t / a, slope, (a - 1) * slope / t) if t else Cost(0, slope, 0)
    if h * t >= a * level:
        return Cost(level * level * (a + (shape == SCAD)) / (2 * h), 0, 0)
    if shape == MCP:
        return Cost(level * t - h * t * t / (2 * a), level - h * t / a, -h / a)
    if h * t <= level:
        return Cost(level * t, level, 0)
    slope = (a * level - h * t) / (a - 1)
    return Cost((level * level * (a + 1) - slope * slope * (a - 1)) / (2 * h), slope, -h / (a - 1))


cdef inline double shrink_smoothly(double size, double weight, double q) noexcept nogil:
    """Solve t + weight t^(q - 1) = size. In log t the left side is convex, so Newton's descends."""
    cdef double v, first, second, step = 1
    if q == 2 or not size or not weight:
        return size / (1 + weight)
    v = min(log(size), log(size / weight) / (q - 1))
    while step > 1e-9 and v > -700:
        first, second = exp(v), weight * exp((q - 1) * v)
        step = (first + second - size) / (first + (q - 1) * second)
        v -= step
    return exp(v) if v > -700 else 0


def slopes(Shape shape, double a, levels, curvatures, sizes):
    """Those of the penalty, for each group."""
    groups = zip(levels, curvatures, sizes)
    return np.array([cost_at(shape, a, level, h, t).slope for level, h, t in groups])


@cython.final
cdef class Path:
    """The objective has been evaluated at `start`. `unit` is the deviance of one standard error.

    A `ridge` above zero settles coefficients that overlapping groups share.
    """

    cdef Objective objective
    cdef Shape shape
    cdef bint is_quadratic
    cdef double a, total, unit, ridge, lam, height, tolerance
    cdef Py_ssize_t m, n_groups, n_active
    cdef const Py_ssize_t[::1] bounds
    cdef const double[::1] weights, curvatures
    cdef Py_ssize_t[::1] active, groups
    # The model has the `height`, `slope` and `hessian` at `point`, and the `gradient` at `coef`.
    cdef double[::1] point, slope, coef, gradient, step, trial, pull, steepest, system
    cdef double[:, ::1] hessian, first_hessian

    def __init__(
        self, objective, start, bounds, weights, curvatures, double total, double unit,
        double ridge, bint is_quadratic,
    ):
        self.objective, self.is_quadratic = objective, is_quadratic
        self.bounds, self.weights, self.curvatures = bounds, weights, curvatures
        self.total, self.unit, self.ridge = total, unit, ridge
        self.m, self.n_groups = len(start), len(weights)
        self.coef, self.steepest = np.array(start), np.empty(self.n_groups)
        self.point, self.slope, self.gradient, self.step, self.trial, self.pull = np.empty(
            (6, self.m)
        )
        self.active, self.groups = np.empty((2, self.m), dtype=np.intp)
        self.hessian, self.system = np.empty((self.m, self.m)), np.empty(self.m * self.m)
        self.take_model()
        self.first_hessian = np.array(self.hessian)
        self.tolerance = 1e-22 * dot(&self.slope[0], &self.slope[0], self.m) / np.mean(curvatures)
        self.tolerance += 1e-22 * unit / total

    def follow(self, const double[::1] lambdas, Shape shape, double a, bint with_df):
        """The coefficients and degrees of freedom, as far as finite solutions are found."""
        cdef Py_ssize_t k = 0
        coefs, dfs = np.empty((lambdas.shape[0], self.m)), np.full(lambdas.shape[0], NAN)
        cdef double[:, ::1] _coefs = coefs
        cdef double[::1] _dfs = dfs
        self.shape, self.a = shape, a
        while k < lambdas.shape[0]:
            self.lam = lambdas[k]
            if not self.settle():
                break
            _coefs[k, :] = self.coef
            if with_df:
                with nogil:
                    _dfs[k] = self.degrees_of_freedom()
            k += 1
        return coefs[:k], dfs[:k]

    cdef inline double size(self, const double* b, Py_ssize_t g) noexcept nogil:
        cdef Py_ssize_t first = self.bounds[g], width = self.bounds[g + 1] - first
        return fabs(b[first]) if width == 1 else sqrt(dot(b + first, b + first, width))

    cdef inline Cost cost(self, Py_ssize_t g, double t) noexcept nogil:
        return cost_at(self.shape, self.a, self.lam * self.weights[g], self.curvatures[g], t)

    cdef double penalty(self, const double* b) noexcept nogil:
        cdef Py_ssize_t g
        cdef double total = 0
        for g in range(self.n_groups):
            total += self.cost(g, self.size(b, g)).value
        return total

    cdef void take_model(self) noexcept nogil:
        cdef double share = 1 / self.total
        self.height = self.objective.value * share
        set_scaled(&self.hessian[0, 0], share, &self.objective._information[0, 0], self.m * self.m)
        set_scaled(&self.slope[0], share, &self.objective._gradient[0], self.m)
        memcpy(&self.point[0], &self.coef[0], self.m * sizeof(double))
        self.restart()

    cdef void restart(self) noexcept nogil:
        """Return to the model's point, and bound each group's curvature by Gershgorin's circles."""
        cdef Py_ssize_t g, j, k
        cdef double radius
        memcpy(&self.coef[0], &self.point[0], self.m * sizeof(double))
        memcpy(&self.gradient[0], &self.slope[0], self.m * sizeof(double))
        for g in range(self.n_groups):
            self.steepest[g] = 0
            for j in range(self.bounds[g], self.bounds[g + 1]):
                radius = 0
                for k in range(self.bounds[g], self.bounds[g + 1]):
                    radius += fabs(self.hessian[j, k])
                self.steepest[g] = max(self.steepest[g], radius)

    cdef bint settle(self) except -1:
        """Find the solution at one lambda. A step that does harm is tried on a stiffer model."""
        cdef double length, first_length, before, after, stiffness = 1
        # Newton's last step, which is taken, leaves about the square of its length.
        cdef double enough = 1e-5 if self.objective.is_hessian else 1e-13
        for _ in range(MAX_STEPS):
            PyErr_CheckSignals()
            with nogil:
                if not self.solve_model():
                    return False
                if self.is_quadratic:
                    return True
                length = stiffness * self.squared_step(self.hessian)
                first_length = stiffness * stiffness * self.squared_step(self.first_hessian)
            if length < enough and first_length < 1e-2:
                return True
            if length < 1e-7 * first_length:  # the objective has gone flat on the way to infinity
                return False
            before = self.height - self.penalty(&self.point[0])
            self.objective.evaluate(self.coef)
            after = self.objective.value / self.total - self.penalty(&self.coef[0])
            if isfinite(after) and (not self.height or after >= before - 1e-11 * fabs(before)):
                stiffness = 1
                self.take_model()
            else:
                stiffness *= 3
                set_scaled(&self.hessian[0, 0], 3, &self.hessian[0, 0], self.m * self.m)
                self.restart()
        return False

    cdef double squared_step(self, double[:, ::1] metric) noexcept nogil:
        """From the model's point, in standard errors."""
        cdef Py_ssize_t j
        cdef double total = 0
        for j in range(self.m):
            self.step[j] = self.coef[j] - self.point[j]
        for j in range(self.m):
            if self.step[j]:
                total += self.step[j] * dot(row_of(metric, j), &self.step[0], self.m)
        return total * self.total / self.unit

    cdef bint solve_model(self) noexcept nogil:
        cdef Py_ssize_t g, quiet = 0
        cdef double change
        cdef bint was_zero
        for _ in range(MAX_SWEEPS):
            change, quiet = 0, quiet + 1
            for g in range(self.n_groups):
                was_zero = not self.size(&self.coef[0], g)
                change += self.update(g)
                if was_zero and self.size(&self.coef[0], g) and quiet > 1:
                    quiet -= 1
            if not change > self.tolerance:
                return isfinite(change)
            if 16 * quiet > self.list_active() + 16:  # the sweeps have cost what one system does
                quiet = 0
                while self.polish():
                    self.list_active()
        return False

    cdef inline void move(self, Py_ssize_t j, double value) noexcept nogil:
        if value != self.coef[j]:
            add_scaled(&self.gradient[0], self.coef[j] - value, row_of(self.hessian, j), self.m)
            self.coef[j] = value

    cdef inline double update(self, Py_ssize_t g) noexcept nogil:
        """Minimise a bound on the model in one group, and return about twice the gain."""
        cdef Py_ssize_t j, first = self.bounds[g], last = self.bounds[g + 1]
        cdef double h = self.steepest[g], size, kept, value, change = 0
        if not h > 1e-12 * self.curvatures[g]:  # a fold can lack a level
            return 0
        for j in range(first, last):
            self.trial[j] = self.coef[j] + self.gradient[j] / h
        size = self.size(&self.trial[0], g)
        if self.shape == POWER and self.a > 1:
            kept = shrink_smoothly(size, self.lam * self.weights[g] / h, self.a)
        else:
            kept = size - self.cost(g, self.size(&self.coef[0], g)).slope / h
        for j in range(first, last):
            value = self.trial[j] * (kept / size) if kept > 1e-12 * size else 0
            change += (value - self.coef[j]) * (value - self.coef[j])
            self.move(j, value)
        return h * change

    cdef Py_ssize_t list_active(self) noexcept nogil:
        cdef Py_ssize_t g, j
        self.n_active = 0
        for g in range(self.n_groups):
            if not self.weights[g] or self.size(&self.coef[0], g):
                for j in range(self.bounds[g], self.bounds[g + 1]):
                    self.active[self.n_active], self.groups[self.n_active] = j, g
                    self.n_active += 1
        return self.n_active

    cdef void gather(self, double ridge) noexcept nogil:
        """The system H + S on the active coefficients, with S's diagonal in `pull`."""
        cdef Py_ssize_t i, k, j, n = self.n_active
        cdef double t
        for i in range(n):
            j, t = self.active[i], self.size(&self.coef[0], self.groups[i])
            for k in range(i, n):
                self.system[i * n + k] = self.hessian[j, self.active[k]]
            self.pull[i] = self.cost(self.groups[i], t).slope / t if t else 0
            self.system[i * n + i] += self.pull[i] + ridge * self.curvatures[self.groups[i]]

    cdef bint find_step(self, bint is_bent) noexcept nogil:
        """Newton's, in which a concave penalty either `is_bent` or is its tangent."""
        cdef Py_ssize_t i, k, g, n = self.n_active
        cdef double t, bend
        self.gather(1e-13)
        for i in range(n):
            g, t = self.groups[i], self.size(&self.coef[0], self.groups[i])
            self.step[i] = self.gradient[self.active[i]] - self.pull[i] * self.coef[self.active[i]]
            bend = self.cost(g, t).bend
            bend = (bend if is_bent else max(bend, 0.0)) - self.pull[i]
            k = i
            while t and k < n and self.groups[k] == g:
                self.system[i * n + k] += (
                    bend * (self.coef[self.active[i]] / t) * (self.coef[self.active[k]] / t)
                )
                k += 1
        return solve_in_place(&self.system[0], &self.step[0], n, 1)

    cdef bint polish(self) noexcept nogil:
        """Take Newton's step as far as the first group that reaches zero. True if one did."""
        cdef Py_ssize_t i, j, g, first = -1, n = self.n_active
        cdef double t, inward, gain, bend = 0, rise = 0, length = 1
        if not (n and (self.find_step(True) or self.find_step(False))):
            return False
        for i in range(n):
            j, g = self.active[i], self.groups[i]
            if j == self.bounds[g] and self.weights[g] and not (self.shape == POWER and self.a > 1):
                t = self.size(&self.coef[0], g)
                inward = -dot(&self.coef[j], &self.step[i], self.bounds[g + 1] - j) / t
                if inward * length > t and self.lam:
                    length, first = t / inward, g
        for _ in range(8):
            memcpy(&self.trial[0], &self.coef[0], self.m * sizeof(double))
            for i in range(n):
                j = self.active[i]
                self.trial[j] += -self.coef[j] if self.groups[i] == first else length * self.step[i]
            for j in range(self.m):
                self.pull[j] = self.trial[j] - self.coef[j]
            rise, bend = dot(&self.pull[0], &self.gradient[0], self.m), 0
            for i in range(n):
                j = self.active[i]
                bend += self.pull[j] * dot(row_of(self.hessian, j), &self.pull[0], self.m)
            t = self.penalty(&self.coef[0])
            gain = rise - bend / 2 - (self.penalty(&self.trial[0]) - t)
            if gain >= -1e-15 * t:
                for i in range(n):
                    self.move(self.active[i], self.trial[self.active[i]])
                return first >= 0
            length, first = length / 2, -1
        return False

    cdef double degrees_of_freedom(self) noexcept nogil:
        """tr((H + S)^-1 H), which is the count less tr((H + S)^-1 S)."""
        cdef int i, failed = 0, n = self.list_active()
        cdef double df = n
        cdef double* column
        if not n:
            return 0
        self.gather(self.ridge)
        dpotrf("L", &n, &self.system[0], &n, &failed)
        if failed:
            return NAN
        dtrtri("L", "N", &n, &self.system[0], &n, &failed)
        for i in range(n):
            column = &self.system[i * n + i]
            df -= (self.pull[i] + self.ridge * self.curvatures[self.groups[i]]) * dot(
                column, column, n - i
            )
        return df
