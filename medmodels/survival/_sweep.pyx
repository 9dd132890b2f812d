"""Cox's partial likelihood, with Breslow's or Efron's rule for ties.

One sweep over the event times (see risk_sets.py for their order) keeps the risk set's sums
S0 = sum r and S1 = sum r z, where r = w exp(eta), and the cumulative hazard H. A row's expected
number of events c is r times the growth of H while it is at risk. Then

    gradient = Z'(e - c),   information = Z' diag(c) Z - M'M,

where M holds the risk sets' means, so that all p by p work goes to BLAS. The weight e of a row's
event is usually w. Under Breslow's rule it may differ, and w may be 0, as in a case-cohort study.

Running sums lose their digits when the risk set's weight changes by orders of magnitude, or once
most of its rows have left. The sweep then settles every row and starts its sums afresh, with the
largest eta as their origin. Z is n by p, row-major and in the order of the sweep. Each risk set
has a row with w > 0.
"""

import numpy as np

from medmodels.numerics.threads import count_chunks, run_chunks, split_groups

cimport cython
from libc.math cimport exp, log, sqrt
from libc.string cimport memcpy, memset

from medmodels.numerics._linalg cimport (
    BLOCK, add_predictor, add_scaled, chunk_start, data_of, row_of, set_scaled
)
from medmodels.numerics._newton cimport Objective
from medmodels.numerics._products cimport CrossProduct
from medmodels.survival._ties cimport Ties, add_event_score, set_moments, tie_sums

cdef double WINDOW = 1e4  # how far S0 may range between fresh starts
cdef double NEGLIGIBLE = -80  # a log risk that adds nothing to a sum of risks near 1


cdef struct Sums:
    double origin, s0, lowest, highest, hazard, value
    double* s1
    double* moment  # the sum of dH times the risk set's mean, for score residuals
    double* dead  # S1 over the rows with an event now
    Py_ssize_t* active  # the rows at risk, and those that have left since the last fresh start
    Py_ssize_t n_active, n_left


