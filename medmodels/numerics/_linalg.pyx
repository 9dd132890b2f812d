"""Products of tall matrices, in blocks on SciPy's BLAS.

A working matrix Z is n by p and row-major, which BLAS reads as its p by n transpose. A design
matrix X is column-major.
"""

import numpy as np

from medmodels.numerics.threads import WIDE, run_chunks, split_rows

from libc.math cimport sqrt
from libc.string cimport memset
from scipy.linalg.cython_blas cimport dgemm, dgemv, dsyrk

# Products smaller than these stay on the calling thread in OpenBLAS, clear of our own threads.
cdef enum:
    SERIAL_SYRK = 430000
    SERIAL_GEMM = 260000
    PAD = 16  # doubles between chunks' sums, which must not share a cache line

cdef double ONE = 1, ZERO = 0
cdef int STRIDE = 1, WIDE_COLUMNS = WIDE


cdef inline int rows_per_call(int p, int limit) noexcept nogil:
    return BLOCK if p > WIDE_COLUMNS else min(<int> BLOCK, limit // (p * (p + 1) + 1))


cdef void add_predictor(
    const double* z, int n, int p, const double* coef, double* out
) noexcept nogil:
    """out += Z coef."""
    if p:
        dgemv("T", &p, &n, &ONE, <double*> z, &p, <double*> coef, &STRIDE, &ONE, out, &STRIDE)


cdef void add_product(
    const double* a, const double* b, Py_ssize_t n, int p, double* out
) noexcept nogil:
    """out += A'B, for A and B of n by p."""
    cdef int rows
    while n > 0:
        rows = min(n, rows_per_call(p, SERIAL_GEMM))
        dgemm("N", "T", &p, &p, &rows, &ONE, <double*> b, &p, <double*> a, &p, &ONE, out, &p)
        a += rows * p
        b += rows * p
        n -= rows


cdef void multiply(const double* a, const double* b, int m, int p, double* out) noexcept nogil:
    """out = A B, for A of m by m and B of m by p."""
    dgemm("N", "N", &p, &m, &m, &ONE, <double*> b, &p, <double*> a, &m, &ZERO, out, &p)


cdef class CrossProduct:
    """Z' diag(weights) Z and Z' response, summed in chunks of rows that threads can share."""

    def __init__(self, const double[:, ::1] z):
        cdef Py_ssize_t p = z.shape[1]
        self.z = z
        self.bounds = split_rows(z.shape[0], p)
        self.n_chunks = self.bounds.shape[0] - 1
        self.grams = np.empty((self.n_chunks, p * p + PAD))
        self.sums = np.empty((self.n_chunks, p + PAD))
        self.scaled = np.empty((self.n_chunks, min(z.shape[0], <Py_ssize_t> BLOCK) * p + PAD))

    cdef void clear(self, Py_ssize_t chunk) noexcept nogil:
        memset(row_of(self.grams, chunk), 0, self.grams.shape[1] * sizeof(double))
        memset(row_of(self.sums, chunk), 0, self.sums.shape[1] * sizeof(double))

    cdef void add(
        self, Py_ssize_t chunk, Py_ssize_t start, int n, const double* weights,
        const double* response,
    ) noexcept nogil:
        """Add n <= BLOCK rows. Either vector may be NULL. Weights below zero count as zero."""
        cdef int i, rows, p = self.z.shape[1]
        cdef double* z = row_of(self.z, start)
        cdef double* scaled = row_of(self.scaled, chunk)
        if p == 0:
            return
        if response:
            dgemv(
                "N", &p, &n, &ONE, z, &p, <double*> response, &STRIDE, &ONE,
                row_of(self.sums, chunk), &STRIDE,
            )
        if weights:
            for i in range(n):
                set_scaled(scaled + i * p, sqrt(max(weights[i], 0.0)), z + i * p, p)
            z = scaled
        while n > 0:
            rows = min(n, rows_per_call(p, SERIAL_SYRK))
            dsyrk("L", "N", &p, &rows, &ONE, z, &p, &ONE, row_of(self.grams, chunk), &p)
            z += rows * p
            n -= rows

    cdef void total(self, double[:, ::1] gram, double[::1] sums) noexcept nogil:
        cdef Py_ssize_t chunk, j, k, p = self.z.shape[1]
        for j in range(p):
            sums[j] = 0
            for k in range(j, p):
                gram[j, k] = 0
            for chunk in range(self.n_chunks):
                sums[j] += self.sums[chunk, j]
                add_scaled(&gram[j, j], 1, &self.grams[chunk, j * p + j], p - j)
            for k in range(j):
                gram[j, k] = gram[k, j]

    cdef int compute(
        self, const double[::1] weights, const double[::1] response, double[:, ::1] gram,
        double[::1] sums,
    ) except -1:
        self.weights, self.response = weights, response
        run_chunks(self._add_chunk, self.n_chunks)
        self.total(gram, sums)
        return 0

    def _add_chunk(self, Py_ssize_t chunk):
        cdef Py_ssize_t start = self.bounds[chunk], stop = self.bounds[chunk + 1]
        cdef bint weighted = self.weights is not None, summed = self.response is not None
        with nogil:
            self.clear(chunk)
            while start < stop:
                self.add(
                    chunk, start, min(stop - start, <Py_ssize_t> BLOCK),
                    &self.weights[start] if weighted else NULL,
                    &self.response[start] if summed else NULL,
                )
                start += BLOCK


def cross_product(const double[:, ::1] z, weights=None, response=None):
    """Return Z' diag(weights) Z and Z' response."""
    gram, sums = np.empty((z.shape[1], z.shape[1])), np.empty(z.shape[1])
    CrossProduct(z).compute(weights, response, gram, sums)
    return gram, sums


def linear_predictor(const double[::1, :] x, const double[::1] coef):
    """Return X coef. Equal rows give equal results to the last bit, which BLAS does not promise."""
    cdef Py_ssize_t j, start = 0, n = x.shape[0]
    result = np.zeros(n)
    cdef double[::1] out = result
    with nogil:
        while start < n:
            for j in range(x.shape[1]):
                add_scaled(&out[start], coef[j], &x[start, j], min(n - start, 8 * BLOCK))
            start += 8 * BLOCK
    return result
