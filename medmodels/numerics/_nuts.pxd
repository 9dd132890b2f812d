from medmodels.numerics._newton cimport Objective


cdef class Density(Objective):
    cdef double log_density(self, const double* point, double* gradient) noexcept nogil
