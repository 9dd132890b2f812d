"""Laplace's approximation, for any structure of random effects.

With V = Z L, eta = fixed + V u, and u at the mode of l(eta) - u'u / 2,

    loglik = l(eta) - u'u / 2 - log|V' W V + I| / 2,

where W is the observed information of the rows. The parameters move W through the mode, and one
more solve, for the adjoint a, accounts for that in the gradient.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport NAN, fabs, isfinite, isnan

from medmodels.mixed._marginal cimport MarginalLikelihood, Terms, rise_at, shape_slopes, terms_at
from medmodels.numerics._blocked cimport BlockedSystem
from medmodels.numerics._linalg cimport add_scaled

cdef enum:
    MAX_STEPS = 100


cdef class Laplace(MarginalLikelihood):
    cdef BlockedSystem system
    cdef double[:, ::1] v
    cdef bint has_factor
    cdef double[::1] eta, score, weight, rise, step, trial, leverage

    def __init__(self, family, x, outcome, structure, saturated):
        MarginalLikelihood.__init__(self, family, x, outcome, structure, saturated)
        self.system = structure.system()
        self.v = np.empty_like(self.system.z)
        self.eta, self.score, self.weight, self.rise, self.leverage = np.empty((5, len(x)))
        self.step, self.trial = np.empty((2, self.u.shape[0]))

    cdef inline Py_ssize_t column(self, Py_ssize_t i, Py_ssize_t f) noexcept nogil:
        return self.system.first_column[f] + self.system.codes[i, f] * self.system.sizes[f]

    cdef inline double times(self, Py_ssize_t i, double[::1] u) noexcept nogil:
        """Row i of V u."""
        cdef Py_ssize_t f, j
        cdef double total = 0
        for f in range(self.system.n_factors - 1):
            for j in range(self.system.sizes[f]):
                total += self.v[i, self.system.z_start[f] + j] * u[self.column(i, f) + j]
        return total

    cdef void add_transposed(self, double[::1] out, double[::1] values) noexcept nogil:
        """out += V' values."""
        cdef Py_ssize_t f, i, j
        for f in range(self.system.n_factors - 1):
            for i in range(self.v.shape[0]):
                for j in range(self.system.sizes[f]):
                    out[self.column(i, f) + j] += values[i] * self.v[i, self.system.z_start[f] + j]

    cdef void scale_rows(self) noexcept nogil:
        cdef Py_ssize_t f, i, j, l, q, at
        cdef const double* root
        for f in range(self.system.n_factors - 1):
            q, at = self.system.sizes[f], self.system.z_start[f]
            root = &self.roots[self.system.root_start[f]]
            for i in range(self.v.shape[0]):
                for j in range(q):
                    self.v[i, at + j] = 0
                    for l in range(j, q):
                        self.v[i, at + j] += self.system.z[i, at + l] * root[l * q + j]

    cdef double penalised(self, double[::1] u) noexcept nogil:
        cdef Py_ssize_t i
        cdef double value = 0
        cdef Terms t
        for i in range(self.eta.shape[0]):
            self.eta[i] = self.fixed[i] + self.times(i, u)
        for i in range(self.eta.shape[0]):
            t = terms_at(self.model, self.precision * self.weights[i], self.y[i], self.eta[i])
            value += t.value
            self.score[i], self.weight[i], self.rise[i] = t.score, t.weight, t.rise
        for i in range(u.shape[0]):
            value -= u[i] * u[i] / 2
        return value

    cdef double factorize(self) except? -1:
        with nogil:
            self.system.assemble(&self.weight[0])
        return self.system.factorize(self.roots)

    cdef double integrate(self) except? -1:
        cdef Py_ssize_t i, n = self.u.shape[0]
        cdef double value, trial, determinant, largest, length
        cdef bint is_current
        self.scale_rows()
        value = self.penalised(self.u)
        for _ in range(MAX_STEPS):
            if not isfinite(value):
                break
            PyErr_CheckSignals()
            # The last evaluation's factor serves for the first step, and is nearly always close.
            is_current, self.has_factor = not self.has_factor, False
            determinant = self.factorize() if is_current else 0
            if isnan(determinant):  # away from the mode, some links' weights are negative
                for i in range(self.weight.shape[0]):
                    self.weight[i] = fabs(self.weight[i])
                self.factorize()
            with nogil:
                for i in range(n):
                    self.step[i] = -self.u[i]
                self.add_transposed(self.step, self.score)
                self.system.solve(&self.step[0])
                largest = 0
                for i in range(n):
                    largest = max(largest, fabs(self.step[i]))
            if largest < 1e-10 and is_current:
                return value - determinant / 2 + self.differentiate()
            with nogil:
                length = 1
                while True:
                    self.trial[:] = self.u
                    add_scaled(&self.trial[0], length, &self.step[0], n)
                    trial = self.penalised(self.trial)
                    if trial >= value - 1e-11 * fabs(value) or length < 1e-9:
                        break
                    length /= 2
                self.u[:], value = self.trial, trial
        return NAN

    cdef double differentiate(self) except? -1:
        """Also returns what the last, untaken step to the mode would add to the likelihood."""
        cdef Py_ssize_t f, i, j, l, q, at, n = self.eta.shape[0]
        cdef double w, moved, remainder = 0
        cdef double[::1] adjoint = self.trial
        cdef double* slopes
        cdef Terms t
        cdef BlockedSystem system = self.system
        system.invert(self.step, self.slopes)
        with nogil:
            self.leverage[:] = 0
            system.visit_rows(self.v, &self.leverage[0], False)
            for i in range(n):
                w, t = self.precision * self.weights[i], Terms(0, 0, 0, self.rise[i])
                self.pull[i] = -rise_at(self.model, w, self.y[i], self.eta[i], t) * self.leverage[i] / 2
            adjoint[:] = 0
            self.add_transposed(adjoint, self.pull)
            for j in range(adjoint.shape[0]):
                remainder += adjoint[j] * self.step[j]
        system.factorize(self.roots)  # the inverse took the factor's place
        self.has_factor = True
        with nogil:
            system.solve(&adjoint[0])
            for j in range(self.slopes.shape[0]):
                self.slopes[j] /= -2
            self.shape_slope = 0
            for i in range(n):
                moved = self.times(i, adjoint)
                self.pull[i] += self.score[i] - self.weight[i] * moved
                for f in range(system.n_factors - 1):
                    q, at, slopes = system.sizes[f], self.column(i, f), &self.slopes[system.root_start[f]]
                    for j in range(q):
                        for l in range(j + 1):
                            slopes[j * q + l] += system.z[i, system.z_start[f] + j] * (
                                self.pull[i] * self.u[at + l] + self.score[i] * adjoint[at + l]
                            )
                if self.has_shape:
                    w = self.precision * self.weights[i]
                    t = terms_at(self.model, w, self.y[i], self.eta[i])
                    t = shape_slopes(self.model, w, self.y[i], self.eta[i], t)
                    self.shape_slope += t.value - t.weight * self.leverage[i] / 2 + t.score * moved
        return remainder
