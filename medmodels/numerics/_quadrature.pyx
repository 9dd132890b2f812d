"""Adaptive Gauss-Hermite quadrature over one grouping factor (Pinheiro and Bates, 1995).

For a group, let g(u) = l(fixed + V u) - u'u / 2 with V = Z L, have its mode at m and the curvature
R'R there, and let C = R^-1. For nodes t and weights w of the standard normal distribution,

    loglik = log|C| + log sum w exp(g(m + C t) + t't / 2).

One node is Laplace's approximation. The gradient is that of this sum, so it follows the nodes as
m and C move. Rows are sorted by group; `log_weights` are log(w) + t't / 2.

With `upper`, a normal response lies between y and that, and the shape is its precision.
"""

import numpy as np

from medmodels.numerics._rows import group_order
from medmodels.numerics.threads import run_chunks, split_groups

cimport cython
from libc.math cimport INFINITY, NAN, exp, fabs, isfinite, log
from libc.string cimport memset

from medmodels.numerics._marginal cimport (
    MarginalLikelihood, Terms, censored_terms, is_small, rise_at, shape_slopes, terms_at
)
from medmodels.numerics._linalg cimport add_scaled, dot, row_of, set_scaled
from medmodels.numerics._panels cimport apply_twice, invert_root, times_root

cdef enum:
    MAX_STEPS = 100


cdef struct Group:
    Py_ssize_t row, n
    Py_ssize_t node, n_nodes
    const double* axes  # that turn its nodes, or NULL
    double* mode
    double* v  # n by q
    Terms* terms  # at the mode
    double* means  # for each row, the posterior means of its score and of its score times u
    double* scores  # for each row, its score at one node
    double* inverse  # C
    double* spread  # the derivative of loglik in the curvature, negated
    double* outer  # the posterior mean of g'(u) t'
    double* slope  # the posterior mean of g'(u)
    double* step
    double* trial
    double shape_slope


