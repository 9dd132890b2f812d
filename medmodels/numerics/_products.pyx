"""Products of tall matrices, in chunks of rows that threads can share.

A working matrix Z is n by p and row-major. A design matrix X is column-major.
"""

import numpy as np

from medmodels.numerics.threads import count_chunks, run_chunks

from libc.math cimport sqrt
from libc.string cimport memset
from scipy.linalg.cython_blas cimport dtrsm

from medmodels.numerics._linalg cimport (
    BLOCK, add_predictor, add_scaled, add_square, add_sums, chunk_start, data_of, row_of,
    set_scaled,
)

cdef enum:
    PAD = 16  # doubles between chunks' sums, which must not share a cache line
    SPARSE = 4  # BLAS wins unless at most one entry in this many is other than zero


cdef class CrossProduct:
    """Z' diag(weights) Z and Z' response.

    A factor of many levels makes Z mostly zeros. Its other entries are then listed by row, and the
    work grows with their number, not with p squared. That needs a Z that `is_fixed`.
    """

    def __init__(self, const double[:, ::1] z, bint is_fixed=True):
        cdef Py_ssize_t i, j, seen = 0, filled = 0
        self.z, self.n, self.p = z, z.shape[0], z.shape[1]
        self.n_chunks = count_chunks(self.n, self.p)
        # Each chunk's Gram matrix, its sums, and a block of scaled rows.
        size = (self.p + 1 + min(self.n, <Py_ssize_t> BLOCK)) * self.p + PAD
        self.work = np.empty((self.n_chunks, size))
        if is_fixed and self.p >= 4 * SPARSE and self.n_chunks > 1:
            for i in range(0, self.n, self.n // 200 + 1):
                for j in range(self.p):
                    seen, filled = seen + 1, filled + (z[i, j] != 0)
            if SPARSE * filled < seen:
                self.compress()

    cdef int compress(self) except -1:
        self.starts = starts = np.zeros(self.n + 1, dtype=np.intp)
        run_chunks(self._count_entries, self.n_chunks)
        np.cumsum(starts, out=starts)
        self.values, self.columns = np.empty(starts[self.n]), np.empty(starts[self.n], np.intc)
        run_chunks(self._list_entries, self.n_chunks)
        self.is_sparse = True
        return 0

    def _count_entries(self, Py_ssize_t chunk):
        cdef Py_ssize_t i, j, count
        cdef const double* z
        with nogil:
            for i in range(self.start(chunk), self.start(chunk + 1)):
                z, count = row_of(self.z, i), 0
                for j in range(self.p):
                    count += z[j] != 0
                self.starts[i + 1] = count

    def _list_entries(self, Py_ssize_t chunk):
        cdef Py_ssize_t i, j, at
        cdef const double* z
        with nogil:
            for i in range(self.start(chunk), self.start(chunk + 1)):
                z, at = row_of(self.z, i), self.starts[i]
                for j in range(self.p):
                    if z[j] != 0:
                        self.columns[at], self.values[at] = j, z[j]
                        at += 1

    cdef Py_ssize_t start(self, Py_ssize_t chunk) noexcept nogil:
        return chunk_start(chunk, self.n_chunks, self.n)

    cdef void predict(self, double* out, Py_ssize_t row, int n, double* coef) noexcept nogil:
        """out += Z coef, for n rows from `row`."""
        cdef Py_ssize_t i, a
        if not self.is_sparse:
            add_predictor(out, row_of(self.z, row), n, self.p, coef)
            return
        for i in range(n):
            for a in range(self.starts[row + i], self.starts[row + i + 1]):
                out[i] += self.values[a] * coef[self.columns[a]]

    cdef void clear(self, Py_ssize_t chunk) noexcept nogil:
        cdef Py_ssize_t first = self.skips_gram * self.p * self.p
        memset(&self.work[chunk, first], 0, ((self.p + 1) * self.p - first) * sizeof(double))

    cdef void add(
        self, Py_ssize_t chunk, Py_ssize_t row, int n, double* weights, double* response
    ) noexcept nogil:
        """Add n <= BLOCK rows. Either vector may be NULL. Weights below zero count as zero."""
        cdef Py_ssize_t i, a, b, p = self.p
        cdef double* z = row_of(self.z, row)
        cdef double* gram = row_of(self.work, chunk)
        cdef double* sums = gram + p * p
        cdef double* scaled = sums + p
        cdef double weighted
        if self.is_sparse:
            for i in range(n):
                for a in range(self.starts[row + i], self.starts[row + i + 1]):
                    if response:
                        sums[self.columns[a]] += response[i] * self.values[a]
                    if self.skips_gram:
                        continue
                    weighted = self.values[a] * (max(weights[i], 0.0) if weights else 1)
                    scaled = gram + self.columns[a] * p
                    for b in range(a, self.starts[row + i + 1]):
                        scaled[self.columns[b]] += weighted * self.values[b]
        elif p:
            if response:
                add_sums(sums, z, n, p, response)
            if self.skips_gram:
                return
            if weights:
                for i in range(n):
                    set_scaled(scaled + i * p, sqrt(max(weights[i], 0.0)), z + i * p, p)
            add_square(gram, scaled if weights else z, n, p)

    cdef void total(self, double[:, ::1] gram, double[::1] sums) noexcept nogil:
        cdef Py_ssize_t chunk, j, k, p = self.p
        for j in range(p):
            sums[j] = 0
            for chunk in range(self.n_chunks):
                sums[j] += self.work[chunk, p * p + j]
        for j in range(0 if self.skips_gram else p):
            gram[j, j:] = 0
            for chunk in range(self.n_chunks):
                add_scaled(&gram[j, j], 1, &self.work[chunk, j * p + j], p - j)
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
        cdef Py_ssize_t row = self.start(chunk), stop = self.start(chunk + 1)
        cdef double* weights = NULL if self.weights is None else data_of(self.weights)
        cdef double* response = NULL if self.response is None else data_of(self.response)
        with nogil:
            self.clear(chunk)
            while row < stop:
                self.add(
                    chunk, row, min(stop - row, <Py_ssize_t> BLOCK),
                    weights + row if weights else NULL, response + row if response else NULL,
                )
                row += BLOCK


def cross_product(z, weights=None):
    """Return Z' diag(weights) Z."""
    cdef CrossProduct products = CrossProduct(z)
    gram = np.empty((products.p, products.p))
    products.compute(weights, None, gram, np.empty(products.p))
    return gram


def divide_rows(double[:, ::1] z, double[:, ::1] upper, double size):
    """Overwrite Z with size Z upper^-1."""
    cdef Py_ssize_t n_chunks = count_chunks(z.shape[0], z.shape[1])

    def divide(Py_ssize_t chunk):
        cdef Py_ssize_t start = chunk_start(chunk, n_chunks, z.shape[0])
        cdef Py_ssize_t stop = chunk_start(chunk + 1, n_chunks, z.shape[0])
        cdef int rows, p = z.shape[1]
        with nogil:
            while start < stop and p:
                rows = min(stop - start, <Py_ssize_t> max(1000 // p, 32))  # so BLAS stays serial
                dtrsm("L", "L", "N", "N", &p, &rows, &size, &upper[0, 0], &p, &z[start, 0], &p)
                start += rows

    run_chunks(divide, n_chunks)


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
