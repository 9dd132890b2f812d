"""The likelihood of rows that borrow the unknown part of their design from a set of donors.

Row j has the design x_j and the weight w_j; donor i adds a_i to it, with probability p_i:

    value = sum_j w_j log f_hat_j,   f_hat_j = sum_i p_i f(y_j | (x_j + a_i)' theta).

Donors enter only through the number u_i = a_i' theta, so a `Grid` of a few dozen points stands for
all of them, and the work is linear in rows and in donors. Rows whose design is known have one donor
with a = 0, which makes this the ordinary likelihood.

The parameters are the law's own, then one for each column of z. `rows` come sorted by interval,
and `outcomes` may replace their y with censored ones.
"""

import numpy as np

from libc.math cimport INFINITY, NAN, exp, fabs, isfinite, log, sqrt
from libc.string cimport memset

from medmodels.numerics._families cimport CAUCHIT, CLOGLOG, LOGIT
from medmodels.numerics._linalg cimport (
    add_outer, add_product, add_scaled, add_square, dot, mirror_mean, row_of, set_product,
    set_scaled,
)
from medmodels.sampling._law cimport GAUSSIAN, POISSON, densities_at, law_of, tail_at

cdef enum:
    ROWS = 48  # of a block, whose terms then stay in the first-level cache
    TERMS = 6

cdef double LEEWAY = 1.25  # by how much the steepest row may exceed what the grid was laid for


