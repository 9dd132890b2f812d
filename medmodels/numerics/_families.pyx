"""The functions of _families.pxd, over vectors."""

import numpy as np

from libc.math cimport isnan


def inverse_link(family, const double[::1] eta):
    """Return the means at the linear predictors `eta`, and their derivatives."""
    cdef Model model = model_of(family)
    cdef Py_ssize_t i
    cdef Mean m
    result = np.empty((2, eta.shape[0]))
    cdef double[:, ::1] out = result
    with nogil:
        for i in range(eta.shape[0]):
            m = Mean(eta[i], eta[i], eta[i]) if isnan(eta[i]) else mean_at(model.link, eta[i])
            out[0, i], out[1, i] = m.mu, m.slope
    return result[0], result[1]


def variance_of(family, double mu):
    """Return the variance function at one mean."""
    return variance_at(model_of(family), Mean(mu, 1 - mu, 1))


def pearson_residuals(family, const double[::1] y, const double[::1] eta):
    """Return (y - mu) / sqrt(V(mu)), and the slope of the mean over sqrt(V(mu))."""
    cdef Model model = model_of(family)
    cdef Py_ssize_t i
    cdef Mean m
    cdef double spread
    result = np.empty((2, eta.shape[0]))
    cdef double[:, ::1] out = result
    with nogil:
        for i in range(eta.shape[0]):
            m = mean_at(model.link, eta[i])
            spread = sqrt(variance_at(model, m))
            out[0, i], out[1, i] = residual_at(model, y[i], m) / spread, m.slope / spread
    return result[0], result[1]


def unit_deviances(family, const double[::1] y, const double[::1] eta):
    """Return each observation's deviance, before weights."""
    cdef Model model = model_of(family)
    cdef Py_ssize_t i
    result = np.empty(eta.shape[0])
    cdef double[::1] out = result
    with nogil:
        for i in range(eta.shape[0]):
            out[i] = deviance_at(model, y[i], mean_at(model.link, eta[i]))
    return result
