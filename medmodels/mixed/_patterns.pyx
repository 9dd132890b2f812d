"""Sums over subjects for a normal model of repeated measures (Jennrich and Schluchter, 1986).

Subjects with one pattern of m visits share their covariance V, and its inverse A. A subject's Z is
m by q: the design and then the response. With U = A Z, and V_j the derivative of V in parameter j,

    cross = sum Z'U,   C = sum U K U' within a pattern,   products_j = sum U' V_j U.

Each is linear in the subjects' outer products, so a pattern's subjects are replaced once by as few
stand-ins as have the same sum of those.

Rows come sorted by pattern, subject and visit. V is made of `entries`: for each pattern, `cells`
numbers those of its lower triangle, row by row. A Jacobian is parameters by entries.
"""

import numpy as np

cimport cython
from libc.math cimport NAN, log
from libc.string cimport memcpy, memset
from scipy.linalg.cython_blas cimport dgemm, dtrsm
from scipy.linalg.cython_lapack cimport dpotrf, dpotri, dpstrf

from medmodels.numerics._linalg cimport (
    add_product, add_scaled, add_square, data_of, row_of, set_product, set_scaled
)

cdef enum:
    WIDEST = 2000  # values of one subject, past which their outer product is too large to keep


cdef inline void fill(
    double* out, const double* entries, const Py_ssize_t* cells, int m
) noexcept nogil:
    cdef Py_ssize_t a, b
    for a in range(m):
        for b in range(a + 1):
            out[a * m + b] = out[b * m + a] = entries[cells[a * (a + 1) // 2 + b]]


cdef inline void add_to_entries(
    double* entries, double weight, const double* matrix, const Py_ssize_t* cells, int m
) noexcept nogil:
    """The adjoint of `fill`."""
    cdef Py_ssize_t a, b
    for a in range(m):
        for b in range(a):
            entries[cells[b]] += weight * (matrix[a * m + b] + matrix[b * m + a])
        entries[cells[a]] += weight * matrix[a * m + a]
        cells += a + 1


cdef inline bint factorize(double* matrix, int m) noexcept nogil:
    """Leave the Cholesky factor in the lower triangle."""
    cdef int failed
    dpotrf("U", &m, matrix, &m, &failed)
    return not failed


@cython.final
cdef class PatternSums:
    """The stand-ins of a pattern are stored by visit, so that A meets them all in one product."""

    cdef const Py_ssize_t[::1] sizes, cells, cell_starts, squares
    cdef const double[::1] counts
    cdef Py_ssize_t[::1] starts
    cdef double[:, ::1] z, u, scratch, work
    cdef double[::1] inverses, spreads
    cdef Py_ssize_t n_patterns, n_entries
    cdef int q

    def __init__(self, const double[:, ::1] rows, patterns, Py_ssize_t n_entries):
        cdef const Py_ssize_t[::1] bounds = patterns.bounds
        cdef Py_ssize_t g, i, a, m, n, longest = 0
        cdef const double[:, ::1] subjects
        self.sizes, self.counts, self.cells = patterns.sizes, patterns.counts, patterns.cells
        self.cell_starts = patterns.cell_starts
        self.squares = np.append(0, (patterns.sizes**2).cumsum())
        self.n_patterns, self.n_entries, self.q = len(self.sizes), n_entries, rows.shape[1]
        self.starts = np.zeros(self.n_patterns + 1, dtype=np.intp)
        self.z = np.empty((rows.shape[0], self.q))
        for g in range(self.n_patterns):
            m, n = self.sizes[g], (bounds[g + 1] - bounds[g]) // self.sizes[g]
            subjects = rows[bounds[g] : bounds[g + 1]]
            if n > 2 * m and m * self.q <= max(n, <Py_ssize_t> WIDEST):
                subjects = stand_ins(row_of(subjects, 0), n, m * self.q).reshape(-1, self.q)
                n = subjects.shape[0] // m
            for i in range(n):
                for a in range(m):
                    memcpy(
                        row_of(self.z, self.starts[g] + a * n + i), row_of(subjects, i * m + a),
                        self.q * sizeof(double),
                    )
            self.starts[g + 1], longest = self.starts[g] + m * n, max(longest, m * n)
        self.u = np.empty((self.starts[self.n_patterns], self.q))
        self.scratch = np.empty((longest, self.q))
        self.inverses, self.spreads = np.empty((2, self.squares[self.n_patterns]))
        self.work = np.empty((4, patterns.sizes.max() ** 2))

    def invert(self, const double[::1] entries):
        """Return the sum of log |V|, NaN unless all are positive definite; and `cross`."""
        cdef Py_ssize_t g, a, b
        cdef int m, failed
        cdef double total = 0
        cdef double* inverse
        result = np.zeros((self.q, self.q))
        cdef double[:, ::1] cross = result
        with nogil:
            for g in range(self.n_patterns):
                m, inverse = self.sizes[g], &self.inverses[self.squares[g]]
                fill(inverse, &entries[0], &self.cells[self.cell_starts[g]], m)
                if not factorize(inverse, m):
                    total = NAN
                    break
                for a in range(m):
                    total += 2 * self.counts[g] * log(inverse[a * m + a])
                dpotri("U", &m, inverse, &m, &failed)
                for a in range(m):
                    for b in range(a):
                        inverse[b * m + a] = inverse[a * m + b]
                set_product(self.own(self.u, g), inverse, self.own(self.z, g), m, m, self.width(g))
            else:
                add_product(
                    &cross[0, 0], &self.z[0, 0], &self.u[0, 0], self.u.shape[0], self.q, self.q
                )
        return total, result

    def slopes(self, const double[:, ::1] k):
        """Set C. Return the sum of (C - n A) / 2, which is the gradient in the entries."""
        cdef Py_ssize_t g
        cdef int m, width
        cdef double one = 1, zero = 0
        cdef double* spread
        cdef double* u
        cdef double* turned = row_of(self.scratch, 0)
        result = np.zeros(self.n_entries)
        cdef double[::1] gradient = result
        with nogil:
            for g in range(self.n_patterns):
                m, width, spread = self.sizes[g], self.width(g), &self.spreads[self.squares[g]]
                u = self.own(self.u, g)
                set_product(turned, u, row_of(k, 0), self.height(g), self.q, self.q)
                dgemm("T", "N", &m, &m, &width, &one, turned, &width, u, &width, &zero, spread, &m)
                add_to_entries(
                    &gradient[0], 0.5, self.blend(g, 1, -1), &self.cells[self.cell_starts[g]], m
                )
        return result

    def curvature(self, const double[:, ::1] jacobian, bint observed):
        """Return the sums of D V_j A in the entries, and half of `products` before symmetry.

        D is C - n A / 2 if `observed`. Otherwise it is n A / 2, and the products are left at zero.
        V_j is taken as H + H', with H lower-triangular, of which few rows may be other than zero.
        """
        cdef Py_ssize_t g, j, a, b
        cdef int m, first, end
        cdef double* d
        cdef double* h = row_of(self.work, 1)
        cdef const Py_ssize_t* cells
        sums = np.zeros((jacobian.shape[0], self.n_entries))
        halves = np.zeros((jacobian.shape[0], self.q * self.q))
        cdef double[:, ::1] out = sums, products = halves
        with nogil:
            for g in range(self.n_patterns):
                m, cells = self.sizes[g], &self.cells[self.cell_starts[g]]
                d = self.blend(g, observed, 0.5 - observed)
                memset(h, 0, m * m * sizeof(double))
                for j in range(jacobian.shape[0]):
                    first, end = m, 0
                    for a in range(m):
                        for b in range(a + 1):
                            h[a * m + b] = jacobian[j, cells[a * (a + 1) // 2 + b]]
                            if h[a * m + b]:
                                first, end = min(first, a), a + 1
                        h[a * m + a] /= 2
                    if end:
                        add_to_entries(row_of(out, j), 1, self.between(g, d, first, end), cells, m)
                    if end and observed:
                        self.add_products(g, first, end, row_of(products, j))
        return sums, halves

    def second_order(self, const double[:, ::1] jacobian, const double[::1] bend):
        """The sum of U' (sum_j V_j A V_j + B) U, where B is made of the entries in `bend`."""
        cdef Py_ssize_t g, j
        cdef int m
        cdef double* v = row_of(self.work, 0)
        cdef double* solved = row_of(self.work, 1)
        cdef double* total = row_of(self.work, 2)
        cdef double* turned = row_of(self.scratch, 0)
        cdef const Py_ssize_t* cells
        result = np.zeros((self.q, self.q))
        cdef double[:, ::1] out = result
        with nogil:
            for g in range(self.n_patterns):
                m, cells = self.sizes[g], &self.cells[self.cell_starts[g]]
                fill(total, &bend[0], cells, m)
                for j in range(jacobian.shape[0]):
                    fill(v, row_of(jacobian, j), cells, m)
                    set_product(solved, &self.inverses[self.squares[g]], v, m, m, m)
                    add_product(total, v, solved, m, m, m)
                set_product(turned, total, self.own(self.u, g), m, m, self.width(g))
                add_product(&out[0, 0], self.own(self.u, g), turned, self.height(g), self.q, self.q)
        return result

    cdef inline double* own(self, double[:, ::1] rows, Py_ssize_t g) noexcept nogil:
        return row_of(rows, self.starts[g])

    cdef inline int height(self, Py_ssize_t g) noexcept nogil:
        return self.starts[g + 1] - self.starts[g]

    cdef inline int width(self, Py_ssize_t g) noexcept nogil:
        """The number of values at one visit."""
        return self.height(g) // self.sizes[g] * self.q

    cdef double* blend(self, Py_ssize_t g, double of_spread, double of_inverse) noexcept nogil:
        cdef Py_ssize_t start = self.squares[g], size = self.sizes[g] * self.sizes[g]
        cdef double* out = row_of(self.work, 0)
        set_scaled(out, of_spread, &self.spreads[start], size)
        add_scaled(out, of_inverse * self.counts[g], &self.inverses[start], size)
        return out

    cdef double* between(self, Py_ssize_t g, double* d, int first, int end) noexcept nogil:
        """D (H + H') A, from some rows of H."""
        cdef int m = self.sizes[g], n = end - first
        cdef double* inverse = &self.inverses[self.squares[g]]
        cdef double* h = row_of(self.work, 1) + first * m
        cdef double* total = row_of(self.work, 2)
        cdef double* half = row_of(self.work, 3)
        memset(total, 0, m * m * sizeof(double))
        set_product(half, h, inverse, n, m, m)
        add_product(total, d + first * m, half, n, m, m)
        set_product(half, h, d, n, m, m)
        add_product(total, half, inverse + first * m, n, m, m)
        return total

    cdef void add_products(self, Py_ssize_t g, int first, int end, double* out) noexcept nogil:
        """out += U' H U."""
        cdef int m = self.sizes[g], n = end - first, width = self.width(g)
        cdef double* u = self.own(self.u, g)
        cdef double* mixed = row_of(self.scratch, 0)
        set_product(mixed, row_of(self.work, 1) + first * m, u, n, m, width)
        add_product(out, u + first * width, mixed, n * width // self.q, self.q, self.q)


cdef stand_ins(double* subjects, int n, int width):
    """As many rows as the rank of `subjects`, with the same cross-products."""
    cdef double[:, ::1] gram = np.zeros((width + 2, width))
    cdef int[::1] pivots = np.empty(width, dtype=np.intc)
    cdef int i, j, rank, failed
    cdef double tolerance = -1
    cdef double* work = &gram[width, 0]
    with nogil:
        add_square(&gram[0, 0], subjects, n, width)
        dpstrf("L", &width, &gram[0, 0], &width, &pivots[0], &rank, &tolerance, work, &failed)
    result = np.zeros((max(min(rank, n), 1), width))
    cdef double[:, ::1] out = result
    for i in range(min(rank, n)):
        for j in range(i, width):
            out[i, pivots[j] - 1] = gram[i, j]
    return result


def decorrelate(double[::1] residuals, patterns, const double[::1] entries):
    """Multiply each subject's residuals, in place, by the inverse of V's Cholesky factor."""
    cdef const Py_ssize_t[::1] bounds = patterns.bounds, sizes = patterns.sizes
    cdef const Py_ssize_t[::1] cells = patterns.cells, cell_starts = patterns.cell_starts
    cdef double[::1] factor = np.empty(patterns.sizes.max() ** 2)
    cdef Py_ssize_t g
    cdef int m, n
    cdef double one = 1
    with nogil:
        for g in range(sizes.shape[0]):
            m, n = sizes[g], (bounds[g + 1] - bounds[g]) // sizes[g]
            fill(data_of(factor), &entries[0], &cells[cell_starts[g]], m)
            factorize(data_of(factor), m)
            dtrsm("L", "U", "T", "N", &m, &n, &one, &factor[0], &m, &residuals[bounds[g]], &m)
