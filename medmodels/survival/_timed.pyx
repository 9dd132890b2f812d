"""The partial likelihood where q columns change with time, as the rows of _sweep.pyx do not.

A row has one of some levels, and a table gives each level's q values at each event time. Rows of
one level whose other risks are alike make a cell, which keeps running sums of r and r z. An event
time then costs a visit to each cell at risk: two for a treatment, whatever the number of rows. The
table comes in stretches of time, so no array is of rows by times.

A row's r is its weight times exp(eta), for the fixed part of eta less its cell's origin. Vectors
of length p + q hold Z's columns and then the table's, less those of one cell at that time.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, exp, log
from libc.string cimport memset

from medmodels.numerics._linalg cimport add_outer, add_scaled, data_of, dot, row_of, set_scaled
from medmodels.survival._ties cimport Ties, add_event_score, set_moments, tie_sums


@cython.final
cdef class Passage:
    """One pass through the event times. It leaves out of the derivatives what `expected` gives.

    Its rows of `products` are those of the table's columns, and `outer` is the sum of the outer
    products of the risk sets' means. `own` asks for the `scores`.
    """

    cdef readonly object expected, log_hazard, moments, scores, gradient, products, outer
    cdef readonly double value
    cdef const double[:, ::1] z
    cdef const double[::1] risks, eta, events, own, steps, origins, coef
    cdef const Py_ssize_t[::1] entries, leavers, exits, cells, levels
    cdef double[::1] _expected, _log_hazard, _gradient, hazards, factors, s1, dead, row, centre
    cdef double[:, ::1] sums, credits, _moments, _scores, _products, _outer, crossed
    cdef Py_ssize_t[::1] active, slots, counts
    cdef Py_ssize_t p, q, n_active
    cdef bint wants_scores

    def __init__(self, sets, z, risks, eta, events, own, steps, cells, levels, origins, coef):
        self.entries, self.leavers, self.exits = sets.entries, sets.leavers, sets.exits
        self.z, self.risks, self.eta, self.events, self.steps = z, risks, eta, events, steps
        self.cells, self.levels, self.origins, self.coef = cells, levels, origins, coef
        (n, self.p), self.q, self.wants_scores = z.shape, len(coef), own is not None
        width, n_cells = self.p + self.q, len(levels)
        self.own = own if self.wants_scores else events
        self._expected = self.expected = np.zeros(n)
        self._log_hazard = self.log_hazard = np.empty(len(steps))
        self._moments = self.moments = np.empty((len(steps), 2 * width + 1))
        self._scores = self.scores = np.zeros((n * self.wants_scores, width))
        self._gradient = self.gradient = np.zeros(self.q)
        self._products = self.products = np.zeros((self.q, width))
        self._outer = self.outer = np.zeros((width, width))
        self.sums, self.crossed = np.zeros((n_cells, 1 + self.p)), np.empty((self.q, width))
        self.credits = np.zeros((n_cells * self.wants_scores, width))
        self.hazards, self.factors = np.zeros((2, n_cells))
        self.s1, self.dead, self.row, self.centre = np.zeros((4, width))
        self.active, self.slots, self.counts = np.zeros((3, n_cells), dtype=np.intp)

    def advance(self, Py_ssize_t first, const double[:, :, ::1] table):
        """Take the times from `first`, for which the table is by time, level and column."""
        cdef Py_ssize_t i, k
        with nogil:
            for k in range(first, first + table.shape[0]):
                for i in range(self.entries[2 * k], self.entries[2 * k + 2]):
                    self.move(i, 1)
                self.count_events(k, row_of(table[k - first], 0))
                for i in range(self.exits[k + 1], self.exits[k + 2]):
                    self.move(self.leavers[i], -1)

    cdef inline void move(self, Py_ssize_t i, Py_ssize_t way) noexcept nogil:
        """A row enters or leaves. It is credited with its cell's cumulative sums in between."""
        cdef Py_ssize_t cell = self.cells[i], width = self.p + self.q
        cdef double risk = way * self.risks[i]
        cdef double* sums = row_of(self.sums, cell)
        if not self.counts[cell]:
            memset(sums, 0, (1 + self.p) * sizeof(double))
            memset(row_of(self.credits, cell), 0, self.wants_scores * width * sizeof(double))
            self.hazards[cell] = 0
            self.active[self.n_active], self.slots[cell] = cell, self.n_active
            self.n_active += 1
        self.counts[cell] += way
        sums[0] += risk
        add_scaled(sums + 1, risk, row_of(self.z, i), self.p)
        self._expected[i] -= risk * self.hazards[cell]
        if self.wants_scores:
            add_scaled(row_of(self._scores, i), -risk, row_of(self.credits, cell), width)
        if not self.counts[cell]:
            self.n_active -= 1
            self.active[self.slots[cell]] = self.active[self.n_active]
            self.slots[self.active[self.n_active]] = self.slots[cell]

    cdef inline double* centred(self, const double* table, Py_ssize_t cell) noexcept nogil:
        """Put a cell's values at the end of `row`."""
        cdef Py_ssize_t j
        for j in range(self.q):
            self.row[self.p + j] = table[self.levels[cell] * self.q + j] - self.centre[self.p + j]
        return data_of(self.row) + self.p

    cdef double sum_cells(self, const double* table, double* origin) noexcept nogil:
        """Set the cells' `factors`, `s1` and `crossed`, and return S0."""
        cdef Py_ssize_t j, a, cell, p = self.p, q = self.q
        cdef double factor, risk, s0 = 0, top = -INFINITY
        cdef double* values
        cdef double* sums
        cdef double* coef = data_of(self.coef)
        set_scaled(data_of(self.centre) + p, 1, table + self.levels[self.active[0]] * q, q)
        for j in range(self.n_active):
            cell = self.active[j]
            factor = self.origins[cell] + dot(self.centred(table, cell), coef, q)
            self.factors[cell], top = factor, max(top, factor)
        memset(&self.s1[0], 0, (p + q) * sizeof(double))
        memset(row_of(self.crossed, 0), 0, q * (p + q) * sizeof(double))
        for j in range(self.n_active):
            cell = self.active[j]
            self.factors[cell] = factor = exp(self.factors[cell] - top)
            values, sums = self.centred(table, cell), row_of(self.sums, cell)
            risk = factor * sums[0]
            s0 += risk
            add_scaled(&self.s1[0], factor, sums + 1, p)
            for a in range(q):
                self.s1[p + a] += risk * values[a]
                add_scaled(&self.crossed[a, 0], factor * values[a], sums + 1, p)
                add_scaled(&self.crossed[a, p], risk * values[a], values, q)
        origin[0] = top
        return s0

    cdef void count_events(self, Py_ssize_t k, const double* table) noexcept nogil:
        cdef Py_ssize_t i, j, cell, p = self.p, q = self.q, width = self.p + self.q
        cdef Py_ssize_t start = self.entries[2 * k + 1], stop = self.entries[2 * k + 2]
        cdef double origin, risk, weight = 0, dead = 0, s0 = self.sum_cells(table, &origin)
        cdef double* s1 = &self.s1[0]
        cdef double* row = &self.row[0]
        cdef double* lost = &self.dead[0]
        cdef double* coef = data_of(self.coef)
        cdef double* values
        memset(lost, 0, width * sizeof(double))
        for i in range(start, stop):
            risk, values = self.load(i, table), row + p
            weight, dead = weight + self.events[i], dead + risk
            self.value += self.events[i] * (self.eta[i] + dot(values, coef, q) - origin)
            add_scaled(data_of(self._gradient), self.events[i], values, q)
            add_scaled(lost, risk, row, width)
        cdef Ties t = tie_sums(s0, dead, weight, self.steps[k])
        self.value -= t.logs
        self._log_hazard[k] = log(t.a0) - origin - dot(data_of(self.centre) + p, coef, q)
        set_moments(row_of(self._moments, k), s0, dead, s1, lost, width)
        add_scaled(&self._moments[k, p], 1, data_of(self.centre) + p, q)
        add_scaled(&self._moments[k, width + p], dead / s0, data_of(self.centre) + p, q)
        add_scaled(data_of(self._gradient), -t.a0, s1 + p, q)
        add_scaled(data_of(self._gradient), t.a1, lost + p, q)
        add_scaled(row_of(self._products, 0), t.a0, row_of(self.crossed, 0), q * width)
        for j in range(width):
            add_scaled(&self._outer[j, 0], t.b0 * s1[j] - t.b1 * lost[j], s1, width)
            add_scaled(&self._outer[j, 0], t.b2 * lost[j] - t.b1 * s1[j], lost, width)

        for i in range(start, stop):
            risk = self.load(i, table)
            self._expected[i] -= risk * t.a1
            add_outer(row_of(self._products, 0), -risk * t.a1, row + p, row, q, width)
            if self.wants_scores:
                add_event_score(&self._scores[i, 0], t, risk, self.own[i] / weight, s1, lost, width)
                add_scaled(row_of(self._scores, i) + p, self.own[i] + risk * t.a1, row + p, q)
        for j in range(self.n_active):
            cell = self.active[j]
            self.hazards[cell] += self.factors[cell] * t.a0
            if self.wants_scores:
                values = row_of(self.credits, cell)
                add_scaled(values, self.factors[cell] * t.b0, s1, width)
                add_scaled(values, -self.factors[cell] * t.b1, lost, width)
                add_scaled(values + p, -self.factors[cell] * t.a0, self.centred(table, cell), q)

    cdef inline double load(self, Py_ssize_t i, const double* table) noexcept nogil:
        """Put a row's columns in `row`, and return its risk now."""
        set_scaled(&self.row[0], 1, row_of(self.z, i), self.p)
        self.centred(table, self.cells[i])
        return self.risks[i] * self.factors[self.cells[i]]
