"""Local trends for many windows of many series: their variances, states and forecasts.

All series lie end to end on their grids of times, and a window is a stretch of one. Counts are
Poisson about the exponential of the Gaussian model. Their likelihood is Laplace's approximation, at
the mode that iterated smoothing finds (Durbin and Koopman, 2012, chapter 10).

The likelihood often has several maxima, most with a variance of zero. So a grid is screened first,
and its best peaks are climbed in the variances' square roots, where zero is an ordinary point.
"""

import numpy as np

from medmodels.numerics._quasi_newton import Climber

cimport cython
from libc.math cimport INFINITY, M_PI, NAN, exp, fabs, isfinite, isnan, lgamma, log, pow, sqrt
from libc.string cimport memcpy

from medmodels.numerics._families cimport clip
from medmodels.numerics._linalg cimport row_of
from medmodels.numerics._newton cimport Objective
from medmodels.statespace._kalman cimport Kalman

cdef enum:
    LEVELS = 5  # of each disturbance's variance on the grid, the first being zero
    POINTS = 125
    MAX_PEAKS = 4
    MAX_MODE_STEPS = 100

cdef double WORTH_CLIMBING = 4  # log-likelihood below the best of the grid


@cython.final
cdef class Trends(Objective):
    """`y` is NaN where it is missing, and `x` has a row for each element of it.

    As an objective it is the likelihood of one window, in the roots of the variances over `units`.
    """

    cdef Kalman kalman
    cdef const double[::1] y, offset
    cdef const double[:, ::1] x
    cdef double[::1] eta, levels
    cdef double[:, ::1] pulls
    cdef Py_ssize_t start, longest
    cdef int size
    cdef bint is_poisson
    cdef double[4] units

    def __init__(self, y, x, offset, int order, bint is_poisson, Py_ssize_t longest):
        self.y, self.x, self.offset, self.is_poisson = y, x, offset, is_poisson
        self.kalman = Kalman(order, x.shape[1], longest)
        self.size, self.longest, self.levels = order + 2, longest, np.empty(LEVELS)
        self.eta, self.pulls = np.empty(longest), np.empty((longest, 4))
        Objective.__init__(self, self.size, is_hessian=True)

    def fit(self, const Py_ssize_t[::1] starts, const Py_ssize_t[::1] stops):
        """Return each window's variances, NaN if it has too few times, and its convergence."""
        cdef Py_ssize_t i, j, n_peaks
        result, converged = np.zeros((starts.shape[0], 4)), np.zeros(starts.shape[0], dtype=bool)
        cdef double[:, ::1] found = result
        cdef double[::1] point = np.empty(self.size)
        cdef double best
        cdef Py_ssize_t[MAX_PEAKS] peaks
        climber = Climber(self, np.empty(0), 1e-2)
        for i in range(starts.shape[0]):
            self.select(starts[i], stops[i], stops[i])
            best, found[i, :], n_peaks = -INFINITY, NAN, self.screen(peaks)
            for j in range(n_peaks + (n_peaks > 0)):
                if j == n_peaks:
                    self.stand_opposite(&found[i, 0], point)
                elif not self.stand_at(peaks[j], point):  # the polynomial fits exactly
                    found[i, :], converged[i] = 0, True
                    break
                solution = climber.climb(point)
                if self.value > best + 1e-9:
                    best, converged[i] = self.value, solution.converged
                    self.keep(solution.coef, &found[i, 0])
        return result, converged

    def autoregress(self, const Py_ssize_t[::1] starts, const Py_ssize_t[::1] stops):
        """For each window, the autocorrelation of its least-squares residuals, and the last one."""
        cdef Kalman kalman = self.kalman
        cdef Py_ssize_t i, t
        result = np.zeros((2, starts.shape[0]))
        cdef double[:, ::1] out = result
        kalman.variances = [1, 0, 0, 0]
        for i in range(starts.shape[0]):
            self.select(starts[i], stops[i], stops[i])
            if kalman.filter(False) and kalman.squares:
                kalman.smooth(NULL)
                for t in range(1, kalman.n):
                    out[0, i] += kalman.pulls[t, 0] * kalman.pulls[t - 1, 0] / kalman.squares
                out[1, i] = kalman.pulls[kalman.n - 1, 0]
        return result

    def smooth(
        self, const Py_ssize_t[::1] starts, const Py_ssize_t[::1] stops, const Py_ssize_t[::1] ends,
        const double[:, ::1] variances, bint last_only=False,
    ):
        """Estimate the states up to each window's end, from the data before its stop.

        Returns those of all times, or of the `last_only`, as `Kalman.report` lays them out; the
        standardised residuals; and for each window its log-likelihood, the factor by which the data
        would scale its variances, its coefficients and their loadings.
        """
        cdef Kalman kalman = self.kalman
        cdef Py_ssize_t i, t, first, row = 0, m = starts.shape[0]
        cdef Py_ssize_t d = kalman.n_unknown, p = self.x.shape[1]
        n_rows = m if last_only else (np.asarray(ends) - starts).sum()
        results = (
            np.full((n_rows, 6 + d), NAN), np.full(n_rows, NAN), np.full(m, NAN), np.full(m, NAN),
            np.full((m, p), NAN), np.full((m, p * d), NAN),
        )
        cdef double[:, ::1] states = results[0], coef = results[4], loadings = results[5]
        cdef double[::1] residuals = results[1], llf = results[2], factors = results[3]
        cdef double[:, ::1] work = np.empty((self.longest, 6 + d))
        for i in range(m):
            self.select(starts[i], stops[i], ends[i])
            for t in range(4):
                kalman.variances[t] = variances[i, t]
            llf[i] = self.run(True)
            if isfinite(llf[i]):
                factors[i] = kalman.squares / (kalman.n_seen - d)
                first = kalman.n - 1 if last_only else 0
                kalman.smooth(&work[0, 0], first)
                kalman.coefficients(row_of(coef, i), row_of(loadings, i))
                for t in range(first, kalman.n):
                    memcpy(&states[row + t - first, 0], &work[t, 0], (6 + d) * sizeof(double))
                    residuals[row + t - first] = kalman.pulls[t, 0] / sqrt(kalman.precisions[t])
            row += 1 if last_only else kalman.n
        return results

    cpdef int evaluate(self, const double[::1] roots) except -1:
        cdef Kalman kalman = self.kalman
        cdef Py_ssize_t j, t
        cdef double[4] scores
        for j in range(4):
            kalman.variances[j] = self.units[j] * roots[j] * roots[j] if j < self.size else 0
        self.value = self.run(False)
        if not isfinite(self.value):
            return 0
        kalman.smooth(NULL)
        for j in range(self.size):
            scores[j] = -kalman.traces[j]
            for t in range(kalman.n):
                scores[j] += kalman.pulls[t, j] * kalman.pulls[t, j]
        if self.is_poisson:
            self.add_shift_of_mode(scores)
        for j in range(self.size):
            self._gradient[j] = scores[j] * self.units[j] * roots[j]
        return 0

    cdef void select(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t end) noexcept:
        cdef Py_ssize_t t
        self.start, self.kalman.n, self.kalman.x = start, end - start, row_of(self.x, start)
        for t in range(start, end):
            self.kalman.y[t - start] = self.y[t] - self.offset[t] if t < stop else NAN
        self.forget_mode()

    cdef void forget_mode(self) noexcept:
        cdef Py_ssize_t t
        for t in range(self.kalman.n if self.is_poisson else 0):
            self.eta[t] = NAN if isnan(self.kalman.y[t]) else log(self.y[self.start + t] + 0.5)

    cdef double run(self, bint keep) noexcept:
        """Filter the window, and return its log-likelihood or NaN."""
        cdef Kalman kalman = self.kalman
        cdef Py_ssize_t t
        cdef double y, mu, move, rest, largest = INFINITY
        if not self.is_poisson:
            return kalman.log_likelihood() if kalman.filter(keep) else NAN
        for _ in range(MAX_MODE_STEPS):
            rest = 0
            for t in range(kalman.n):
                if not isnan(self.eta[t]):
                    y, mu = self.y[self.start + t], exp(self.eta[t])
                    kalman.y[t] = self.eta[t] - self.offset[self.start + t] + (y - mu) / mu
                    kalman.extra[t] = 1 / mu
                    rest += (y - 0.5) * self.eta[t] - mu - lgamma(y + 1) + (y - mu) ** 2 / mu / 2
            if not kalman.filter(keep):
                break
            if largest < 1e-6:  # the next step would be its square
                return kalman.log_likelihood() + rest + kalman.n_seen * log(2 * M_PI) / 2
            kalman.smooth(NULL)
            largest = 0
            for t in range(kalman.n):
                if not isnan(self.eta[t]):
                    move = (self.y[self.start + t] - kalman.pulls[t, 0]) * kalman.extra[t] - 1
                    self.eta[t] = max(self.eta[t] + clip(move, -20, 2), -30.0)
                    largest = max(largest, fabs(move) * (self.eta[t] > -30))
        self.forget_mode()
        return NAN

    cdef void add_shift_of_mode(self, double* scores) noexcept:
        """The variances move the mode, and so the curvature there. One more pass gives that."""
        cdef Kalman kalman = self.kalman
        cdef Py_ssize_t j, t
        self.pulls[: kalman.n] = kalman.pulls[: kalman.n]
        for t in range(kalman.n):
            if not isnan(self.eta[t]):  # the posterior variance of eta
                kalman.y[t] = kalman.extra[t] * (1 - kalman.extra[t] * kalman.precisions[t])
        kalman.filter(False)
        kalman.smooth(NULL)
        for j in range(self.size):
            for t in range(kalman.n):
                scores[j] -= self.pulls[t, j] * kalman.pulls[t, j]

    cdef double at_point(self, Py_ssize_t point) noexcept:
        """Set the variances to a point of the grid, at their best common scale, and evaluate it.

        A disturbance matters through the frequency at which it overtakes the noise. The levels run
        from the whole window's to beyond the highest that the data show.
        """
        cdef Kalman kalman = self.kalman
        cdef Py_ssize_t j, t, level, contrasts
        cdef double value, scale = 1, lowest = 2.0 / kalman.n
        if self.is_poisson:
            scale = 0
            for t in range(kalman.n):
                scale += 0 if isnan(self.eta[t]) else self.y[self.start + t] + 0.5
            scale = kalman.n / scale
        self.units[0], kalman.variances[0] = scale, 0 if self.is_poisson else 1
        for j in range(1, 4):
            level, point = point % LEVELS, point // LEVELS
            self.units[j] = scale * (lowest * self.levels[max(level, 1)]) ** (2 * j)
            kalman.variances[j] = self.units[j] * (level > 0)
        value = self.run(False)
        contrasts = kalman.n_seen - kalman.n_unknown
        if self.is_poisson or contrasts < 2:
            return value if contrasts > 1 else NAN
        scale = kalman.squares / contrasts
        for j in range(4):
            self.units[j] *= scale
            kalman.variances[j] *= scale
        return value + (kalman.squares - contrasts * (1 + log(scale))) / 2

    cdef Py_ssize_t screen(self, Py_ssize_t* peaks) noexcept:
        """Find the grid's highest local maxima, and return their number."""
        cdef Py_ssize_t point, stride, level, best, count = 0, n = LEVELS ** (self.size - 1)
        cdef double[POINTS] values, heights
        cdef double top = -INFINITY
        for level in range(1, LEVELS):
            self.levels[level] = (1.25 * self.kalman.n) ** ((level - 1.0) / (LEVELS - 2))
        for point in range(n):
            values[point] = self.at_point(point)
            values[point] = -INFINITY if isnan(values[point]) else values[point]
            top = max(top, values[point])
        for point in range(n):
            heights[point], stride = values[point], 1
            while stride < n:
                level = point // stride % LEVELS
                if (level > 0 and values[point - stride] > values[point]) or (
                    level < LEVELS - 1 and values[point + stride] > values[point]
                ):
                    heights[point] = -INFINITY
                stride *= LEVELS
        while count < MAX_PEAKS:
            best = 0
            for point in range(n):
                best = point if heights[point] > heights[best] else best
            if heights[best] == -INFINITY or heights[best] < top - WORTH_CLIMBING:
                break
            peaks[count], heights[best], count = best, -INFINITY, count + 1
        return count

    cdef bint stand_at(self, Py_ssize_t point, double[::1] roots) noexcept:
        cdef Py_ssize_t j
        if not isfinite(self.at_point(point)):
            return False
        for j in range(self.size):  # off zero, where the gradient always vanishes
            roots[j] = max(sqrt(self.kalman.variances[j] / self.units[j]), 0.2)
        return True

    cdef void stand_opposite(self, const double* variances, double[::1] roots) noexcept:
        """Rival maxima tend to give the same roughness to the disturbances that this one lacks."""
        cdef Py_ssize_t j
        cdef double total = variances[0] + variances[1], frequency = 2.0 / self.kalman.n
        total = self.units[0] if self.is_poisson or not total > 0 else total
        for j in range(2, 4):
            frequency = max(frequency, pow(min(variances[j] / total, 1.0), 0.5 / j))
        for j in range(self.size):
            self.units[j] = total * frequency ** (2 * j if j > 1 else 0)
            roots[j] = 0.2 if variances[j] else 1

    cdef void keep(self, const double[::1] roots, double* out) noexcept:
        cdef Py_ssize_t j
        for j in range(4):
            out[j] = self.units[j] * roots[j] ** 2 if j < self.size and fabs(roots[j]) > 1e-4 else 0
