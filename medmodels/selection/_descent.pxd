cimport cython

from medmodels.selection._penalties cimport Cost, Shape


@cython.final
cdef class Descent:
    cdef Shape shape
    cdef double a, lam, ridge, tolerance
    cdef int m, n_groups, n_active, n_factored
    cdef const Py_ssize_t[::1] bounds
    cdef const double[::1] weights, curvatures
    cdef Py_ssize_t[::1] active, groups, is_listed
    cdef double[::1] coef, gradient, steepest, step, trial, change
    cdef double[:, ::1] hessian, factor

    cdef void reset(self) noexcept nogil
    cdef bint solve(self) noexcept nogil
    cdef double penalty(self, const double* b) noexcept nogil
    cdef double degrees_of_freedom(self, bint is_trace) noexcept nogil
    cdef bint needs_hessian(self, bint is_trace) noexcept nogil
    cdef bint is_linear(self) noexcept nogil
    cdef double size(self, const double* b, Py_ssize_t g) noexcept nogil
    cdef Cost cost(self, Py_ssize_t g, double t) noexcept nogil
    cdef void move(self, Py_ssize_t j, double value) noexcept nogil
    cdef double update(self, Py_ssize_t g) noexcept nogil
    cdef void list_active(self) noexcept nogil
    cdef bint decompose(self, int bends, double ridge) noexcept nogil
    cdef bint polish(self) noexcept nogil
    cdef bint gains(self) noexcept nogil
