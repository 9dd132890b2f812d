"""The No-U-Turn sampler (Hoffman and Gelman, 2014), with multinomial draws (Betancourt, 2017).

A point moves by ``factor @ momentum``, so a factor of the posterior's covariance makes it round.
Each chain needs its own density and its own generator.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, exp, fabs, isfinite, log, log1p, pow, sqrt
from libc.string cimport memcpy, memset
from numpy.random cimport bitgen_t
from numpy.random.c_distributions cimport random_standard_normal, random_standard_uniform

from medmodels.numerics._linalg cimport add_scaled, dot
from medmodels.numerics._random cimport stream_of

cdef enum:
    MAX_DEPTH = 10
    DIVERGENCE = 1000  # of the energy


cdef class Density(Objective):
    """A log density with its gradient. A value that is not finite is outside its support."""

    cdef double log_density(self, const double* point, double* gradient) noexcept nogil:
        return -INFINITY

    cpdef int evaluate(self, const double[::1] coef) except -1:
        self.value = self.log_density(&coef[0], &self._gradient[0])
        return 0


# A state is a point, its gradient and its log density, end to end.
ctypedef struct Edge:
    double* state
    double* momentum
    double* force  # the gradient in the momentum's coordinates

ctypedef struct Tree:
    double* state  # drawn from all of its own
    double* first  # the momenta at its ends, in the order of growth
    double* last
    double* total
    double log_weight


@cython.final
cdef class Chain:
    cdef Density density
    cdef object rng
    cdef bitgen_t* stream
    cdef double[:, ::1] factor, transposed, memory
    cdef Edge[2] edges
    cdef Tree[MAX_DEPTH + 1] trees  # the last is the whole path, which holds the current state
    cdef Py_ssize_t d, n_steps
    cdef double step, energy, accepted
    cdef bint has_diverged
    cdef readonly Py_ssize_t n_divergent  # since the step was last tuned

    def __init__(self, Density density, const double[::1] start, rng):
        """The density must be finite at `start`."""
        cdef Py_ssize_t i, d = start.shape[0]
        cdef double* row
        self.density, self.rng, self.stream, self.d = density, rng, stream_of(rng), d
        self.memory = np.zeros((MAX_DEPTH + 3, 5 * d + 1))
        for i in range(MAX_DEPTH + 3):
            row = &self.memory[i, 0]
            if i > MAX_DEPTH:
                self.edges[i - MAX_DEPTH - 1] = Edge(row, row + 2 * d + 1, row + 3 * d + 1)
            else:
                self.trees[i] = Tree(row, row + 2 * d + 1, row + 3 * d + 1, row + 4 * d + 1, 0)
        self.memory[MAX_DEPTH, :d] = start
        row = self.trees[MAX_DEPTH].state
        row[2 * d] = density.log_density(row, row + d)
        self.step = 0.5 / d**0.25

    def run(self, double[:, ::1] states, factor, double target):
        """Fill `states` with draws. A `target` acceptance rate above zero tunes the step."""
        cdef Py_ssize_t i
        cdef double gap = 0, centre = log(2 * self.step), mean = 0
        self.factor, self.transposed = np.array(factor, order="C"), np.array(factor.T, order="C")
        with nogil:
            for i in range(states.shape[0]):
                self.transition()
                self.copy_state(&states[i, 0], self.trees[MAX_DEPTH].state)
                if target:  # Nesterov's dual averaging
                    gap += (target - self.accepted / self.n_steps - gap) / (i + 11)
                    self.step = exp(centre - sqrt(i + 1) * gap / 0.1)
                    mean += (log(self.step) - mean) * pow(i + 1, -0.75)
                else:
                    self.n_divergent += self.has_diverged
        if target:
            self.step, self.n_divergent = exp(mean), 0

    cdef void transition(self) noexcept nogil:
        cdef Tree* path = &self.trees[MAX_DEPTH]
        cdef Py_ssize_t j, depth, side, facing = 1, d = self.d
        cdef Edge* edge
        for j in range(d):
            path.first[j] = path.last[j] = path.total[j] = random_standard_normal(self.stream)
        for side in range(2):
            edge = &self.edges[side]
            self.copy_state(edge.state, path.state)
            memcpy(edge.momentum, path.first, d * sizeof(double))
            self.set_force(edge)
        self.energy = dot(path.first, path.first, d) / 2 - path.state[2 * d]
        path.log_weight, self.accepted, self.n_steps, self.has_diverged = 0, 0, 0, False
        for depth in range(MAX_DEPTH):
            side = random_standard_uniform(self.stream) < 0.5
            if side != facing:
                path.first, path.last, facing = path.last, path.first, side
            if not self.grow(&self.trees[depth], depth, side):
                break
            if not self.join(path, &self.trees[depth], True):
                break

    cdef bint grow(self, Tree* tree, Py_ssize_t depth, Py_ssize_t side) noexcept nogil:
        """Make `tree` of 2^depth steps, using those below that depth. False if it must stop."""
        cdef Py_ssize_t j, d = self.d
        cdef Edge* edge = &self.edges[side]
        if depth:
            return (
                self.grow(tree, depth - 1, side)
                and self.grow(&self.trees[depth - 1], depth - 1, side)
                and self.join(tree, &self.trees[depth - 1], False)
            )
        self.leapfrog(edge, self.step if side else -self.step)
        self.n_steps += 1
        tree.log_weight = self.energy + edge.state[2 * d] - dot(edge.momentum, edge.momentum, d) / 2
        if not (isfinite(tree.log_weight) and tree.log_weight > -DIVERGENCE):
            self.has_diverged = True
            return False
        self.accepted += exp(min(tree.log_weight, 0.0))
        self.copy_state(tree.state, edge.state)
        for j in range(d):
            tree.first[j] = tree.last[j] = tree.total[j] = edge.momentum[j]
        return True

    cdef bint join(self, Tree* old, Tree* new, bint favour_new) noexcept nogil:
        """Add `new` to `old`. False if they turn back, as a whole or across their seam."""
        cdef Py_ssize_t d = self.d
        cdef double odds = new.log_weight - old.log_weight
        cdef bint goes_on = (
            self.runs_along(old.total, new.first, old.first, new.first)
            and self.runs_along(new.total, old.last, old.last, new.last)
            and self.runs_along(old.total, new.total, old.first, new.last)
        )
        old.log_weight = max(old.log_weight, new.log_weight) + log1p(exp(-fabs(odds)))
        if random_standard_uniform(self.stream) < exp(
            odds if favour_new else new.log_weight - old.log_weight
        ):
            self.copy_state(old.state, new.state)
        add_scaled(old.total, 1, new.total, d)
        memcpy(old.last, new.last, d * sizeof(double))
        return goes_on

    cdef bint runs_along(self, double* a, double* b, double* first, double* last) noexcept nogil:
        cdef Py_ssize_t j
        cdef double at_first = 0, at_last = 0
        for j in range(self.d):
            at_first += (a[j] + b[j]) * first[j]
            at_last += (a[j] + b[j]) * last[j]
        return at_first > 0 and at_last > 0

    cdef void leapfrog(self, Edge* edge, double step) noexcept nogil:
        cdef Py_ssize_t j, d = self.d
        add_scaled(edge.momentum, step / 2, edge.force, d)
        for j in range(d):
            add_scaled(edge.state, step * edge.momentum[j], &self.transposed[j, 0], d)
        edge.state[2 * d] = self.density.log_density(edge.state, edge.state + d)
        self.set_force(edge)
        add_scaled(edge.momentum, step / 2, edge.force, d)

    cdef void set_force(self, Edge* edge) noexcept nogil:
        cdef Py_ssize_t j, d = self.d
        memset(edge.force, 0, d * sizeof(double))
        for j in range(d):
            add_scaled(edge.force, edge.state[d + j], &self.factor[j, 0], d)

    cdef void copy_state(self, double* to, const double* state) noexcept nogil:
        memcpy(to, state, (2 * self.d + 1) * sizeof(double))
