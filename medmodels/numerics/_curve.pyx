"""An expression in parameters and inputs, with its exact gradient by the chain rule in reverse.

It is a tape of slots: the parameters, the inputs, the constants, and then one for each step, which
is an operation on two earlier slots. The last slot is the result.
"""

import numpy as np

from medmodels.numerics.threads import run_chunks, split_groups

cimport cython
from libc.math cimport (
    M_PI, M_SQRT1_2, atan, cos, erfc, exp, expm1, isfinite, log, log1p, pow, sin, sqrt, tanh
)
from libc.string cimport memcpy, memset

from medmodels.numerics._linalg cimport add_outer, add_scaled, data_of, dot, row_of, set_scaled
from medmodels.numerics._panels cimport apply_twice, invert_root

cdef enum:
    PLUS, MINUS, TIMES, OVER, POWER, LESS, WHEN
    EXP, LOG, EXPM1, LOG1P, PLOGIS, PNORM, SIN, COS, TANH, ATAN
    MAX_STEPS = 200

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

    cdef readonly object values, slopes
    cdef const Py_ssize_t[:, ::1] steps
    cdef const double[::1] constants
    cdef const double[:, ::1] inputs
    cdef double[::1] _values
    cdef double[:, ::1] _slopes
    cdef Py_ssize_t k, first, size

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

    cdef inline void run(self, double* slots, Py_ssize_t row) noexcept nogil:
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


cdef struct Point:
    double squares
    double* u
    double* pull  # minus half the gradient of the squares
    double* curvature


@cython.final
cdef class Modes:
    """Each group's effects u, which minimise its weighted squared errors plus u'u, by Gauss-Newton.

    Rows are sorted by group. Effect j adds its column of `z`, times (root u)[j], to the parameter
    `owners[j]`. The curve is left at the modes.
    """

    cdef Curve curve
    cdef const double[:, ::1] z, fixed, root
    cdef const double[::1] y, weights
    cdef const Py_ssize_t[::1] owners, bounds, chunks
    cdef double[:, ::1] modes
    cdef double[::1] squares

    def __init__(self, Curve curve, z, owners, weights, bounds):
        self.curve, self.z, self.owners, self.weights = curve, z, owners, weights
        self.bounds, self.chunks = bounds, split_groups(bounds, 60)
        self.squares = np.zeros(len(bounds) - 1)

    def solve(self, fixed, root, y, modes):
        """Improve the `modes` in place, and return the sum of the minima."""
        self.fixed, self.root, self.y, self.modes = fixed, root, y, modes
        run_chunks(self._solve_chunk, self.chunks.shape[0] - 1)
        return float(np.sum(self.squares))

    def _solve_chunk(self, Py_ssize_t chunk):
        cdef Py_ssize_t g, q = self.z.shape[1]
        cdef double[::1] work = self.curve.workspace(q * (q + 6))
        cdef double* spare = &work[4 * self.curve.size]
        cdef Point at = Point(0, spare, spare + q, spare + 6 * q)
        with nogil:
            for g in range(self.chunks[chunk], self.chunks[chunk + 1]):
                self.squares[g] = self.descend(g, &at, data_of(work), spare + 2 * q)

    cdef inline double descend(
        self, Py_ssize_t g, Point* at, double* slots, double* spare
    ) noexcept nogil:
        cdef Py_ssize_t j, q = self.z.shape[1]
        cdef double* mode = row_of(self.modes, g)
        cdef double* step = spare + 3 * q
        cdef double least, promise, length, gain
        memset(at.u, 0, q * sizeof(double))
        least = self.measure(g, at, slots, spare)
        set_scaled(at.u, 1, mode, q)
        if not self.measure(g, at, slots, spare) <= least and isfinite(least):
            memset(at.u, 0, q * sizeof(double))
            self.measure(g, at, slots, spare)
        for _ in range(MAX_STEPS):
            least, length = at.squares, 1
            set_scaled(mode, 1, at.u, q)
            if not (isfinite(least) and invert_root(at.curvature, q)):
                break
            set_scaled(step, 1, at.pull, q)
            apply_twice(at.curvature, step, q)
            promise = dot(step, at.pull, q)
            if not promise > 1e-15 * least:
                break
            while True:
                for j in range(q):
                    at.u[j] = mode[j] + length * step[j]
                gain = least - self.measure(g, at, slots, spare)
                # Where the gain is lost in rounding, the slope at the trial shows it.
                if promise < 1e-9 * least:
                    gain = length * (promise + dot(step, at.pull, q))
                if gain > length * promise / 3:
                    break
                if length < 1e-6:  # at a kink
                    set_scaled(at.u, 1, mode, q)
                    return self.measure(g, at, slots, spare)
                length *= max(0.1, 1 / (2 - gain / (length * promise))) if isfinite(gain) else 0.25
        set_scaled(mode, 1, at.u, q)
        return at.squares

    cdef inline double measure(
        self, Py_ssize_t g, Point* at, double* slots, double* spare
    ) noexcept nogil:
        cdef Py_ssize_t i, j, q = self.z.shape[1]
        cdef double* effects = spare
        cdef double* v = spare + q
        cdef double error
        at.squares = dot(at.u, at.u, q)
        memset(at.curvature, 0, q * q * sizeof(double))
        for j in range(q):
            effects[j], at.pull[j] = dot(row_of(self.root, j), at.u, q), -at.u[j]
            at.curvature[j * q + j] = 1
        for i in range(self.bounds[g], self.bounds[g + 1]):
            set_scaled(slots, 1, row_of(self.fixed, i), self.curve.k)
            for j in range(q):
                slots[self.owners[j]] += self.z[i, j] * effects[j]
                v[j] = 0
            self.curve.run(slots, i)
            for j in range(q):
                error = self.curve._slopes[i, self.owners[j]] * self.z[i, j]
                add_scaled(v, error, row_of(self.root, j), q)
            error = self.y[i] - self.curve._values[i]
            at.squares += self.weights[i] * error * error
            add_scaled(at.pull, self.weights[i] * error, v, q)
            add_outer(at.curvature, self.weights[i], v, v, q, q)
        return at.squares
