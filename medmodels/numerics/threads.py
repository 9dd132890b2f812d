"""Threads over kernels that release the GIL.

How work is cut depends on its size alone, and chunks are summed in order, so a result is the
same to the last bit on any number of cores.
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, nullcontext
from contextvars import copy_context
from functools import cache, cached_property
from typing import Any

import numpy as np
from threadpoolctl import OpenBLASController, ThreadpoolController

from medmodels.numerics.arrays import Floats, Indices

_MAX_CHUNKS = 8
_WIDE = 300  # columns
_TINY = 5_000  # values, for which BLAS wakes no threads
_BLOCK = 100_000  # values, which stay in the cache
_CHUNK_WORK = 4_000_000  # about half a millisecond, several times the cost of waking a thread


def count_chunks(n_rows: int, n_columns: int) -> int:
    """The number of chunks for one pass over a matrix: a power of two, to share out evenly."""
    wanted = n_rows * (n_columns + 10) ** 2 // _CHUNK_WORK
    if wanted < 2:
        return 1
    affordable = n_rows // (4 * n_columns + 1)  # each chunk has its own p by p sums
    return 1 << (max(min(wanted, affordable, _MAX_CHUNKS), 1).bit_length() - 1)


def split_groups(bounds: Indices, n_columns: int) -> Indices:
    """The bounds, counted in groups, of chunks that keep each group of rows whole."""
    n_rows = int(bounds[-1])
    if (chunks := count_chunks(n_rows, n_columns)) == 1:
        return np.array([0, len(bounds) - 1])
    return np.unique(bounds.searchsorted(np.arange(chunks + 1) * n_rows // chunks))


def run_chunks(kernel: Callable[[int], object], n_chunks: int, threaded: bool = True) -> None:
    """Call `kernel` on each chunk number, side by side where there are cores for it."""
    chunks = iter(range(n_chunks))

    def work() -> None:
        for chunk in chunks:
            kernel(chunk)

    if n_chunks == 1 or not threaded:
        return work()
    with SERIAL_BLAS:
        pool = _pool(os.getpid())
        n_helpers = min(n_chunks, count_cores(), _MAX_CHUNKS) - 1
        helpers = [pool.submit(copy_context().run, work) for _ in range(n_helpers)]
        try:
            work()
        finally:  # a helper that other fits have kept waiting has nothing left to do
            wait(started := [helper for helper in helpers if not helper.cancel()])
        for helper in started:
            helper.result()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Starting a thread costs as much as a small pass does. A forked process needs its own."""
    return ThreadPoolExecutor(_MAX_CHUNKS)


def own_threads(n_rows: int, n_columns: int) -> AbstractContextManager[None]:
    """A context for work on a matrix. BLAS has threads only if that is too wide for ours.

    Once woken, even by a small product, BLAS's threads spin on the cores that ours need. On a busy
    machine, each small product waits for them to be scheduled.
    """
    is_wide = n_columns > _WIDE and count_chunks(n_rows, n_columns) == 1
    return nullcontext() if is_wide or n_rows * n_columns < _TINY else SERIAL_BLAS


def by_blocks(function: Callable[[Floats], Floats], x: Floats, width: int) -> Floats:
    """One value for each row of `x`, from a function that makes `width` values a row on the way."""
    if len(x) * width < _TINY:
        return function(x)
    values, step = np.empty(len(x)), max(_BLOCK // width, 16)

    def fill(block: int) -> None:
        rows = slice(block * step, (block + 1) * step)
        values[rows] = function(x[rows])

    with SERIAL_BLAS:  # for one block too
        run_chunks(fill, -(-len(x) // step))
    return values


class _SerialBlas(AbstractContextManager[None]):
    """The limit is the whole process's, so the first user sets it and the last one lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._before: list[int] = []

    @cached_property
    def _libraries(self) -> list[Any]:
        return list(ThreadpoolController().select(user_api="blas").lib_controllers)

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._before = [library.get_num_threads() for library in self._libraries]
                self._set([1] * len(self._libraries))
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._set(self._before)

    def _set(self, counts: list[int]) -> None:
        for library, count in zip(self._libraries, counts, strict=True):
            library.set_num_threads(count)
        # Or else threadpoolctl would ignore every other thread from now on.
        OpenBLASController.clear_controlling_thread()


SERIAL_BLAS = _SerialBlas()


def count_cores() -> int:
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdecimal() and int(limit) > 0:
        return int(limit)
    return os.process_cpu_count() or 1
