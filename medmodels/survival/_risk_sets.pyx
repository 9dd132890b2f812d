"""The run of event times over which each row is at risk. See risk_sets.py for their order."""

import numpy as np


def number_events(
    const Py_ssize_t[::1] stops, const Py_ssize_t[::1] starts, const unsigned char[::1] died,
    Py_ssize_t n_keys,
):
    """Given each row's stop and start as keys that rise through the sweep, return three vectors.

    They are the keys of the event times; for each row, 2k + died, where k is the first event time
    at which it is at risk (or -1 if there is none); and the first at which it no longer is.
    """
    cdef Py_ssize_t i, key, first, count = 0, n = stops.shape[0]
    cdef Py_ssize_t[::1] earlier = np.zeros(n_keys + 1, dtype=np.intp)
    event_keys = np.empty(min(n, n_keys), dtype=np.intp)
    entry_codes, end_numbers = np.empty(n, dtype=np.intp), np.empty(n, dtype=np.intp)
    cdef Py_ssize_t[::1] events = event_keys, codes = entry_codes, ends = end_numbers
    cdef bint is_event
    with nogil:
        for i in range(n):
            earlier[stops[i]] |= died[i]
        for key in range(n_keys + 1):
            is_event, earlier[key] = earlier[key], count
            if is_event:
                events[count] = key
                count += 1
        for i in range(n):
            first, ends[i] = earlier[stops[i]], earlier[starts[i]]
            codes[i] = 2 * first + died[i] if first < ends[i] else -1
    return event_keys[:count], entry_codes, end_numbers
