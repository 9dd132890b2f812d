"""The penalised cross-products of a mixed model, factorised in blocks.

    M = L' A L + J,   A = [Z X]' diag(w) [Z X]

Z has a block of columns for each group of each grouping factor. L is block-diagonal, with the
factor's lower-triangular root for each group and the identity for the dense columns X. J is the
identity on Z's columns and zero on X's (Bates et al., 2015).

The sparse nodes of _layout.pyx are eliminated in turn, and its tail goes to LAPACK. The entries of
the inverse on this same pattern (Takahashi et al., 1973) give the derivatives in L. With a single
factor all nodes have one shape, so batches of them go to BLAS and to threads.

Functions take a node's size q as an argument, so that the compiler can unroll their loops for the
usual sizes.
"""

import numpy as np

from medmodels.numerics._products import cross_product
from medmodels.numerics.threads import count_chunks, run_chunks

cimport cython
from libc.math cimport NAN, log, sqrt
from libc.string cimport memcpy, memmove, memset
from scipy.linalg.cython_blas cimport dgemm
from scipy.linalg.cython_lapack cimport dpotrf, dpotri, dpotrs

from medmodels.numerics._layout cimport Layout, Node, Part
from medmodels.numerics._linalg cimport add_scaled, chunk_start, data_of, dot, row_of, set_scaled
from medmodels.numerics._panels cimport add_slopes, sweep, times_root, unsweep

cdef enum:
    BATCH = 128  # nodes
    STRIP = 96  # rows of the tail's inverse
    PAD = 16


cdef inline Py_ssize_t strip_start(Py_ssize_t strip, Py_ssize_t m) noexcept nogil:
    """The room taken by the earlier strips of a triangle, each as wide as its first row."""
    return strip * STRIP * (2 * m - (strip - 1) * STRIP) // 2


