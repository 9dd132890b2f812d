"""Generalised estimating equations (Liang and Zeger, 1986).

With D = diag(sqrt(w) mu' / sqrt(V)) Z and r = sqrt(w) (y - mu) / sqrt(V) in each cluster,

    gradient = sum D' R^-1 r,   information = sum D' R^-1 D.

Z is n by p, row-major, and sorted by cluster; `bounds` are the clusters' first rows. Each
evaluation first estimates R from the residuals, so R is a function of the coefficients.
"""

import numpy as np

from medmodels.numerics.threads import run_chunks, split_groups

cimport cython
from libc.math cimport NAN, isfinite, sqrt
from libc.string cimport memcpy, memset

from medmodels.marginal._correlation cimport Inverse
from medmodels.numerics._families cimport Mean, Model, mean_at, model_of, residual_at, variance_at
from medmodels.numerics._linalg cimport (
    BLOCK, add_predictor, add_product, add_scaled, data_of, row_of, set_scaled
)
from medmodels.numerics._newton cimport Objective


@cython.final
cdef class EstimatingEquations(Objective):
    """`update(residuals, pearson)` is called to set `inverse` before it is used.

    After an evaluation, `pearson` is the sum of r^2 and `scores` has a row for each cluster.
    """

    cdef readonly double pearson
    cdef readonly object scores
    cdef Model model
    cdef Inverse inverse
    cdef object update, residuals
    cdef const double[:, ::1] z
    cdef const double[::1] y, root_weights, offset, coef
    cdef const Py_ssize_t[::1] bounds, chunks
    cdef Py_ssize_t[::1] largest
    cdef double[::1] _residuals, slopes
    cdef double[:, ::1] _scores, products, totals  # the last two by chunk

    def __init__(self, family, z, outcome, bounds, Inverse inverse, update):
        cdef Py_ssize_t chunk, cluster, size
        n, p = z.shape
        Objective.__init__(self, p, is_hessian=False)
        self.model, self.inverse, self.update = model_of(family), inverse, update
        self.z, self.bounds = z, bounds
        self.y, self.root_weights, self.offset = outcome.y, np.sqrt(outcome.weights), outcome.offset
        self.chunks = chunks = split_groups(bounds, p)
        self.largest = np.zeros(len(chunks) - 1, dtype=np.intp)
        for chunk in range(self.largest.shape[0]):
            for cluster in range(self.chunks[chunk], self.chunks[chunk + 1]):
                size = self.bounds[cluster + 1] - self.bounds[cluster]
                self.largest[chunk] = max(self.largest[chunk], size)
        self._residuals = self.residuals = np.empty(n)
        self.slopes = np.empty(n)
        self._scores = self.scores = np.empty((len(bounds) - 1, p))
        self.products = np.empty((len(chunks) - 1, (p + 1) * (p + 1)))
        self.totals = np.empty((len(chunks) - 1, 2))

    cpdef int evaluate(self, const double[::1] coef) except -1:
        cdef Py_ssize_t j, chunk, p = coef.shape[0], q = p + 1, n_chunks = self.largest.shape[0]
        cdef double* products = row_of(self.products, 0)
        self.coef = coef
        run_chunks(self._standardise_chunk, n_chunks)
        for chunk in range(1, n_chunks):
            add_scaled(row_of(self.totals, 0), 1, row_of(self.totals, chunk), 2)
        self.pearson, self.noise = self.totals[0, 0], 1e-29 * self.totals[0, 1]
        self.value = 0 if isfinite(self.pearson) else NAN
        if isfinite(self.pearson):
            self.update(self.residuals, self.pearson)
            run_chunks(self._multiply_chunk, n_chunks)
            for chunk in range(1, n_chunks):
                add_scaled(products, 1, row_of(self.products, chunk), q * q)
            for j in range(p):
                memcpy(row_of(self._information, j), products + j * q, p * sizeof(double))
                self._gradient[j] = products[j * q + p]
        return 0

    def _standardise_chunk(self, Py_ssize_t chunk):
        cdef Py_ssize_t row = self.bounds[self.chunks[chunk]]
        cdef Py_ssize_t stop = self.bounds[self.chunks[chunk + 1]]
        cdef double[2] totals = [0, 0]
        with nogil:
            while row < stop:
                self.standardise(row, min(stop - row, <Py_ssize_t> BLOCK), totals)
                row += BLOCK
        self.totals[chunk, 0], self.totals[chunk, 1] = totals[0], totals[1]

    cdef void standardise(self, Py_ssize_t row, int n, double* totals) noexcept nogil:
        cdef double[BLOCK] eta
        cdef Mean[BLOCK] means
        cdef Model model = self.model
        cdef const double* y = &self.y[row]
        cdef const double* root = &self.root_weights[row]
        cdef double* residuals = &self._residuals[row]
        cdef double* slopes = &self.slopes[row]
        cdef double precision, pearson = 0, size = 0
        cdef int i
        memcpy(eta, &self.offset[row], n * sizeof(double))
        add_predictor(eta, row_of(self.z, row), n, self.z.shape[1], data_of(self.coef))
        for i in range(n):
            means[i] = mean_at(model.link, eta[i])
        for i in range(n):
            precision = 1 / sqrt(variance_at(model, means[i]))
            residuals[i] = precision * residual_at(model, y[i], means[i])
            slopes[i] = precision * means[i].slope * root[i]
            pearson += root[i] * root[i] * residuals[i] * residuals[i]
            size += slopes[i] * slopes[i] * eta[i] * eta[i]
        totals[0] += pearson
        totals[1] += size

    def _multiply_chunk(self, Py_ssize_t chunk):
        """Sum [D r]' R^-1 [D r], in batches of whole clusters that fill a block."""
        cdef Py_ssize_t q = self.z.shape[1] + 1, largest = self.largest[chunk]
        cdef Py_ssize_t first = self.chunks[chunk], stop = self.chunks[chunk + 1], last
        cdef double[:, ::1] batch = np.empty((2, (BLOCK + largest) * q))
        cdef double[::1] work = np.zeros(self.inverse.workspace(largest) + 1)
        cdef double[::1] total = np.zeros(q * q)
        cdef Py_ssize_t rows
        with nogil:
            while first < stop:
                last, rows = first, 0
                while last < stop and rows < BLOCK:
                    self.add_cluster(last, &batch[0, rows * q], &batch[1, rows * q], &work[0])
                    last += 1
                    rows = self.bounds[last] - self.bounds[first]
                add_product(&total[0], &batch[0, 0], &batch[1, 0], rows, q, q)
                first = last
        memcpy(row_of(self.products, chunk), &total[0], q * q * sizeof(double))

    def informations(self, Py_ssize_t first, Py_ssize_t last):
        """D' R^-1 D for each of some clusters, after an evaluation."""
        cdef Py_ssize_t cluster, p = self.z.shape[1], largest = max(self.largest)
        cdef double[:, ::1] batch = np.empty((2, largest * (p + 1)))
        cdef double[::1] work = np.zeros(self.inverse.workspace(largest) + 1)
        products = np.zeros((last - first, p + 1, p + 1))
        cdef double[:, :, ::1] out = products
        cdef int rows
        with nogil:
            for cluster in range(first, last):
                rows = self.bounds[cluster + 1] - self.bounds[cluster]
                self.add_cluster(cluster, &batch[0, 0], &batch[1, 0], &work[0])
                add_product(
                    &out[cluster - first, 0, 0], &batch[0, 0], &batch[1, 0], rows, p + 1, p + 1
                )
        return products[:, :p, :p]

    cdef void add_cluster(
        self, Py_ssize_t cluster, double* a, double* solved, double* work
    ) noexcept nogil:
        cdef Py_ssize_t i, row = self.bounds[cluster], size = self.bounds[cluster + 1] - row
        cdef Py_ssize_t p = self.z.shape[1], q = p + 1
        cdef double* score = row_of(self._scores, cluster)
        for i in range(size):
            set_scaled(a + i * q, self.slopes[row + i], row_of(self.z, row + i), p)
            a[i * q + p] = self.root_weights[row + i] * self._residuals[row + i]
        self.inverse.apply(row, size, q, a, solved, work)
        memset(score, 0, p * sizeof(double))
        for i in range(size):
            add_scaled(score, solved[i * q + p], a + i * q, p)
