"""An expression in parameters and inputs, with its exact gradient by the chain rule in reverse.

It is a tape of slots: the parameters, the inputs, the constants, and then one for each step, which
is an operation on two earlier slots. The last slot is the result.
"""

import numpy as np

cimport cython
from libc.math cimport (
    M_PI, M_SQRT1_2, atan, cos, erfc, exp, expm1, log, log1p, pow, sin, sqrt, tanh
)
from libc.string cimport memcpy, memset

from medmodels.numerics._linalg cimport row_of, set_scaled

cdef enum:
    PLUS, MINUS, TIMES, OVER, POWER, LESS, WHEN
    EXP, LOG, EXPM1, LOG1P, PLOGIS, PNORM, SIN, COS, TANH, ATAN

BINARY = {"+": PLUS, "-": MINUS, "*": TIMES, "/": OVER, "^": POWER, "<": LESS, "%when%": WHEN}
UNARY = {
    "exp": EXP, "log": LOG, "expm1": EXPM1, "log1p": LOG1P, "plogis": PLOGIS, "pnorm": PNORM,
    "sin": SIN, "cos": COS, "tanh": TANH, "atan": ATAN,
}


cdef struct Step:
    double value, by_first, by_second


cdef inline Step apply(Py_ssize_t operation, double a, double b) noexcept nogil:
    cdef double value
    if operation == PLUS:
        return Step(a + b, 1, 1)
    elif operation == MINUS:
        return Step(a - b, 1, -1)
    elif operation == TIMES:
        return Step(a * b, b, a)
    elif operation == OVER:
        value = 1 / b
        return Step(a * value, value, -a * value * value)
    elif operation == POWER:
        value = pow(a, b)
        return Step(value, b * pow(a, b - 1) if b else 0, value * log(a) if a else 0)
    elif operation == LESS:
        return Step(a < b if a == a and b == b else a + b, 0, 0)
    elif operation == WHEN:  # a where b is true. Elsewhere it may be undefined, and counts as 0.
        return Step(a if b == b else b, 1, 0) if b else Step(0, 0, 0)
    elif operation == EXP:
        value = exp(a)
        return Step(value, value, 0)
    elif operation == LOG:
        return Step(log(a), 1 / a, 0)
    elif operation == EXPM1:
        return Step(expm1(a), exp(a), 0)
    elif operation == LOG1P:
        return Step(log1p(a), 1 / (1 + a), 0)
    elif operation == PLOGIS:
        value = 1 / (1 + exp(-a))
        return Step(value, value * (1 - value), 0)
    elif operation == PNORM:
        return Step(erfc(-a * M_SQRT1_2) / 2, exp(-a * a / 2) / sqrt(2 * M_PI), 0)
    elif operation == SIN:
        return Step(sin(a), cos(a), 0)
    elif operation == COS:
        return Step(cos(a), -sin(a), 0)
    elif operation == TANH:
        value = tanh(a)
        return Step(value, 1 - value * value, 0)
    return Step(atan(a), 1 / (1 + a * a), 0)


@cython.final
cdef class Curve:
    """On some rows. `values` and `slopes` are those of the last call."""

    def __init__(self, tape, inputs):
        self.steps, self.constants, self.inputs = tape.steps, tape.constants, inputs
        self.k = len(tape.parameters)
        self.first = self.k + inputs.shape[1] + len(tape.constants)
        self.size = self.first + len(tape.steps)
        self._values = self.values = np.empty(len(inputs))
        self._slopes = self.slopes = np.empty((len(inputs), self.k))

    cdef workspace(self, Py_ssize_t extra):
        """The slots, their adjoints, the steps' two partial derivatives, and room for more."""
        work = np.empty(4 * self.size + extra)
        work[self.first - self.constants.shape[0] : self.first] = self.constants
        return work

    def evaluate(self, const double[:, ::1] parameters):
        cdef double[::1] work = self.workspace(0)
        cdef Py_ssize_t i
        with nogil:
            for i in range(parameters.shape[0]):
                memcpy(&work[0], row_of(parameters, i), self.k * sizeof(double))
                self.run(&work[0], i)
        return self.values

    cdef void run(self, double* slots, Py_ssize_t row) noexcept nogil:
        """The parameters are in their slots."""
        cdef double* adjoints = slots + self.size
        cdef double* partials = adjoints + self.size
        cdef const Py_ssize_t* step
        cdef Py_ssize_t j
        cdef double own
        cdef Step s
        set_scaled(slots + self.k, 1, row_of(self.inputs, row), self.inputs.shape[1])
        for j in range(self.steps.shape[0]):
            step = &self.steps[j, 0]
            s = apply(step[0], slots[step[1]], slots[step[2]])
            slots[self.first + j], partials[2 * j], partials[2 * j + 1] = (
                s.value, s.by_first, s.by_second
            )
        memset(adjoints, 0, self.size * sizeof(double))
        adjoints[self.size - 1] = 1
        for j in range(self.steps.shape[0] - 1, -1, -1):
            step, own = &self.steps[j, 0], adjoints[self.first + j]
            if own and partials[2 * j]:  # a zero stops what is infinite, as at a dose of zero
                adjoints[step[1]] += own * partials[2 * j]
            if own and partials[2 * j + 1]:
                adjoints[step[2]] += own * partials[2 * j + 1]
        self._values[row] = slots[self.size - 1]
        set_scaled(row_of(self._slopes, row), 1, adjoints, self.k)
