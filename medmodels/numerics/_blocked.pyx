"""The penalised cross-products of a mixed model, factorised in blocks.

    M = L' A L + J,   A = [Z X]' diag(w) [Z X]

Z has a block of columns for each group of each grouping factor. L is block-diagonal, with the
factor's lower-triangular root for each group and the identity for the dense columns X. J is the
identity on Z's columns and zero on X's (Bates et al., 2015).

A node is one group's rows of the upper triangle, and X is the last factor, with one node. The first
`n_sparse` factors are each nested in the next, so eliminating their nodes fills in nothing but the
tail: the other factors and X, held as one dense matrix for LAPACK. The entries of the inverse on
this same pattern (Takahashi et al., 1973) give the derivatives in L.

`codes` is n by factors, with X's zeros last. `z` is n by the sum of `sizes`, in that order.
"""

import numpy as np

from medmodels.numerics._rows import group_order
from medmodels.numerics.threads import count_chunks, run_chunks

from libc.math cimport NAN, log, sqrt
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memset
from scipy.linalg.cython_lapack cimport dpotrf, dpotri, dpotrs

from medmodels.numerics._linalg cimport add_scaled, chunk_start, data_of, row_of, set_scaled

cdef enum:
    SMALL_TAIL = 64  # up to this size each thread can have its own copy of the tail
    STRIP = 96
    PAD = 16


cdef int compare(const void* a, const void* b) noexcept nogil:
    return (<const int*> a)[0] - (<const int*> b)[0]


