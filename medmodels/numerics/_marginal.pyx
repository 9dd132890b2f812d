"""The marginal likelihood of a generalised linear mixed model, whichever way it is integrated.

The parameters are the coefficients of X, then theta, then, if the family has an open shape, a
parameter for that: its logarithm for the gamma, and 1 / sqrt(theta) for the negative binomial, so
that the Poisson limit is an ordinary point.
"""

import numpy as np

from medmodels.numerics.likelihoods import quasi_likelihood

from libc.math cimport isfinite
from libc.string cimport memcpy

from medmodels.numerics._families cimport NEGATIVE_BINOMIAL, model_of
from medmodels.numerics._linalg cimport add_predictor, add_sums, data_of, row_of
from medmodels.numerics._newton cimport Objective


cdef class MarginalLikelihood(Objective):
    """A subclass integrates. `saturated(parameter)` gives the shape, the derivative of its log, and
    the saturated log-likelihood with its derivative in that log. It is None for a fixed shape.
    """

    def __init__(self, family, x, outcome, structure, saturated):
        n, p = x.shape
        self.places, self.saturated = structure.places, saturated
        self.has_shape = saturated is not None
        Objective.__init__(self, p + len(structure.places) + self.has_shape, is_hessian=True)
        self.model, self.precision = model_of(family), 1
        self.x, self.y, self.weights, self.offset = x, outcome.y, outcome.weights, outcome.offset
        if family.name == "poisson" and family.link == "log":  # see terms_at
            self.left_out = -quasi_likelihood(family, outcome.y, outcome.weights, 0)
        counts = outcome.y if family.has_unit_scale else 1
        self.noise = 2e-15 * (outcome.weights * (counts + 1)).sum()  # here, that of the value
        self.fixed, self.pull = np.empty(n), np.empty(n)
        self.roots, self.slopes = np.zeros((2, sum([g.size**2 for g in structure.groupings])))
        self.u = self.modes = np.zeros(sum([g.n_levels * g.size for g in structure.groupings]))

    @property
    def row_scores(self):
        """The derivatives in each row's predictor, at the last evaluation."""
        return np.asarray(self.pull)

    cdef double integrate(self) except? -1:
        """Return the log-likelihood for `fixed` and `roots`, starting from the last modes `u`.

        Sets its derivatives: `pull` in each row's predictor, `slopes` in the roots, `shape_slope`.
        """
        raise NotImplementedError

    cpdef int evaluate(self, const double[::1] coef) except -1:
        cdef Py_ssize_t j, n = self.x.shape[0], p = self.x.shape[1], n_theta = self.places.shape[0]
        cdef double shape, chain = 0, constant = 0, constant_slope = 0
        for j in range(n_theta):
            self.roots[self.places[j]] = coef[p + j]
        if self.has_shape:
            shape, chain, constant, constant_slope = self.saturated(coef[p + n_theta])
            if self.model.variance == NEGATIVE_BINOMIAL:
                self.model.theta = shape
            else:
                self.precision = shape
        memcpy(&self.fixed[0], &self.offset[0], n * sizeof(double))
        add_predictor(&self.fixed[0], row_of(self.x, 0), n, p, data_of(coef))

        self.value = self.integrate()
        if not isfinite(self.value):  # the last modes may be out of range where zero is not
            self.u[:] = 0
            self.value = self.integrate()
        self.value += constant + self.left_out
        self._gradient[:] = 0
        if p:
            add_sums(&self._gradient[0], row_of(self.x, 0), n, p, &self.pull[0])
        for j in range(n_theta):
            self._gradient[p + j] = self.slopes[self.places[j]]
        if self.has_shape:
            self._gradient[p + n_theta] = chain * (self.shape_slope + constant_slope)
        return 0
