cdef enum:
    ORDER = 20  # the most points that a panel has


cdef struct Point:
    double value
    Py_ssize_t index


cdef class Grid:
    cdef Py_ssize_t size
    cdef double[::1] points
    cdef Point[::1] ordered
    cdef Py_ssize_t[::1] first, width
    cdef double[:, ::1] basis

    cdef void lay(self, const double* values, double steepness) noexcept nogil
    cdef void add_panel(self, Py_ssize_t start, Py_ssize_t stop, double steepness) noexcept nogil
    cdef void spread(
        self, double* out, const double* weights, const double* rows, Py_ssize_t p
    ) noexcept nogil
    cdef void collect(self, double* out, const double* rows, Py_ssize_t p) noexcept nogil
    cdef void spread_square(self, double* out, const double* weights) noexcept nogil
    cdef bint is_exact(self) noexcept nogil
