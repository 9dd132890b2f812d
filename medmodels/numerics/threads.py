"""Threads over kernels that release the GIL.

How work is cut depends on its size alone, and chunks are summed in order, so a result is the
same to the last bit on any number of cores.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from medmodels.numerics.arrays import Indices

_MAX_CHUNKS = 8
_CHUNK_WORK = 2_000_000  # about half a millisecond, several times the cost of starting a thread
WIDE = 128  # past this many columns BLAS runs its own threads


def split_rows(n_rows: int, n_columns: int) -> Indices:
    """The bounds of the chunks for one pass over a matrix."""
    work = n_rows * (n_columns + 10) ** 2 // 4
    chunks = 1 if n_columns > WIDE else min(max(work // _CHUNK_WORK, 1), _MAX_CHUNKS)
    chunks = 1 << (chunks.bit_length() - 1)  # a power of two shares out evenly
    return np.arange(chunks + 1) * n_rows // chunks


def split_groups(bounds: Indices, n_columns: int) -> Indices:
    """The bounds, counted in groups, of chunks that keep each group of rows whole."""
    cuts = bounds.searchsorted(split_rows(int(bounds[-1]), n_columns))
    return np.unique(cuts) if len(cuts) > 2 else cuts


def run_chunks(kernel: Callable[[int], object], n_chunks: int) -> None:
    """Call `kernel` on each chunk number, side by side where there are cores for it."""
    chunks = iter(range(n_chunks))

    def work() -> None:
        for chunk in chunks:
            kernel(chunk)

    n_helpers = min(n_chunks, _cores()) - 1 if n_chunks > 1 else 0
    if not n_helpers:
        return work()
    with ThreadPoolExecutor(n_helpers) as pool:
        helpers = [pool.submit(work) for _ in range(n_helpers)]
        work()
        for helper in helpers:
            helper.result()


def _cores() -> int:
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdecimal() and int(limit) > 0:
        return int(limit)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
