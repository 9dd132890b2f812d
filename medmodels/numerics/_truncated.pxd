# A standard normal variable that is known to lie in a range, of which one end may be infinite.

from libc.math cimport INFINITY, M_PI, M_SQRT1_2, erfc, exp, log, sqrt


cdef struct Truncated:
    double log_chance, m1, m2, m3, m4  # and the moments about zero


cdef inline double mills(double x) noexcept nogil:
    """The lower tail over the density, for x under -30."""
    cdef double s = 1 / (x * x)
    return (1 - s * (1 - 3 * s * (1 - 5 * s * (1 - 7 * s * (1 - 9 * s))))) / -x


cdef inline Truncated truncated(double low, double high) noexcept nogil:
    cdef double sign = -1 if low + high > 0 else 1  # the lower tail keeps its digits
    cdef double a = -high if sign < 0 else low, b = -low if sign < 0 else high
    cdef double chance, at_a = 0, at_b, scale = 0
    cdef bint is_open = a == -INFINITY
    cdef Truncated t
    if b > 9:
        return Truncated(0, 0, 1, 0, 3)
    if b > -30:
        chance, at_b = erfc(-b * M_SQRT1_2) / 2, exp(-b * b / 2) / sqrt(2 * M_PI)
        if not is_open:
            chance, at_a = chance - erfc(-a * M_SQRT1_2) / 2, exp(-a * a / 2) / sqrt(2 * M_PI)
    else:
        at_a, at_b, scale = exp((b - a) * (b + a) / 2), 1, -(b * b + log(2 * M_PI)) / 2
        chance = mills(b) - at_a * mills(a)
    a, at_a, at_b = 0 if is_open else a, at_a / chance, at_b / chance
    t.log_chance, t.m1, t.m2 = log(chance) + scale, sign * (at_a - at_b), 1 + a * at_a - b * at_b
    t.m3 = 2 * t.m1 + sign * (a * a * at_a - b * b * at_b)
    t.m4 = 3 * t.m2 + a * a * a * at_a - b * b * b * at_b
    return t
