from libc.math cimport NAN, exp, fabs, sqrt

from medmodels.numerics._families cimport (
    BINOMIAL, LOG, LOGIT, MU, NEGATIVE_BINOMIAL, Mean, Model, deviance_at, is_probability,
    mean_at, observed_share, residual_at, variance_at,
)
from medmodels.numerics._newton cimport Objective
from medmodels.numerics._truncated cimport Truncated, truncated


# A squared step to the mode, in standard errors, that is safe though rounding may hide its gain.
cdef inline bint is_small(double decrement) noexcept nogil:
    return decrement < 1e-3


cdef struct Terms:
    # A row's log-likelihood, less that of the saturated model; its derivative in eta; minus its
    # second derivative; and, where that comes free, the derivative of `weight`.
    double value, score, weight, rise


cdef inline bint is_canonical(Model model) noexcept nogil:
    return (model.link == LOGIT and model.variance == BINOMIAL) or (
        model.link == LOG and model.variance == MU
    )


cdef inline Terms terms_at(Model model, double w, double y, double eta) noexcept nogil:
    cdef Mean m = mean_at(model.link, eta)
    cdef double score = w * residual_at(model, y, m)
    if model.link == LOG and model.variance == MU:  # less a constant, which saves a logarithm
        return Terms(w * (y * eta - m.mu), score, w * m.mu, w * m.mu)
    cdef double value = -0.5 * w * deviance_at(model, y, m)
    if is_canonical(model):
        return Terms(value, score, w * m.slope, w * m.slope * (m.rest - m.mu))
    cdef double ratio = m.slope / variance_at(model, m)
    if not ratio / m.slope > 0:
        value = NAN
    return Terms(value, score * ratio, w * ratio * m.slope * observed_share(model, y, eta, m), 0)


cdef inline double rise_at(Model model, double w, double y, double eta, Terms t) noexcept nogil:
    """The derivative of the weight in eta. It is smooth, so a central difference has ten digits."""
    if is_canonical(model):
        return t.rise
    cdef double h = 1e-5 * (1 if model.link == LOG or is_probability(model.link) else fabs(eta))
    return (terms_at(model, w, y, eta + h).weight - terms_at(model, w, y, eta - h).weight) / (2 * h)


cdef inline Terms shape_slopes(Model model, double w, double y, double eta, Terms t) noexcept nogil:
    """The derivatives of a row's terms in the logarithm of the family's shape."""
    if model.variance != NEGATIVE_BINOMIAL:
        return t  # the gamma shape multiplies the weights
    cdef double h = 1e-5, theta = model.theta
    model.theta = theta * exp(h)
    cdef Terms up = terms_at(model, w, y, eta)
    model.theta = theta * exp(-h)
    t = terms_at(model, w, y, eta)
    h *= 2
    return Terms((up.value - t.value) / h, (up.score - t.score) / h, (up.weight - t.weight) / h, 0)


cdef inline Terms censored_terms(double w, double low, double high, Terms* shape) noexcept nogil:
    """Of a normal error that has the precision w and lies in a range, which may be a point.

    It also sets their derivatives in the logarithm of w.
    """
    if low == high:
        shape[0] = Terms(-w * low * low / 2, w * low, w, 0)
        return shape[0]
    cdef double root = sqrt(w)
    cdef Truncated t = truncated(root * low, root * high)
    cdef double variance = t.m2 - t.m1 * t.m1, joint = t.m3 - t.m1 * t.m2
    cdef double fourth = t.m4 - t.m1 * (t.m3 + joint) - t.m2 * variance
    shape.value, shape.score = (1 - t.m2) / 2, root * (t.m1 - joint / 2)
    shape.weight = w * (1 - 2 * variance + fourth / 2)
    return Terms(
        t.log_chance, root * t.m1, w * (1 - variance), w * root * (2 * t.m1 * variance - joint)
    )


cdef class MarginalLikelihood(Objective):
    cdef readonly object modes
    cdef Model model
    cdef object saturated
    cdef bint has_shape
    cdef double precision, shape_slope, left_out
    cdef const double[:, ::1] x
    cdef const double[::1] y, weights, offset
    cdef const Py_ssize_t[::1] places
    cdef double[::1] fixed, pull, roots, slopes, u

    cdef double integrate(self) except? -1
