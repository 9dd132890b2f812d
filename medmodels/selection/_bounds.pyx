"""The best subsets of a linear model, by branch and bound (Gatu and Kontoghiorghes, 2006).

The rows u of `roots` have the inverse of X'X as their products, and u . target is a coefficient.
Dropping a column adds (u . target)^2 / |u|^2 to the residual sum of squares, and leaves the other
rows orthogonal to its own. That is Gram and Schmidt's step, so long chains of them stay accurate.

A node is a model, some of whose terms may still be dropped. It sorts them by what that would cost.
Child i drops the i-th and fixes the dearer ones. No model below a child fits better than it does.
Terms are runs of rows between `bounds`, and sets of them are bits. `above` has, for each term,
those that must go with it, itself included.
"""

import numpy as np

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from medmodels.numerics._linalg cimport add_scaled, row_of

cdef enum:
    MAX_TERMS = 64


cdef struct Node:
    uint64_t present, loose  # its terms, and those of them that it may drop
    Py_ssize_t size, fixed_size, n_terms, n_fixed
    double rss


cdef inline double product(const double* a, const double* b, Py_ssize_t n) noexcept nogil:
    """For n a multiple of 4. Separate sums let the compiler use vectors."""
    cdef double[4] sums = [0, 0, 0, 0]
    cdef Py_ssize_t j, k
    for j in range(0, n, 4):
        for k in range(4):
            sums[k] += a[j + k] * b[j + k]
    return (sums[0] + sums[2]) + (sums[1] + sums[3])


