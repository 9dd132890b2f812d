cimport cython

from medmodels.numerics._layout cimport Layout, Node, Part


@cython.final
cdef class BlockedSystem(Layout):
    cdef Py_ssize_t n_chunks
    cdef int[:, ::1] maps
    cdef const double[::1] roots, weights
    cdef double[::1] products, store, spare
    cdef double[:, ::1] scratch, totals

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
