"""The posterior of a broken stick with random knots and dropout, with the subjects integrated out.

Given its knot K, a subject's standard effects u have a normal posterior with mean m and covariance
S from its responses alone. Dropout multiplies that by exp(died log(rate) - hazard), a function of
u[0], which Gauss-Hermite rules integrate. K is summed over fixed nodes. The gradient is the
posterior mean of the complete data's.

A residual is e + s K, for the slope s on its side of the knot. Rows and nodes are both sorted, so
all sums over rows change one row at a time, and a subject costs its rows plus its nodes.

A point is the coefficients of X; the first slope times a power of the mean knot; the second
slope; the logs of the mean knot and of the residual SD; the effects' root, with logs on its
diagonal; and the dropout's level and its links, to the knot and then to u[0].
"""

import numpy as np

from medmodels.numerics.points import hermite_grid

cimport cython
from libc.math cimport INFINITY, exp, fabs, log, sqrt
from libc.string cimport memset

from medmodels.numerics._linalg cimport add_outer, add_scaled, dot, row_of, set_scaled
from medmodels.numerics._nuts cimport Density
from medmodels.numerics._panels cimport apply_twice, invert_root, times_root

cdef enum:
    NONE, LOG, LINEAR, STEP

cdef enum:
    Q = 4  # effects at most
    F = Q + 2
    N_RULES = 6
    MAX_NODES = 41

LINKS = {None: NONE, "log knot": LOG, "knot": LINEAR, "step": STEP}
MAX_EFFECTS = Q
cdef double SPREAD = 2.5  # of the half-normal prior on the root's diagonal
cdef double RISE = 10  # the prior SD of the first slope times the mean knot
cdef double FAR = 10  # from the prior's log mean knot. Beyond it, the sums would cancel.
cdef int[N_RULES] ORDERS = [1, 3, 5, 9, 19, MAX_NODES]
cdef double[N_RULES] REACHES = [0, 0.08, 0.25, 0.6, 1.2, INFINITY]  # SDs of the log hazard


cdef struct Model:
    double before, after, mean_knot, log_knot, precision, level, by_knot, by_effect
    double[Q * Q] root


cdef struct Node:
    double hazard, square  # the posterior means of the cumulative hazard and of its square
    double pull, share  # the derivatives of the log rate, and of the log hazard, in the knot's link
    double[Q] mean


