# Links, variance functions and deviances, one observation at a time
# (McCullagh and Nelder, 1989, chapters 2 and 9).

from libc.math cimport M_PI, M_SQRT1_2, NAN, atan2, erfc, exp, expm1, log, log1p, sqrt


cpdef enum Link:
    IDENTITY
    LOG
    LOGIT
    PROBIT
    CLOGLOG
    CAUCHIT
    INVERSE
    INVERSE_SQUARED
    SQRT


cpdef enum Variance:
    CONSTANT
    BINOMIAL
    MU
    MU_SQUARED
    MU_CUBED
    NEGATIVE_BINOMIAL


cdef struct Model:
    Link link
    Variance variance
    double theta


cdef struct Mean:
    double mu
    double rest  # 1 - mu, without the cancellation near 1
    double slope  # d mu / d eta


cdef inline Model model_of(family) except *:
    return Model(link=family.link_code, variance=family.variance, theta=family.theta or 0)


cdef inline bint is_probability(Link link) noexcept nogil:
    return LOGIT <= link <= CAUCHIT


cdef inline double clip(double x, double low, double high) noexcept nogil:
    return min(max(x, low), high)


cdef inline Mean mean_at(Link link, double eta) noexcept nogil:
    """Invert the link. Tails are cut near 1e-130, so that squares of them do not underflow."""
    cdef Mean m
    cdef double e
    if link == LOGIT:
        e = exp(-clip(eta, -300, 300))
        m.mu = 1 / (1 + e)
        m.rest = e * m.mu
        m.slope = m.mu * m.rest
    elif link == PROBIT:
        eta = clip(eta, -24, 24)
        m.mu = 0.5 * erfc(-eta * M_SQRT1_2)
        m.rest = 1 - m.mu if eta < 2 else 0.5 * erfc(eta * M_SQRT1_2)
        m.slope = exp(-0.5 * eta * eta) / sqrt(2 * M_PI)
    elif link == CLOGLOG:
        e = exp(clip(eta, -300, 5.7))
        m.mu = -expm1(-e)
        m.rest = exp(-e)
        m.slope = e * m.rest
    elif link == CAUCHIT:
        m.mu = atan2(1, -eta) / M_PI
        m.rest = atan2(1, eta) / M_PI
        m.slope = 1 / (M_PI * (1 + eta * eta))
    else:
        if link == LOG:
            m.mu = m.slope = exp(max(eta, -300.0))
        elif link == IDENTITY:
            m.mu, m.slope = eta, 1
        elif link == INVERSE:
            m.mu = 1 / eta
            m.slope = -m.mu * m.mu
        elif link == INVERSE_SQUARED:
            m.mu = 1 / sqrt(eta)
            m.slope = -0.5 * m.mu / eta
        else:
            m.mu, m.slope = eta * eta if eta >= 0 else NAN, 2 * eta
        m.rest = 1 - m.mu
    return m


cdef inline double variance_at(Model model, Mean m) noexcept nogil:
    """The variance function. It is positive only for a mean that the family allows."""
    if model.variance == BINOMIAL:
        return m.mu * m.rest
    if model.variance == CONSTANT:
        return 1
    if model.variance == MU or m.mu < 0:
        return m.mu
    if model.variance == MU_SQUARED:
        return m.mu * m.mu
    if model.variance == MU_CUBED:
        return m.mu * m.mu * m.mu
    return m.mu + m.mu * m.mu / model.theta


cdef inline double residual_at(Model model, double y, Mean m) noexcept nogil:
    """y - mu."""
    return y * m.rest - (1 - y) * m.mu if model.variance == BINOMIAL else y - m.mu


cdef inline double bend_at(Link link, double eta, Mean m) noexcept nogil:
    """The second derivative of the mean over the first."""
    if link == LOGIT:
        return m.rest - m.mu
    if link == LOG or link == IDENTITY:
        return link == LOG
    if link == PROBIT:
        return -eta
    if link == CLOGLOG:
        return 1 - m.slope / m.rest
    if link == CAUCHIT:
        return -2 * M_PI * eta * m.slope
    return (1 if link == SQRT else -2 if link == INVERSE else -1.5) / eta


cdef inline double observed_share(Model model, double y, double eta, Mean m) noexcept nogil:
    """The observed information over the expected: 1 + (y - mu) (V'/V - mu''/mu'^2)."""
    cdef double rise = 0  # V'/V
    if model.variance == BINOMIAL:
        rise = 1 / m.mu - 1 / m.rest
    elif model.variance == NEGATIVE_BINOMIAL:
        rise = 1 / m.mu + 1 / (m.mu + model.theta)
    elif model.variance != CONSTANT:
        rise = (1 if model.variance == MU else 2 if model.variance == MU_SQUARED else 3) / m.mu
    return 1 + residual_at(model, y, m) * (rise - bend_at(model.link, eta, m) / m.slope)


cdef inline double deviance_at(Model model, double y, Mean m) noexcept nogil:
    """The unit deviance. Where a zero y makes it infinite, the part that depends on mu."""
    cdef double gap = y - m.mu
    if model.variance == BINOMIAL:
        if y * (1 - y) == 0:
            return -2 * log(y * m.mu + (1 - y) * m.rest)
        return 2 * (y * log(y / m.mu) + (1 - y) * log((1 - y) / m.rest))
    if model.variance == CONSTANT:
        return gap * gap
    if model.variance == MU_SQUARED:
        return 2 * (gap / m.mu - log((y if y > 0 else 1) / m.mu))
    if model.variance == MU_CUBED:
        return gap * gap / (y * m.mu * m.mu) if y > 0 else -2 / m.mu
    if model.variance == NEGATIVE_BINOMIAL:
        gap /= m.mu + model.theta
        gap = log1p(gap) if gap > -0.5 else log((y + model.theta) / (m.mu + model.theta))
        gap *= y + model.theta
    return 2 * (y * log((y + (y == 0)) / m.mu) - gap)
