cimport cython

cdef enum:
    BLOCK = 256  # rows handled at a time, so that each step finds them in cache


@cython.boundscheck(False)
cdef inline double* row_of(const double[:, ::1] matrix, Py_ssize_t i) noexcept nogil:
    """The address of a row, which may be empty in a model without coefficients."""
    return <double*> &matrix[i, 0]


@cython.boundscheck(False)
cdef inline double* data_of(const double[::1] vector) noexcept nogil:
    return <double*> &vector[0]


cdef inline void add_scaled(double* y, double a, const double* x, Py_ssize_t n) noexcept nogil:
    """y += a x, for vectors too short to be worth a call to BLAS."""
    cdef Py_ssize_t j
    for j in range(n):
        y[j] += a * x[j]


cdef inline void set_scaled(double* y, double a, const double* x, Py_ssize_t n) noexcept nogil:
    """y = a x."""
    cdef Py_ssize_t j
    for j in range(n):
        y[j] = a * x[j]


cdef void add_predictor(
    const double* z, int n, int p, const double* coef, double* out
) noexcept nogil
cdef void add_product(
    const double* a, const double* b, Py_ssize_t n, int p, double* out
) noexcept nogil
cdef void multiply(const double* a, const double* b, int m, int p, double* out) noexcept nogil


cdef class CrossProduct:
    cdef readonly Py_ssize_t n_chunks
    cdef const Py_ssize_t[::1] bounds
    cdef const double[:, ::1] z
    cdef const double[::1] weights, response
    cdef double[:, ::1] grams, sums, scaled

    cdef void clear(self, Py_ssize_t chunk) noexcept nogil
    cdef void add(
        self, Py_ssize_t chunk, Py_ssize_t start, int n, const double* weights,
        const double* response,
    ) noexcept nogil
    cdef void total(self, double[:, ::1] gram, double[::1] sums) noexcept nogil
    cdef int compute(
        self, const double[::1] weights, const double[::1] response, double[:, ::1] gram,
        double[::1] sums,
    ) except -1
