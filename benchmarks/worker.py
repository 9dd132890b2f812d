"""Measure one Python program on one job, and print the measurement as JSON.

The harness runs `python -m benchmarks.worker PACKAGE FOLDER`. Without a folder this prints the
package's version, or nothing if it is not installed. `worker.R` does the same for R.
"""

import json
import sys
import tracemalloc
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import asdict
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from benchmarks.job import BUDGETS, SAMPLE_SIZE, Measurement, Task, read_job


def measure(package: str, folder: Path) -> Measurement:
    """Time the job in `folder`; for medmodels, trace its memory too, in a run of its own."""
    model, task, frame = read_job(folder)
    start = perf_counter()
    adapter = import_module(f"benchmarks.programs.{package}").Adapter(model)
    import_seconds = perf_counter() - start
    call = adapter.timed_call(task, frame)
    seconds, (fit, output) = repeat(call)
    coef, se = (np.asarray(values).tolist() for values in adapter.estimates(fit))
    peak_bytes = peak_bytes_of(call) if package == "medmodels" else None
    return Measurement(seconds, coef, se, _sample(task, output), import_seconds, peak_bytes)


def repeat(call: Callable[[], Any]) -> tuple[list[float], Any]:
    seconds: list[float] = []
    while True:
        start = perf_counter()
        result = call()
        seconds.append(perf_counter() - start)
        if sum(seconds) >= BUDGETS[min(len(seconds), len(BUDGETS)) - 1]:
            return seconds, result
        del result  # Free it now, so that the next run is not charged for that.


def peak_bytes_of(call: Callable[[], Any]) -> int:
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def _sample(task: Task, output: Any) -> dict[str, list[float]]:
    if task == "predict":
        return {"predictions": np.asarray(output)[:SAMPLE_SIZE].tolist()}
    if task == "diagnostics":
        residuals, hazard = map(np.asarray, output)
        return {"residuals": residuals[:SAMPLE_SIZE].tolist(), "hazard": hazard[-1:].tolist()}
    return {}


def main(package: str, folder: str | None = None) -> None:
    """Print the measurement or the version, and keep all else off standard output."""
    if folder:
        with redirect_stdout(sys.stderr):
            measurement = measure(package, Path(folder))
        print(json.dumps(asdict(measurement)))
    elif (spec := find_spec(package)) and spec.origin:
        print(getattr(import_module(package), "__version__", None) or version(package))


if __name__ == "__main__":
    main(*sys.argv[1:])
