cdef class Objective:
    cdef public double value
    cdef public double noise
    cdef readonly bint is_hessian
    cdef public bint skips_information
    cdef double[::1] _gradient
    cdef double[:, ::1] _information
    cdef readonly object gradient, information

    cpdef int evaluate(self, const double[::1] coef) except -1
