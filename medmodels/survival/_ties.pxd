# What an event time adds to the partial likelihood, by Efron's rule or, in one step, Breslow's.

from libc.math cimport log

from medmodels.numerics._linalg cimport add_scaled, set_scaled


cdef struct Ties:
    # Over the d steps of Efron's rule, with f = 0, 1/d, ... and s = S0 - f * (S0 of the events),
    # the weighted sums of 1/s, f/s, 1/s^2, f/s^2, f^2/s^2 and log s.
    double a0, a1, b0, b1, b2, logs


cdef inline Ties tie_sums(double s0, double dead, double weight, double steps) noexcept nogil:
    cdef Ties t = Ties(0, 0, 0, 0, 0, 0)
    cdef double f, s, inverse, product = 1, share = weight / steps, stride = 1 / steps
    cdef double scale = 1 / s0
    cdef Py_ssize_t step
    for step in range(<Py_ssize_t> steps):
        f = step * stride
        s = s0 - f * dead
        inverse = 1 / s
        t.a0 += inverse
        t.a1 += f * inverse
        t.b0 += inverse * inverse
        t.b1 += f * inverse * inverse
        t.b2 += f * f * inverse * inverse
        product *= s * scale  # one logarithm serves many steps
        if product < 1e-200:
            t.logs += log(product)
            product = 1
    t.logs += log(product) + steps * log(s0) if steps > 1 else log(s0)
    return Ties(
        share * t.a0, share * t.a1, share * t.b0, share * t.b1, share * t.b2, share * t.logs
    )


cdef inline void add_event_score(
    double* out, Ties t, double risk, double share, double* s1, double* dead, Py_ssize_t p
) noexcept nogil:
    """The means' part in the score of a row that has a `share` of the time's events."""
    add_scaled(out, -risk * t.b1 - share * t.a0, s1, p)
    add_scaled(out, risk * t.b2 + share * t.a1, dead, p)


cdef inline void set_moments(
    double* out, double s0, double dead0, double* s1, double* dead, Py_ssize_t p
) noexcept nogil:
    """A row of what ties.py reads."""
    set_scaled(out, 1 / s0, s1, p)
    set_scaled(out + p, 1 / s0, dead, p)
    out[2 * p] = dead0 / s0