cdef class BlockedSystem:
    def __init__(self, codes, z, sizes, levels, Py_ssize_t n_sparse):
        cdef Py_ssize_t f, g, c, n = codes.shape[0], k = len(sizes)
        self.codes, self.z, self.n_factors, self.n_sparse = codes, z, k, n_sparse
        cdef Py_ssize_t[:, ::1] table = np.zeros((5, k + 1), dtype=np.intp)
        self.sizes, self.first_node, self.first_column = table[0], table[1], table[2]
        self.z_start, self.root_start = table[3], table[4]
        for f in range(k):
            self.sizes[f] = sizes[f]
            self.first_node[f + 1] = self.first_node[f] + levels[f]
            self.first_column[f + 1] = self.first_column[f] + levels[f] * sizes[f]
            self.z_start[f + 1] = self.z_start[f] + sizes[f]
            self.root_start[f + 1] = self.root_start[f] + sizes[f] * sizes[f] * (f < k - 1)
        self.n_columns, self.n_effects = self.first_column[k], self.first_column[k - 1]
        self.n_sparse_nodes = self.first_node[n_sparse]
        self.tail_size = self.n_columns - self.first_column[n_sparse]
        self.largest = max(sizes)

        self.node_of = np.empty(self.n_columns, dtype=np.intc)
        for f in range(k):
            for c in range(self.first_column[f], self.first_column[f + 1]):
                self.node_of[c] = self.first_node[f] + (c - self.first_column[f]) // self.sizes[f]
        members = codes[:, :n_sparse] + np.asarray(self.first_node[:n_sparse])
        self.rows, self.bounds = group_order(members.ravel(), self.n_sparse_nodes)
        if n_sparse > 1:
            for g in range(n * n_sparse):
                self.rows[g] //= n_sparse
        self.find_neighbours(self.first_node[k])

        is_parallel = n_sparse == 1 and self.tail_size <= SMALL_TAIL
        self.n_chunks = count_chunks(4 * self.n_sparse_nodes, self.widest) if is_parallel else 1
        tail = self.tail_size * self.tail_size
        self.products = np.empty(self.tail_start + tail)
        self.store = np.empty(self.tail_start + self.n_chunks * (tail + PAD))
        self.spare = np.empty(tail if self.tail_size > 2 * STRIP else 0)
        wide = max(self.widest, self.tail_size)
        self.scratch = np.empty((self.n_chunks, 2 * self.largest * wide + PAD))
        self.maps = np.empty((self.n_chunks, self.widest + PAD), dtype=np.intc)
        self.totals = np.empty((self.n_chunks, self.root_start[k] + PAD))

    cdef int find_neighbours(self, Py_ssize_t n_nodes) except -1:
        """List for each node the columns that share a row with it, and lay out the stores."""
        cdef Py_ssize_t f, h, g, j, c, other, used = 0, n = self.codes.shape[0]
        cdef Py_ssize_t k = self.n_factors, room = self.tail_size, dense = self.sizes[k - 1]
        cdef Node* node
        for f in range(self.n_sparse):
            room += (self.first_node[f + 1] - self.first_node[f]) * (self.sizes[f] + dense)
            room += n * (self.z_start[k - 1] - self.z_start[f + 1])
        self.columns = np.empty(room, dtype=np.intc)
        self.marks = np.full(n_nodes, -1, dtype=np.intc)
        cdef unsigned char[::1] memory = np.empty(n_nodes * sizeof(Node), dtype=np.uint8)
        self.nodes, self.node_memory = <Node*> &memory[0], memory

        for f in range(k):
            for g in range(self.first_node[f], self.first_node[f + 1]):
                node = self.nodes + g
                node.size, node.factor = self.sizes[f], f
                c = self.first_column[f] + (g - self.first_node[f]) * node.size
                if f >= self.n_sparse:
                    c -= self.first_column[self.n_sparse]
                    node.start, node.stride = self.tail_start + c * (self.tail_size + 1), self.tail_size
                    node.first, node.width = used + c, self.tail_size - c
                    continue
                node.first = used
                for j in range(node.size):
                    self.columns[used + j] = c + j
                used += node.size
                for h in range(f + 1, k - 1):
                    for j in range(self.bounds[g], self.bounds[g + 1]):
                        other = self.codes[self.rows[j], h]
                        if self.marks[self.first_node[h] + other] != g:
                            self.marks[self.first_node[h] + other] = g
                            for c in range(self.sizes[h]):
                                self.columns[used] = self.first_column[h] + other * self.sizes[h] + c
                                used += 1
                if f < k - 2:
                    qsort(&self.columns[node.first], used - node.first, sizeof(int), compare)
                for j in range(dense):
                    self.columns[used + j] = self.n_effects + j
                used += dense
                node.stride = node.width = used - node.first
                node.start = self.tail_start
                self.tail_start += node.size * node.width
                self.widest = max(self.widest, <Py_ssize_t> node.width)
        for j in range(self.tail_size):
            self.columns[used + j] = self.first_column[self.n_sparse] + j
        return 0

    # Between the rows of the data and the blocks

    cdef void assemble(self, double* weights) noexcept nogil:
        """Set A. The weights may have any sign."""
        memset(data_of(self.products), 0, self.products.shape[0] * sizeof(double))
        self.visit_rows(self.z, weights, True)

    cdef void visit_rows(self, const double[:, ::1] z, double* values, bint adding) noexcept nogil:
        """If `adding`, add each row's z z' values to A. If not, add z' Q z to its value."""
        cdef Py_ssize_t f, g, i, j
        for g in range(self.n_sparse_nodes):
            self.mark(g)
            for j in range(self.bounds[g], self.bounds[g + 1]):
                i = self.rows[j]
                self.visit_row(self.nodes + g, i, row_of(z, i), values + i, adding)
        for f in range(self.n_sparse, self.n_factors):
            if self.sizes[f]:
                for i in range(z.shape[0]):
                    g = self.first_node[f] + self.codes[i, f]
                    self.visit_row(self.nodes + g, i, row_of(z, i), values + i, adding)

    cdef void mark(self, Py_ssize_t g) noexcept nogil:
        """Note where each neighbour's columns begin in a sparse node."""
        cdef int a = 0, other
        while a < self.nodes[g].width:
            other = self.node_of[self.columns[self.nodes[g].first + a]]
            self.marks[other] = a
            a += self.nodes[other].size

    cdef inline void visit_row(
        self, Node* node, Py_ssize_t i, const double* z, double* value, bint adding
    ) noexcept nogil:
        cdef Py_ssize_t h, a, b, place, f = node.factor
        cdef Node* other
        cdef const double* own = z + self.z_start[f]
        cdef const double* theirs
        cdef double* block
        cdef double total
        for h in range(f, self.n_factors):
            place = self.first_node[h] + self.codes[i, h]
            other, theirs = self.nodes + place, z + self.z_start[h]
            place = self.marks[place] if f < self.n_sparse else other.first - node.first
            block = data_of(self.products if adding else self.store) + node.start + place
            if node.size == 1 and other.size == 1:
                if adding:
                    block[0] += value[0] * own[0] * theirs[0]
                else:
                    value[0] += (1 + (h > f)) * own[0] * block[0] * theirs[0]
                continue
            for a in range(node.size):
                if adding:
                    add_scaled(block + a * node.stride, value[0] * own[a], theirs, other.size)
                else:
                    total = 0
                    for b in range(other.size):
                        total += block[a * node.stride + b] * theirs[b]
                    value[0] += (1 + (h > f)) * own[a] * total

    # The factorisation

    cdef double factorize(self, const double[::1] roots) except? -1:
        """Factorise M for the given `roots`, each row-major and square.

        Returns the log determinant of Z's part; NaN if M is not positive definite.
        """
        cdef Py_ssize_t g, j, chunk
        cdef int failed = 0, m = self.tail_size
        cdef double* tail = data_of(self.store) + self.tail_start
        cdef double total = 0
        self.roots = roots
        with nogil:
            for g in range(self.first_node[1], self.first_node[self.n_factors]):
                self.transform(self.nodes + g, data_of(self.store) + self.nodes[g].start, self.nodes[g].stride)
        run_chunks(self._eliminate_chunk, self.n_chunks)
        with nogil:
            for chunk in range(self.n_chunks):
                total += self.totals[chunk, 0]
                if chunk:
                    add_scaled(tail, 1, tail + chunk * (m * m + PAD), m * m)
            for g in range(self.first_node[1], self.n_sparse_nodes):
                total += self.eliminate(self.nodes + g, 0)
            if m:
                dpotrf("L", &m, tail, &m, &failed)
            for j in range(m - self.sizes[self.n_factors - 1]):
                total += 2 * log(tail[j * (m + 1)])
        return NAN if failed else total

    def _eliminate_chunk(self, Py_ssize_t chunk):
        cdef Py_ssize_t g, n = self.first_node[1], tail = self.tail_size * self.tail_size + PAD
        cdef double total = 0
        with nogil:
            if chunk:
                memset(&self.store[self.tail_start + chunk * tail], 0, tail * sizeof(double))
            for g in range(chunk_start(chunk, self.n_chunks, n), chunk_start(chunk + 1, self.n_chunks, n)):
                self.transform(self.nodes + g, &self.store[self.nodes[g].start], self.nodes[g].stride)
                total += self.eliminate(self.nodes + g, chunk)
        self.totals[chunk, 0] = total

    cdef inline void transform(self, Node* node, double* out, Py_ssize_t stride) noexcept nogil:
        """Write a node's rows of M."""
        cdef Py_ssize_t a, b, j, k, l, size, q = node.size
        cdef Py_ssize_t effects = node.width - self.sizes[self.n_factors - 1]
        cdef const double* source = data_of(self.products) + node.start
        cdef const double* root = data_of(self.roots) + self.root_start[node.factor]
        cdef double* row
        cdef Node* other
        if node.factor == self.n_factors - 1:
            for k in range(q):
                memcpy(out + k * stride, source + k * node.stride, q * sizeof(double))
            return
        for k in range(q):
            set_scaled(out + k * stride, root[k * q + k], source + k * node.stride, node.width)
            for a in range(k + 1, q):
                add_scaled(out + k * stride, root[a * q + k], source + a * node.stride, node.width)
        b = 0
        while b < effects:
            other = self.nodes + self.node_of[self.columns[node.first + b]]
            root, size = data_of(self.roots) + self.root_start[other.factor], other.size
            for k in range(q):
                row = out + k * stride + b
                for j in range(size):
                    row[j] *= root[j * size + j]
                    for l in range(j + 1, size):
                        row[j] += row[l] * root[l * size + j]
            b += size
        for k in range(q):
            out[k * stride + k] += 1

    cdef inline double* locate(self, int* columns, int a, int width, int** places) noexcept nogil:
        """Return `row` such that M[columns[a], columns[b]] is row[places[0][b]], for b >= a."""
        cdef Py_ssize_t b, at = 0, c = columns[a], corner = self.first_column[self.n_sparse]
        if c >= corner:
            places[0] = columns
            return data_of(self.store) + (self.tail_start + (c - corner) * self.tail_size - corner)
        cdef Node* node = self.nodes + self.node_of[c]
        cdef int* theirs = &self.columns[node.first]
        for b in range(a, width):
            while theirs[at] != columns[b]:
                at += 1
            places[0][b] = at
        return data_of(self.store) + node.start + (c - theirs[0]) * node.stride

    cdef inline double eliminate(self, Node* node, Py_ssize_t chunk) noexcept nogil:
        """Turn a node's [D B] into [D^-1 P], with P = D^-1 B, and take B'P from the later rows."""
        cdef int a, b, j, k, q = node.size, width = node.width
        cdef int* columns = &self.columns[node.first]
        cdef int* places
        cdef double* panel = &self.store[node.start]
        cdef double* before = row_of(self.scratch, chunk)
        cdef double* row
        cdef double pivot, determinant = 1
        for j in range(q * width):
            before[j] = panel[j]
        for k in range(q):
            for j in range(k):  # only the upper triangle has been kept up to date
                panel[k * width + j] = panel[j * width + k]
        for k in range(q):
            pivot, panel[k * width + k] = panel[k * width + k], 1
            determinant *= pivot if pivot > 0 else NAN
            set_scaled(panel + k * width, 1 / pivot, panel + k * width, width)
            for j in range(q):
                if j != k:
                    pivot, panel[j * width + k] = panel[j * width + k], 0
                    add_scaled(panel + j * width, -pivot, panel + k * width, width)
        for a in range(q, width):
            places = &self.maps[chunk, 0]
            row = self.locate(columns, a, width, &places) + chunk * (self.tail_size * self.tail_size + PAD)
            for k in range(q):
                pivot = before[k * width + a]
                for b in range(a, width):
                    row[places[b]] -= pivot * panel[k * width + b]
        return log(determinant)

    cdef double* dense_factor(self) noexcept nogil:
        """X's corner of the upper Cholesky factor, whose rows are `tail_size` apart."""
        return data_of(self.store) + self.nodes[self.first_node[self.n_factors - 1]].start

    cdef void solve(self, double* b) noexcept nogil:
        """Overwrite b with M^-1 b, between `factorize` and `invert`."""
        cdef Py_ssize_t g
        cdef int a, k, failed, one = 1, m = self.tail_size
        cdef Node* node
        cdef int* columns
        cdef double* panel
        cdef double* own = row_of(self.scratch, 0)
        for g in range(self.n_sparse_nodes):
            node = self.nodes + g
            columns, panel = &self.columns[node.first], &self.store[node.start]
            for k in range(node.size):
                for a in range(node.size, node.width):
                    b[columns[a]] -= panel[k * node.width + a] * b[columns[k]]
        if m:
            dpotrs("L", &m, &one, &self.store[self.tail_start], &m, b + self.n_columns - m, &m, &failed)
        for g in range(self.n_sparse_nodes - 1, -1, -1):
            node = self.nodes + g
            columns, panel = &self.columns[node.first], &self.store[node.start]
            for k in range(node.size):
                own[k] = 0
                for a in range(node.width):
                    own[k] += (1 if a < node.size else -1) * panel[k * node.width + a] * b[columns[a]]
            memcpy(b + columns[0], own, node.size * sizeof(double))

    # The inverse and the derivatives

    cdef int invert(self, const double[::1] emphasis, double[::1] gradient) except -1:
        """Overwrite the factor U with Q = U^-1 E U^-T, where E is 1 for Z and `emphasis` for X.

        Sets `gradient`, laid out as the roots are, to the derivative of sum(E log(diag(U)^2)).
        """
        cdef Py_ssize_t g, j, k, chunk, dense = self.sizes[self.n_factors - 1]
        cdef int m = self.tail_size
        cdef double* row
        with nogil:
            self.totals[:, :] = 0
            for j in range(dense):  # the inverse is indifferent to scale, so 1e-60 serves as 0
                row = self.dense_factor() + j * (m + 1)
                set_scaled(row, 1 / sqrt(max(emphasis[j], 1e-60)), row, dense - j)
        self.invert_tail()
        with nogil:
            for g in range(self.first_node[self.n_factors] - 1, self.first_node[1] - 1, -1):
                if g < self.n_sparse_nodes:
                    self.invert_node(self.nodes + g, 0)
                else:
                    row = data_of(self.store) + self.nodes[g].start
                    for k in range(self.nodes[g].size):
                        for j in range(k):
                            row[k * m + j] = row[j * m + k]
                if self.nodes[g].factor < self.n_factors - 1:
                    self.differentiate(self.nodes + g, 0)
        run_chunks(self._invert_chunk, self.n_chunks)
        gradient[:] = 0
        for chunk in range(self.n_chunks):
            add_scaled(&gradient[0], 2, &self.totals[chunk, 0], gradient.shape[0])
        return 0

    cdef int invert_tail(self) except -1:
        """A trailing block of the inverse needs only that of the factor, so strips are independent."""
        cdef int failed, m = self.tail_size
        cdef double* tail = data_of(self.store) + self.tail_start
        if m > 2 * STRIP:
            run_chunks(self._invert_strip, (m - 1) // STRIP + 1)
            memcpy(tail, &self.spare[0], self.spare.shape[0] * sizeof(double))
        elif m:
            dpotri("L", &m, tail, &m, &failed)
        return 0

    def _invert_strip(self, Py_ssize_t strip):
        cdef Py_ssize_t j, corner = strip * STRIP * (self.tail_size + 1)
        cdef int failed, m = self.tail_size, rest = m - strip * STRIP, rows = min(rest, <int> STRIP)
        with nogil:
            for j in range(rows):
                memset(&self.spare[corner + j * m], 0, rest * sizeof(double))
                self.spare[corner + j * (m + 1)] = 1
            dpotrs("L", &rest, &rows, &self.store[self.tail_start + corner], &m, &self.spare[corner], &m, &failed)

    def _invert_chunk(self, Py_ssize_t chunk):
        cdef Py_ssize_t g, n = self.first_node[1]
        with nogil:
            for g in range(chunk_start(chunk, self.n_chunks, n), chunk_start(chunk + 1, self.n_chunks, n)):
                self.invert_node(self.nodes + g, chunk)
                self.differentiate(self.nodes + g, chunk)

    cdef inline void invert_node(self, Node* node, Py_ssize_t chunk) noexcept nogil:
        """Turn [D^-1 P] into [D^-1 + P Q P', -P Q], with Q that of the later rows."""
        cdef int a, b, j, k, q = node.size, width = node.width
        cdef int* columns = &self.columns[node.first]
        cdef int* places
        cdef double* panel = &self.store[node.start]
        cdef double* product = row_of(self.scratch, chunk)
        cdef double* row
        cdef double total, own, entry
        memset(product, 0, q * width * sizeof(double))
        for a in range(q, width):
            places = &self.maps[chunk, 0]
            row = self.locate(columns, a, width, &places)
            for k in range(q):
                own = panel[k * width + a]
                total = row[places[a]] * own
                for b in range(a + 1, width):
                    entry = row[places[b]]
                    total += entry * panel[k * width + b]
                    product[k * width + b] += entry * own
                product[k * width + a] += total
        for k in range(q):
            for j in range(q):
                total = 0
                for a in range(q, width):
                    total += product[k * width + a] * panel[j * width + a]
                panel[k * width + j] += total
        for k in range(q):
            set_scaled(panel + k * width + q, -1, product + k * width + q, width - q)

    cdef inline void differentiate(self, Node* node, Py_ssize_t chunk) noexcept nogil:
        """Add a node's share of the diagonal blocks of A L Q, without ever inverting L."""
        cdef Py_ssize_t a, b = 0, j, k, l, size, q = node.size, stride = node.stride
        cdef Py_ssize_t effects = node.width - self.sizes[self.n_factors - 1]
        cdef const double* source = &self.products[node.start]
        cdef const double* inverse = &self.store[node.start]
        cdef const double* own_root = &self.roots[self.root_start[node.factor]]
        cdef const double* root
        cdef double* own = &self.totals[chunk, self.root_start[node.factor]]
        cdef double* theirs
        cdef double total
        cdef Node* other
        while b < effects:
            other = self.nodes + self.node_of[self.columns[node.first + b]]
            root, size = &self.roots[self.root_start[other.factor]], other.size
            theirs = &self.totals[chunk, self.root_start[other.factor]]
            for a in range(q):
                for j in range(size):
                    total = 0
                    for l in range(j, size):
                        total += source[a * stride + b + l] * root[l * size + j]
                    for k in range(a + 1):
                        own[a * q + k] += total * inverse[k * stride + b + j]
                    if b:
                        total = 0
                        for k in range(a, q):
                            total += own_root[k * q + a] * source[k * stride + b + j]
                        for l in range(j + 1):
                            theirs[j * size + l] += total * inverse[a * stride + b + l]
            b += size
        for a in range(q):
            for k in range(a + 1):
                total = 0
                for b in range(effects, node.width):
                    total += source[a * stride + b] * inverse[k * stride + b]
                own[a * q + k] += total

    def inverse_at(self, roots, const double[::1] weights, emphasis):
        """Q's diagonal blocks and its border. Without `weights`, A stays as it is."""
        if weights is not None:
            self.assemble(data_of(weights))
        self.factorize(roots)
        self.invert(emphasis, np.empty(len(roots)))
        return self.diagonal_blocks(), self.border()

    def diagonal_blocks(self):
        """Q's blocks for each group, as an array for each factor but X, after `invert`."""
        cdef Py_ssize_t f, g, j, k
        cdef Node* node
        cdef double[:, :, ::1] out
        blocks = []
        for f in range(self.n_factors - 1):
            n_levels = self.first_node[f + 1] - self.first_node[f]
            blocks.append(np.empty((n_levels, self.sizes[f], self.sizes[f])))
            out = blocks[f]
            for g in range(out.shape[0]):
                node = self.nodes + self.first_node[f] + g
                for k in range(node.size):
                    for j in range(node.size):
                        out[g, k, j] = self.store[node.start + k * node.stride + j]
        return blocks

    def border(self):
        """Q's columns for X, after `invert`."""
        cdef Py_ssize_t g, k, dense = self.sizes[self.n_factors - 1]
        cdef Node* node
        cdef double* row
        result = np.empty((self.n_columns, dense))
        cdef double[:, ::1] out = result
        for g in range(self.first_node[self.n_factors]):
            node = self.nodes + g
            for k in range(node.size):
                row = data_of(self.store) + node.start + k * node.stride + node.width - dense
                set_scaled(row_of(out, self.columns[node.first] + k), 1, row, dense)
        return result
