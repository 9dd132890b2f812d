"""Checks on a vector, in one pass and without temporary arrays."""

from libc.math cimport INFINITY, fabs


def all_finite(const double[:] values):
    cdef Py_ssize_t i
    for i in range(values.shape[0]):
        if not fabs(values[i]) < INFINITY:
            return False
    return True


def largest_size(const double[:] values):
    """The largest absolute value, ignoring NaN; zero if there is none."""
    cdef Py_ssize_t i
    cdef double largest = 0
    for i in range(values.shape[0]):
        if fabs(values[i]) > largest:
            largest = fabs(values[i])
    return largest


def all_among(const double[:] values, double first, double second):
    """Whether every value is one of two, or NaN."""
    cdef Py_ssize_t i
    for i in range(values.shape[0]):
        if fabs((values[i] - first) * (values[i] - second)) > 0:
            return False
    return True
