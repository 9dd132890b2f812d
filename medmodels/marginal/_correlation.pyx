"""Working correlations R: products with their inverses, and the sums that estimate them.

Rows are sorted by cluster and, within it, by time. `bounds` are the clusters' first rows.
`gaps[i]` is the time from row i - 1 to row i, and zero in a cluster's first row.
"""

import numpy as np

from libc.math cimport NAN, pow
from libc.string cimport memcmp, memcpy, memset
from scipy.linalg.cython_lapack cimport dgesv, dpotrf

from medmodels.numerics._linalg cimport add_scaled, set_product, set_scaled


cdef class Inverse:
    """out = R^-1 A for one cluster, whose rows start at `row`; A is size by q and row-major.

    This base class is independence. `work` is one thread's own, and starts each pass as zeros.
    """

    cdef Py_ssize_t workspace(self, Py_ssize_t size) noexcept nogil:
        return 0

    cdef void apply(
        self, Py_ssize_t row, int size, int q, const double* a, double* out, double* work
    ) noexcept nogil:
        memcpy(out, a, <size_t> size * q * sizeof(double))


cdef class ExchangeableInverse(Inverse):
    """R^-1 = (I - c 11') / (1 - alpha), with c = alpha / (1 + (size - 1) alpha)."""

    cdef public double alpha

    cdef void apply(
        self, Py_ssize_t row, int size, int q, const double* a, double* out, double* work
    ) noexcept nogil:
        cdef Py_ssize_t i, j
        cdef double scale = 1 / (1 - self.alpha)
        cdef double shrink = scale * self.alpha / (1 + (size - 1) * self.alpha)
        cdef double* common = out + <Py_ssize_t> (size - 1) * q  # the last row is written last
        set_scaled(common, shrink, a, q)
        for i in range(1, size):
            add_scaled(common, shrink, a + i * q, q)
        for i in range(size - 1):
            for j in range(q):
                out[i * q + j] = scale * a[i * q + j] - common[j]
        for j in range(q):
            common[j] = scale * a[<Py_ssize_t> (size - 1) * q + j] - common[j]


cdef class MarkovInverse(Inverse):
    """R_jk = alpha^|t_j - t_k|. R^-1 = L'L, where L leaves each row's innovation."""

    cdef public double alpha
    cdef const double[::1] gaps

    def __init__(self, gaps):
        self.gaps = gaps

    cdef void apply(
        self, Py_ssize_t row, int size, int q, const double* a, double* out, double* work
    ) noexcept nogil:
        cdef Py_ssize_t i, j
        cdef double link = 0, precision = 0, innovation, gap = 0
        memcpy(out, a, q * sizeof(double))
        for i in range(1, size):
            if self.gaps[row + i] != gap:
                gap = self.gaps[row + i]
                link = self.alpha if gap == 1 else pow(self.alpha, gap)
                precision = 1 / (1 - link * link)
            for j in range(q):
                innovation = precision * (a[i * q + j] - link * a[(i - 1) * q + j])
                out[i * q + j] = innovation
                out[(i - 1) * q + j] -= link * innovation


cdef class TridiagonalInverse(Inverse):
    """R has alpha between rows that are a gap of 1 apart. Solved by elimination, down and up."""

    cdef public double alpha
    cdef const double[::1] gaps

    def __init__(self, gaps):
        self.gaps = gaps

    cdef Py_ssize_t workspace(self, Py_ssize_t size) noexcept nogil:
        return size

    cdef void apply(
        self, Py_ssize_t row, int size, int q, const double* a, double* out, double* work
    ) noexcept nogil:
        cdef Py_ssize_t i
        cdef double link, reciprocal = 1
        memcpy(out, a, q * sizeof(double))
        for i in range(1, size):
            link = self.alpha if self.gaps[row + i] == 1 else 0
            work[i] = link * reciprocal
            reciprocal = 1 / (1 - link * work[i])
            set_scaled(out + i * q, reciprocal, a + i * q, q)
            add_scaled(out + i * q, -link * reciprocal, out + (i - 1) * q, q)
        for i in range(size - 1, 0, -1):
            add_scaled(out + (i - 1) * q, -work[i], out + i * q, q)


