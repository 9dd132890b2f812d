"""Time medmodels beside its peers, and check that their answers agree.

Progress goes to standard error and Markdown tables to standard output. The exit status is 1 if
a program fails, medmodels is missing or times out, or answers disagree. A missed goal is only
shown.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence

from benchmarks import agreement, report, runner
from benchmarks.runner import OURS, Outcome, Program
from benchmarks.workloads import SCALINGS, WORKLOADS, Workload

PAGE = "docs/speed.md"


def main() -> int:
    """Run the benchmarks that the command line asks for, and return the exit status."""
    options = _parse_options()
    programs = [runner.medmodels()]
    if not options.no_peers:
        programs += runner.peers(options.peer_python, options.rscript)
    versions = _installed(programs)
    programs = [program for program in programs if program.name in versions]
    if options.write:
        try:  # Find a missing page or marker, or another setting, now and not after the long run.
            _page_with(report.render([], [], versions), partial=bool(options.only))
        except (OSError, ValueError) as error:
            _log(f"error: cannot write to {PAGE}: {error}")
            return 1
    ours = [program for program in programs if program.name == OURS]

    outcomes = [_run(workload, programs, options.timeout) for workload in options.workloads]
    scalings = [
        (s, _run(s.base, ours, options.timeout), _run(s.grown, ours, options.timeout))
        for s in options.scalings
        if ours
    ]
    text = report.render(outcomes, scalings, versions)
    print(text)

    problems = [] if ours else [f"{OURS} is not installed"]
    for outcome in [*outcomes, *(outcome for _, *pair in scalings for outcome in pair)]:
        problems += (f"{outcome.workload.name}: {problem}" for problem in _problems(outcome))
    for problem in problems:
        _log(f"error: {problem}")
    if options.write and problems:
        _log(f"{PAGE} is left as it was")
    elif options.write:
        page = _page_with(text, partial=bool(options.only))
        (runner.ROOT / PAGE).write_text(page, encoding="utf-8")
    return 1 if problems else 0


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--only", default="", metavar="SUBSTRING", help="run the rows whose names contain this")
    add("--peer-python", default=sys.executable, metavar="PATH", help="the Python with the peers")
    add("--rscript", default="Rscript", metavar="PATH", help="the Rscript with the R peers")
    add("--no-peers", action="store_true", help="time medmodels alone")
    add("--timeout", type=float, default=90, metavar="SECONDS", help="per program and workload")
    add("--write", action="store_true", help=f"put the rows that were run in {PAGE}")
    options = parser.parse_args()
    options.workloads = [w for w in WORKLOADS if options.only.lower() in w.name.lower()]
    options.scalings = [s for s in SCALINGS if options.only.lower() in s.name.lower()]
    if not options.workloads and not options.scalings:
        parser.error(f"no workload's name contains {options.only!r}")
    return options


def _page_with(text: str, partial: bool) -> str:
    page = (runner.ROOT / PAGE).read_text(encoding="utf-8")
    return report.splice(page, report.merge(page, text) if partial else text)


def _installed(programs: Sequence[Program]) -> dict[str, str]:
    versions = {}
    for program in programs:
        if version := program.version():
            versions[program.name] = version
        else:
            _log(f"skipping {program.name}: not installed")
    return versions


def _run(workload: Workload, programs: Sequence[Program], timeout: float) -> Outcome:
    _log(workload.name)
    outcome = runner.run(workload, programs, timeout)
    gaps = {each.peer: f" (gap {each.gap:.1g})" for each in agreement.compare(outcome)}
    for name in [*outcome.measured, *outcome.timed_out, *outcome.failed]:
        _log(f"    {name}: {report.time_of(outcome, name)}{gaps.get(name, '')}")
    return outcome


def _problems(outcome: Outcome) -> Iterator[str]:
    for name, message in outcome.failed.items():
        yield f"{name} failed\n{message}"
    if OURS in outcome.timed_out:
        yield f"{OURS} timed out"
    for each in agreement.compare(outcome):
        if not each.agrees:
            yield (
                f"{each.peer} differs from {each.reference} by {each.gap:.2g}, "
                f"beyond the tolerance of {each.tolerance.limit:g}"
            )


def _log(message: str) -> None:
    print(message, file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
