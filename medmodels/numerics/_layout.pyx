"""Where the entries of the blocked matrices A and M of _blocked.pyx are kept.

A node is one group's rows of the upper triangle, and X has the last node. The first `n_sparse`
factors are each nested in the next, so eliminating their nodes fills in nothing but the tail: the
other factors and X, held as one dense matrix. Each factor's columns, and X, are row-major.
"""

import numpy as np

from medmodels.numerics._rows import group_order

from libc.stdlib cimport qsort

from medmodels.numerics._linalg cimport row_of


cdef int compare(const void* a, const void* b) noexcept nogil:
    return (<const int*> a)[0] - (<const int*> b)[0]


cdef class Layout:
    def __init__(self, groupings, Py_ssize_t n_sparse, const double[:, ::1] dense):
        cdef Py_ssize_t f, g, j, k = len(groupings)
        cdef const double[:, ::1] z
        cdef const Py_ssize_t[::1] codes
        cdef Part* part
        self.owned, self.dense, self.n_factors, self.n_sparse = [groupings], dense.base, k, n_sparse
        self.n_rows, self.n_dense = dense.shape[0], dense.shape[1]
        self.parts = part = <Part*> self.allocate((k + 1) * sizeof(Part))
        for grouping in groupings:
            z, codes, n_levels = grouping.z, grouping.codes, grouping.n_levels
            part.z, part.codes, part.size = row_of(z, 0), &codes[0], z.shape[1]
            part[1].first_node = part.first_node + n_levels
            part[1].first_column = part.first_column + n_levels * part.size
            part[1].first_root = part.first_root + part.size * part.size
            self.largest = max(self.largest, part.size)
            part += 1
        part.z, part.size = row_of(dense, 0), self.n_dense
        self.n_effects, self.n_columns = part.first_column, part.first_column + self.n_dense
        self.n_sparse_nodes = self.parts[n_sparse].first_node
        self.tail_size = self.n_columns - self.parts[n_sparse].first_column

        self.node_of = np.empty(self.n_columns, dtype=np.intc)
        self.node_of[self.n_effects :] = part.first_node
        for f in range(k):
            part = self.parts + f
            for g in range(part[1].first_node - part.first_node):
                for j in range(part.size):
                    self.node_of[part.first_column + g * part.size + j] = part.first_node + g
        orders = [group_order(one.codes, one.n_levels) for one in groupings[:n_sparse]]
        self.rows, self.bounds = orders[0] if n_sparse == 1 else (
            np.concatenate([rows for rows, _ in orders]),
            np.concatenate([[0]] + [b[1:] + f * self.n_rows for f, (_, b) in enumerate(orders)]),
        )
        self.find_neighbours()

    cdef void* allocate(self, Py_ssize_t size) except NULL:
        """Zeroed memory that lives as long as the system."""
        cdef unsigned char[::1] memory = np.zeros(size, dtype=np.uint8)
        self.owned.append(memory)
        return &memory[0]

    cdef int find_neighbours(self) except -1:
        """List for each node the columns that share a row with it, and lay out M's store."""
        cdef Py_ssize_t f, h, g, j, c, level, used = 0, k = self.n_factors, room = self.tail_size
        cdef Py_ssize_t last, n_nodes = self.parts[k].first_node + 1
        cdef Node* node
        cdef Part* other
        for f in range(self.n_sparse):
            level = self.parts[f + 1].first_node - self.parts[f].first_node
            room += level * (self.parts[f].size + self.n_dense)
            for h in range(f + 1, k):
                room += self.parts[h].size * (level if h < self.n_sparse else self.n_rows)
        self.columns = np.empty(room + 1, dtype=np.intc)
        self.marks = np.full(n_nodes, -1, dtype=np.intc)
        self.nodes = <Node*> self.allocate(n_nodes * sizeof(Node))

        for f in range(k + 1):
            last = self.parts[f + 1].first_node if f < k else n_nodes
            for g in range(self.parts[f].first_node, last):
                node = self.nodes + g
                node.size, node.factor = self.parts[f].size, f
                c = self.parts[f].first_column + (g - self.parts[f].first_node) * node.size
                if f >= self.n_sparse:
                    c -= self.n_columns - self.tail_size
                    node.start = self.tail_start + c * (self.tail_size + 1)
                    node.first, node.stride = used + c, self.tail_size
                    node.width = self.tail_size - c
                    continue
                node.first = used
                for j in range(node.size):
                    self.columns[used + j] = c + j
                used += node.size
                for h in range(f + 1, k):
                    other = self.parts + h
                    for j in range(self.bounds[g], self.bounds[g + 1]):
                        level = other.codes[self.rows[j]]
                        if self.marks[other.first_node + level] != g:
                            self.marks[other.first_node + level] = g
                            for c in range(other.size):
                                self.columns[used + c] = other.first_column + level * other.size + c
                            used += other.size
                if self.n_sparse < k:
                    qsort(&self.columns[node.first], used - node.first, sizeof(int), compare)
                for j in range(self.n_dense):
                    self.columns[used + j] = self.n_effects + j
                used += self.n_dense
                node.stride = node.width = used - node.first
                node.start = self.tail_start
                self.tail_start += node.size * node.width
                self.widest = max(self.widest, <Py_ssize_t> node.width)
        for j in range(self.tail_size):
            self.columns[used + j] = self.n_columns - self.tail_size + j
        return 0

    cdef Py_ssize_t place_products(self) noexcept nogil:
        """Lay out A's store, and return its size.

        It is like M's, but the groups of the tail's last factor share no rows with each other, so
        their short rows lie side by side, after those of X.
        """
        cdef Py_ssize_t g, abreast, m = self.tail_size, k = self.n_factors
        cdef Py_ssize_t first = self.parts[max(k - 1, self.n_sparse)].first_node
        cdef Py_ssize_t last = self.parts[k].first_node
        cdef Py_ssize_t at = self.tail_start + (m - self.nodes[first].width) * m
        cdef Node* node
        for g in range(first):
            node = self.nodes + g
            node.source, node.linked = node.start, node.width - self.n_dense
        self.nodes[last].source, at = at, at + self.n_dense * m
        for g in range(last - first):
            node = self.nodes + first + g
            node.linked, abreast = node.size, m // (node.size + self.n_dense)
            if g % abreast == 0:
                at += node.size * m
            node.source = at - node.size * m + g % abreast * (node.size + self.n_dense)
        return at
