cdef struct Node:
    Py_ssize_t start, stride  # of its rows in a store
    Py_ssize_t first  # of its list of columns, which begins with its own
    int width, size, factor


cdef class BlockedSystem:
    cdef readonly Py_ssize_t n_columns, n_effects, n_chunks
    cdef Py_ssize_t n_factors, n_sparse, n_sparse_nodes, tail_start, tail_size, widest, largest
    cdef const Py_ssize_t[:, ::1] codes
    cdef const double[:, ::1] z
    cdef Py_ssize_t[::1] sizes, first_node, first_column, z_start, root_start, rows, bounds
    cdef int[::1] columns, node_of, marks
    cdef int[:, ::1] maps
    cdef Node* nodes
    cdef object node_memory
    cdef const double[::1] roots
    cdef double[::1] products, store, spare
    cdef double[:, ::1] scratch, totals

    cdef int find_neighbours(self, Py_ssize_t n_nodes) except -1
    cdef void mark(self, Py_ssize_t node) noexcept nogil
    cdef void visit_rows(self, const double[:, ::1] z, double* values, bint adding) noexcept nogil
    cdef void visit_row(
        self, Node* node, Py_ssize_t i, const double* z, double* value, bint adding
    ) noexcept nogil
    cdef void assemble(self, double* weights) noexcept nogil
    cdef void transform(self, Node* node, double* out, Py_ssize_t stride) noexcept nogil
    cdef double* locate(self, int* columns, int a, int width, int** places) noexcept nogil
    cdef double eliminate(self, Node* node, Py_ssize_t chunk) noexcept nogil
    cdef double factorize(self, const double[::1] roots) except? -1
    cdef double* dense_factor(self) noexcept nogil
    cdef void solve(self, double* b) noexcept nogil
    cdef int invert_tail(self) except -1
    cdef void invert_node(self, Node* node, Py_ssize_t chunk) noexcept nogil
    cdef void differentiate(self, Node* node, Py_ssize_t chunk) noexcept nogil
    cdef int invert(self, const double[::1] emphasis, double[::1] gradient) except -1
