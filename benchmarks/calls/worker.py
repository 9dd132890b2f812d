"""Print one Python program's best time for a call, its number, and for medmodels its peak memory."""

import sys
from importlib import import_module
from pathlib import Path

from benchmarks.job import read_job
from benchmarks.worker import peak_bytes_of, repeat

if __name__ == "__main__":
    package, name, folder = sys.argv[1:]
    if prepare := getattr(import_module(f"benchmarks.calls.{package}"), name, None):
        seconds, number = repeat(call := prepare(read_job(Path(folder))[2]))
        print(min(seconds), number, *[peak_bytes_of(call)] if package == "medmodels" else [])
