"""Newton's method with step halving, for every model that has a score and an information.

Progress is measured by the decrement g' I^-1 g. It is the squared length of the step in standard
errors, so it does not depend on the units of the columns.
"""

import numpy as np

from medmodels.numerics.solution import Solution, Status

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, fabs, isfinite
from libc.string cimport memcpy
from scipy.linalg.cython_lapack cimport dposv

cdef enum:
    MAX_HALVINGS = 50


cdef class Objective:
    """A function of p coefficients to maximise.

    `evaluate` sets `value`, `gradient` and `information`. A value that is not finite marks a point
    outside the domain. An estimating equation has no value, and leaves it at zero elsewhere.
    `noise` is the decrement that rounding alone would cause.
    """

    def __init__(self, Py_ssize_t p):
        self._gradient = self.gradient = np.zeros(p)
        self._information = self.information = np.zeros((p, p))

    cpdef int evaluate(self, const double[::1] coef) except -1:
        raise NotImplementedError


def maximize(
    Objective objective, start, double tolerance, int max_iterations, double drift_tolerance=0
):
    """Iterate from `start`, where the objective has been evaluated and is finite.

    Ends when the decrement is below `tolerance`, and adds that last step to the coefficients
    without evaluating again. A decrement below `drift_tolerance` that has stopped falling
    quadratically shows a maximum at infinity.
    """
    result = np.array(start, dtype=np.float64)
    cdef double[::1] coef = result
    cdef int j, halvings, iteration = 0, p = coef.shape[0]
    cdef double[::1] step = np.empty(p), trial = np.empty(p), factor = np.empty(p * p)
    cdef double decrement, value, previous = INFINITY, length

    while p:
        PyErr_CheckSignals()
        decrement = solve_step(objective, factor, step)
        if not isfinite(decrement):
            return Solution(result, Status.SINGULAR, iteration)
        if decrement <= tolerance + objective.noise:
            for j in range(p):
                coef[j] += step[j]
            break
        if 0.1 * previous < decrement < drift_tolerance:
            return Solution(result, Status.DRIFTING, iteration)
        if iteration == max_iterations:
            return Solution(result, Status.EXHAUSTED, iteration)

        iteration += 1
        value, previous, length = objective.value, decrement, 1
        for halvings in range(MAX_HALVINGS + 1):
            for j in range(p):
                trial[j] = coef[j] + length * step[j]
            objective.evaluate(trial)
            # Near the maximum the gain is smaller than the rounding error of the value.
            if isfinite(objective.value) and objective.value >= value - 1e-10 * fabs(value):
                break
            if halvings == MAX_HALVINGS:
                objective.evaluate(coef)
                return Solution(result, Status.BLOCKED, iteration)
            PyErr_CheckSignals()
            length /= 2
        coef[:] = trial
    return Solution(result, Status.CONVERGED, iteration)


cdef double solve_step(Objective objective, double[::1] factor, double[::1] step) noexcept nogil:
    """Fill in the Newton step and return its decrement, infinite for a singular information."""
    cdef int j, failed, one = 1, p = step.shape[0]
    cdef double decrement = 0
    memcpy(&factor[0], &objective._information[0, 0], factor.shape[0] * sizeof(double))
    memcpy(&step[0], &objective._gradient[0], p * sizeof(double))
    dposv("L", &p, &one, &factor[0], &p, &step[0], &p, &failed)
    for j in range(p):
        decrement += step[j] * objective._gradient[j]
    return INFINITY if failed else decrement
