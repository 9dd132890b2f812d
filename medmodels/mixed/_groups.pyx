"""The groups of a nonlinear mixed model: the modes of their effects, and integrals about those.

Rows are sorted by group. Effect j adds its column of `z`, times (root u)[j], to the parameter
`owners[j]`. A group's loss is u'u less twice its log-likelihood, without the constants. Responses
lie between `low` and `high`, and nodes are as in `Quadrature`.
"""

from typing import NamedTuple

import numpy as np

from medmodels.numerics.threads import run_chunks, split_groups

cimport cython
from libc.math cimport exp, isfinite, log
from libc.string cimport memset

from medmodels.numerics._curve cimport Curve
from medmodels.numerics._linalg cimport add_outer, add_scaled, data_of, dot, row_of, set_scaled
from medmodels.numerics._marginal cimport Terms, censored_terms
from medmodels.numerics._panels cimport apply_twice, invert_root

cdef enum:
    MAX_STEPS = 200


class Sums(NamedTuple):
    """Each group's log-likelihood. The rest are posterior means: by group, of its derivatives in
    the log precision and the root, and of u and its square; by row, of its derivatives in the
    parameters, and of the response.
    """

    values: object
    by_precision: object
    by_root: object
    means: object
    squares: object
    by_parameter: object
    responses: object


cdef struct Point:
    double loss, by_precision
    double* u
    double* pull  # minus half the gradient of the loss
    double* by_effects  # that of the log-likelihood, in root u
    double* curvature  # by Gauss and Newton's approximation
    double* slots
    double* spare


