"""Maximisation of a smooth function of few parameters, of which only the gradient is known.

The curvature comes from differences of the gradient and is kept up by BFGS. It is measured again
at the end, where it tells a maximum from a saddle and gives standard errors. Parameters should be
scaled so that 1 is a large change.
"""

import numpy as np

from medmodels.numerics.solution import Solution, Status

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, fabs, isfinite, sqrt
from scipy.linalg.cython_lapack cimport dsyev

from medmodels.numerics._linalg cimport add_scaled, dot, set_scaled
from medmodels.numerics._newton cimport Objective

cdef enum:
    MAX_ITERATIONS = 500
    MAX_GUESSES = 4
    FAR = 20

cdef double TOLERANCE = 1e-11  # on the squared step in standard errors
cdef double ROUNDING = 1e-5  # a squared step this small may be lost in the value's rounding


cdef inline double inner(double[::1] a, double[::1] b) noexcept nogil:
    return dot(&a[0], &b[0], a.shape[0])


cdef class Climber:
    """After `climb`, the objective is evaluated at the solution, and its `information` is measured.

    `tracked` is an array that each evaluation fills; `slopes` are then its derivatives. `near` is
    the squared distance, in standard errors, over which the curvature counts as unchanged.
    `guess(point)`, if given, approximates the information at the point just evaluated, and serves
    for the first steps. A gradient that `is_rough` is itself a difference quotient.
    """

    cdef readonly object slopes
    cdef Objective objective
    cdef object guess
    cdef double[::1] tracked, here, gradient, step, trial, change, bent, values, kept, work
    cdef double[:, ::1] curvature, axes, _slopes
    cdef double value, near, stride, tolerance
    cdef int p

    def __init__(self, Objective objective, tracked, double near, guess=None, bint is_rough=False):
        self.stride, self.tolerance = (1e-3, 1e-7) if is_rough else (2e-6, TOLERANCE)
        self.objective, self.tracked, self.near, self.guess = objective, tracked, near, guess
        self.p = p = objective._gradient.shape[0]
        self.here, self.gradient, self.step, self.trial = np.empty((4, p))
        self.change, self.bent, self.values = np.empty((3, p))
        self.curvature, self.axes = np.empty((2, p, p))
        self.kept, self.work = np.empty(len(tracked)), np.empty(8 * p)
        self._slopes = self.slopes = np.empty((p, len(tracked)))

    def approach(self, start):
        """To a tenth of a standard error. The `information` is then the updated one."""
        self.near, self.tolerance = INFINITY, 0.01
        solution = self.climb(start)
        self.objective._information[:] = self.curvature
        return solution

    def climb(self, const double[::1] start):
        cdef int iteration, age = 0
        cdef double decrement, moved = 0
        status = Status.EXHAUSTED
        self.trial[:] = start
        self.objective.evaluate(self.trial)
        if not isfinite(self.objective.value):
            return Solution(np.array(start), Status.BLOCKED, 0)
        self.accept()
        if self.guess is None:
            self.measure()
        else:
            moved = self.take_guess()
        for iteration in range(MAX_ITERATIONS):
            decrement = self.plan()
            if not isfinite(decrement):
                status = Status.SINGULAR
                break
            if moved > sqrt(self.near) and (decrement < self.near / 4 or age > 2 * self.p + 6):
                moved = age = self.measure()
            elif decrement > self.tolerance and self.advance(decrement):
                moved, age = moved + sqrt(decrement), age + 1
                if self.guess is not None and decrement > FAR and iteration < MAX_GUESSES:
                    self.take_guess()
                elif not self.update():
                    moved = age = self.measure()
            elif moved > sqrt(self.near) or self.leave_saddle():
                moved = age = self.measure()
            else:
                is_near = decrement < max(ROUNDING, self.tolerance) + self.slack()
                status = Status.CONVERGED if is_near else Status.BLOCKED
                break
        if not np.array_equal(self.trial, self.here):
            self.objective.evaluate(self.here)
        return Solution(np.array(self.here), status, iteration)

    cdef double take_guess(self) except -1:
        cdef double[:, ::1] information = self.guess(np.asarray(self.here))
        self.curvature[:] = information
        return INFINITY

    cdef double largest(self) noexcept nogil:
        cdef Py_ssize_t j
        cdef double size = 1
        for j in range(self.p):
            size = max(size, fabs(self.here[j]))
        return size

    cdef double slack(self) noexcept nogil:
        """The value's rounding error, which grows with the square of a ratio of variances."""
        cdef double relative = 1e-13 + 1e-16 * self.largest() ** 2
        return relative * (fabs(self.value) + 1e3) + self.objective.noise

    cdef int accept(self) except -1:
        self.here[:], self.gradient[:] = self.trial, self.objective._gradient
        self.kept[:], self.value = self.tracked, self.objective.value
        return 0

    cdef bint evaluate_at(self, double length, double[::1] direction) except -1:
        PyErr_CheckSignals()
        self.trial[:] = self.here
        add_scaled(&self.trial[0], length, &direction[0], self.p)
        self.objective.evaluate(self.trial)
        return isfinite(self.objective.value)

    cdef int measure(self) except -1:
        cdef Py_ssize_t j, k
        cdef double h
        cdef double[:, ::1] information = self.objective._information
        for j in range(self.p):
            self.change[:] = 0
            self.change[j] = 1
            h = min(max(self.stride, 5e-8 * self.largest()), 0.01) * max(fabs(self.here[j]), 1.0)
            if not self.evaluate_at(h, self.change):
                h = -h
                self.evaluate_at(h, self.change)
            for k in range(self.p):
                self.curvature[j, k] = (self.gradient[k] - self.objective._gradient[k]) / h
            for k in range(self.tracked.shape[0]):
                self._slopes[j, k] = (self.tracked[k] - self.kept[k]) / h
        for j in range(self.p):
            for k in range(self.p):
                information[j, k] = (self.curvature[j, k] + self.curvature[k, j]) / 2
        self.curvature[:] = information
        return 0

    cdef int decompose(self, double[:, ::1] matrix) noexcept nogil:
        cdef int failed, p = self.p, room = self.work.shape[0]
        self.axes[:] = matrix
        dsyev("V", "L", &p, &self.axes[0, 0], &p, &self.values[0], &self.work[0], &room, &failed)
        return failed

    cdef double plan(self) noexcept nogil:
        """Make the curvature positive, set the Newton step, and return its decrement."""
        cdef Py_ssize_t j, k
        cdef double size, floor, length
        for j in range(self.p):  # a large parameter has a small curvature, and is not flat for that
            self.bent[j] = max(fabs(self.here[j]), 1.0)
        for j in range(self.p):
            for k in range(self.p):
                self.curvature[j, k] *= self.bent[j] * self.bent[k]
        self.decompose(self.curvature)
        floor = 1e-10 * max(fabs(self.values[0]), fabs(self.values[self.p - 1])) + 1e-12
        self.step[:] = 0
        self.curvature[:, :] = 0
        for j in range(self.p):
            size = max(fabs(self.values[j]), floor)
            for k in range(self.p):
                self.change[k] = self.axes[j, k] * self.bent[k]
                self.axes[j, k] /= self.bent[k]
            length = inner(self.change, self.gradient) / size
            add_scaled(&self.step[0], length, &self.change[0], self.p)
            for k in range(self.p):
                add_scaled(&self.curvature[k, 0], size * self.axes[j, k], &self.axes[j, 0], self.p)
        return inner(self.step, self.gradient)

    cdef bint advance(self, double decrement) except -1:
        """Take the step, no longer than the parameters are large, and halve it until it gains."""
        cdef double reach = sqrt((1 + inner(self.here, self.here)) / inner(self.step, self.step))
        cdef double length = min(1.0, reach / 2), gain, slack = self.slack()
        cdef bint is_flatter
        for _ in range(30):
            if self.evaluate_at(length, self.step):
                gain = self.objective.value - self.value
                # Where the value cannot show the gain, a flatter slope does.
                is_flatter = fabs(inner(self.objective._gradient, self.step)) < 0.9 * decrement
                if gain > 1e-4 * length * decrement + slack or (gain > -slack and is_flatter):
                    set_scaled(&self.step[0], length, &self.step[0], self.p)
                    self.change[:] = self.gradient
                    add_scaled(&self.change[0], -1, &self.objective._gradient[0], self.p)
                    self.accept()
                    return True
            length /= 2
            if length * decrement < slack:
                break
        return False

    cdef bint update(self) noexcept nogil:
        """BFGS. It fails where the function is not concave along the step."""
        cdef Py_ssize_t j
        cdef double seen = inner(self.change, self.step), expected
        for j in range(self.p):
            self.bent[j] = inner(self.curvature[j], self.step)
        expected = inner(self.bent, self.step)
        if not seen > 0.01 * expected:
            return False
        for j in range(self.p):
            add_scaled(&self.curvature[j, 0], self.change[j] / seen, &self.change[0], self.p)
            add_scaled(&self.curvature[j, 0], -self.bent[j] / expected, &self.bent[0], self.p)
        return True

    cdef bint leave_saddle(self) except -1:
        """A variance of zero always has a zero gradient, so the curvature must decide."""
        cdef double length = 1
        self.decompose(self.objective._information)
        while self.values[0] * length * length < -1e-8:
            for sign in (1, -1):
                if self.evaluate_at(sign * length, self.axes[0]):
                    if self.objective.value > self.value + 1e-9 + self.slack():
                        self.accept()
                        return True
            length /= 3
        return False
