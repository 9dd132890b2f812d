cdef struct Symmetric:
    double s00, s01, s02, s11, s12, s22


cdef class Kalman:
    cdef int order, n_unknown, width
    cdef Py_ssize_t n, n_seen
    cdef double[4] variances
    cdef double log_det, squares
    cdef double[::1] y, extra, inverses, precisions
    cdef const double* x
    cdef double[:, ::1] innovations, gains, pulls, spreads, products, current
    cdef double[:, :, ::1] means
    cdef double[4] traces

    cdef bint filter(self, bint keep) noexcept nogil
    cdef bint solve(self) noexcept nogil
    cdef void resolve(self, double* values, Py_ssize_t stride) noexcept nogil
    cdef void smooth(self, double* states, Py_ssize_t first=*) noexcept nogil
    cdef void report(self, Py_ssize_t t, Symmetric n, double* out) noexcept nogil
    cdef double log_likelihood(self) noexcept nogil
    cdef void coefficients(self, double* coef, double* loadings) noexcept nogil
