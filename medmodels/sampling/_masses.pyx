"""A `Mixture` whose masses are estimated too: the profile likelihood of semiparametric ML.

Donor i was itself observed c_i times, which adds c_i log p_i. At fixed parameters the sum is
concave in p, and with the multiplier N = sum c + sum w it has its free maximum where sum p = 1.
Minus its Hessian is D + L R L', where D = diag(c / p^2), L is the grid's interpolation and
R = sum_j w_j f_j f_j' / f_hat_j^2 over the grid's points. So Newton's step, and the information
that the masses take from the parameters, need only a system of the grid's size (Woodbury).
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport NAN, fabs, isfinite, log
from scipy.linalg.cython_lapack cimport dgesv

from medmodels.numerics._linalg cimport add_outer, add_scaled, set_product, set_scaled
from medmodels.sampling._mixture cimport Mixture

cdef enum:
    MAX_STEPS = 200


cdef class ProfiledMixture(Mixture):
    """`counts` are the donors' c, and the masses given are a start."""

    cdef const double[::1] counts
    cdef double[::1] settled, settled_coef, moves
    cdef double[:, ::1] steps, settled_steps
    cdef double total, constant

    def __init__(self, counts, subjects, rows, weights, donors, masses, outcomes):
        Mixture.__init__(self, subjects, rows, weights, donors, masses, outcomes)
        self.wants_overlap, self.counts = True, counts
        self.total = counts.sum() + weights.sum()
        self.constant = counts @ np.log(counts / counts.sum())  # so that no rows add nothing
        self.settled, self.settled_coef = np.array(masses), np.zeros(self.p)
        self.moves = np.empty(self.n_donors)
        # For each donor: the change in its mass for each parameter, then Newton's step.
        self.steps, self.settled_steps = np.zeros((2, self.n_donors, self.p + 1))

    cpdef int evaluate(self, const double[::1] coef) except -1:
        cdef Py_ssize_t i, j, p = self.p
        cdef double[::1] base = np.array(self.settled)
        cdef double decrement, best = NAN, length = 1
        self.coef = coef
        for i in range(self.n_donors):  # the masses follow the parameters, to first order
            self.moves[i] = 0
            for j in range(p):
                self.moves[i] += self.settled_steps[i, j] * (coef[j] - self.settled_coef[j])
        for _ in range(MAX_STEPS):
            PyErr_CheckSignals()
            self.place(base, length)
            if not isfinite(self.value):
                return 0
            if self.value < best - 1e-11 * (fabs(best) + self.total):
                length /= 2
                continue
            decrement = self.solve()
            if decrement < 1e-10 + 1e-13 * self.total:
                return self.settle(decrement)
            best, length = self.value, 1
            base[:], self.moves[:] = self.masses, self.steps[:, p]
        self.value = NAN
        return 0

    cdef int place(self, const double[::1] base, double length) except -1:
        """Move the masses from `base`, in a way that keeps them positive, and sum the rows."""
        cdef Py_ssize_t i
        cdef double move, total = 0
        for i in range(self.n_donors):
            move = length * self.moves[i]
            self.masses[i] = base[i] + move if move > 0 else base[i] / (1 - move / base[i])
            total += self.masses[i]
        set_scaled(&self.masses[0], 1 / total, &self.masses[0], self.n_donors)
        self.sweep()
        self.value -= self.constant
        for i in range(self.n_donors):
            self.value += self.counts[i] * log(self.masses[i])
        return 0

    cdef inline double slope(self, Py_ssize_t i) noexcept:
        return self.counts[i] / self.masses[i] + self.at_donors[i, 0] - self.total

    cdef double solve(self) except? -1:
        """Set `steps` to (D + L R L')^-1 [pulls, slopes], and return Newton's decrement."""
        cdef int failed, p = self.p, q = self.p + 1, m = self.grid.size
        cdef Py_ssize_t i
        cdef double[::1] spreads = np.empty(self.n_donors)  # the diagonal of D^-1
        cdef double[:, ::1] square = np.empty((m, m)), system = np.empty((m, m))
        cdef double[:, ::1] right = np.empty((m, q)), lost = np.empty((self.n_donors, q))
        cdef double[::1, :] solved
        cdef int[::1] pivots = np.empty(m, dtype=np.intc)
        cdef double decrement = 0
        for i in range(self.n_donors):
            spreads[i] = self.masses[i] * self.masses[i] / self.counts[i]
            self.steps[i, :p] = self._pulls[i]
            self.steps[i, p] = self.slope(i)
        self.grid.spread(&right[0, 0], &spreads[0], &self.steps[0, 0], q)
        self.grid.spread_square(&square[0, 0], &spreads[0])
        # LAPACK reads I + Q R, for Q = L' D^-1 L, from the rows of its transpose.
        set_product(&system[0, 0], &self.overlap[0, 0], &square[0, 0], m, m, m)
        for i in range(m):
            system[i, i] += 1
        solved = np.array(right, order="F")
        dgesv(&m, &q, &system[0, 0], &m, &pivots[0], &solved[0, 0], &m, &failed)
        right = np.asarray(self.overlap) @ solved
        self.grid.collect(&lost[0, 0], &right[0, 0], q)
        for i in range(self.n_donors):
            add_scaled(&self.steps[i, 0], -1, &lost[i, 0], q)
            set_scaled(&self.steps[i, 0], spreads[i], &self.steps[i, 0], q)
            decrement += self.steps[i, p] * self.slope(i)
        return decrement

    cdef int settle(self, double decrement) except -1:
        """Turn the sums at these masses into those of the profile, and remember them."""
        cdef Py_ssize_t i, p = self.p
        self.value += decrement / 2
        for i in range(self.n_donors):
            add_scaled(&self._gradient[0], self.steps[i, p], &self._pulls[i, 0], p)
            add_outer(&self._information[0, 0], -1, &self._pulls[i, 0], &self.steps[i, 0], p, p)
        self.settled[:], self.settled_coef[:] = self.masses, self.coef
        self.settled_steps[:, :] = self.steps
        return 0