cdef class Mixture(Objective):
    """After `evaluate`, `pulls` has the derivative of the gradient in each donor's mass, and
    `scores`, if there are no donors, each row's gradient for a weight of 1.
    """

    def __init__(self, subjects, rows, weights, donors=None, masses=None, outcomes=None):
        law = subjects.law
        self.law, self.n_own = law_of(law), law.n_own
        self.z, self.offset = subjects.z, subjects.offset
        self.y, self.sides = outcomes or (subjects.y[rows], np.zeros(len(rows), dtype=np.intp))
        self.intervals, self.rows, self.weights = subjects.intervals, rows, weights
        self.p = self.n_own + self.z.shape[1]
        Objective.__init__(self, self.p, is_hessian=True)
        tables = np.zeros((2, law.n_intervals, self.p))
        tables[:, :, : self.n_own] = law.locations, law.shapes
        self.locations, self.shapes = tables
        self.donors = np.zeros((1, self.p)) if donors is None else donors
        self.n_donors, self.borrows = self.donors.shape[0], donors is not None
        self.masses = np.ones(1) if masses is None else np.array(masses)
        self.effects, self.buffer = np.empty(self.n_donors), np.empty(0)
        self.at_donors = np.empty((self.n_donors, TERMS))
        self._pulls = self.pulls = np.empty((self.n_donors, self.p))
        self.grid = Grid(self.n_donors)
        if not self.borrows:
            self._scores = self.scores = np.empty((len(rows), self.p))
        if self.law.kind == POISSON and len(rows):
            self.fastest = sqrt(np.max(self.y))

    cpdef int evaluate(self, const double[::1] coef) except -1:
        self.coef = coef
        return self.sweep()

    def squared_error(
        self, const double[::1] squares, const double[:, ::1] left, const double[:, ::1] right
    ):
        """sum_j w_j f_j' C f_j / f_hat_j^2, where the masses have the covariance
        C = diag(squares) + left right'. The last evaluation must have had `wants_overlap`.
        """
        cdef int m = self.grid.size, k = left.shape[1]
        cdef double[::1] work = np.empty(m * (m + 3 * k))
        cdef double* form = &work[3 * m * k]
        self.grid.spread_square(form, &squares[0])
        self.grid.spread(&work[0], NULL, &left[0, 0], k)
        self.grid.spread(&work[m * k], NULL, &right[0, 0], k)
        set_product(&work[2 * m * k], &self.overlap[0, 0], &work[m * k], m, m, k)
        return dot(form, &self.overlap[0, 0], m * m) + dot(&work[0], &work[2 * m * k], m * k)

    cdef int sweep(self) except -1:
        """Sum over the rows, on a grid that is fine enough for the steepest of them."""
        cdef Py_ssize_t i
        cdef double steepness = max(self.least_steepness(), self.steepest)
        self.value = NAN
        for i in range(self.n_donors):
            self.effects[i] = dot(&self.donors[i, 0], &self.coef[0], self.p)
            if not isfinite(self.effects[i]):
                return 0
        while True:
            self.grid.lay(&self.effects[0], steepness)
            self.allocate()
            with nogil:
                self.add_rows()
            if not self.steepest > LEEWAY * steepness or self.grid.is_exact():
                break
            steepness = min(self.steepest, 4 * steepness)
        if not isfinite(self.steepest):
            self.steepest = 0
        with nogil:
            self.add_donors()
        return 0

    cdef double least_steepness(self) noexcept nogil:
        """What the shape of the density asks for, even where no row lies far out."""
        if self.law.kind == GAUSSIAN:
            return 3.5 * exp(-self.coef[0])
        if self.law.kind == POISSON:
            return 3.5 * (1 + self.fastest)
        return 2 if self.law.link == LOGIT else 6 if self.law.link in (CLOGLOG, CAUCHIT) else 3.5

    cdef int allocate(self) except -1:
        cdef Py_ssize_t m = self.grid.size, p = self.p
        cdef Py_ssize_t size = m * (1 + 3 * (p + TERMS + ROWS)) + 4 * ROWS * p
        cdef Space* s = &self.space
        if self.buffer.shape[0] < size:
            self.buffer = np.empty(size)
        if self.wants_overlap:
            self.overlap = np.zeros((m, m))
        s.totals = <Terms*> &self.buffer[0]
        s.block, s.row = s.totals + m, s.totals + 2 * m
        s.pulls = <double*> (s.totals + 3 * m)
        s.crosses, s.moments, s.mass = s.pulls + m * p, s.pulls + 2 * m * p, s.pulls + 3 * m * p
        s.f, s.fe, s.fee = s.mass + m, s.mass + m * (1 + ROWS), s.mass + m * (1 + 2 * ROWS)
        s.x = s.fee + m * ROWS
        s.scores, s.scaled_x = s.x + ROWS * p, s.x + 2 * ROWS * p
        s.scaled_scores = s.x + 3 * ROWS * p
        memset(s.totals, 0, m * (3 * TERMS + 2 * p) * sizeof(double))
        return 0

    cdef void add_rows(self) noexcept nogil:
        cdef Py_ssize_t j, start = 0, n = self.rows.shape[0]
        self.grid.spread(self.space.mass, NULL, &self.masses[0], 1)
        self.grid.spread(self.space.moments, &self.masses[0], &self.donors[0, 0], self.p)
        self.value, self.steepest = 0, 0
        self._gradient[:], self._information[:, :] = 0, 0
        for j in range(1, n + 1):
            if (
                j == n or j - start == ROWS
                or self.intervals[self.rows[j]] != self.intervals[self.rows[start]]
            ):
                self.add_block(start, j - start, self.intervals[self.rows[start]])
                start = j

    cdef void add_block(self, Py_ssize_t start, int n, Py_ssize_t interval) noexcept nogil:
        """Add n rows of one interval, which share the direction c of their shape."""
        cdef Space s = self.space
        cdef int p = self.p, size = self.grid.size
        cdef Py_ssize_t j, m, row, side
        cdef const double* points = &self.grid.points[0]
        cdef const double* c = &self.shapes[interval, 0]
        cdef const double* coef = &self.coef[0]
        cdef double* information = &self._information[0, 0]
        cdef double* x
        cdef double* score
        cdef double y, e, weight, log_scale, shape = dot(c, coef, self.n_own), bend = 0
        cdef Terms[ROWS] mixed
        memset(s.block, 0, size * sizeof(Terms))
        for j in range(n):
            row, x, weight = self.rows[start + j], s.x + j * p, self.weights[start + j]
            set_scaled(x, 1, &self.locations[interval, 0], self.n_own)
            set_scaled(x + self.n_own, 1, row_of(self.z, row), p - self.n_own)
            y, side = self.y[start + j], self.sides[start + j]
            e = self.offset[row] + dot(x, coef, p)
            log_scale = 0 if side else densities_at(self.law, y, e, shape, points, size, s.row)
            for m in range(size if side else 0):
                s.row[m] = tail_at(self.law, y, side, e + points[m], shape)
            mixed[j] = self.mix(j, weight)
            self.value += weight * (log(mixed[j].f) + log_scale)

        set_product(s.scores, s.fe, s.moments, n, size, p)
        for j in range(n):
            x, score, weight = s.x + j * p, s.scores + j * p, self.weights[start + j] / mixed[j].f
            add_scaled(score, mixed[j].e, x, p)
            add_scaled(score, mixed[j].s, c, self.n_own)
            set_scaled(score, 1 / mixed[j].f, score, p)
            add_scaled(&self._gradient[0], self.weights[start + j], score, p)
            if not self.borrows:
                set_scaled(&self._scores[start + j, 0], 1, score, p)
            set_scaled(s.scaled_x + j * p, weight, x, p)
            set_scaled(s.scaled_scores + j * p, -weight, score, p)
            # From here on, x and the score are the right-hand factors of the information.
            set_scaled(x, -mixed[j].ee, x, p)
            add_scaled(x, -2 * mixed[j].es, c, self.n_own)
            set_scaled(score, -mixed[j].f, score, p)
            bend += weight * mixed[j].ss
        add_product(information, s.scaled_x, s.x, n, p, p)
        add_product(information, s.scaled_scores, s.scores, n, p, p)
        add_outer(information, -bend, c, c, self.n_own, p)
        if not self.borrows:
            return

        add_product(s.pulls, s.fe, s.scaled_x, n, size, p)
        add_product(s.pulls, s.f, s.scaled_scores, n, size, p)
        add_product(s.crosses, s.fee, s.scaled_x, n, size, p)
        for m in range(size):
            add_scaled(s.pulls + m * p, s.block[m].s, c, self.n_own)
            add_scaled(s.crosses + m * p, s.block[m].es, c, self.n_own)
        add_scaled(<double*> s.totals, 1, <double*> s.block, size * TERMS)
        if self.wants_overlap:
            for j in range(n):
                weight = sqrt(self.weights[start + j]) / mixed[j].f
                set_scaled(s.f + j * size, weight, s.f + j * size, size)
            add_square(&self.overlap[0, 0], s.f, n, size)

    cdef Terms mix(self, Py_ssize_t j, double weight) noexcept nogil:
        """Average the terms of row j over the donors, and keep what the block needs of them."""
        cdef Space s = self.space
        cdef Py_ssize_t m, size = self.grid.size
        cdef Terms mixed = Terms(0, 0, 0, 0, 0, 0)
        cdef double steepness
        for m in range(size):
            add_scaled(<double*> &mixed, s.mass[m], <double*> &s.row[m], TERMS)
            s.f[j * size + m], s.fe[j * size + m] = s.row[m].f, s.row[m].e
            s.fee[j * size + m] = s.row[m].ee
        add_scaled(<double*> s.block, weight / mixed.f, <double*> s.row, size * TERMS)
        # A grid far too coarse can give a negative density.
        steepness = sqrt(fabs(mixed.ee) / mixed.f) if mixed.f > 0 else INFINITY
        self.steepest = max(self.steepest, steepness)
        return mixed

    cdef void add_donors(self) noexcept nogil:
        """Add the terms that hold a donor's design, and make the information symmetric."""
        cdef Space s = self.space
        cdef Py_ssize_t i, j, p = self.p
        cdef double* information = &self._information[0, 0]
        cdef const double* a
        cdef Terms* sums
        set_scaled(s.crosses, -2, s.crosses, self.grid.size * p)
        add_product(information, s.moments, s.crosses, self.grid.size, p, p)
        self.grid.collect(&self.at_donors[0, 0], <double*> s.totals, TERMS)
        self.grid.collect(&self._pulls[0, 0], s.pulls, p)
        for i in range(self.n_donors):
            a, sums = &self.donors[i, 0], <Terms*> &self.at_donors[i, 0]
            add_scaled(&self._pulls[i, 0], sums.e, a, p)
            add_outer(information, -self.masses[i] * sums.ee, a, a, p, p)
        mirror_mean(information, p)
        for i in range(self.grid.size if self.wants_overlap else 0):
            for j in range(i):
                self.overlap[i, j] = self.overlap[j, i]
