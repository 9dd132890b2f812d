"""Newton's method with step halving, for every model that has a score and an information.

Progress is measured by the decrement g' I^-1 g. It is the squared length of the step in standard
errors, so it does not depend on the units of the columns.
"""

import numpy as np

from medmodels.numerics.solution import Solution, Status

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, fabs, isfinite
from libc.string cimport memcpy

from medmodels.numerics._linalg cimport add_scaled, set_scaled
from medmodels.numerics._symmetric cimport solve_in_place

cdef enum:
    MAX_HALVINGS = 50


cdef class Objective:
    """A function of p coefficients to maximise.

    `evaluate` sets `value`, `gradient` and `information`. A value that is not finite marks a point
    outside the domain. An estimating equation has no value, and leaves it at zero elsewhere.
    `noise` is the decrement that rounding alone would cause. `is_hessian` says that the
    information is minus the derivative of the gradient, not just its expectation. While
    `skips_information` is set, an evaluation need not find that.
    """

    def __init__(self, Py_ssize_t p, bint is_hessian):
        self.is_hessian = is_hessian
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
    cdef int j, iteration = 0, p = coef.shape[0]
    cdef double[:, ::1] work = np.empty((6, p))
    cdef double[::1] step = work[0], move = work[1], trial = work[2], factor = np.empty(p * p)
    cdef double[::1] last_step = work[3], last_gradient = work[4], last_move = work[5]
    cdef double decrement, value, mix, previous = INFINITY

    while p:
        decrement = solve_step(objective, factor, step)
        if not isfinite(decrement):
            return Solution(result, Status.SINGULAR, iteration)
        if decrement <= tolerance + objective.noise:
            add_scaled(&coef[0], 1, &step[0], p)
            break
        if 0.1 * previous < decrement < drift_tolerance:
            return Solution(result, Status.DRIFTING, iteration)
        if iteration == max_iterations:
            return Solution(result, Status.EXHAUSTED, iteration)

        mix = 0
        if not objective.is_hessian and iteration > 1 and decrement > 1e-4 * previous:
            mix = secant_weight(step, last_step, objective._gradient, last_gradient)
        for j in range(p):
            move[j] = step[j] - mix * (last_move[j] + step[j] - last_step[j]) if mix else step[j]
            last_step[j], last_gradient[j] = step[j], objective._gradient[j]
        iteration, value, previous = iteration + 1, objective.value, decrement

        if not (mix and improves(objective, coef, move, trial, value)):
            move[:] = step
            for _ in range(MAX_HALVINGS):
                if improves(objective, coef, move, trial, value):
                    break
                set_scaled(&move[0], 0.5, &move[0], p)
            else:
                objective.evaluate(coef)
                return Solution(result, Status.BLOCKED, iteration)
        coef[:], last_move[:] = trial, move
    return Solution(result, Status.CONVERGED, iteration)


cdef bint improves(
    Objective objective, double[::1] coef, double[::1] move, double[::1] trial, double value
) except -1:
    PyErr_CheckSignals()
    trial[:] = coef
    add_scaled(&trial[0], 1, &move[0], trial.shape[0])
    objective.evaluate(trial)
    # Near the maximum the gain is smaller than the rounding error of the value.
    return isfinite(objective.value) and objective.value >= value - 1e-11 * fabs(value)


cdef double secant_weight(
    double[::1] step, double[::1] last_step, double[::1] gradient, double[::1] last_gradient
) noexcept nogil:
    """The weight on the last iterate that makes the mixed step shortest (Anderson, 1965).

    Where the information is not the Hessian, plain steps can creep or swing for ever. Mixing two
    of them cancels the slowest part of the error.
    """
    cdef Py_ssize_t j
    cdef double along = 0, change = 0
    for j in range(step.shape[0]):
        along += (step[j] - last_step[j]) * gradient[j]
        change += (step[j] - last_step[j]) * (gradient[j] - last_gradient[j])
    return along / change if -10 * change < along < change else 0


cdef double solve_step(Objective objective, double[::1] factor, double[::1] step) noexcept nogil:
    """Fill in the Newton step and return its decrement, infinite for a singular information."""
    cdef int j, p = step.shape[0]
    cdef double decrement = 0
    memcpy(&factor[0], &objective._information[0, 0], factor.shape[0] * sizeof(double))
    memcpy(&step[0], &objective._gradient[0], p * sizeof(double))
    if not solve_in_place(&factor[0], &step[0], p, 1):
        return INFINITY
    for j in range(p):
        decrement += step[j] * objective._gradient[j]
    return decrement
