"""A vector of m estimates that changes in steps, and the variance of its error.

A step multiplies the row vector by a matrix T, which is the identity plus a few flows. The error U
of the estimates follows

    U <- U T + sum over the step's shocks j of (pull_j . R + noise_j + own_j) load_j.

R holds q numbers that no step changes, such as the errors of the coefficients. In a model-based
variance the noises are independent. In a jackknife each unit has its own U and R: R also holds its
weight at risk, and own_j its events. The sum S of the units' outer products of (U, R) then follows
the same linear map. So a unit is visited only when it changes, and catches up on the steps between
by their product, which a forest with path halving keeps. The time is near linear, not units by
steps.

Each list is sorted by step, and comes with the bounds of the steps within it.
"""

import numpy as np

cimport cython
from libc.string cimport memcpy, memset

from medmodels.numerics._linalg cimport add_outer, add_scaled, data_of, row_of


def walk(flows, const double[::1] start, const double[:, ::1] added=None):
    """The estimates before the first step, and after each. Steps may have rows `added`."""
    cdef const Py_ssize_t[::1] bounds = flows.bounds, sources = flows.sources
    cdef const Py_ssize_t[::1] targets = flows.targets
    cdef const double[::1] sizes = flows.sizes
    cdef Py_ssize_t t, j
    result = np.empty((bounds.shape[0], start.shape[0]))
    cdef double[:, ::1] out = result
    out[0] = start
    with nogil:
        for t in range(bounds.shape[0] - 1):
            memcpy(row_of(out, t + 1), row_of(out, t), start.shape[0] * sizeof(double))
            for j in range(bounds[t], bounds[t + 1]):
                out[t + 1, targets[j]] += sizes[j] * out[t, sources[j]]
            if added is not None and t < added.shape[0]:
                add_scaled(row_of(out, t + 1), 1, row_of(added, t), start.shape[0])
    return result


