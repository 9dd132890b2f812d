cdef struct Node:
    Py_ssize_t start, source, stride  # of its rows in M's store and in A's
    Py_ssize_t first  # of its list of columns, which begins with its own
    int width, size, factor
    int linked  # the leading columns that A's store holds, followed by X's; the rest are zero


cdef struct Part:  # one factor, or X
    const double* z
    const Py_ssize_t* codes
    Py_ssize_t size, first_node, first_column, first_root


cdef class Layout:
    cdef Py_ssize_t n_rows, n_columns, n_effects, n_dense
    cdef Py_ssize_t n_factors, n_sparse, n_sparse_nodes, tail_start, tail_size, widest, largest
    cdef Part* parts
    cdef Node* nodes
    cdef list owned
    cdef object dense
    cdef Py_ssize_t[::1] rows, bounds
    cdef int[::1] columns, node_of, marks

    cdef void* allocate(self, Py_ssize_t size) except NULL
    cdef int find_neighbours(self) except -1
    cdef Py_ssize_t place_products(self) noexcept nogil
