"""The profiled likelihood of a linear mixed model (Bates et al., 2015).

With U the Cholesky factor of the blocked system, whose dense columns are X and then y,

    -2 loglik = log|U_ZZ|^2 + [log|U_XX|^2 under REML] + df log(2 pi s^2) + U_yy^2 / s^2,

where df is n, less p under REML, and the residual variance s^2 is U_yy^2 / df unless it is given.
The rows are read once, when the system is assembled.
"""

import numpy as np

from libc.math cimport M_PI, NAN, exp, isnan, log
from scipy.linalg.cython_lapack cimport dpotri

from medmodels.numerics._blocked cimport BlockedSystem
from medmodels.numerics._newton cimport Objective


cdef class LinearLikelihood(Objective):
    """A function of theta or, `with_scale`, of theta and log(s).

    An evaluation also sets `scale`, s^2, and `cov`, the flattened covariance of the coefficients.
    """

    cdef readonly double scale
    cdef readonly object cov
    cdef readonly BlockedSystem system
    cdef const Py_ssize_t[::1] places
    cdef double[::1] roots, slopes, emphasis, _cov
    cdef double df
    cdef bint reml, with_scale

    def __init__(self, BlockedSystem system, places, const double[::1] weights, reml, with_scale):
        Objective.__init__(self, len(places) + with_scale, is_hessian=True)
        p = system.n_dense - 1
        self.system, self.places, self.reml, self.with_scale = system, places, reml, with_scale
        self.df = weights.shape[0] - p * reml
        self.roots = np.zeros(system.parts[system.n_factors].first_root)
        self.slopes, self.emphasis = np.empty(self.roots.shape[0]), np.empty(p + 1)
        self.emphasis[:] = self.reml
        self._cov = self.cov = np.empty(p * p)
        system.assemble(weights)

    cpdef int evaluate(self, const double[::1] point) except -1:
        cdef int j, k, failed, p = self.emphasis.shape[0] - 1
        cdef Py_ssize_t stride = self.system.tail_size, n_theta = self.places.shape[0]
        for j in range(n_theta):
            self.roots[self.places[j]] = point[j]
        cdef double total = self.system.factorize(self.roots)
        if isnan(total):
            self.value = NAN
            return 0

        cdef double* corner = self.system.dense_factor()
        cdef double squares = corner[p * (stride + 1)] * corner[p * (stride + 1)]
        self.scale = exp(2 * point[n_theta]) if self.with_scale else squares / self.df
        for j in range(p):
            total += 2 * self.reml * log(corner[j * (stride + 1)])
            for k in range(j, p):
                self._cov[j * p + k] = corner[j * stride + k]
        self.value = -(total + self.df * log(2 * M_PI * self.scale) + squares / self.scale) / 2
        if p:
            dpotri("L", &p, &self._cov[0], &p, &failed)
        for j in range(p):
            for k in range(j, p):
                self._cov[j * p + k] = self._cov[k * p + j] = self.scale * self._cov[j * p + k]

        self.emphasis[p] = squares / self.scale
        self.system.invert(self.emphasis, self.slopes)
        for j in range(n_theta):
            self._gradient[j] = -self.slopes[self.places[j]] / 2
        if self.with_scale:
            self._gradient[n_theta] = squares / self.scale - self.df
        return 0
