"""Simulators of two branching processes in discrete time.

In a step each individual has one of several fates, so a class's fates are multinomial. They are
drawn as a run of binomials. The chances of a class's fates sum to 1 at most.
"""

import numpy as np

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t
from numpy.random cimport bitgen_t
from numpy.random.c_distributions cimport (
    binomial_t,
    random_binomial,
    random_negative_binomial,
    random_poisson,
)

from medmodels.numerics._random cimport stream_of


@cython.final
@cython.internal
cdef class Fates:
    """Takes one fate after another from the individuals of a class that have none yet."""

    cdef object rng
    cdef bitgen_t* stream
    cdef binomial_t scratch
    cdef int64_t left
    cdef double chance_left

    def __init__(self, rng):
        self.rng, self.stream = rng, stream_of(rng)

    cdef void among(self, int64_t n) noexcept nogil:
        self.left, self.chance_left = n, 1

    cdef int64_t take(self, double chance) noexcept nogil:
        cdef int64_t count = self.left
        if chance <= 0 or not count:
            return 0
        if chance < self.chance_left:
            count = random_binomial(self.stream, chance / self.chance_left, count, &self.scratch)
        self.left, self.chance_left = self.left - count, self.chance_left - chance
        return count

    cdef int64_t recruits(self, int64_t n, double rate) noexcept nogil:
        return random_negative_binomial(self.stream, n, 1 / (1 + rate)) if n and rate else 0


def simulate_epidemic(
    int64_t susceptible, int64_t infective, const double[::1] infection, const double[::1] onset,
    double death_susceptible, const double[::1] death_infective, double recruitment,
    Py_ssize_t n_paths, rng,
):
    """Tan's (2007) chain. `infection` is by time, and `onset` and `death_infective` by duration.

    Returns, for each path and step: the susceptible and infective after it, and its infections and
    cases.
    """
    cdef Py_ssize_t path, t, u, n_steps = infection.shape[0]
    cdef Fates fates = Fates(rng)
    result = np.zeros((n_paths, n_steps, 4), dtype=np.int64)
    cdef int64_t[:, :, ::1] out = result
    cdef int64_t[::1] by_duration = np.empty(n_steps + 1, dtype=np.int64)
    cdef int64_t well
    for path in range(n_paths):
        PyErr_CheckSignals()
        well, by_duration[0] = susceptible, infective
        for t in range(n_steps):
            for u in range(t, -1, -1):
                fates.among(by_duration[u])
                out[path, t, 3] += fates.take(onset[u])
                fates.take(death_infective[u])
                by_duration[u + 1] = fates.left + fates.recruits(by_duration[u], recruitment)
                out[path, t, 1] += by_duration[u + 1]
            fates.among(well)
            out[path, t, 2] = by_duration[0] = fates.take(infection[t])
            fates.take(death_susceptible)
            out[path, t, 0] = well = fates.left + fates.recruits(well, recruitment)
            out[path, t, 1] += by_duration[0]
    return result


def simulate_cells(
    const double[:, ::1] mutation, const double[:, ::1] birth, const double[:, ::1] death,
    const Py_ssize_t[::1] stops, Py_ssize_t n_people, rng,
):
    """Tan and Zhang's (2007) cells of stages 1 to k, for each person after each of `stops` steps.

    The rates are steps by stages 0 to k - 1, and `stops` ascend. Stage k only accumulates.
    """
    cdef Py_ssize_t person, i, t, j, k = mutation.shape[1]
    cdef Fates fates = Fates(rng)
    result = np.empty((n_people, stops.shape[0], k), dtype=np.int64)
    cdef int64_t[:, :, ::1] out = result
    cdef int64_t[::1] cells = np.empty(k, dtype=np.int64)
    for person in range(n_people):
        PyErr_CheckSignals()
        cells[:] = 0
        for i in range(stops.shape[0]):
            for t in range(stops[i - 1] if i else 0, stops[i]):
                for j in range(k - 1, 0, -1):
                    fates.among(cells[j - 1])
                    cells[j] += fates.take(mutation[t, j])
                    cells[j - 1] += fates.take(birth[t, j])
                    cells[j - 1] -= fates.take(death[t, j])
                cells[0] += random_poisson(fates.stream, mutation[t, 0])
            out[person, i] = cells
    return result
