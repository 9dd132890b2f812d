"""Time every public call and method at three sizes, and print a Markdown table.

Each size is ten times the last. A slow call is left at a smaller size, as is one that reaches a
stated limit. The exit status is 1 if a public call has no case, or if the last step took over
twenty times the time or the memory.
"""

import argparse
import inspect
import re
import sys
import warnings
from collections import defaultdict
from functools import partial
from time import perf_counter

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl

import medmodels as mm
from benchmarks.report import duration
from benchmarks.sweep.catalogue import ARGUMENTS, CASES, SQUARE, VARIANTS
from benchmarks.worker import peak_bytes_of
from benchmarks.workloads import SEED

STEEP = 20
LONG = 2.0, 0.25  # seconds at the first size and the second, past which a method goes no further
NOTICED = 0.05, 5e6  # seconds and bytes, below which growth is mostly that of leaving the cache


def uses(case, rows):
    """The call itself, and then all that its result offers, each with a label."""
    data = case.data(np.random.default_rng(SEED), rows)
    given = case.before(data)
    result = case.call(given)
    yield "", partial(case.call, given)
    if case.takes_polars and isinstance(given, pd.DataFrame):
        yield ", from Polars", partial(case.call, pl.from_pandas(given))
    if isinstance(result, pd.DataFrame | np.ndarray | tuple):
        return
    use = partial(use_afresh, result, dict(vars(result)))
    for name in (name for name in dir(type(result)) if not name.startswith("_")):
        if not inspect.isfunction(method := getattr(type(result), name)):
            yield f".{name}", partial(use, name)
            continue
        args = ARGUMENTS[name](result, data) if name in ARGUMENTS else []
        yield f".{name}()", partial(use, name, *args)
        for options in VARIANTS.get(name, ()):
            if options.keys() <= inspect.signature(method).parameters.keys():
                words = (value if isinstance(value, str) else key for key, value in options.items())
                filled = {key: data if value is ... else value for key, value in options.items()}
                yield f".{name}({', '.join(words)})", partial(use, name, **filled)


def use_afresh(result, state, name, *args, **options):
    """As the first use of a result, which has yet to remember anything."""
    vars(result).clear()
    vars(result).update(state)
    found = getattr(result, name)
    if inspect.ismethod(found):
        found = found(*args, **options)
    if name == "summary":
        str(found)
    plt.close("all")


def timed(call):
    """The best of a few runs. One alone may have met a pause, such as a collection of garbage."""
    seconds = []
    while len(seconds) < 3 and sum(seconds) < (0.3 if len(seconds) > 1 else 1):
        start = perf_counter()
        call()
        seconds.append(perf_counter() - start)
    return min(seconds)


def measure(case):
    """By label, the seconds and the peak bytes at each size. What a result refuses is left out."""
    found = defaultdict(list)
    for step in range(3):
        if found and found[""][-1][0] > LONG[0]:
            break
        for label, call in uses(case, case.rows * 10**step):
            known = found.get(label, [])
            if len(known) < step or (step and label and known[-1][0] > LONG[step - 1]):
                continue
            try:
                peak = peak_bytes_of(call)  # first, since memory is slow when it is first touched
                measured = timed(call), peak
            except mm.DataError, AttributeError:
                if not label.startswith("."):
                    raise
            else:
                found[label].append(measured)
    return found


def describe(sizes, limit):
    """The cells of a row, and whether it grew too steeply."""
    cells = [duration(seconds) for seconds, _ in sizes] + [""] * (3 - len(sizes))
    cells.append(f"{sizes[-1][1] / 1e6:.1f} MB")
    if len(sizes) < 2:
        return [*cells, "", ""], False
    growth = np.divide(sizes[-1], np.maximum(sizes[-2], 1e-9))
    is_steep = (growth > limit) & (np.array(sizes[-1]) > NOTICED)
    shown = (
        f"**{g:.0f}x**" if bold else f"{g:.0f}x" for g, bold in zip(growth, is_steep, strict=True)
    )
    return [*cells, *shown], bool(is_steep.any())


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("--only", default="", metavar="PATTERN", help="run the cases that match")
    only = parser.parse_args().only
    calls = {name for name in mm.__all__ if inspect.isfunction(getattr(mm, name))}
    problems = [f"{name} has no case" for name in sorted(calls - CASES.keys())]
    warnings.simplefilter("ignore", mm.ModelWarning)
    plt.switch_backend("agg")
    print("| Call | Rows | Time | At 10x | At 100x | Last peak | Growth in time | In memory |")
    print("| --- " * 8 + "|")
    for name, case in CASES.items():
        for label, sizes in measure(case).items() if re.search(only, name) else ():
            cells, is_steep = describe(sizes, STEEP * (10 if label in SQUARE else 1))
            print("|", " | ".join([name + label, f"{case.rows:,}", *cells]), "|", flush=True)
            problems += [f"{name}{label} grows too steeply"] * is_steep
    for problem in problems:
        print(f"error: {problem}", file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