@cython.final
cdef class Knots(Density):
    """An evaluation also sets `likelihood`; by node, its `logs` before the weights and its
    posterior `shares`; and by subject, the posterior `means` and `squares` of u.
    """

    cdef readonly double likelihood
    cdef readonly object logs, shares, means, squares
    cdef const double[:, ::1] x, z
    cdef const double[::1] y, times, weights, ends, died, centres, precisions
    cdef const double[::1] knots, log_knots, log_weights
    cdef const Py_ssize_t[::1] bounds, spans, places
    cdef double[::1] residuals, _logs, _shares
    cdef double[:, ::1] v, nodes, rules, _means, _squares
    cdef Py_ssize_t p, q, link, first_rate
    cdef double power
    cdef bint is_common, has_dropout, shares_level

    def __init__(self, study, grid):
        Density.__init__(self, len(study.centres), is_hessian=True)
        self.x, self.z, self.y, self.times = study.x, study.z, study.y, study.times
        self.weights, self.bounds, self.places = study.weights, study.bounds, study.places
        self.ends, self.died, self.link = study.ends, study.died, LINKS[study.link]
        self.centres, self.precisions = study.centres, study.spreads**-2
        self.is_common, self.shares_level = study.is_common, study.shares_level
        self.p, self.q, self.has_dropout = study.x.shape[1], study.z.shape[1], study.died.any()
        self.power, self.first_rate = study.power, self.p + 4 + len(study.places)
        self.log_knots, self.log_weights, self.spans = grid.logs, np.log(grid.weights), grid.spans
        self.knots, n = np.exp(grid.logs), len(study.ends)
        self.residuals, self.v = np.empty(len(study.y)), np.empty(study.z.shape)
        self.nodes = np.empty((np.diff(grid.spans).max(), sizeof(Node) // sizeof(double)))
        self._logs, self._shares = self.logs, self.shares = np.empty((2, len(grid.logs)))
        self._means = self.means = np.empty((n, self.q))
        self._squares = self.squares = np.empty((n, self.q * self.q))
        self.rules = rules = np.zeros((2 * N_RULES, MAX_NODES))
        for k in range(N_RULES):
            nodes, logs = hermite_grid(ORDERS[k], 1)
            rules[2 * k : 2 * k + 2, : ORDERS[k]] = nodes[:, 0], np.exp(logs - nodes[:, 0] ** 2 / 2)

    cdef double log_density(self, const double* point, double* gradient) noexcept nogil:
        cdef Py_ssize_t i, j, p = self.p, q = self.q, d = self.centres.shape[0]
        cdef double value = 0, gap, twist
        cdef Model m, slopes
        memset(&m, 0, sizeof(Model))
        memset(&slopes, 0, sizeof(Model))
        memset(gradient, 0, d * sizeof(double))
        m.log_knot, m.mean_knot = point[p + 2], exp(point[p + 2])
        m.precision = exp(-2 * point[p + 3])
        if fabs(m.log_knot - self.centres[p + 2]) > FAR:
            return -INFINITY
        twist = exp(-self.power * m.log_knot)
        m.before, m.after = point[p] * twist, point[p + 1]
        for j in range(self.places.shape[0]):
            i = self.places[j]
            m.root[i] = point[p + 4 + j] if i % (q + 1) else exp(point[p + 4 + j])
        if self.has_dropout:
            m.level = point[self.first_rate]
            m.by_knot = point[self.first_rate + 1] if self.link else 0
            m.by_effect = point[d - 1] if self.shares_level else 0
        for i in range(self.ends.shape[0]):
            if q == 1:  # a size that the compiler knows lets it drop the inner loops
                value += self.add_subject(i, &m, point, &slopes, gradient, 1)
            else:
                value += self.add_subject(i, &m, point, &slopes, gradient, q)
        self.likelihood = value = value - self.y.shape[0] * point[p + 3]

        gap = m.before * m.mean_knot / RISE
        value += (1 - self.power) * m.log_knot - gap * gap / 2
        slopes.before -= gap * m.mean_knot / RISE
        slopes.log_knot += 1 - self.power - gap * gap
        gradient[p], gradient[p + 1] = slopes.before * twist, slopes.after
        gradient[p + 2] = slopes.log_knot - self.power * slopes.before * m.before
        gradient[p + 3] = slopes.precision - self.y.shape[0]
        for j in range(self.places.shape[0]):
            i = self.places[j]
            gradient[p + 4 + j] = slopes.root[i]
            if not i % (q + 1):
                gap = m.root[i] / SPREAD
                value += point[p + 4 + j] - gap * gap / 2
                gradient[p + 4 + j] = slopes.root[i] * m.root[i] + 1 - gap * gap
        if self.has_dropout:
            gradient[self.first_rate] = slopes.level
            if self.link:
                gradient[self.first_rate + 1] = slopes.by_knot
            if self.shares_level:
                gradient[d - 1] = slopes.by_effect
        for j in range(d):
            gap = point[j] - self.centres[j]
            value -= self.precisions[j] * gap * gap / 2
            gradient[j] -= self.precisions[j] * gap
        return value

    cdef inline double knot(self, Model* m, Py_ssize_t k) noexcept nogil:
        return m.mean_knot if self.is_common else self.knots[k]

    cdef inline double add_subject(
        self, Py_ssize_t g, Model* m, const double* point, Model* slopes, double* gradient, int q
    ) noexcept nogil:
        cdef Py_ssize_t i, j
        cdef double[Q * Q] inverse, cov
        cdef double value = 0, bend
        cdef double* v
        memset(inverse, 0, sizeof(inverse))
        memset(cov, 0, sizeof(cov))
        for j in range(q):
            inverse[j * q + j] = cov[j * q + j] = 1
        for i in range(self.bounds[g], self.bounds[g + 1]):
            self.residuals[i] = self.y[i] - dot(row_of(self.x, i), point, self.p)
            v = row_of(self.v, i)
            set_scaled(v, 1, row_of(self.z, i), q)
            times_root(v, m.root, q)
            add_outer(inverse, m.precision * self.weights[i], v, v, q, q)
        if not invert_root(inverse, q):
            return -INFINITY
        for j in range(q):
            value += log(inverse[j * q + j])
            apply_twice(inverse, cov + j * q, q)
        self.fit_nodes(g, m, cov, q)
        value += self.weigh_nodes(g, m, cov[0])
        bend = self.differentiate_nodes(g, m, cov, slopes, q)
        set_scaled(inverse, 1, cov, q)
        add_outer(cov, bend, inverse, inverse, q, q)
        self.differentiate_rows(g, m, cov, slopes, gradient, q)
        return value

    cdef inline void add_row(
        self, double* sums, Py_ssize_t i, double slope, double sign, int q
    ) noexcept nogil:
        """To the sums of e e, e s, s s, e v and s v."""
        cdef double e = self.residuals[i] - slope * self.times[i], w = sign * self.weights[i]
        sums[0], sums[1] = sums[0] + w * e * e, sums[1] + w * e * slope
        sums[2] += w * slope * slope
        add_scaled(sums + 3, w * e, row_of(self.v, i), q)
        add_scaled(sums + 3 + Q, w * slope, row_of(self.v, i), q)

    cdef inline void fit_nodes(self, Py_ssize_t g, Model* m, double* cov, int q) noexcept nogil:
        """Set each node's mean, and its log density from the knot's law and the responses."""
        cdef Py_ssize_t j, k, i = self.bounds[g]
        cdef double[3 + 2 * Q] sums
        cdef double[Q] pull
        cdef double knot, squares
        cdef Node* node
        memset(sums, 0, sizeof(sums))
        for j in range(self.bounds[g], self.bounds[g + 1]):
            self.add_row(sums, j, m.after, 1, q)
        for k in range(self.spans[g], self.spans[g + 1]):
            knot, node = self.knot(m, k), <Node*> row_of(self.nodes, k - self.spans[g])
            while i < self.bounds[g + 1] and self.times[i] < knot:
                self.add_row(sums, i, m.after, -1, q)
                self.add_row(sums, i, m.before, 1, q)
                i += 1
            for j in range(q):
                pull[j] = sums[3 + j] + knot * sums[3 + Q + j]
            for j in range(q):
                node.mean[j] = m.precision * dot(cov + j * q, pull, q)
            squares = sums[0] + knot * (2 * sums[1] + knot * sums[2]) - dot(pull, node.mean, q)
            self._logs[k] = -m.precision * squares / 2
            if not self.is_common:
                self._logs[k] += self.log_knots[k] - m.log_knot - knot / m.mean_knot

    cdef inline double weigh_nodes(self, Py_ssize_t g, Model* m, double variance) noexcept nogil:
        """Add the dropout, set the nodes' shares, and return the log of their sum."""
        cdef Py_ssize_t j, k, rule = 0
        cdef double sd = fabs(m.by_effect) * sqrt(variance), died = self.died[g], end = self.ends[g]
        cdef double top = -INFINITY, total = 0, jump = 0, knot, exposure, rate, scale, term, hazard
        cdef double chance  # of staying, over that at the rule's lowest node
        cdef double[MAX_NODES] factors
        cdef Node* node
        while sd > REACHES[rule]:
            rule += 1
        for j in range(ORDERS[rule]):
            factors[j] = exp(sd * self.rules[2 * rule, j])
        if self.link == STEP:
            jump = exp(m.by_knot)
        for k in range(self.spans[g], self.spans[g + 1]):
            knot, node = self.knot(m, k), <Node*> row_of(self.nodes, k - self.spans[g])
            node.hazard, node.square, node.pull = 0, 0, 0
            if self.has_dropout:
                if self.link == LOG:
                    node.pull = self.log_knots[k] - m.log_knot
                elif self.link == LINEAR:
                    node.pull = knot / m.mean_knot - 1
                exposure, node.share = end, node.pull
                rate = m.level + m.by_knot * node.pull + m.by_effect * node.mean[0]
                scale = exp(min(rate + died * sd * sd, 100.0))
                if self.link == STEP and knot < end:
                    exposure, node.pull = knot + jump * (end - knot), 1
                    rate, node.share = rate + m.by_knot, 1 - knot / exposure
                scale, chance = scale * exposure, 0
                for j in range(ORDERS[rule]):
                    hazard = scale * factors[j]
                    term = exp(scale * factors[0] - hazard) if j else 1
                    term *= self.rules[2 * rule + 1, j]
                    chance, node.hazard = chance + term, node.hazard + term * hazard
                    node.square += term * hazard * hazard
                node.hazard, node.square = node.hazard / chance, node.square / chance
                self._logs[k] += died * (rate + sd * sd / 2) - scale * factors[0]
                if rule:
                    self._logs[k] += log(chance)
            top = max(top, self._logs[k])
        for k in range(self.spans[g], self.spans[g + 1]):
            self._shares[k] = exp(self._logs[k] - top + self.log_weights[k])
            total += self._shares[k]
        for k in range(self.spans[g], self.spans[g + 1]):
            self._shares[k] /= total
        return top + log(total)

    cdef inline double differentiate_nodes(
        self, Py_ssize_t g, Model* m, double* cov, Model* slopes, int q
    ) noexcept nogil:
        """Move the means by the dropout. Returns what it adds to the curvature in u[0]."""
        cdef Py_ssize_t k
        cdef double share, left, spread, ratio, bend = 0, died = self.died[g], a = m.by_effect
        cdef Node* node
        for k in range(self.spans[g], self.spans[g + 1]):
            share, node = self._shares[k], <Node*> row_of(self.nodes, k - self.spans[g])
            left, ratio = died - node.hazard, self.knot(m, k) / m.mean_knot
            spread = node.square - node.hazard * node.hazard - node.hazard
            slopes.log_knot += share * (ratio - 1)
            if self.link == LOG or self.link == LINEAR:
                slopes.log_knot -= share * left * m.by_knot * (1 if self.link == LOG else ratio)
            slopes.level += share * left
            if self.link:
                slopes.by_knot += share * (died * node.pull - node.hazard * node.share)
            slopes.by_effect += share * (node.mean[0] * left + cov[0] * a * (left * left + spread))
            add_scaled(node.mean, a * left, cov, q)
            bend += share * a * a * spread
        return bend

    cdef inline void add_node(
        self, double* moments, Py_ssize_t g, Py_ssize_t k, Model* m, int q
    ) noexcept nogil:
        """To the posterior mean of the outer square of (1, K, mean of u)."""
        cdef double[F] f
        f[0], f[1] = 1, self.knot(m, k)
        set_scaled(f + 2, 1, (<Node*> row_of(self.nodes, k - self.spans[g])).mean, q)
        add_outer(moments, self._shares[k], f, f, q + 2, q + 2)

    cdef inline void differentiate_rows(
        self, Py_ssize_t g, Model* m, double* cov, Model* slopes, double* gradient, int q
    ) noexcept nogil:
        cdef Py_ssize_t i, j, k = self.spans[g], side, size = q + 2
        cdef double[F * F] whole, early, part
        cdef double[F] a, pulls
        cdef double w, slope
        cdef double* v
        memset(whole, 0, sizeof(whole))
        memset(early, 0, sizeof(early))
        for j in range(self.spans[g], self.spans[g + 1]):
            self.add_node(whole, g, j, m, q)
        for j in range(q):
            self._means[g, j] = whole[2 + j]
            for i in range(q):
                self._squares[g, j * q + i] = whole[(2 + j) * size + 2 + i] + cov[j * q + i]
        for i in range(self.bounds[g], self.bounds[g + 1]):
            while k < self.spans[g + 1] and self.knot(m, k) <= self.times[i]:
                self.add_node(early, g, k, m, q)
                k += 1
            w, v = m.precision * self.weights[i], row_of(self.v, i)
            for side in range(2):  # the row is after the knot, and then before it
                for j in range(size * size):
                    part[j] = whole[j] - early[j] if side else early[j]
                slope = m.before if side else m.after
                a[0], a[1] = self.residuals[i] - slope * self.times[i], slope
                set_scaled(a + 2, -1, v, q)
                for j in range(size):  # the means of the error, times 1, K and u
                    pulls[j] = w * dot(part + j * size, a, size)
                for j in range(q if side else 0):
                    pulls[2 + j] -= w * dot(cov + j * q, v, q)
                add_scaled(gradient, pulls[0], row_of(self.x, i), self.p)
                slopes.precision += dot(pulls, a, size)
                add_outer(slopes.root, 1, row_of(self.z, i), pulls + 2, q, q)
                if side:
                    slopes.before += pulls[0] * self.times[i] - pulls[1]
                else:
                    slopes.after += pulls[0] * self.times[i] - pulls[1]
                if self.is_common:
                    slopes.log_knot -= slope * pulls[1]