@cython.final
cdef class _Search:
    cdef Py_ssize_t p, width, n_terms, n_best, max_terms, visits, budget
    cdef const Py_ssize_t[::1] bounds
    cdef const uint64_t[::1] above
    cdef const double[::1] target
    cdef double[:, :, ::1] roots  # by depth
    cdef double[:, ::1] dropped, sums
    cdef uint64_t[:, ::1] sets
    cdef double[::1] bars  # by size: what a model must beat, at that size and at all below

    cdef double cost(self, Py_ssize_t depth, uint64_t terms, Py_ssize_t* n_rows) noexcept nogil:
        """That of dropping some terms. Their rows are left in `dropped`, orthonormal."""
        cdef Py_ssize_t t = 0, j, k, n = 0
        cdef double total = 0, scale
        cdef double* row
        while terms >> t:
            if terms >> t & 1:
                for j in range(self.bounds[t], self.bounds[t + 1]):
                    row = row_of(self.dropped, n)
                    memcpy(row, &self.roots[depth, j, 0], self.width * sizeof(double))
                    self.project(row, n)
                    scale = product(row, row, self.width) ** -0.5
                    for k in range(self.width):
                        row[k] *= scale
                    total += product(row, &self.target[0], self.width) ** 2
                    n += 1
            t += 1
        n_rows[0] = n
        return total

    cdef inline void project(self, double* row, Py_ssize_t n_dropped) noexcept nogil:
        cdef Py_ssize_t k
        cdef double* axis
        for k in range(n_dropped):
            axis = row_of(self.dropped, k)
            add_scaled(row, -product(row, axis, self.width), axis, self.width)

    cdef void record(self, Node node) noexcept nogil:
        cdef Py_ssize_t k = self.n_best - 1, size = node.size
        if node.n_terms > self.max_terms or not node.rss < self.bars[size]:
            return
        while k and self.sums[size, k - 1] > node.rss:
            self.sums[size, k], self.sets[size, k] = self.sums[size, k - 1], self.sets[size, k - 1]
            k -= 1
        self.sums[size, k], self.sets[size, k] = node.rss, node.present
        for k in range(size, self.p + 1):
            self.bars[k] = min(self.bars[k], self.sums[size, self.n_best - 1])

    cdef int visit(self, Node node, Py_ssize_t depth) except -1 nogil:
        cdef Node[MAX_TERMS] children
        cdef Py_ssize_t[MAX_TERMS] order
        cdef double[MAX_TERMS] costs
        cdef Py_ssize_t t, i, j, n_rows, n = 0
        cdef uint64_t gone
        cdef double* row
        cdef Node child
        self.visits += 1
        if self.visits > self.budget:
            return 0
        if not self.visits % 20000:
            with gil:
                PyErr_CheckSignals()

        for t in range(self.n_terms):
            gone = self.above[t] & node.present
            if not node.loose >> t & 1:
                continue
            if gone & ~node.loose:  # it is a margin of a fixed term
                self.fix(&node, t)
                continue
            if gone == <uint64_t> 1 << t and self.bounds[t + 1] == self.bounds[t] + 1:
                row = &self.roots[depth, self.bounds[t], 0]
                costs[t] = product(row, &self.target[0], self.width) ** 2
                costs[t] /= product(row, row, self.width)
            else:
                costs[t] = self.cost(depth, gone, &n_rows)
            i, n = n, n + 1
            while i and costs[order[i - 1]] < costs[t]:
                order[i] = order[i - 1]
                i -= 1
            order[i] = t
        for i in range(n):
            children[i] = node
            self.fix(&node, order[i])

        for i in range(n - 1, -1, -1):  # good models come early, and lower the bars
            child, gone = children[i], self.above[order[i]] & node.present
            child.rss += costs[order[i]]
            if gone & ~child.loose or child.n_fixed > self.max_terms:
                continue
            if not child.rss < self.bars[child.fixed_size]:
                continue
            self.cost(depth, gone, &n_rows)
            child.present, child.loose = child.present & ~gone, child.loose & ~gone
            child.size -= n_rows
            for j in range(i, n):
                t = order[j]
                child.n_terms -= gone >> t & 1
                if child.loose >> t & 1:
                    self.descend(depth, t, n_rows)
            self.record(child)
            if child.loose:
                self.visit(child, depth + 1)
        return 0

    cdef inline void fix(self, Node* node, Py_ssize_t t) noexcept nogil:
        node.loose &= ~(<uint64_t> 1 << t)
        node.fixed_size += self.bounds[t + 1] - self.bounds[t]
        node.n_fixed += 1

    cdef inline void descend(self, Py_ssize_t depth, Py_ssize_t t, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t j
        cdef double* row
        for j in range(self.bounds[t], self.bounds[t + 1]):
            row = &self.roots[depth + 1, j, 0]
            memcpy(row, &self.roots[depth, j, 0], self.width * sizeof(double))
            self.project(row, n)


def best_subsets(roots, target, double rss, bounds, above, n_best, max_terms, bars, budget):
    """The sets of terms and their sums of squares: the `n_best` of each number of columns.

    A model is left out if so many of one smaller size all fit better, or if it fails its size's
    one of the falling `bars`. The last result says whether the `budget` of nodes was enough.
    """
    cdef _Search search = _Search()
    cdef Py_ssize_t p = len(target), n = len(above), width = (p + 3) // 4 * 4
    cdef uint64_t everything = (1 << int(n)) - 1
    cdef Node root = Node(everything, everything, p, 0, n, 0, rss)
    search.p, search.width, search.n_terms = p, width, n
    search.n_best, search.max_terms, search.bounds, search.above = n_best, max_terms, bounds, above
    search.roots = stack = np.zeros((n + 1, p, width))
    search.target = padded = np.zeros(width)
    stack[0, :, :p], padded[:p] = roots, target
    search.dropped = np.empty((p, width))
    search.sums = sums = np.full((p + 1, n_best), INFINITY)
    search.sets = sets = np.zeros((p + 1, n_best), dtype=np.uint64)
    search.budget = budget
    search.bars = bars = np.array(bars)
    with nogil:
        search.record(root)
        search.visit(root, 0)
    found = np.isfinite(sums) & (sums <= bars[:, None])
    return sets[found], sums[found], search.visits <= budget
