from medmodels.numerics._newton cimport Objective
from medmodels.sampling._grid cimport Grid
from medmodels.sampling._law cimport Law, Terms


cdef struct Space:
    # For the grid's M points: the donors' masses, and their design summed with those masses.
    double* mass
    double* moments
    # For the rows of one block: their design x, their scores, and each times w / f_hat.
    double* x
    double* scores
    double* scaled_x
    double* scaled_scores
    # Rows by points: f and its first two derivatives in the location.
    double* f
    double* fe
    double* fee
    # For each point, sums over rows of w / f_hat times: all the terms; their pull on the gradient
    # through the row's own part; and on the Hessian. `block` is the first, for one block.
    Terms* totals
    Terms* block
    double* pulls
    double* crosses
    Terms* row


cdef class Mixture(Objective):
    cdef Law law
    cdef int p, n_own, n_donors
    cdef const double[:, ::1] z, donors, locations, shapes
    cdef const double[::1] y, offset, weights, coef
    cdef const Py_ssize_t[::1] rows, intervals, sides
    cdef double[::1] masses, effects, buffer
    cdef double[:, ::1] _pulls, _scores, at_donors, overlap
    cdef readonly object pulls, scores
    cdef bint borrows
    cdef public bint wants_overlap
    cdef double fastest, steepest
    cdef Grid grid
    cdef Space space

    cdef int sweep(self) except -1
    cdef int allocate(self) except -1
    cdef double least_steepness(self) noexcept nogil
    cdef void add_rows(self) noexcept nogil
    cdef void add_block(self, Py_ssize_t start, int n, Py_ssize_t interval) noexcept nogil
    cdef Terms mix(self, Py_ssize_t j, double weight) noexcept nogil
    cdef void add_donors(self) noexcept nogil