@cython.final
cdef class Spread:
    """`moments` are those of (U, R) at the start, and are overwritten."""

    cdef const Py_ssize_t[::1] flow_bounds, sources, targets, shock_bounds
    cdef const double[::1] sizes
    cdef const double[:, ::1] loads, pulls
    cdef double[:, ::1] moments, step, products
    cdef double[::1] spare, before
    cdef Py_ssize_t[::1] parents
    cdef Py_ssize_t m, width, root

    def __init__(self, flows, shock_bounds, loads, pulls, moments):
        self.flow_bounds, self.sizes = flows.bounds, flows.sizes
        self.sources, self.targets = flows.sources, flows.targets
        self.shock_bounds, self.loads, self.pulls = shock_bounds, loads, pulls
        self.moments = moments
        self.m, self.width = loads.shape[1], len(moments)
        self.step = np.empty((self.width, self.m))
        self.spare, self.before = np.empty(self.width * self.m), np.empty(self.width)

    def with_noise(self, const double[::1] sds):
        """The model-based variances after each step."""
        cdef Py_ssize_t t, j, i
        cdef double* load
        result = np.empty((self.shock_bounds.shape[0] - 1, self.m))
        cdef double[:, ::1] out = result
        with nogil:
            for t in range(out.shape[0]):
                self.advance(t)
                for j in range(self.shock_bounds[t], self.shock_bounds[t + 1]):
                    load = row_of(self.loads, j)
                    for i in range(self.m):
                        add_scaled(row_of(self.moments, i), sds[j] * sds[j] * load[i], load, self.m)
                self.record(row_of(out, t))
        return result

    def with_units(
        self, double[:, ::1] states, const double[::1] counts, const Py_ssize_t[::1] bounds,
        const Py_ssize_t[::1] units, const Py_ssize_t[::1] slots, const double[::1] amounts,
    ):
        """The jackknife variances. Each unit has a row of `states`, and occurs `counts` times.

        The changes come before each step, and after the last. One adds its amount to a place in its
        unit's R; or, if its slot is -1 - j, that multiple of shock j's load to its U.
        """
        cdef Py_ssize_t t, i, unit, n_nodes = 1, n = self.shock_bounds.shape[0] - 1
        cdef Py_ssize_t[::1] nodes, stamps, finals
        nodes, stamps, finals = np.zeros((3, states.shape[0]), dtype=np.intp)
        cdef unsigned char[::1] is_node = np.zeros(n + 1, dtype=np.uint8)
        for t in range(n, 0, -1):  # a node starts wherever a unit changes that will change again
            for i in range(bounds[t], bounds[t + 1]):
                is_node[t] |= finals[units[i]] > t
                finals[units[i]] = max(finals[units[i]], t)
            n_nodes += is_node[t]
        self.products = np.empty((n_nodes, self.width * self.m))
        self.parents, self.root = np.arange(1, n_nodes + 1), 0
        result = np.empty((n, self.m))
        cdef double[:, ::1] out = result
        with nogil:
            self.set_identity(row_of(self.products, 0))
            for t in range(n + 1):
                for i in range(bounds[t], bounds[t + 1]):
                    unit = units[i]
                    if stamps[unit] < t:
                        self.catch_up(row_of(states, unit), nodes[unit])
                        stamps[unit], nodes[unit] = t, self.root + 1
                    self.change(row_of(states, unit), counts[unit], slots[i], amounts[i])
                if t:
                    self.record(row_of(out, t - 1))
                if is_node[t]:
                    self.root += 1
                    self.set_identity(row_of(self.products, self.root))
                if t < n and self.advance(t):
                    self.compose(row_of(self.products, self.root), row_of(self.step, 0))
        return result

    cdef bint advance(self, Py_ssize_t t) noexcept nogil:
        """Take the moments through a step. False if nothing happens in it."""
        cdef Py_ssize_t i, j, m = self.m, width = self.width
        cdef double* step = row_of(self.step, 0)
        cdef double* top = data_of(self.spare)
        if self.shock_bounds[t] == self.shock_bounds[t + 1] and (
            self.flow_bounds[t] == self.flow_bounds[t + 1]
        ):
            return False
        self.set_identity(step)
        for j in range(self.flow_bounds[t], self.flow_bounds[t + 1]):
            step[self.sources[j] * m + self.targets[j]] += self.sizes[j]
        for j in range(self.shock_bounds[t], self.shock_bounds[t + 1]):
            add_outer(step + m * m, 1, row_of(self.pulls, j), row_of(self.loads, j), width - m, m)
        for i in range(width):
            self.apply(row_of(self.moments, i), step)
        for j in range(m):
            for i in range(width):
                top[j * width + i] = self.moments[i, j]
            self.apply(top + j * width, step)
        memcpy(row_of(self.moments, 0), top, m * width * sizeof(double))
        return True

    cdef inline void apply(self, double* state, const double* product) noexcept nogil:
        """A product's rows give what each element of a state adds to the new U."""
        cdef Py_ssize_t i, j
        cdef double total
        for j in range(self.m):
            total = 0
            for i in range(self.width):
                total += state[i] * product[i * self.m + j]
            self.before[j] = total
        for j in range(self.m):
            state[j] = self.before[j]

    cdef inline void compose(self, double* first, const double* second) noexcept nogil:
        cdef Py_ssize_t i, j, k, m = self.m
        cdef double total
        for i in range(self.width):
            for j in range(m):
                total = second[i * m + j] if i >= m else 0
                for k in range(m):
                    total += first[i * m + k] * second[k * m + j]
                self.before[j] = total
            for j in range(m):
                first[i * m + j] = self.before[j]

    cdef void catch_up(self, double* state, Py_ssize_t node) noexcept nogil:
        """A node's product leads to its parent, and the root's to the present."""
        cdef Py_ssize_t parent
        while node <= self.root:
            parent = self.parents[node]
            if parent < self.root:
                self.compose(row_of(self.products, node), row_of(self.products, parent))
                self.parents[node] = self.parents[parent]
            self.apply(state, row_of(self.products, node))
            node = self.parents[node]

    cdef void change(
        self, double* state, double count, Py_ssize_t slot, double amount
    ) noexcept nogil:
        cdef Py_ssize_t j
        if slot >= 0:
            self.move(state, count, self.m + slot, amount)
        else:
            for j in range(self.m):
                self.move(state, count, j, amount * self.loads[-1 - slot, j])

    cdef void move(self, double* state, double count, Py_ssize_t j, double by) noexcept nogil:
        cdef Py_ssize_t i
        if by:
            state[j] += by / 2
            for i in range(self.width):
                self.moments[i, j] += count * by * state[i]
                self.moments[j, i] += count * by * state[i]
            state[j] += by / 2

    cdef inline void set_identity(self, double* product) noexcept nogil:
        cdef Py_ssize_t j
        memset(product, 0, self.width * self.m * sizeof(double))
        for j in range(self.m):
            product[j * (self.m + 1)] = 1

    cdef inline void record(self, double* out) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.m):
            out[j] = max(self.moments[j, j], 0.0)
