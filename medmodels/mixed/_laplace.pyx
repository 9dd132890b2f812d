"""Laplace's approximation, for any structure of random effects.

With V = Z L, eta = fixed + V u, and u at the mode of l(eta) - u'u / 2,

    loglik = l(eta) - u'u / 2 - log|V' W V + I| / 2,

where W is the observed information of the rows. The parameters move W through the mode, and one
more solve, for the adjoint a, accounts for that in the gradient.
"""

import numpy as np

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport NAN, fabs, isfinite, isnan
from libc.string cimport memcpy

from medmodels.numerics._marginal cimport (
    MarginalLikelihood, Terms, is_small, rise_at, shape_slopes, terms_at
)
from medmodels.numerics._blocked cimport BlockedSystem
from medmodels.numerics._layout cimport Part
from medmodels.numerics._linalg cimport add_scaled, dot
from medmodels.numerics._panels cimport times_root

cdef enum:
    MAX_STEPS = 100


@cython.final
cdef class Laplace(MarginalLikelihood):
    cdef BlockedSystem system
    cdef Part* v  # the system's parts, with Z L in place of Z
    cdef bint has_factor
    cdef Py_ssize_t n
    cdef double[::1] eta, score, weight, rise, step, trial, leverage, moved

    def __init__(self, family, x, outcome, structure, saturated):
        cdef Py_ssize_t f
        MarginalLikelihood.__init__(self, family, x, outcome, structure, saturated)
        self.system, self.n = structure.system(np.empty((len(x), 0))), len(x)
        self.v = <Part*> self.system.allocate((self.system.n_factors + 1) * sizeof(Part))
        for f in range(self.system.n_factors):
            self.v[f] = self.system.parts[f]
            self.v[f].z = <double*> self.system.allocate(self.n * self.v[f].size * sizeof(double))
        self.eta, self.score, self.weight, self.rise, self.leverage = np.empty((5, self.n))
        self.moved = self.rise  # free by the time that it is needed
        self.step, self.trial = np.empty((2, self.u.shape[0]))

    cdef void add_times(self, double[::1] out, double[::1] u) noexcept nogil:
        """out += V u."""
        cdef Py_ssize_t f, i, j
        cdef Part v
        for f in range(self.system.n_factors):
            v = self.v[f]
            for j in range(v.size):
                for i in range(self.n):
                    out[i] += v.z[i * v.size + j] * u[v.first_column + v.codes[i] * v.size + j]

    cdef void add_transposed(self, double[::1] out, double[::1] values) noexcept nogil:
        """out += V' values."""
        cdef Py_ssize_t f, i, j
        cdef Part v
        for f in range(self.system.n_factors):
            v = self.v[f]
            for j in range(v.size):
                for i in range(self.n):
                    out[v.first_column + v.codes[i] * v.size + j] += values[i] * v.z[i * v.size + j]

    cdef void scale_rows(self) noexcept nogil:
        cdef Py_ssize_t f, i
        cdef Part v
        for f in range(self.system.n_factors):
            v = self.v[f]
            memcpy(<double*> v.z, self.system.parts[f].z, self.n * v.size * sizeof(double))
            for i in range(self.n):
                times_root(<double*> v.z + i * v.size, &self.roots[v.first_root], v.size)

    cdef double penalised(self, double[::1] u) noexcept nogil:
        cdef Py_ssize_t i
        cdef double value = 0
        cdef Terms t
        memcpy(&self.eta[0], &self.fixed[0], self.n * sizeof(double))
        self.add_times(self.eta, u)
        for i in range(self.eta.shape[0]):
            t = terms_at(self.model, self.precision * self.weights[i], self.y[i], self.eta[i])
            value += t.value
            self.score[i], self.weight[i], self.rise[i] = t.score, t.weight, t.rise
        for i in range(u.shape[0]):
            value -= u[i] * u[i] / 2
        return value

    cdef double factorize(self) except? -1:
        self.system.assemble(self.weight)
        return self.system.factorize(self.roots)

    cdef double integrate(self) except? -1:
        cdef Py_ssize_t i, n = self.u.shape[0]
        cdef double value, trial, determinant, largest, length
        cdef bint is_current, is_near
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
                self.trial[:] = self.step
                self.system.solve(&self.step[0])
                is_near = is_current and is_small(dot(&self.step[0], &self.trial[0], n))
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
                    if trial >= value - self.noise or (is_near and isfinite(trial)):
                        break
                    if length < 1e-9:
                        break
                    length /= 2
                self.u[:], value = self.trial, trial
        return NAN

    cdef double differentiate(self) except? -1:
        """Also returns what the last, untaken step to the mode would add to the likelihood."""
        cdef Py_ssize_t f, i, j, m, at, n = self.eta.shape[0]
        cdef double w, rise, total, remainder
        cdef double[::1] adjoint = self.trial
        cdef Part part
        cdef Terms t
        cdef BlockedSystem system = self.system
        system.invert(self.step, self.slopes)
        with nogil:
            self.leverage[:] = 0
            system.add_leverages(self.v, &self.leverage[0])
            for i in range(n):
                w, t = self.precision * self.weights[i], Terms(0, 0, 0, self.rise[i])
                rise = rise_at(self.model, w, self.y[i], self.eta[i], t)
                self.pull[i] = -rise * self.leverage[i] / 2
            adjoint[:] = 0
            self.add_transposed(adjoint, self.pull)
            remainder = dot(&adjoint[0], &self.step[0], adjoint.shape[0])
        system.factorize(self.roots)  # the inverse took the factor's place
        self.has_factor = True
        with nogil:
            system.solve(&adjoint[0])
            add_scaled(&adjoint[0], 1, &self.step[0], adjoint.shape[0])  # the mode's own error
            for j in range(self.slopes.shape[0]):
                self.slopes[j] /= -2
            self.moved[:] = 0
            self.add_times(self.moved, adjoint)
            for i in range(n):
                self.pull[i] += self.score[i] - self.weight[i] * self.moved[i]
            for f in range(system.n_factors):
                part = system.parts[f]
                for j in range(part.size):
                    for m in range(j + 1):
                        total = 0
                        for i in range(n):
                            at = part.first_column + part.codes[i] * part.size + m
                            total += part.z[i * part.size + j] * (
                                self.pull[i] * self.u[at] + self.score[i] * adjoint[at]
                            )
                        self.slopes[part.first_root + j * part.size + m] += total
            self.shape_slope = 0
            for i in range(n if self.has_shape else 0):
                w = self.precision * self.weights[i]
                t = terms_at(self.model, w, self.y[i], self.eta[i])
                t = shape_slopes(self.model, w, self.y[i], self.eta[i], t)
                self.shape_slope += (
                    t.value - t.weight * self.leverage[i] / 2 + t.score * self.moved[i]
                )
        return remainder
