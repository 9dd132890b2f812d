cimport cython


cdef struct Node:
    Py_ssize_t start, source, stride  # of its rows in M's store and in A's
    Py_ssize_t first  # of its list of columns, which begins with its own
    int width, size, factor
    int linked  # the leading columns that A's store holds, followed by X's; the rest are zero


cdef struct Part:  # one factor, or X
    const double* z
    const Py_ssize_t* codes
    Py_ssize_t size, first_node, first_column, first_root


@cython.final
cdef class BlockedSystem:
    cdef Py_ssize_t n_rows, n_columns, n_effects, n_dense, n_chunks
    cdef Py_ssize_t n_factors, n_sparse, n_sparse_nodes, tail_start, tail_size, widest, largest
    cdef Part* parts
    cdef Node* nodes
    cdef list owned
    cdef object dense
    cdef Py_ssize_t[::1] rows, bounds
    cdef int[::1] columns, node_of, marks
    cdef int[:, ::1] maps
    cdef const double[::1] roots, weights
    cdef double[::1] products, store, spare
    cdef double[:, ::1] scratch, totals

    cdef void* allocate(self, Py_ssize_t size) except NULL
    cdef int find_neighbours(self) except -1
    cdef Py_ssize_t place_products(self) noexcept nogil
    cdef Py_ssize_t bound(self, Py_ssize_t chunk) noexcept nogil

    cdef int assemble(self, const double[::1] weights) except -1
    cdef void add_leverages(self, Part* parts, double* out) noexcept nogil
    cdef void visit_nodes(
        self, Part* parts, Py_ssize_t first, Py_ssize_t last, double* values, bint adding
    ) noexcept nogil
    cdef void visit_tail(self, Part* parts, double* values, bint adding) noexcept nogil
    cdef void visit_row(
        self, Part* parts, Node* node, Py_ssize_t i, double* value, bint adding
    ) noexcept nogil

    cdef double factorize(self, const double[::1] roots) except? -1
    cdef double eliminate(
        self, Py_ssize_t first, Py_ssize_t last, Py_ssize_t chunk, int q
    ) noexcept nogil
    cdef void transform(self, Node* node, int q) noexcept nogil
    cdef double* locate(self, int* columns, int a, int width, int** places) noexcept nogil
    cdef void scatter(self, Node* node, double* before, int q) noexcept nogil
    cdef double* dense_factor(self) noexcept nogil
    cdef void solve(self, double* b) noexcept nogil

    cdef int invert(self, const double[::1] emphasis, double[::1] gradient) except -1
    cdef int invert_tail(self) except -1
    cdef void invert_nodes(
        self, Py_ssize_t first, Py_ssize_t last, Py_ssize_t chunk, int q
    ) noexcept nogil
    cdef void gather(self, Node* node, double* product, int q) noexcept nogil
    cdef void differentiate(self, Node* node, double* totals, int q) noexcept nogil