cdef class PatternInverse(Inverse):
    """R is the part of `matrix` for a cluster's visits. It is inverted when the pattern changes.

    Elimination serves rather than Cholesky, because moment estimates can be indefinite.
    """

    cdef public const double[:, ::1] matrix
    cdef const Py_ssize_t[::1] visits

    def __init__(self, visits):
        self.visits = visits

    cdef Py_ssize_t workspace(self, Py_ssize_t size) noexcept nogil:
        return 2 + 2 * size * size + size

    cdef void apply(
        self, Py_ssize_t row, int size, int q, const double* a, double* out, double* work
    ) noexcept nogil:
        cdef double* inverse = work + 2
        cdef double* part = inverse + size * size
        cdef int j, failed
        if self.load(row, size, <Py_ssize_t*> work, part):
            memset(inverse, 0, size * size * sizeof(double))
            for j in range(size):
                inverse[j * size + j] = 1
            dgesv(&size, &size, part, &size, <int*> (part + size * size), inverse, &size, &failed)
            if failed:
                inverse[0] = NAN
        set_product(out, inverse, <double*> a, size, size, q)

    cdef bint load(self, Py_ssize_t row, int size, Py_ssize_t* held, double* part) noexcept nogil:
        """Copy out a cluster's R, unless its pattern is that of the row and size in `held`."""
        cdef const Py_ssize_t* visits = &self.visits[row]
        cdef int j, k
        if size == held[1] and not memcmp(visits, &self.visits[held[0]], size * sizeof(Py_ssize_t)):
            return False
        held[0], held[1] = row, size
        for j in range(size):
            for k in range(size):
                part[j * size + k] = self.matrix[visits[j], visits[k]]
        return True

    def is_definite(self, const Py_ssize_t[::1] bounds):
        """Whether every cluster's R is positive definite."""
        cdef double[::1] part = np.empty(self.matrix.shape[0] * self.matrix.shape[0])
        cdef Py_ssize_t[2] held = [0, 0]
        cdef Py_ssize_t cluster
        cdef int size, failed = 0
        for cluster in range(bounds.shape[0] - 1):
            size = bounds[cluster + 1] - bounds[cluster]
            if not failed and self.load(bounds[cluster], size, held, &part[0]):
                dpotrf("L", &size, &part[0], &size, &failed)
        return not failed


def pair_total(const double[::1] u, const Py_ssize_t[::1] bounds):
    """The sum of u_j u_k over all pairs within clusters."""
    cdef Py_ssize_t cluster, i
    cdef double total = 0, earlier, within
    with nogil:
        for cluster in range(bounds.shape[0] - 1):
            earlier = within = 0
            for i in range(bounds[cluster], bounds[cluster + 1]):
                within += earlier * u[i]
                earlier += u[i]
            total += within
    return total


def pair_table(
    const double[::1] u, const Py_ssize_t[::1] bounds, const Py_ssize_t[::1] visits,
    Py_ssize_t n_visits,
):
    """The same sum for each pair of visits, in the upper triangle of a table."""
    cdef Py_ssize_t cluster, j, k
    result = np.zeros((n_visits, n_visits))
    cdef double[:, ::1] table = result
    with nogil:
        for cluster in range(bounds.shape[0] - 1):
            for j in range(bounds[cluster], bounds[cluster + 1]):
                for k in range(j + 1, bounds[cluster + 1]):
                    table[visits[j], visits[k]] += u[j] * u[k]
    return result


cdef struct Jet:  # a function of rho, with its first two derivatives
    double value, slope, bend


cdef inline Jet times(Jet f, Jet g) noexcept nogil:
    return Jet(
        f.value * g.value,
        f.slope * g.value + f.value * g.slope,
        f.bend * g.value + 2 * f.slope * g.slope + f.value * g.bend,
    )


def decay_derivatives(
    const double[::1] u, const double[::1] w, const double[::1] gaps, double scale, double rho
):
    """Two derivatives in rho of sum w_j w_k (u_j u_k / (w_j w_k scale) - rho^lag)^2 / 2.

    The sum is over all pairs within clusters, but takes linear time: the sum of u_j rho^lag over
    the rows before row k follows from that for row k - 1.
    """
    cdef Py_ssize_t i
    cdef double gap = 1, slope = 0, bend = 0, inverse = 1 / scale, power
    cdef Jet zero = Jet(0, 0, 0), products = zero, squares = zero
    cdef Jet link = Jet(rho, 1, 0), square = times(link, link)
    with nogil:
        for i in range(u.shape[0]):
            if gaps[i] == 0:
                products = squares = zero
            else:
                if gaps[i] != gap:
                    gap = gaps[i]
                    power = pow(rho, gap - 2)
                    link = Jet(power * rho * rho, gap * power * rho, gap * (gap - 1) * power)
                    square = times(link, link)
                products, squares = times(link, products), times(square, squares)
                slope += 0.5 * w[i] * squares.slope - inverse * u[i] * products.slope
                bend += 0.5 * w[i] * squares.bend - inverse * u[i] * products.bend
            products.value += u[i]
            squares.value += w[i]
    return slope, bend