@cython.final
cdef class Sweep:
    """After `run`: `expected` by row, `log_hazard` by event time, and `means` unless `scores`
    or `moments` are wanted.

    `steps` is the number of steps in each time's tie rule: its events for Efron's, 1 for Breslow's.
    """

    cdef readonly object expected, log_hazard, means, scores, moments
    cdef const double[:, ::1] z
    cdef const double[::1] weights, events, own, offset, steps, coef
    cdef const Py_ssize_t[::1] entries, ends, leavers, exits, blocks
    cdef const Py_ssize_t[::1] block_chunks
    cdef double[::1] eta, risk, _expected, _log_hazard, values
    cdef double[:, ::1] _means, _scores, _moments
    cdef Py_ssize_t[::1] active, mean_rows
    cdef Py_ssize_t p, n_row_chunks
    cdef bint wants_scores, wants_moments

    def __init__(
        self, sets, z, weights, events, offset, steps, wants_scores=False, wants_moments=False
    ):
        cdef Py_ssize_t k, n_means = 0
        n, self.p = z.shape
        self.z, self.weights, self.offset, self.steps = z, weights, offset, steps
        self.events = self.own = events
        self.entries, self.ends, self.blocks = sets.entries, sets.ends, sets.blocks
        self.leavers, self.exits = sets.leavers, sets.exits
        self.n_row_chunks = count_chunks(n, self.p)
        self.block_chunks = split_groups(sets.block_rows.bounds, self.p)
        self.values = np.empty(self.block_chunks.shape[0] - 1)
        self.eta, self.risk, self.active = np.empty(n), np.empty(n), np.empty(n, dtype=np.intp)
        self._expected = self.expected = np.empty(n)
        self._log_hazard = self.log_hazard = np.empty(len(steps))
        self.wants_scores, self.wants_moments = wants_scores, wants_moments
        if wants_moments:
            self._moments = self.moments = np.empty((len(steps), 2 * self.p + 1))
        if wants_scores:
            self._scores = self.scores = np.empty((n, self.p))
        elif not wants_moments:
            self.mean_rows = np.empty(len(steps), dtype=np.intp)
            for k in range(self.steps.shape[0]):
                self.mean_rows[k] = n_means
                n_means += 1 + (self.steps[k] > 1)
            self._means = self.means = np.empty((n_means, self.p))

    cpdef double run(self, const double[::1] coef) except? -1:
        """Sweep at `coef`, and return the log partial likelihood."""
        cdef Py_ssize_t chunk
        cdef double value = 0
        self.coef = coef
        run_chunks(self._predict_chunk, self.n_row_chunks)
        run_chunks(self._sweep_chunk, self.values.shape[0])
        for chunk in range(self.values.shape[0]):
            value += self.values[chunk]
        return value

    def _predict_chunk(self, Py_ssize_t chunk):
        """Set eta, and the risks for an origin of zero, which serves most risk sets."""
        cdef Py_ssize_t i, n, row = chunk_start(chunk, self.n_row_chunks, self.z.shape[0])
        cdef Py_ssize_t stop = chunk_start(chunk + 1, self.n_row_chunks, self.z.shape[0])
        with nogil:
            while row < stop:
                n = min(stop - row, <Py_ssize_t> BLOCK)
                memcpy(&self.eta[row], &self.offset[row], n * sizeof(double))
                add_predictor(&self.eta[row], row_of(self.z, row), n, self.p, data_of(self.coef))
                for i in range(row, row + n):
                    self.risk[i] = self.weights[i] * exp(self.eta[i])
                    self._expected[i] = 0
                if self.wants_scores:
                    memset(row_of(self._scores, row), 0, n * self.p * sizeof(double))
                row += n

    def _sweep_chunk(self, Py_ssize_t chunk):
        cdef double[:, ::1] work = np.empty((3, self.p))
        cdef Py_ssize_t block
        cdef Sums s
        s.s1, s.moment, s.dead = row_of(work, 0), row_of(work, 1), row_of(work, 2)
        s.value = 0
        with nogil:
            for block in range(self.block_chunks[chunk], self.block_chunks[chunk + 1]):
                self.sweep_block(&s, self.blocks[block], self.blocks[block + 1])
        self.values[chunk] = s.value

    cdef void sweep_block(self, Sums* s, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        cdef Py_ssize_t k, j
        s.active, s.n_active, s.origin = &self.active[self.entries[2 * first]], 0, 0
        for k in range(first, last):
            if k > first:
                for j in range(self.exits[k], self.exits[k + 1]):
                    self.leave(s, self.leavers[j])
            if k == first or not self.enter(s, self.entries[2 * k], self.entries[2 * k + 2]):
                self.start_afresh(s, k)
            self.count_events(s, k)
        for j in range(s.n_active):
            self.credit(s, s.active[j], self.risk[s.active[j]])

    cdef inline void credit(self, Sums* s, Py_ssize_t i, double risk) noexcept nogil:
        """Give row i `risk` times the cumulative sums: minus on entry, plus on exit."""
        self._expected[i] += risk * s.hazard
        if self.wants_scores:
            add_scaled(row_of(self._scores, i), risk, s.moment, self.p)

    cdef inline void leave(self, Sums* s, Py_ssize_t i) noexcept nogil:
        self.credit(s, i, self.risk[i])
        s.s0 -= self.risk[i]
        add_scaled(s.s1, -self.risk[i], row_of(self.z, i), self.p)
        self.risk[i] = 0
        s.n_left += 1

    cdef inline bint enter(self, Sums* s, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Add rows to the risk set, unless the sums would no longer be accurate."""
        cdef Py_ssize_t i
        cdef double s0 = s.s0
        for i in range(start, stop):
            if s.origin != 0:
                self.risk[i] = self.weights[i] * exp(self.eta[i] - s.origin)
            s0 += self.risk[i]
        if not s.highest / WINDOW < s0 < s.lowest * WINDOW:
            return False
        if s.n_left > 100 + 8 * (s.n_active - s.n_left + stop - start):
            return False
        s.s0, s.lowest, s.highest = s0, min(s.lowest, s0), max(s.highest, s0)
        for i in range(start, stop):
            s.active[s.n_active + i - start] = i
            self.credit(s, i, -self.risk[i])
            add_scaled(s.s1, self.risk[i], row_of(self.z, i), self.p)
        s.n_active += stop - start
        return True

    cdef void start_afresh(self, Sums* s, Py_ssize_t k) noexcept nogil:
        cdef Py_ssize_t i, j, n = 0, top = self.entries[2 * k]
        cdef double origin
        for j in range(s.n_active):
            i = s.active[j]
            if self.ends[i] > k:
                self.credit(s, i, self.risk[i])
                s.active[n] = i
                n += 1
        for i in range(self.entries[2 * k], self.entries[2 * k + 2]):
            s.active[n] = i
            n += 1
        for j in range(n):
            i = s.active[j]
            if self.weights[i] and (self.eta[i] > self.eta[top] or not self.weights[top]):
                top = i

        origin = 0 if -20 < self.eta[top] < 20 else self.eta[top]
        s.s0, s.hazard, s.n_active, s.n_left = 0, 0, 0, 0
        memset(s.s1, 0, self.p * sizeof(double))
        memset(s.moment, 0, self.p * sizeof(double))
        for j in range(n):
            i = s.active[j]
            # Rows that the top one outweighs for as long as they stay are never visited again.
            if not self.weights[i] or (
                self.eta[i] - self.eta[top] < NEGLIGIBLE and self.ends[i] <= self.ends[top]
            ):
                self.risk[i] = 0
                continue
            if origin != 0 or s.origin != 0:
                self.risk[i] = self.weights[i] * exp(self.eta[i] - origin)
            s.s0 += self.risk[i]
            add_scaled(s.s1, self.risk[i], row_of(self.z, i), self.p)
            s.active[s.n_active] = i
            s.n_active += 1
        s.origin, s.lowest, s.highest = origin, s.s0, s.s0

    cdef inline void count_events(self, Sums* s, Py_ssize_t k) noexcept nogil:
        cdef Py_ssize_t i, p = self.p
        cdef Py_ssize_t start = self.entries[2 * k + 1], stop = self.entries[2 * k + 2]
        cdef double weight = 0, dead = 0, value = 0, root
        cdef bint tied = self.steps[k] > 1
        cdef double* out
        if tied or self.wants_scores or self.wants_moments:
            memset(s.dead, 0, p * sizeof(double))
        for i in range(start, stop):
            weight += self.events[i]
            value += self.events[i] * (self.eta[i] - s.origin)
            if tied:
                dead += self.risk[i]
                add_scaled(s.dead, self.risk[i], row_of(self.z, i), p)
        cdef Ties t = tie_sums(s.s0, dead, weight, self.steps[k])
        s.value += value - t.logs
        s.hazard += t.a0
        self._log_hazard[k] = log(t.a0) - s.origin
        if tied:
            for i in range(start, stop):
                self._expected[i] -= self.risk[i] * t.a1

        if self.wants_scores:
            add_scaled(s.moment, t.b0, s.s1, p)
            add_scaled(s.moment, -t.b1, s.dead, p)
            for i in range(start, stop):
                out = row_of(self._scores, i)
                add_event_score(out, t, self.risk[i], self.own[i] / weight, s.s1, s.dead, p)
        if self.wants_moments:
            set_moments(row_of(self._moments, k), s.s0, dead, s.s1, s.dead, p)
        if self.wants_scores or self.wants_moments:
            return
        # The outer products of Efron's d means have rank two, so two rows stand for them all.
        out, root = row_of(self._means, self.mean_rows[k]), sqrt(t.b0)
        set_scaled(out, root, s.s1, p)
        if tied:
            add_scaled(out, -t.b1 / root, s.dead, p)
            set_scaled(out + p, sqrt(max(t.b2 - t.b1 * t.b1 / t.b0, 0.0)), s.dead, p)

    def score_residuals(self, coef, const double[::1] own):
        """Each row's share of the gradient, in which its event has the weight `own`."""
        cdef Py_ssize_t i
        cdef double residual
        self.own = own
        self.run(coef)
        with nogil:
            for i in range(own.shape[0]):
                residual = own[i] - self._expected[i]
                add_scaled(row_of(self._scores, i), residual, row_of(self.z, i), self.p)
        return self.scores


cdef class PartialLikelihood(Objective):
    cdef readonly Sweep sweep
    cdef CrossProduct rows, means
    cdef double[::1] residuals, unused
    cdef double[:, ::1] of_means

    def __init__(self, Sweep sweep):
        Objective.__init__(self, sweep.p, is_hessian=True)
        self.sweep = sweep
        self.rows, self.means = CrossProduct(sweep.z.base), CrossProduct(sweep.means, False)
        self.residuals = sweep.eta  # free once the sweep has run
        self.unused, self.of_means = np.empty(sweep.p), np.empty((sweep.p, sweep.p))

    cpdef int evaluate(self, const double[::1] coef) except -1:
        cdef Py_ssize_t i, p = coef.shape[0]
        cdef const double[::1] events = self.sweep.events, expected = self.sweep._expected
        self.value = self.sweep.run(coef)
        for i in range(expected.shape[0]):
            self.residuals[i] = events[i] - expected[i]
        self.rows.skips_gram = self.skips_information
        self.rows.compute(expected, self.residuals, self._information, self._gradient)
        if self.skips_information:
            return 0
        self.means.compute(None, None, self.of_means, self.unused)
        add_scaled(row_of(self._information, 0), -1, row_of(self.of_means, 0), p * p)
        return 0