@cython.final
cdef class Groups:
    cdef Curve curve
    cdef const double[:, ::1] z, fixed, root, nodes
    cdef const double[:, :, ::1] axes
    cdef const double[::1] low, high, weights, log_weights
    cdef const Py_ssize_t[::1] owners, bounds, chunks
    cdef const Py_ssize_t[:, ::1] spans
    cdef double[:, ::1] modes, by_group, by_row
    cdef double[::1] losses, scores
    cdef double precision
    cdef Py_ssize_t q

    def __init__(self, Curve curve, z, owners, weights, bounds):
        self.curve, self.z, self.owners, self.weights = curve, z, owners, weights
        self.bounds, self.q = bounds, len(owners)
        self.losses, self.scores = np.zeros(len(bounds) - 1), np.empty(len(z))

    def solve(self, fixed, root, low, high, precision, modes):
        """Improve the `modes` in place, leave the curve there, and return the sum of the losses."""
        self.fixed, self.root, self.low, self.high = fixed, root, low, high
        self.precision, self.modes = precision, modes
        self.chunks = split_groups(np.asarray(self.bounds), 60)
        run_chunks(self._solve_chunk, self.chunks.shape[0] - 1)
        return float(np.sum(self.losses))

    def integrate(self, nodes, log_weights, spans, axes):
        """About the modes that were last solved for."""
        q = self.q
        self.nodes, self.log_weights, self.spans, self.axes = nodes, log_weights, spans, axes
        self.by_group = groups = np.zeros((len(spans), 2 + q + 2 * q * q))
        self.by_row = rows = np.zeros((self.z.shape[0], self.curve.k + 1))
        self.chunks = split_groups(np.append(0, (np.diff(self.bounds) * spans[:, 1]).cumsum()), 30)
        run_chunks(self._integrate_chunk, self.chunks.shape[0] - 1)
        by_root, means, squares = np.split(groups[:, 2:], [q * q, q * q + q], axis=1)
        return Sums(groups[:, 0], groups[:, 1], by_root, means, squares, rows[:, 1:], rows[:, 0])

    cdef Point point(self, double[::1] work):
        cdef Py_ssize_t q = self.q
        cdef double* own = &work[4 * self.curve.size]
        return Point(0, 0, own, own + q, own + 2 * q, own + 3 * q, data_of(work), own + q * (q + 3))

    def _solve_chunk(self, Py_ssize_t chunk):
        cdef Py_ssize_t g
        cdef double[::1] work = self.curve.workspace(self.q * (self.q + 6))
        cdef Point at = self.point(work)
        with nogil:
            for g in range(self.chunks[chunk], self.chunks[chunk + 1]):
                self.losses[g] = self.descend(g, &at)

    def _integrate_chunk(self, Py_ssize_t chunk):
        cdef Py_ssize_t g
        cdef double[::1] work = self.curve.workspace(self.q * (2 * self.q + 6))
        cdef Point at = self.point(work)
        with nogil:
            for g in range(self.chunks[chunk], self.chunks[chunk + 1]):
                if self.spans[g, 1]:
                    self.sum_nodes(g, &at)

    cdef inline double descend(self, Py_ssize_t g, Point* at) noexcept nogil:
        cdef Py_ssize_t j, q = self.q
        cdef double* mode = row_of(self.modes, g)
        cdef double* step = at.spare + 2 * q
        cdef double least, promise, length, gain
        memset(at.u, 0, q * sizeof(double))
        least = self.measure(g, at, False)
        set_scaled(at.u, 1, mode, q)
        if not self.measure(g, at, True) <= least and isfinite(least):
            memset(at.u, 0, q * sizeof(double))
            self.measure(g, at, True)
        for _ in range(MAX_STEPS):
            least, length = at.loss, 1
            set_scaled(mode, 1, at.u, q)
            if not (isfinite(least) and invert_root(at.curvature, q)):
                break
            set_scaled(step, 1, at.pull, q)
            apply_twice(at.curvature, step, q)
            promise = dot(step, at.pull, q)
            if not promise > 1e-15 * least:
                break
            while True:
                for j in range(q):
                    at.u[j] = mode[j] + length * step[j]
                gain = least - self.measure(g, at, True)
                # Where the gain is lost in rounding, the slope at the trial shows it.
                if promise < 1e-9 * least:
                    gain = length * (promise + dot(step, at.pull, q))
                if gain > length * promise / 3:
                    break
                if length < 1e-6:  # at a kink
                    set_scaled(at.u, 1, mode, q)
                    return self.measure(g, at, True)
                length *= max(0.1, 1 / (2 - gain / (length * promise))) if isfinite(gain) else 0.25
        set_scaled(mode, 1, at.u, q)
        return at.loss

    cdef inline void sum_nodes(self, Py_ssize_t g, Point* at) noexcept nogil:
        cdef Py_ssize_t i, j, k, q = self.q, size = self.by_group.shape[1], width = self.curve.k
        cdef double* sums = row_of(self.by_group, g)
        cdef double* node = at.spare + 2 * q
        cdef double* spread = at.spare + 3 * q
        cdef double least, share, total
        set_scaled(at.u, 1, row_of(self.modes, g), q)
        least = self.measure(g, at, True)
        set_scaled(spread, 1, at.curvature, q * q)
        invert_root(spread, q)
        for k in range(self.spans[g, 0], self.spans[g, 0] + self.spans[g, 1]):
            for j in range(q):
                node[j] = dot(&self.axes[g, j, 0], row_of(self.nodes, k), q)
            for j in range(q):
                at.u[j] = self.modes[g, j] + dot(spread + j * q, node, q)
            share = exp((least - self.measure(g, at, False)) / 2 + self.log_weights[k])
            if not share > 1e-14:  # where the curve is undefined, it has no likelihood
                continue
            sums[0], sums[1] = sums[0] + share, sums[1] + share * at.by_precision
            add_outer(sums + 2, share, at.by_effects, at.u, q, q)
            add_scaled(sums + 2 + q * q, share, at.u, q)
            add_outer(sums + 2 + q * q + q, share, at.u, at.u, q, q)
            for i in range(self.bounds[g], self.bounds[g + 1]):
                total = self.scores[i] / (self.precision * self.weights[i])
                self.by_row[i, 0] += share * (self.curve._values[i] + total)
                total = share * self.scores[i]
                add_scaled(row_of(self.by_row, i) + 1, total, row_of(self.curve._slopes, i), width)
        total = sums[0]
        set_scaled(sums, 1 / total, sums, size)
        for i in range(self.bounds[g], self.bounds[g + 1]):
            set_scaled(row_of(self.by_row, i), 1 / total, row_of(self.by_row, i), width + 1)
        for j in range(q):
            total *= spread[j * q + j]
        sums[0] = log(total) - least / 2

    cdef inline double measure(self, Py_ssize_t g, Point* at, bint is_curved) noexcept nogil:
        """Return the loss at u. The pull and the curvature are set if it `is_curved`."""
        cdef Py_ssize_t i, j, q = self.q
        cdef double* effects = at.spare
        cdef double* v = at.spare + q
        cdef double slope, mean
        cdef Terms t, shape
        at.loss, at.by_precision = dot(at.u, at.u, q), 0
        memset(at.curvature, 0, q * q * sizeof(double))
        for j in range(q):
            effects[j], at.pull[j] = dot(row_of(self.root, j), at.u, q), -at.u[j]
            at.curvature[j * q + j], at.by_effects[j] = 1, 0
        for i in range(self.bounds[g], self.bounds[g + 1]):
            set_scaled(at.slots, 1, row_of(self.fixed, i), self.curve.k)
            for j in range(q):
                at.slots[self.owners[j]] += self.z[i, j] * effects[j]
                v[j] = 0
            self.curve.run(at.slots, i)
            mean, slope = self.curve._values[i], self.precision * self.weights[i]
            t = censored_terms(slope, self.low[i] - mean, self.high[i] - mean, &shape)
            at.loss, at.by_precision = at.loss - 2 * t.value, at.by_precision + shape.value
            self.scores[i] = t.score
            for j in range(q):
                slope = self.curve._slopes[i, self.owners[j]] * self.z[i, j]
                at.by_effects[j] += t.score * slope
                if is_curved:
                    add_scaled(v, slope, row_of(self.root, j), q)
            if is_curved:
                add_scaled(at.pull, t.score, v, q)
                add_outer(at.curvature, t.weight, v, v, q, q)
        return at.loss
