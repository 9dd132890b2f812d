cdef class Inverse:
    cdef Py_ssize_t workspace(self, Py_ssize_t size) noexcept nogil
    cdef void apply(
        self, Py_ssize_t row, int size, int q, const double* a, double* out, double* work
    ) noexcept nogil
