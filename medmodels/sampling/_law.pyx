"""The functions of _law.pxd, over vectors."""

import numpy as np

from medmodels.numerics._linalg cimport data_of


def interval_probabilities(law, const double[::1] eta, own):
    """Return a row of probabilities for each linear predictor, given the law's `own` parameters."""
    cdef Law form = law_of(law)
    cdef const double[::1] cuts = law.cuts, shifts = law.locations @ own, shapes = law.shapes @ own
    cdef Py_ssize_t i, k
    result = np.empty((eta.shape[0], form.last + 1))
    cdef double[:, ::1] out = result
    with nogil:
        for i in range(eta.shape[0]):
            for k in range(form.last + 1):
                out[i, k] = interval_at(form, data_of(cuts), k, eta[i] + shifts[k], shapes[k]).f
    return result
