cimport cython


@cython.final
cdef class Curve:
    cdef readonly object values, slopes
    cdef const Py_ssize_t[:, ::1] steps
    cdef const double[::1] constants
    cdef const double[:, ::1] inputs
    cdef double[::1] _values
    cdef double[:, ::1] _slopes
    cdef Py_ssize_t k, first, size

    cdef workspace(self, Py_ssize_t extra)
    cdef void run(self, double* slots, Py_ssize_t row) noexcept nogil
