# Products of blocks of rows, on SciPy's BLAS. A working matrix Z is n by p and row-major, which
# BLAS reads as its p by n transpose.

cimport cython
from scipy.linalg.cython_blas cimport dgemm, dgemv, dsyrk

cdef enum:
    BLOCK = 256  # rows handled at a time, so that each step finds them in cache


cdef inline double* row_of(const double[:, ::1] matrix, Py_ssize_t i) noexcept nogil:
    """The address of a row, which may be empty in a model without coefficients."""
    with cython.boundscheck(False):
        return <double*> &matrix[i, 0]


cdef inline double* data_of(const double[::1] vector) noexcept nogil:
    with cython.boundscheck(False):
        return <double*> &vector[0]


cdef inline Py_ssize_t chunk_start(
    Py_ssize_t chunk, Py_ssize_t n_chunks, Py_ssize_t n_rows
) noexcept nogil:
    return chunk * n_rows // n_chunks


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


cdef inline double dot(const double* a, const double* b, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j
    cdef double total = 0
    for j in range(n):
        total += a[j] * b[j]
    return total


cdef inline void add_predictor(double* out, double* z, int n, int p, double* coef) noexcept nogil:
    """out += Z coef."""
    cdef double one = 1
    cdef int stride = 1
    if p:
        dgemv("T", &p, &n, &one, z, &p, coef, &stride, &one, out, &stride)


cdef inline void add_sums(double* out, double* z, int n, int p, double* weights) noexcept nogil:
    """out += Z' weights."""
    cdef double one = 1
    cdef int stride = 1
    dgemv("N", &p, &n, &one, z, &p, weights, &stride, &one, out, &stride)


cdef inline void add_square(double* out, double* z, int n, int p) noexcept nogil:
    """out += Z'Z, in the upper triangle."""
    cdef double one = 1
    dsyrk("L", "N", &p, &n, &one, z, &p, &one, out, &p)


cdef inline void add_product(double* out, double* a, double* b, int n, int m, int p) noexcept nogil:
    """out += A'B, for A of n by m and B of n by p."""
    cdef double one = 1
    dgemm("N", "T", &p, &m, &n, &one, b, &p, a, &m, &one, out, &p)


cdef inline void set_product(double* out, double* a, double* b, int n, int m, int p) noexcept nogil:
    """out = A B, for A of n by m and B of m by p."""
    cdef double one = 1, zero = 0
    dgemm("N", "N", &p, &n, &m, &one, b, &p, a, &m, &zero, out, &p)


cdef inline void mirror_mean(double* matrix, Py_ssize_t p) noexcept nogil:
    """Average a square matrix with its transpose."""
    cdef Py_ssize_t i, j
    for i in range(p):
        for j in range(i):
            matrix[i * p + j] = matrix[j * p + i] = (matrix[i * p + j] + matrix[j * p + i]) / 2


cdef inline void add_outer(
    double* out, double weight, const double* a, const double* b, Py_ssize_t m, Py_ssize_t p
) noexcept nogil:
    """out += weight a b', for a of length m and b of length p."""
    cdef Py_ssize_t j
    for j in range(m):
        add_scaled(out + j * p, weight * a[j], b, p)
