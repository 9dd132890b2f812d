"""Many independent jobs, on this process, on local cores, or on a cluster.

A job's result depends on its item alone, so it is the same wherever it runs. Starting workers takes
seconds, so work begins here and goes to them only if it proves long. Under
``joblib.parallel_config`` it all goes to the workers that this names.
"""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
lazy from joblib import Parallel, delayed
lazy from tqdm.auto import tqdm

from medmodels.errors import QUIET, DataError
from medmodels.numerics.arrays import random_stream
from medmodels.numerics.threads import SERIAL_BLAS, count_cores

_TRIAL, _LONG = 0.3, 4.0  # seconds: of work done here, and of the rest for workers to be started
_BATCHES = 12  # for each worker


class Failure(NamedTuple):
    """What a job gives in place of its result, if the data defeat it."""

    cause: str


class Streams(NamedTuple):
    """An independent random stream for each replicate, whatever their number and order."""

    seed: int

    @classmethod
    def of(cls, seed: Any) -> Streams:
        drawn = int(random_stream(seed).integers(2**63))
        return cls(int(seed) if isinstance(seed, int | np.integer) else drawn)

    def __call__(self, number: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, number])


def replicate[T, R](
    job: Callable[[T], R], items: Sequence[T], title: str, progress: bool = True
) -> list[R | Failure]:
    """The results in order. Fits within a job do not issue their warnings."""
    if QUIET.get():  # within another job, which has its worker to itself
        return run_here(job, items)
    found: list[R | Failure] = []
    start, workers = time.perf_counter(), _configured_workers()
    if not workers:
        found = run_here(job, items, start + _TRIAL)
    if not (rest := items[len(found) :]):
        return found
    if not workers:
        is_long = (time.perf_counter() - start) * len(rest) > _LONG * len(found)
        workers = min(count_cores(), len(rest)) if is_long else 1
    size = -(-len(rest) // (_BATCHES * workers))
    batches = [partial(run_here, job, rest[k : k + size]) for k in range(0, len(rest), size)]
    options = {"disable": None if progress else True, "leave": False, "delay": 1}
    # Workers that are threads may not be allowed to set the limit themselves.
    with SERIAL_BLAS, tqdm(total=len(items), initial=len(found), desc=title, **options) as bar:
        for part in _spread(batches, workers):
            found += part
            bar.update(len(part))
    return found


def replicate_all[T, R](job: Callable[[T], R], items: Sequence[T], title: str) -> list[R]:
    """As `replicate`, where every result is needed."""
    found = replicate(job, items, title)
    if failure := next((own for own in found if isinstance(own, Failure)), None):
        raise DataError(failure.cause)
    return cast("list[R]", found)


def run_here[T, R](
    job: Callable[[T], R], items: Sequence[T], until: float = np.inf
) -> list[R | Failure]:
    found: list[R | Failure] = []
    with QUIET.set(True), SERIAL_BLAS:  # as on a worker, so that sums round alike
        for item in items:
            try:
                found.append(job(item))
            except DataError as error:
                found.append(Failure(str(error)))
            if time.perf_counter() > until:
                break
    return found


def _spread[R](batches: Sequence[Callable[[], R]], workers: int) -> Iterator[R]:
    if workers == 1 and not _configured_workers():
        return (batch() for batch in batches)
    # A batch holds its data. As an argument, Dask would send it to one worker, and lose it if that
    # one stopped.
    run = Parallel(workers, return_as="generator", batch_size=1)
    parts: Iterator[R] = run(delayed(batch)() for batch in batches)
    return parts


def _configured_workers() -> int:
    """Those of the caller's ``parallel_config``, or else 0."""
    if not (joblib := sys.modules.get("joblib")):
        return 0
    backend, n_jobs = joblib.parallel.get_active_backend()
    if n_jobs is None and isinstance(backend, joblib.parallel.LokyBackend):
        return 0
    return max(int(backend.effective_n_jobs(-1 if n_jobs is None else n_jobs)), 1)