@cython.final
cdef class Quadrature(MarginalLikelihood):
    """An evaluation also sets `by_group`, their parts of the value without its constants."""

    cdef readonly object by_group
    cdef double[::1] _by_group
    cdef const double[:, ::1] z, nodes
    cdef const double[::1] log_weights, upper
    cdef const Py_ssize_t[:, ::1] spans
    cdef const double[:, :, ::1] axes
    cdef bint is_censored, is_turned
    cdef const Py_ssize_t[::1] bounds, chunks
    cdef Py_ssize_t largest
    cdef double[:, ::1] totals
    cdef double[:, ::1] tangents  # of each row's score at the last mode: its height at 0, its fall

    def __init__(self, family, x, outcome, structure, saturated, nodes, log_weights, upper=None):
        MarginalLikelihood.__init__(self, family, x, outcome, structure, saturated)
        (grouping,) = structure.groupings
        self.z, self.upper, self.is_censored = grouping.z, upper, upper is not None
        self.bounds = bounds = group_order(grouping.codes, grouping.n_levels)[1]
        self.largest, self.tangents = np.diff(bounds).max(), np.zeros((len(x), 2))
        self._by_group = self.by_group = np.zeros(grouping.n_levels)
        self.use(nodes, log_weights, np.tile([0, len(nodes)], (grouping.n_levels, 1)))

    def use(self, nodes, log_weights, spans, axes=None):
        """Give each group its own rule, as its first node and their number, and its own axes.

        A group with no nodes is left out.
        """
        self.axes, self.is_turned = axes, axes is not None
        self.nodes, self.log_weights, self.spans = nodes, log_weights, spans
        passes = spans[:, 1] + 10 * (spans[:, 1] > 0)
        work = np.append(0, (np.diff(self.bounds) * passes).cumsum())
        self.chunks = split_groups(work, 2)
        self.totals = np.empty((self.chunks.shape[0] - 1, 18 + self.z.shape[1] ** 2))

    cdef double integrate(self) except? -1:
        cdef Py_ssize_t chunk
        cdef double value = 0
        self.totals[:, :] = 0
        run_chunks(self._integrate_chunk, self.totals.shape[0])
        self.slopes[:], self.shape_slope = 0, 0
        for chunk in range(self.totals.shape[0]):
            value += self.totals[chunk, 0]
            self.shape_slope += self.totals[chunk, 1]
            add_scaled(&self.slopes[0], 1, &self.totals[chunk, 2], self.slopes.shape[0])
        return value

    def _integrate_chunk(self, Py_ssize_t chunk):
        cdef Py_ssize_t n = self.largest, q = self.z.shape[1]
        cdef double[::1] work = np.empty(n * (2 * q + 6) + 3 * q * (q + 1))
        cdef Group g
        g.terms, g.v = <Terms*> &work[0], &work[4 * n]
        g.means = g.v + n * q
        g.scores = g.means + n * (q + 1)
        g.inverse = g.scores + n
        g.spread, g.outer, g.slope = g.inverse + q * q, g.inverse + 2 * q * q, g.inverse + 3 * q * q
        g.step, g.trial = g.slope + q, g.slope + 2 * q
        with nogil:
            if q == 1:  # a size that the compiler knows lets it drop the inner loops
                self.add_groups(&g, chunk, 1)
            elif q == 2:
                self.add_groups(&g, chunk, 2)
            else:
                self.add_groups(&g, chunk, q)

    cdef inline void add_groups(self, Group* g, Py_ssize_t chunk, int q) noexcept nogil:
        cdef Py_ssize_t level
        cdef double* totals = row_of(self.totals, chunk)
        cdef double value
        for level in range(self.chunks[chunk], self.chunks[chunk + 1]):
            g.row, g.n = self.bounds[level], self.bounds[level + 1] - self.bounds[level]
            g.mode = &self.u[level * q]
            g.axes = &self.axes[level, 0, 0] if self.is_turned else NULL
            g.node, g.n_nodes = self.spans[level, 0], self.spans[level, 1]
            if not g.n_nodes:
                continue
            value = self.find_mode(g, q)
            if not isfinite(value):
                totals[0] = NAN
                break
            self._by_group[level] = self.sum_nodes(g, value, q)
            totals[0] += self._by_group[level]
            self.differentiate(g, totals + 2, q)
            totals[1] += g.shape_slope

    cdef inline double predictor(self, Group* g, Py_ssize_t i, double* u, int q) noexcept nogil:
        return self.fixed[g.row + i] + dot(g.v + i * q, u, q)

    cdef inline Terms censored(self, Py_ssize_t row, double eta, Terms* shape) noexcept nogil:
        cdef double w = self.precision * self.weights[row]
        return censored_terms(w, self.y[row] - eta, self.upper[row] - eta, shape)

    cdef inline Terms row_terms(self, Py_ssize_t row, double eta) noexcept nogil:
        cdef Terms unused
        if self.is_censored:
            return self.censored(row, eta, &unused)
        return terms_at(self.model, self.precision * self.weights[row], self.y[row], eta)

    cdef inline Terms row_shape_slopes(self, Py_ssize_t row, double eta, Terms t) noexcept nogil:
        if self.is_censored:
            self.censored(row, eta, &t)
            return t
        return shape_slopes(self.model, self.weights[row], self.y[row], eta, t)

    cdef inline double penalised(self, Group* g, double* u, int q) noexcept nogil:
        cdef Py_ssize_t i
        cdef double value = -dot(u, u, q) / 2
        for i in range(g.n):
            g.terms[i] = self.row_terms(g.row + i, self.predictor(g, i, u, q))
            value += g.terms[i].value
        return value

    cdef inline bint curve(self, Group* g, bint positive, int q) noexcept nogil:
        """Set C. Away from the mode some links' weights are negative, unless made `positive`."""
        cdef Py_ssize_t i, j, k
        cdef double total
        for j in range(q):
            for k in range(j, q):
                total = j == k
                for i in range(g.n):
                    total += (fabs(g.terms[i].weight) if positive else g.terms[i].weight) * (
                        g.v[i * q + j] * g.v[i * q + k]
                    )
                g.inverse[j * q + k] = total
        return invert_root(g.inverse, q)

    cdef inline double plan(self, Group* g, int q) noexcept nogil:
        """Set the Newton step from the mode, given C, and return its decrement."""
        cdef Py_ssize_t i, j
        cdef double slope
        for j in range(q):
            slope = -g.mode[j]
            for i in range(g.n):
                slope += g.terms[i].score * g.v[i * q + j]
            g.step[j] = g.trial[j] = slope
        apply_twice(g.inverse, g.step, q)
        return dot(g.step, g.trial, q)

    cdef inline double start(self, Group* g, int q) noexcept nogil:
        """Move the last mode by the rows' last tangents, which saves an exact pass. Returns g."""
        cdef Py_ssize_t i
        cdef double value
        for i in range(g.n):
            g.terms[i].weight = self.tangents[g.row + i, 1]
            value = g.terms[i].weight * self.predictor(g, i, g.mode, q)
            g.terms[i].score = self.tangents[g.row + i, 0] - value
        if self.curve(g, False, q) and self.plan(g, q) < 1:
            add_scaled(g.step, 1, g.mode, q)
            value = self.penalised(g, g.step, q)
            if isfinite(value):
                set_scaled(g.mode, 1, g.step, q)
                return value
        return self.penalised(g, g.mode, q)

    cdef inline double find_mode(self, Group* g, int q) noexcept nogil:
        """Return g at the mode, and leave the terms and C there."""
        cdef Py_ssize_t i, j
        cdef double value, trial, length
        cdef bint is_concave, is_near
        for i in range(g.n):
            set_scaled(g.v + i * q, 1, row_of(self.z, g.row + i), q)
            times_root(g.v + i * q, &self.roots[0], q)
        value = self.start(g, q)
        for _ in range(MAX_STEPS):
            is_concave = self.curve(g, False, q)
            if not (isfinite(value) and (is_concave or self.curve(g, True, q))):
                break
            is_near = is_small(self.plan(g, q))
            if dot(g.step, g.step, q) < 1e-21:
                return value if is_concave else NAN
            length = 1
            while True:
                for j in range(q):
                    g.trial[j] = g.mode[j] + length * g.step[j]
                trial = self.penalised(g, g.trial, q)
                if trial >= value or (is_near and isfinite(trial)) or length < 1e-9:
                    break
                length /= 2
            for j in range(q):
                g.mode[j] = g.trial[j]
            value = trial
        return NAN

    cdef inline double sum_nodes(self, Group* g, double peak, int q) noexcept nogil:
        """Return the group's log-likelihood, and set the posterior means."""
        cdef Py_ssize_t i, j, k
        cdef double eta, value, shape, share, total = 0
        cdef const double* node
        cdef Terms t, by_shape
        memset(g.means, 0, g.n * (q + 1) * sizeof(double))
        memset(g.outer, 0, q * (q + 1) * sizeof(double))  # and the slope, which follows it
        g.shape_slope = 0
        for k in range(g.node, g.node + g.n_nodes):
            node = row_of(self.nodes, k)
            if g.axes:
                for j in range(q):
                    g.step[j] = dot(g.axes + j * q, node, q)
                node = g.step
            for j in range(q):
                g.trial[j] = g.mode[j] + dot(g.inverse + j * q, node, q)
            value, shape = -dot(g.trial, g.trial, q) / 2, 0
            for i in range(g.n):
                eta = self.predictor(g, i, g.trial, q)
                if self.is_censored:
                    t = self.censored(g.row + i, eta, &by_shape)
                    shape += by_shape.value
                else:
                    t = g.terms[i] if g.n_nodes == 1 else self.row_terms(g.row + i, eta)
                    if self.has_shape:
                        shape += self.row_shape_slopes(g.row + i, eta, t).value
                value, g.scores[i] = value + t.value, t.score
            if not value > -INFINITY:  # a node outside the link's range has no likelihood
                continue
            share = exp(value - peak + self.log_weights[k]) if g.n_nodes > 1 else 1
            total, g.shape_slope = total + share, g.shape_slope + share * shape
            for j in range(q):
                value = -g.trial[j]
                for i in range(g.n):
                    value += g.scores[i] * g.v[i * q + j]
                    g.means[i * (q + 1) + j] += share * g.scores[i] * g.trial[j]
                g.slope[j] += share * value
                add_scaled(g.outer + j * q, share * value, node, q)
            for i in range(g.n):
                g.means[i * (q + 1) + q] += share * g.scores[i]
        set_scaled(g.means, 1 / total, g.means, g.n * (q + 1))
        set_scaled(g.outer, 1 / total, g.outer, q * (q + 1))
        g.shape_slope /= total
        for j in range(q):
            total *= g.inverse[j * q + j]
        return peak + log(total)

    cdef inline void differentiate(self, Group* g, double* slopes, int q) noexcept nogil:
        cdef Py_ssize_t i, j, k, m, row
        cdef double entry, eta, moved, through_mode
        cdef double* c = g.inverse
        cdef double* v
        cdef Terms t
        # dC = -C upper(C' dH C), its diagonal halved, so spread = C (I + sym(C' outer)) C' / 2.
        memset(g.spread, 0, q * q * sizeof(double))
        for j in range(q):
            for k in range(j, q):
                entry = j == k
                for m in range(j + 1):
                    entry += c[m * q + j] * g.outer[m * q + k]
                entry /= 4 if j == k else 2
                for i in range(q):
                    for m in range(q):
                        g.spread[i * q + m] += entry * (
                            c[i * q + j] * c[m * q + k] + c[i * q + k] * c[m * q + j]
                        )
        for i in range(g.n):  # `scores` takes each row's v' spread v, and `slope` the adjoint
            row, v = g.row + i, g.v + i * q
            g.scores[i], eta = 0, self.predictor(g, i, g.mode, q)
            self.tangents[row, 0] = g.terms[i].score + g.terms[i].weight * eta
            self.tangents[row, 1] = g.terms[i].weight
            for j in range(q):
                g.scores[i] += v[j] * dot(g.spread + j * q, v, q)
            self.pull[row] = -g.scores[i] * (g.terms[i].rise if self.is_censored else rise_at(
                self.model, self.precision * self.weights[row], self.y[row], eta, g.terms[i]
            ))
            for j in range(q):
                g.slope[j] += self.pull[row] * v[j]
        apply_twice(c, g.slope, q)
        for i in range(g.n):
            row, v, t = g.row + i, g.v + i * q, g.terms[i]
            moved = dot(v, g.slope, q)
            through_mode = self.pull[row] - t.weight * moved
            self.pull[row] = g.means[i * (q + 1) + q] + through_mode
            for m in range(q):
                entry = g.means[i * (q + 1) + m] + through_mode * g.mode[m] + t.score * g.slope[m]
                entry -= 2 * t.weight * dot(g.spread + m * q, v, q)
                for j in range(m, q):
                    slopes[j * q + m] += self.z[row, j] * entry
            if self.has_shape:
                t = self.row_shape_slopes(row, self.predictor(g, i, g.mode, q), t)
                g.shape_slope += t.score * moved - t.weight * g.scores[i]
