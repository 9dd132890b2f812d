"""The results as Markdown, and their place in the docs."""

import os
import platform
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks.agreement import Comparison, Tolerance, compare
from benchmarks.runner import OURS, Outcome
from benchmarks.workloads import Scaling

START, END = "<!-- benchmarks:start -->", "<!-- benchmarks:end -->"
ABSENT = "-"

ScalingOutcome = tuple[Scaling, Outcome, Outcome]
Row = dict[str, str]


def render(
    outcomes: Sequence[Outcome], scalings: Sequence[ScalingOutcome], versions: dict[str, str]
) -> str:
    """The whole report, less any section that has nothing to show."""
    sections = {
        "Against the fastest peer": _goals(outcomes),
        "Imports": _imports(outcomes),
        "Every peer": _every_peer(outcomes, [name for name in versions if name != OURS]),
        "Agreement": _agreement(outcomes),
        "Scaling": _scaling(scalings),
    }
    programs = ", ".join(f"{name} {version}" for name, version in versions.items())
    setting = (
        f"Measured on {_processor()}, {os.cpu_count()} cores, with Python "
        f"{platform.python_version()}, {programs}."
    )
    shown = (f"## {title}\n\n{body}" for title, body in sections.items() if body)
    return "\n\n".join([setting, *shown])


def splice(page: str, report: str) -> str:
    """The page with the report in place of whatever stood between its markers."""
    before, _, rest = page.partition(START)
    _, end, after = rest.partition(END)
    if not end:
        raise ValueError(f"the page needs {START} and then {END}")
    return f"{before}{START}\n\n{report}\n\n{END}{after}"


def merge(page: str, report: str) -> str:
    """The report, with the rows of the page's own tables that it did not measure again.

    A row of the agreement table sums over workloads, so it gives way only to one of as many.
    """
    old_setting, tables = _parse(page.partition(START)[2].partition(END)[0])
    setting, new_tables = _parse(report)
    if lost := _facts(old_setting) - _facts(setting):
        raise ValueError(f"its other rows were measured with {', '.join(sorted(lost))}")
    for title, rows in new_tables.items():
        kept = tables.setdefault(title, {})
        for key, row in rows.items():
            if _workloads(row) >= _workloads(kept.get(key, row)):
                kept[key] = row
    shown = [setting]
    for title, rows in tables.items():
        header = list(dict.fromkeys(name for row in rows.values() for name in row))
        body = ([row.get(name, ABSENT) for name in header] for row in rows.values())
        shown.append(f"## {title}\n\n{_table([name.strip() for name in header], body)}")
    return "\n\n".join(shown)


def time_of(outcome: Outcome, name: str) -> str:
    """A program's best time, or why it has none."""
    if name in outcome.measured:
        return _duration(outcome.measured[name].best)
    if name in outcome.timed_out:
        return f"timed out at {outcome.timed_out[name]:g} s"
    return "failed" if name in outcome.failed else ABSENT


def _goals(outcomes: Sequence[Outcome]) -> str:
    header = ("Workload", OURS, "First call", "R", "Fastest peer", "Ratio", "Goal", "Met", "Memory")
    return _table(header, map(_goal_row, outcomes))


def _goal_row(outcome: Outcome) -> Sequence[str]:
    workload, ours = outcome.workload, outcome.measured.get(OURS)
    peers = {name: found.best for name, found in outcome.measured.items() if name != OURS}
    first = fastest = ratio = met = memory = ABSENT
    if peers:
        name = min(peers, key=peers.__getitem__)
        fastest = f"{time_of(outcome, name)}, {name}"
    if ours and ours.peak_bytes is not None:
        first = _duration(ours.seconds[0])
        allowance = 3 * 8 * outcome.rows * (len(ours.coef) + 8)
        memory = f"{ours.peak_bytes / allowance:.0%}"
    if ours and peers:
        speed_up = min(peers.values()) / ours.best
        ratio, met = f"{speed_up:.1f}x", "yes" if speed_up >= workload.goal else "no"
    times = (time_of(outcome, OURS), first, time_of(outcome, "R"), fastest)
    return workload.name, *times, ratio, f"{workload.goal:g}x", met, memory


def _imports(outcomes: Sequence[Outcome]) -> str:
    seconds = defaultdict(list)
    for outcome in outcomes:
        if (ours := outcome.measured.get(OURS)) and ours.import_seconds is not None:
            seconds[outcome.workload.model.fitter].append(ours.import_seconds)
    rows = ((f"`mm.{fitter}`", _duration(min(times))) for fitter, times in seconds.items())
    return _table(("Name", "Time to import and resolve, after NumPy and pandas"), rows)


def _every_peer(outcomes: Sequence[Outcome], peers: Sequence[str]) -> str:
    rows = ([o.workload.name, *(time_of(o, name) for name in peers)] for o in outcomes)
    return _table(("Workload", *peers), rows) if peers else ""


def _agreement(outcomes: Sequence[Outcome]) -> str:
    groups: dict[tuple[str, str, Tolerance], list[Comparison]] = defaultdict(list)
    for outcome in outcomes:
        for each in compare(outcome):
            groups[each.peer, each.reference, each.tolerance].append(each)
    rows = sorted(
        (
            f"{peer} with {reference}",
            f"{sum(each.agrees for each in group)} of {len(group)}",
            f"{max(each.gap for each in group):.1g}",
            f"{tolerance.limit:g}",
            tolerance.reason,
        )
        for (peer, reference, tolerance), group in groups.items()
    )
    return _table(("Programs", "Agree", "Widest gap, SEs", "Tolerance", "Reason"), rows)


def _scaling(scalings: Sequence[ScalingOutcome]) -> str:
    rows = []
    for scaling, *outcomes in scalings:
        times = " to ".join(time_of(outcome, OURS) for outcome in outcomes)
        base, grown = (outcome.measured.get(OURS) for outcome in outcomes)
        growth = [ABSENT] * 3
        if base and grown and base.peak_bytes and grown.peak_bytes:
            growth = [
                f"{grown.best / base.best:.1f}x",
                f"{base.peak_bytes / 1e6:.1f} MB to {grown.peak_bytes / 1e6:.1f} MB",
                f"{grown.peak_bytes / base.peak_bytes:.1f}x",
            ]
        rows.append((scaling.name, times, *growth, f"{scaling.expected:g}x"))
    return _table(("Change", "Time", "Growth", "Peak memory", "Growth", "If linear"), rows)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    body = list(rows)
    lines = [header, ["---"] * len(header), *body] if body else []
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _parse(report: str) -> tuple[str, dict[str, dict[tuple[str, str], Row]]]:
    """The setting, and each table's rows by what they describe."""
    setting, *sections = report.strip().split("\n\n## ")
    tables = {}
    for section in sections:
        title, _, *lines = section.splitlines()
        header, _, *body = (line[2:-2].split(" | ") for line in lines)
        # The scaling table has one heading twice, so a trailing space marks the second.
        header = [name + " " * header[:i].count(name) for i, name in enumerate(header)]
        rows = (dict(zip(header, cells, strict=True)) for cells in body)
        tables[title] = {(row[header[0]], row.get("Reason", "")): row for row in rows}
    return setting, tables


def _facts(setting: str) -> set[str]:
    return {part.strip() for part in re.split(r"[,()]", setting.removesuffix("."))} - {""}


def _workloads(row: Row) -> int:
    return int(row.get("Agree", "1").split()[-1])


def _duration(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    found = cpuinfo.exists() and re.search(r"model name\s*: (.+)", cpuinfo.read_text())
    return found[1] if found else platform.processor() or platform.machine()