@cython.final
cdef class BlockedSystem(Layout):
    def __init__(self, groupings, Py_ssize_t n_sparse, const double[:, ::1] dense):
        cdef Py_ssize_t k = len(groupings)
        Layout.__init__(self, groupings, n_sparse, dense)
        tail = self.tail_size * self.tail_size
        self.n_chunks = count_chunks(4 * self.n_sparse_nodes, self.widest) if k == 1 else 1
        self.products = np.empty(self.place_products())
        self.store = np.empty(self.tail_start + self.n_chunks * (tail + PAD))
        strips = (self.tail_size - 1) // STRIP + 1 if self.tail_size > 2 * STRIP else 0
        self.spare = np.empty(strip_start(strips, self.tail_size))
        batch = min(self.n_sparse_nodes, <Py_ssize_t> BATCH) if k == 1 else 1
        self.scratch = np.empty((self.n_chunks, batch * self.largest * self.widest + PAD))
        self.maps = np.empty((1, self.widest), dtype=np.intc)
        self.totals = np.empty((self.n_chunks, self.parts[k].first_root + PAD))

    cdef inline Py_ssize_t bound(self, Py_ssize_t chunk) noexcept nogil:
        """A chunk's first node. Chunks share out the first factor."""
        return chunk_start(chunk, self.n_chunks, self.parts[1].first_node)

    # Between the rows of the data and the blocks

    cdef int assemble(self, const double[::1] weights) except -1:
        """Set A. The weights may be negative if there are no dense columns."""
        cdef Py_ssize_t j, at = self.nodes[self.parts[self.n_factors].first_node].source
        cdef double[:, ::1] gram
        cdef double* w = data_of(weights)
        self.weights = weights
        memset(data_of(self.products), 0, self.products.shape[0] * sizeof(double))
        run_chunks(self._assemble_chunk, self.n_chunks)
        with nogil:
            self.visit_nodes(self.parts, self.parts[1].first_node, self.n_sparse_nodes, w, True)
            self.visit_tail(self.parts, w, True)
        if self.n_dense:
            gram = cross_product(self.dense, weights.base)
            for j in range(self.n_dense):
                set_scaled(&self.products[at + j * self.tail_size], 1, &gram[j, 0], self.n_dense)
        return 0

    def _assemble_chunk(self, Py_ssize_t chunk):
        cdef Py_ssize_t first = self.bound(chunk), last = self.bound(chunk + 1)
        with nogil:
            self.visit_nodes(self.parts, first, last, data_of(self.weights), True)

    cdef void add_leverages(self, Part* parts, double* out) noexcept nogil:
        """Add z' Q z for each row z of `parts`, after `invert` and with no dense columns."""
        self.visit_nodes(parts, 0, self.n_sparse_nodes, out, False)
        self.visit_tail(parts, out, False)

    cdef inline void visit_nodes(
        self, Part* parts, Py_ssize_t first, Py_ssize_t last, double* values, bint adding
    ) noexcept nogil:
        cdef Py_ssize_t g, j
        cdef int a, other
        cdef Node* node
        for g in range(first, last):
            node = self.nodes + g
            a = node.size
            while a < node.width - self.n_dense:  # note where each neighbour's columns begin
                other = self.node_of[self.columns[node.first + a]]
                self.marks[other] = a
                a += self.nodes[other].size
            for j in range(self.bounds[g], self.bounds[g + 1]):
                self.visit_row(parts, node, self.rows[j], values + self.rows[j], adding)

    cdef inline void visit_tail(self, Part* parts, double* values, bint adding) noexcept nogil:
        cdef Py_ssize_t f, i
        cdef Node* nodes
        for f in range(self.n_sparse, self.n_factors):
            nodes = self.nodes + parts[f].first_node
            for i in range(self.n_rows):
                self.visit_row(parts, nodes + parts[f].codes[i], i, values + i, adding)

    cdef inline void visit_row(
        self, Part* parts, Node* node, Py_ssize_t i, double* value, bint adding
    ) noexcept nogil:
        """Add the row's share to a node of A if `adding`, or else the node's share of z' Q z."""
        cdef Py_ssize_t h, a, size, place = 0, f = node.factor
        cdef const double* own = parts[f].z + i * node.size
        cdef const double* theirs
        cdef double* row
        cdef double* panel = &self.products[node.source] if adding else &self.store[node.start]
        for h in range(f, self.n_factors + (self.n_dense > 0)):
            size = parts[h].size
            theirs = parts[h].z + i * size
            if h == self.n_factors:
                place = node.linked
            elif h > f:
                place = parts[h].first_node + parts[h].codes[i]
                if f < self.n_sparse:
                    place = self.marks[place]
                else:
                    place = self.nodes[place].first - node.first
            if adding and node.size == 1 and size == 1:
                panel[place] += value[0] * own[0] * theirs[0]
                continue
            for a in range(node.size):
                row = panel + a * node.stride + place
                if adding:
                    add_scaled(row, value[0] * own[a], theirs, size)
                else:
                    value[0] += (1 + (h > f)) * own[a] * dot(row, theirs, size)

    # The factorisation

    cdef double factorize(self, const double[::1] roots) except? -1:
        """Factorise M for the given `roots`, each row-major and square.

        Returns the log determinant of Z's part; NaN if M is not positive definite.
        """
        cdef Py_ssize_t g, j, chunk, n_nodes = self.parts[self.n_factors].first_node
        cdef int failed = 0, m = self.tail_size
        cdef double* tail = data_of(self.store) + self.tail_start
        cdef double total = 0
        self.roots = roots
        with nogil:
            for g in range(self.parts[1].first_node, n_nodes):
                self.transform(self.nodes + g, self.nodes[g].size)
            for j in range(self.n_dense):
                g = self.nodes[n_nodes].source + j * m
                set_scaled(self.dense_factor() + j * m, 1, &self.products[g], self.n_dense)
        run_chunks(self._eliminate_chunk, self.n_chunks)
        with nogil:
            for chunk in range(self.n_chunks):
                total += self.totals[chunk, 0]
                if chunk:
                    add_scaled(tail, 1, tail + chunk * (m * m + PAD), m * m)
            for j in range(1, self.n_sparse):
                total += self.eliminate(
                    self.parts[j].first_node, self.parts[j + 1].first_node, 0, self.parts[j].size
                )
            if m:
                dpotrf("L", &m, tail, &m, &failed)
            for j in range(m - self.n_dense):
                total += 2 * log(tail[j * (m + 1)])
        return NAN if failed else total

    def _eliminate_chunk(self, Py_ssize_t chunk):
        cdef Py_ssize_t first = self.bound(chunk), last = self.bound(chunk + 1), q = self.parts.size
        cdef Py_ssize_t tail = self.tail_size * self.tail_size + PAD
        with nogil:
            if chunk:
                memset(&self.store[self.tail_start + chunk * tail], 0, tail * sizeof(double))
            if q == 1:
                self.totals[chunk, 0] = self.eliminate(first, last, chunk, 1)
            elif q == 2:
                self.totals[chunk, 0] = self.eliminate(first, last, chunk, 2)
            else:
                self.totals[chunk, 0] = self.eliminate(first, last, chunk, q)

    cdef inline double eliminate(
        self, Py_ssize_t first, Py_ssize_t last, Py_ssize_t chunk, int q
    ) noexcept nogil:
        """Sweep one factor's nodes, and take each one's B'P from the later rows."""
        cdef Py_ssize_t g, batch = BATCH if self.n_factors == 1 else 1
        cdef int rows, width, m = self.tail_size
        cdef double* before = row_of(self.scratch, chunk)
        cdef double* tail = &self.store[self.tail_start + chunk * (m * m + PAD)]
        cdef double* panel
        cdef double total = 0, one = 1, minus = -1
        while first < last:
            rows, width = 0, self.nodes[first].width
            for g in range(first, min(first + batch, last)):
                if g < self.parts[1].first_node:
                    self.transform(self.nodes + g, q)
                panel = &self.store[self.nodes[g].start]
                total += log(sweep(panel, before + rows * width, q, width))
                rows += q
            if self.n_factors > 1:
                self.scatter(self.nodes + first, before, q)
            elif m:
                panel = &self.store[self.nodes[first].start]
                dgemm(
                    "N", "T", &m, &m, &rows, &minus, panel + q, &width, before + q, &width, &one,
                    tail, &m,
                )
            first += batch
        return total

    cdef inline void transform(self, Node* node, int q) noexcept nogil:
        """Write a node's rows of M."""
        cdef Py_ssize_t a, b = q, k, stride = node.stride
        cdef Py_ssize_t held = node.linked + self.n_dense, gap = node.width - held
        cdef const double* source = &self.products[node.source]
        cdef const double* root = &self.roots[self.parts[node.factor].first_root]
        cdef double* out = &self.store[node.start]
        cdef Part* other
        for k in range(q):
            set_scaled(out + k * stride, root[k * q + k], source + k * stride, held)
            for a in range(k + 1, q):
                add_scaled(out + k * stride, root[a * q + k], source + a * stride, held)
            times_root(out + k * stride, root, q)
            out[k * stride + k] += 1
            if gap:
                a = k * stride + node.linked
                memmove(out + a + gap, out + a, self.n_dense * sizeof(double))
                memset(out + a, 0, gap * sizeof(double))
        other = self.parts + node.factor
        while b < node.linked:
            while self.columns[node.first + b] >= other[1].first_column:
                other += 1
            for k in range(q):
                times_root(out + k * stride + b, &self.roots[other.first_root], other.size)
            b += other.size

    cdef inline double* locate(self, int* columns, int a, int width, int** places) noexcept nogil:
        """Return `row` such that M[columns[a], columns[b]] is row[places[0][b]], for b >= a."""
        cdef Py_ssize_t b, at = 0, c = columns[a], corner = self.n_columns - self.tail_size
        if c >= corner:
            places[0] = columns
            return data_of(self.store) + (self.tail_start + (c - corner) * self.tail_size - corner)
        cdef Node* node = self.nodes + self.node_of[c]
        cdef int* theirs = &self.columns[node.first]
        places[0] = &self.maps[0, 0]
        for b in range(a, width):
            while theirs[at] != columns[b]:
                at += 1
            places[0][b] = at
        return data_of(self.store) + node.start + (c - theirs[0]) * node.stride

    cdef inline void scatter(self, Node* node, double* before, int q) noexcept nogil:
        cdef int a, b, k, width = node.width
        cdef int* places
        cdef double* panel = &self.store[node.start]
        cdef double* row
        cdef double share
        for a in range(q, width):
            row = self.locate(&self.columns[node.first], a, width, &places)
            for k in range(q):
                share = before[k * width + a]
                for b in range(a, width):
                    row[places[b]] -= share * panel[k * width + b]

    cdef double* dense_factor(self) noexcept nogil:
        """X's corner of the upper Cholesky factor, whose rows are `tail_size` apart."""
        return data_of(self.store) + self.nodes[self.parts[self.n_factors].first_node].start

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
            panel = &self.store[self.tail_start]
            dpotrs("L", &m, &one, panel, &m, b + self.n_columns - m, &m, &failed)
        for g in range(self.n_sparse_nodes - 1, -1, -1):
            node = self.nodes + g
            columns, panel = &self.columns[node.first], &self.store[node.start]
            for k in range(node.size):
                own[k] = dot(panel + k * node.width, b + columns[0], node.size)
                for a in range(node.size, node.width):
                    own[k] -= panel[k * node.width + a] * b[columns[a]]
            set_scaled(b + columns[0], 1, own, node.size)

    # The inverse and the derivatives

    cdef int invert(self, const double[::1] emphasis, double[::1] gradient) except -1:
        """Overwrite the factor U with Q = U^-1 E U^-T, where E is 1 for Z and `emphasis` for X.

        Sets `gradient`, laid out as the roots are, to the derivative of sum(E log(diag(U)^2)).
        """
        cdef Py_ssize_t g, j, k, chunk, m = self.tail_size
        cdef double* row
        self.totals[:, :] = 0
        for j in range(self.n_dense):  # the inverse is indifferent to scale, so 1e-60 serves as 0
            row = self.dense_factor() + j * (m + 1)
            set_scaled(row, 1 / sqrt(max(emphasis[j], 1e-60)), row, self.n_dense - j)
        self.invert_tail()
        with nogil:
            for g in range(self.n_sparse_nodes, self.parts[self.n_factors].first_node + 1):
                row = data_of(self.store) + self.nodes[g].start
                for k in range(self.nodes[g].size):
                    for j in range(k):
                        row[k * m + j] = row[j * m + k]
                if self.nodes[g].factor < self.n_factors:
                    self.differentiate(self.nodes + g, row_of(self.totals, 0), self.nodes[g].size)
            for j in range(self.n_sparse - 1, 0, -1):
                self.invert_nodes(
                    self.parts[j].first_node, self.parts[j + 1].first_node, 0, self.parts[j].size
                )
        run_chunks(self._invert_chunk, self.n_chunks)
        gradient[:] = 0
        for chunk in range(self.n_chunks):
            add_scaled(&gradient[0], 2, &self.totals[chunk, 0], gradient.shape[0])
        return 0

    cdef int invert_tail(self) except -1:
        """A trailing block of the inverse needs only that of the factor, so strips stand alone."""
        cdef Py_ssize_t j, strip, row, at
        cdef int failed, m = self.tail_size
        cdef double* tail = data_of(self.store) + self.tail_start
        if self.spare.shape[0]:
            run_chunks(self._invert_strip, (m - 1) // STRIP + 1)
            for j in range(m):
                strip, row = j // STRIP, j % STRIP
                at = strip_start(strip, m) + row * (m - strip * STRIP + 1)
                memcpy(tail + j * (m + 1), &self.spare[at], (m - j) * sizeof(double))
        elif m:
            dpotri("L", &m, tail, &m, &failed)
        return 0

    def _invert_strip(self, Py_ssize_t strip):
        cdef Py_ssize_t j, corner = strip * STRIP * (self.tail_size + 1)
        cdef int failed, m = self.tail_size, rest = m - strip * STRIP, rows = min(rest, <int> STRIP)
        cdef double* factor = &self.store[self.tail_start + corner]
        cdef double* out = &self.spare[strip_start(strip, m)]
        with nogil:
            memset(out, 0, rows * rest * sizeof(double))
            for j in range(rows):
                out[j * (rest + 1)] = 1
            dpotrs("L", &rest, &rows, factor, &m, out, &rest, &failed)

    def _invert_chunk(self, Py_ssize_t chunk):
        cdef Py_ssize_t first = self.bound(chunk), last = self.bound(chunk + 1), q = self.parts.size
        with nogil:
            if q == 1:
                self.invert_nodes(first, last, chunk, 1)
            elif q == 2:
                self.invert_nodes(first, last, chunk, 2)
            else:
                self.invert_nodes(first, last, chunk, q)

    cdef inline void invert_nodes(
        self, Py_ssize_t first, Py_ssize_t last, Py_ssize_t chunk, int q
    ) noexcept nogil:
        cdef Py_ssize_t g, batch = BATCH if self.n_factors == 1 else 1
        cdef int rows, width, m = self.tail_size
        cdef double* product = row_of(self.scratch, chunk)
        cdef double* panel
        cdef double one = 1, zero = 0
        while first < last:
            rows, width = q * min(batch, last - first), self.nodes[first].width
            if self.n_factors > 1:
                self.gather(self.nodes + first, product, q)
            elif m:
                dgemm(
                    "N", "N", &m, &rows, &m, &one, &self.store[self.tail_start], &m,
                    &self.store[self.nodes[first].start + q], &width, &zero, product + q, &width,
                )
            for g in range(first, min(first + batch, last)):
                panel = &self.store[self.nodes[g].start]
                unsweep(panel, product + (g - first) * q * width, q, width)
                self.differentiate(self.nodes + g, row_of(self.totals, chunk), q)
            first += batch

    cdef inline void gather(self, Node* node, double* product, int q) noexcept nogil:
        """Set P Q, with Q that of the later rows."""
        cdef int a, b, k, width = node.width
        cdef int* places
        cdef double* panel = &self.store[node.start]
        cdef double* row
        cdef double total, own, entry
        memset(product, 0, q * width * sizeof(double))
        for a in range(q, width):
            row = self.locate(&self.columns[node.first], a, width, &places)
            for k in range(q):
                own = panel[k * width + a]
                total = row[places[a]] * own
                for b in range(a + 1, width):
                    entry = row[places[b]]
                    total += entry * panel[k * width + b]
                    product[k * width + b] += entry * own
                product[k * width + a] += total

    cdef inline void differentiate(self, Node* node, double* totals, int q) noexcept nogil:
        """Add a node's share of the diagonal blocks of A L Q, without ever inverting L."""
        cdef Py_ssize_t a, k, at, size, b = q
        cdef Py_ssize_t stride = node.stride, effects = node.width - self.n_dense
        cdef const double* source = &self.products[node.source]
        cdef const double* inverse = &self.store[node.start]
        cdef Part* own = self.parts + node.factor
        cdef Part* other = own
        cdef const double* root = &self.roots[own.first_root]
        cdef double* slopes = totals + own.first_root
        add_slopes(slopes, source, root, inverse, q, q, stride, 1)
        for a in range(q):
            for k in range(a + 1):
                slopes[a * q + k] += dot(
                    source + a * stride + node.linked, inverse + k * stride + effects, self.n_dense
                )
        while b < node.linked:  # a block off the diagonal also stands for its transpose
            while self.columns[node.first + b] >= other[1].first_column:
                other += 1
            at, size = other.first_root, other.size
            add_slopes(slopes, source + b, &self.roots[at], inverse + b, q, size, stride, 1)
            add_slopes(totals + at, source + b, root, inverse + b, size, q, 1, stride)
            b += size

    def inverse_at(self, roots, weights, emphasis):
        """Q's diagonal blocks and its border. Without `weights`, A stays as it is."""
        if weights is not None:
            self.assemble(weights)
        self.factorize(roots)
        self.invert(emphasis, np.empty(len(roots)))
        return self.diagonal_blocks(), self.border()

    def diagonal_blocks(self, Py_ssize_t most=0, bint without_last=False):
        """For each factor, Q's block for each group, or for about `most` that are evenly spaced.

        `without_last` gives the blocks that a system without the last dense column would have.
        """
        cdef Py_ssize_t f, g, j, k, n, step
        cdef Node* node
        cdef double* panel
        cdef double[:, :, ::1] out
        cdef double* last
        cdef double share = 0
        if without_last:
            share = 1 / self.store[self.tail_start + self.tail_size * self.tail_size - 1]
        blocks = []
        for f in range(self.n_factors):
            n = self.parts[f + 1].first_node - self.parts[f].first_node
            step = n // most + 1 if most else 1
            blocks.append(np.empty((n // step, self.parts[f].size, self.parts[f].size)))
            out = blocks[f]
            for g in range(out.shape[0]):
                node = self.nodes + self.parts[f].first_node + g * step
                panel = &self.store[node.start]
                last = panel + node.width - 1
                for k in range(node.size):
                    for j in range(node.size):
                        out[g, k, j] = panel[k * node.stride + j] - share * (
                            last[k * node.stride] * last[j * node.stride]
                        )
        return blocks

    def border(self, Py_ssize_t first=0):
        """Q's columns for X, from the `first`, after `invert`."""
        cdef Py_ssize_t g, k, n = self.n_dense - first
        cdef Node* node
        cdef double* row
        result = np.empty((self.n_columns, n))
        cdef double[:, ::1] out = result
        for g in range(self.parts[self.n_factors].first_node + 1):
            node = self.nodes + g
            for k in range(node.size):
                row = data_of(self.store) + node.start + k * node.stride + node.width - n
                set_scaled(row_of(out, self.columns[node.first] + k), 1, row, n)
        return result
