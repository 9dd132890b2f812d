"""Print a program's best time for a call, its number, and for medmodels its peak memory."""

import sys
from functools import partial
from importlib import import_module
from pathlib import Path

from benchmarks.job import read_job
from benchmarks.worker import peak_bytes_of, repeat

if __name__ == "__main__":
    package, name, folder = sys.argv[1:]
    module = import_module(f"benchmarks.calls.{package}")
    if name in module.CALLS:
        frame, (call, check, *before) = read_job(Path(folder))[2], module.CALLS[name]
        prepare = before[0] if before else getattr(module, "prepare", lambda same: same)
        timed = partial(call, prepare(frame))
        seconds, result = repeat(timed)
        print(
            min(seconds), check(result), *[peak_bytes_of(timed)] if package == "medmodels" else []
        )
