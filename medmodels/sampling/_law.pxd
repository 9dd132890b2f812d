# The law of the outcome: its density, and the probability of an interval, with their derivatives.
#
# Each is a function of a location e and a shape s, both linear in the parameters. The shape is
# log(sigma) for a Gaussian outcome. For an ordinal category it is the distance between the two
# thresholds, and the location is the linear predictor less the lower one (the only one, at an end).

from libc.math cimport INFINITY, M_PI, exp, floor, lgamma, log, sqrt
from scipy.special.cython_special cimport gammainc, gammaincc

from medmodels.numerics._families cimport PROBIT, Link, Mean, bend_at, mean_at


cpdef enum Kind:
    GAUSSIAN
    BINARY
    POISSON
    ORDINAL


cdef struct Law:
    Kind kind
    Link link
    Py_ssize_t last  # the number of the top interval or category


cdef struct Terms:
    double f, e, ee, s, es, ss  # a density or a probability, and its derivatives


cdef struct Edge:
    Terms below
    double above  # 1 - below.f, without the cancellation near 1


cdef inline Law law_of(law) except *:
    return Law(kind=law.kind, link=law.family.link_code, last=law.n_intervals - 1)


cdef inline Terms gaussian_at(double r, double precision, double log_scale) noexcept nogil:
    """The density at a standardised residual r, times exp(-log_scale) sigma sqrt(2 pi)."""
    cdef double f = exp(-0.5 * r * r - log_scale), excess = r * r - 1
    return Terms(
        f, f * r * precision, f * excess * precision * precision,
        f * excess, f * r * (excess - 2) * precision, f * (excess * excess - 2 * r * r),
    )


cdef inline Terms poisson_at(double y, double mu, double f) noexcept nogil:
    return Terms(f, f * (y - mu), f * ((y - mu) * (y - mu) - mu), 0, 0, 0)


cdef inline Terms category_at(Law law, Py_ssize_t k, double e, double s) noexcept nogil:
    cdef double sign = 1 if law.kind == BINARY else -1  # P(Y <= k) is the mean at threshold - eta
    cdef Mean low = mean_at(law.link, sign * e), high
    cdef double bend = low.slope * bend_at(law.link, sign * e, low), high_bend
    if k == (law.kind == BINARY):
        return Terms(low.mu, sign * low.slope, bend, 0, 0, 0)
    if k == 0 or k == law.last:
        return Terms(low.rest, -sign * low.slope, -bend, 0, 0, 0)
    high = mean_at(law.link, s - e)
    high_bend = high.slope * bend_at(law.link, s - e, high)
    return Terms(
        high.mu - low.mu if e > 0 else low.rest - high.rest, low.slope - high.slope,
        high_bend - bend, high.slope, -high_bend, high_bend,
    )


cdef inline Edge edge_at(Law law, double cut, double e, double s) noexcept nogil:
    """P(Y <= cut), for a Gaussian or Poisson outcome."""
    cdef double mu, flow, precision, z
    cdef Mean m
    if law.kind == POISSON:
        mu, cut = exp(e), floor(cut) + 1
        flow = exp(cut * e - mu - lgamma(cut))
        return Edge(Terms(gammaincc(cut, mu), -flow, flow * (mu - cut), 0, 0, 0), gammainc(cut, mu))
    precision = exp(-s)
    z = (cut - e) * precision
    m = mean_at(PROBIT, z)
    flow = m.slope * precision
    return Edge(
        Terms(
            m.mu, -flow, -z * flow * precision,
            -z * m.slope, flow * (1 - z * z), z * m.slope * (1 - z * z),
        ),
        m.rest,
    )


cdef inline Terms interval_at(
    Law law, const double* cuts, Py_ssize_t k, double e, double s
) noexcept nogil:
    """The probability of category k, or of cuts[k - 1] < Y <= cuts[k]."""
    if law.kind == BINARY or law.kind == ORDINAL:
        return category_at(law, k, e, s)
    cdef Edge low = Edge(Terms(0, 0, 0, 0, 0, 0), 1), high = Edge(Terms(1, 0, 0, 0, 0, 0), 0)
    if k > 0:
        low = edge_at(law, cuts[k - 1], e, s)
    if k < law.last:
        high = edge_at(law, cuts[k], e, s)
    cdef Terms a = low.below, b = high.below
    return Terms(
        b.f - a.f if a.f < 0.5 else low.above - high.above,
        b.e - a.e, b.ee - a.ee, b.s - a.s, b.es - a.es, b.ss - a.ss,
    )


cdef inline Terms tail_at(Law law, double y, Py_ssize_t side, double e, double s) noexcept nogil:
    """P(Y > y) for a side of 1, and P(Y <= y) for -1."""
    cdef Edge edge = edge_at(law, y, e, s)
    cdef Terms t = edge.below
    return t if side < 0 else Terms(edge.above, -t.e, -t.ee, -t.s, -t.es, -t.ss)


cdef inline double densities_at(
    Law law, double y, double e, double s, const double* shifts, Py_ssize_t n, Terms* out
) noexcept nogil:
    """The densities of y at e + shifts, over a common factor whose log is returned.

    The factor keeps the largest of them from underflowing.
    """
    cdef Py_ssize_t m
    cdef double precision, r, top = -INFINITY
    if law.kind == GAUSSIAN:
        precision = exp(-s)
        for m in range(n):
            r = (y - e - shifts[m]) * precision
            top = max(top, -0.5 * r * r)
        for m in range(n):
            out[m] = gaussian_at((y - e - shifts[m]) * precision, precision, top)
        return top - s - log(sqrt(2 * M_PI))
    if law.kind == POISSON:
        for m in range(n):
            out[m].e = exp(e + shifts[m])
            out[m].f = y * (e + shifts[m]) - out[m].e
            top = max(top, out[m].f)
        for m in range(n):
            out[m] = poisson_at(y, out[m].e, exp(out[m].f - top))
        return top - lgamma(y + 1)
    for m in range(n):
        out[m] = category_at(law, <Py_ssize_t> y, e + shifts[m], s)
    return 0
