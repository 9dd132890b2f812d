# Operations on one group's rows of a blocked matrix. A root is lower-triangular and row-major.

from libc.math cimport NAN, sqrt
from libc.string cimport memcpy

from medmodels.numerics._linalg cimport add_scaled, dot, set_scaled


cdef inline void times_root(double* row, const double* root, Py_ssize_t q) noexcept nogil:
    """row = row root."""
    cdef Py_ssize_t j, m
    if q == 1:
        row[0] *= root[0]
        return
    for j in range(q):
        row[j] *= root[j * q + j]
        for m in range(j + 1, q):
            row[j] += row[m] * root[m * q + j]


cdef inline void add_slopes(
    double* slopes, const double* a, const double* root, const double* b, Py_ssize_t q,
    Py_ssize_t size, Py_ssize_t down, Py_ssize_t across,
) noexcept nogil:
    """Add the lower triangle of A root B', for A and B of q by size with the given strides."""
    cdef Py_ssize_t i, j, k, m
    cdef double total
    if q == 1 and size == 1:
        slopes[0] += a[0] * root[0] * b[0]
        return
    for i in range(q):
        for j in range(size):
            total = 0
            for m in range(j, size):
                total += a[i * down + m * across] * root[m * size + j]
            for k in range(i + 1):
                slopes[i * q + k] += total * b[k * down + j * across]


cdef inline double sweep(double* panel, double* before, int q, int width) noexcept nogil:
    """Turn [D B] into [D^-1 P], with P = D^-1 B, keeping a copy. Returns the determinant of D."""
    cdef int j, k
    cdef double pivot, share, determinant = 1
    for k in range(q):
        for j in range(k):  # only the upper triangle has been kept up to date
            panel[k * width + j] = panel[j * width + k]
    memcpy(before, panel, q * width * sizeof(double))
    for k in range(q):
        pivot = panel[k * width + k]
        determinant *= pivot if pivot > 0 else NAN
        pivot = 1 / pivot
        set_scaled(panel + k * width, pivot, panel + k * width, width)
        for j in range(q):
            if j != k:
                share = panel[j * width + k]
                add_scaled(panel + j * width, -share, panel + k * width, width)
                panel[j * width + k] = -share * pivot
        panel[k * width + k] = pivot
    return determinant


cdef inline void unsweep(double* panel, double* product, int q, int width) noexcept nogil:
    """Turn [D^-1 P] into [D^-1 + P Q P', -P Q], given P Q."""
    cdef int j, k
    for k in range(q):
        for j in range(q):
            panel[k * width + j] += dot(product + k * width + q, panel + j * width + q, width - q)
    for k in range(q):
        set_scaled(panel + k * width + q, -1, product + k * width + q, width - q)


cdef inline bint invert_root(double* a, Py_ssize_t q) noexcept nogil:
    """Overwrite the upper triangle of R'R with R^-1, and the lower with zeros."""
    cdef Py_ssize_t i, j, k
    cdef double total
    for i in range(q):
        for j in range(i, q):
            total = a[i * q + j]
            for k in range(i):
                total -= a[k * q + i] * a[k * q + j]
            if j == i and not total > 0:
                return False
            a[i * q + j] = 1 / sqrt(total) if j == i else total * a[i * q + i]
    for j in range(q):
        for i in range(j):
            total = 0
            for k in range(i, j):
                total += a[i * q + k] * a[k * q + j]
            a[i * q + j], a[j * q + i] = -total * a[j * q + j], 0
    return True


cdef inline void apply_twice(const double* c, double* b, Py_ssize_t q) noexcept nogil:
    """b = C C' b."""
    cdef Py_ssize_t i, j
    for j in range(q - 1, -1, -1):
        b[j] *= c[j * q + j]
        for i in range(j):
            b[j] += c[i * q + j] * b[i]
    for i in range(q):
        b[i] = dot(c + i * q + i, b + i, q - i)
