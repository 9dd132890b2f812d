"""Each row's concordant and discordant pairs, in n log n time (Therneau and Watson, 2017).

A pair is comparable when one row has an event while the other is at risk without one. It is
concordant when the row with the event has the higher rank. Rows are in the order of risk_sets.py.
"""

import numpy as np

from medmodels.numerics.threads import run_chunks

cdef enum:
    BITS = 3
    WAYS = 8  # a node is one cache line
    MAX_LEVELS = 22

# SIGNS[WAYS - 1 - d + j] is the sign of j - d.
cdef double[2 * WAYS - 1] SIGNS = [-1, -1, -1, -1, -1, -1, -1, 0, 1, 1, 1, 1, 1, 1, 1]


cdef struct Tally:
    # A tree over the digits of a rank. Each node holds, for each digit, the weight added with a
    # lower digit less that with a higher one. Unlike a Fenwick tree, it is walked without branches.
    double* levels[MAX_LEVELS]
    int depth
    double total


cdef object plant(Tally* tally, Py_ssize_t n_ranks):
    """Set up an empty tally, and return the array that must outlive it."""
    sizes = [(n_ranks >> BITS << BITS) + WAYS]
    while sizes[len(sizes) - 1] > WAYS:
        n_ranks >>= BITS
        sizes.append((n_ranks >> BITS << BITS) + WAYS)
    cdef double[::1] nodes = np.zeros(sum(sizes) + WAYS)
    cdef Py_ssize_t level, start = (-<size_t> &nodes[0]) % 64 // sizeof(double)
    for level in range(len(sizes)):
        tally.levels[level] = &nodes[start]
        start += sizes[level]
    tally.depth, tally.total = len(sizes), 0
    return nodes


cdef inline void add(Tally* tally, Py_ssize_t rank, double weight) noexcept nogil:
    cdef int level, j
    cdef double* node
    cdef double[WAYS] change
    tally.total += weight
    for level in range(tally.depth):
        node = tally.levels[level] + (rank >> BITS << BITS)
        for j in range(WAYS):
            change[j] = weight * SIGNS[WAYS - 1 - (rank & (WAYS - 1)) + j]
        for j in range(WAYS):
            node[j] += change[j]
        rank >>= BITS


cdef inline double balance(Tally* tally, Py_ssize_t rank) noexcept nogil:
    """The weight below `rank` less the weight above it."""
    cdef int level
    cdef double result = 0
    for level in range(tally.depth):
        result += tally.levels[level][rank]
        rank >>= BITS
    return result


def concordance(sets, const Py_ssize_t[::1] ranks, Py_ssize_t n_ranks, const double[::1] weights):
    """Harrell's C, and a column of each row's weight times the derivative of C in that weight."""
    cdef Py_ssize_t i, n = ranks.shape[0]
    cdef double net = 0, pairs = 0, somers
    # For each side and row, its partners' weight: the concordant less the discordant, and all.
    cdef double[:, :, ::1] counts = np.zeros((2, 2, n))

    def count(Py_ssize_t side):
        count_side(side, sets, ranks, n_ranks, weights, counts[side, 0], counts[side, 1])

    if n > 20_000:
        run_chunks(count, 2)
    else:
        count(0), count(1)
    for i in range(n):
        net += weights[i] * counts[1, 0, i]
        pairs += weights[i] * counts[1, 1, i]
    somers = net / pairs
    for i in range(n):
        counts[0, 0, i] = weights[i] / (2 * pairs) * (
            counts[0, 0, i] + counts[1, 0, i] - somers * (counts[0, 1, i] + counts[1, 1, i])
        )
    return (1 + somers) / 2, np.asarray(counts[0, 0])[:, None]


cdef int count_side(
    bint as_event, sets, const Py_ssize_t[::1] ranks, Py_ssize_t n_ranks,
    const double[::1] weights, double[::1] net, double[::1] pairs,
) except -1:
    """Count the pairs in which a row is the event, or those in which it is the one at risk."""
    cdef const Py_ssize_t[::1] entries = sets.entries, leavers = sets.leavers, exits = sets.exits
    cdef Py_ssize_t i, j, k, n_times = exits.shape[0] - 2
    cdef Tally tally
    _nodes = plant(&tally, n_ranks)
    with nogil:
        if as_event:  # the tally holds the risk set
            for k in range(n_times):
                for j in range(exits[k], exits[k + 1]):
                    add(&tally, ranks[leavers[j]], -weights[leavers[j]])
                for i in range(entries[2 * k], entries[2 * k + 1]):
                    add(&tally, ranks[i], weights[i])
                for i in range(entries[2 * k + 1], entries[2 * k + 2]):
                    net[i], pairs[i] = balance(&tally, ranks[i]), tally.total
                for i in range(entries[2 * k + 1], entries[2 * k + 2]):
                    add(&tally, ranks[i], weights[i])
        else:  # it holds the events so far, and a row takes the change between entry and exit
            for k in range(n_times):
                for i in range(entries[2 * k], entries[2 * k + 1]):
                    net[i], pairs[i] = balance(&tally, ranks[i]), -tally.total
                for i in range(entries[2 * k + 1], entries[2 * k + 2]):
                    add(&tally, ranks[i], weights[i])
                for i in range(entries[2 * k + 1], entries[2 * k + 2]):
                    net[i], pairs[i] = balance(&tally, ranks[i]), -tally.total
                for j in range(exits[k + 1], exits[k + 2]):
                    net[leavers[j]] -= balance(&tally, ranks[leavers[j]])
                    pairs[leavers[j]] += tally.total
    return 0
