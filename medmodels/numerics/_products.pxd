cdef class CrossProduct:
    cdef readonly Py_ssize_t n_chunks
    cdef Py_ssize_t n, p
    cdef const double[:, ::1] z
    cdef const double[::1] weights, response
    cdef double[:, ::1] work
    cdef bint is_sparse, skips_gram
    cdef Py_ssize_t[::1] starts
    cdef int[::1] columns
    cdef double[::1] values

    cdef int compress(self) except -1
    cdef Py_ssize_t start(self, Py_ssize_t chunk) noexcept nogil
    cdef void predict(self, double* out, Py_ssize_t row, int n, double* coef) noexcept nogil
    cdef void clear(self, Py_ssize_t chunk) noexcept nogil
    cdef void add(
        self, Py_ssize_t chunk, Py_ssize_t row, int n, double* weights, double* response
    ) noexcept nogil
    cdef void total(self, double[:, ::1] gram, double[::1] sums) noexcept nogil
    cdef int compute(
        self, const double[::1] weights, const double[::1] response, double[:, ::1] gram,
        double[::1] sums,
    ) except -1
