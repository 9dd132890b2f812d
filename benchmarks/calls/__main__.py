"""Time groups of calls beside their peers, and print a Markdown table.

The exit status is 1 if medmodels fails, or a peer's number differs from ours by over 1e-4 of it
(1e-3 outside survival, where R's searches are rougher).
"""

import argparse
import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.calls.catalogue import CALLS, GROUPS
from benchmarks.job import Model, write_job
from benchmarks.runner import OURS, ROOT
from benchmarks.workloads import SEED

MEMORY = 8 << 30  # for each worker, since some peers store every row at every event time
PEERS = {
    **dict.fromkeys(GROUPS, ("R",)),
    **dict.fromkeys(["survival", "trials"], ("R", "PyPI survival", "lifelines", "statsmodels")),
    "marginal": (),
    "longitudinal": ("R", "NumPy"),
}


def measure(command, timeout):
    """What a worker printed: nothing if it lacks the call, and None if it did not finish."""
    try:
        printed = subprocess.run(
            command,
            cwd=ROOT,
            capture_output=True,
            text=True,
            timeout=timeout,
            check=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY)),
        ).stdout
    except subprocess.SubprocessError as error:
        print(*command[-3:-1], str(error.stderr or "timed out").strip()[-200:], file=sys.stderr)
        return None
    return [float(word) for word in printed.split()]


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def row(call, rows, found):
    (seconds, _, peak), cells = found[OURS], [call.title, f"{rows:,}"]
    peers = {name: values[0] for name, values in found.items() if values and name != OURS}
    cells += [duration(seconds), f"{peak / 1e6:.0f} MB" if rows > 2_000 else ""]
    if not peers:
        return [*cells, "none finished" if None in found.values() else "none", ""]
    fastest = min(peers, key=peers.get)
    ratio = peers[fastest] / seconds
    verdict = f"{ratio:.1f}x" + f", **under {call.goal:g}x**" * (ratio < call.goal)
    return [*cells, f"{duration(peers[fastest])}, {fastest}", verdict]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calls", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all: {', '.join(GROUPS | CALLS)}")
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--timeout", type=float, default=45)
    options, worker, status = parser.parse_args(), ["-m", "benchmarks.calls.worker"], 0
    commands = {
        OURS: [sys.executable, *worker, OURS],
        "PyPI survival": [options.peer_python, *worker, "survival"],
        "lifelines": [options.peer_python, *worker, "lifelines"],
        "NumPy": [sys.executable, *worker, "dense"],
        "statsmodels": [options.peer_python, *worker, "statsmodels"],
    }
    print("| Call | Rows | medmodels | Peak | Fastest peer | Ratio |\n" + "| --- " * 6 + "|")
    for name in (n for given in options.names or GROUPS for n in GROUPS.get(given, [given])):
        group = next(group for group, calls in GROUPS.items() if name in calls)
        commands["R"] = [options.rscript, "benchmarks/calls/worker.R", group]
        tolerance = 1e-4 if group == "survival" else 1e-3
        for rows in (call := CALLS[name]).sizes:
            with TemporaryDirectory() as folder:
                frame = call.data(np.random.default_rng(SEED), rows)
                write_job(Path(folder), Model("coxph", ()), "summary", frame)
                found = {
                    k: measure([*v, name.partition("/")[0], folder], options.timeout)
                    for k, v in commands.items()
                    if k == OURS or k in PEERS[group]
                }
            if not found[OURS]:
                return 1
            print("|", " | ".join(row(call, rows, found)), "|", flush=True)
            for peer, values in found.items():
                if values and not np.isclose(values[1], found[OURS][1], tolerance, 0):
                    print(
                        f"{name}: {peer} gives {values[1]}, not {found[OURS][1]}", file=sys.stderr
                    )
                    status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
