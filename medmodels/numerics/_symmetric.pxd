cdef bint solve_in_place(double* matrix, double* right, int p, int n_right) noexcept nogil
