"""Which programs there are, what each can fit, and running each in a process of its own."""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.job import Measurement, write_job
from benchmarks.workloads import Workload

ROOT = Path(__file__).resolve().parent.parent
OURS = "medmodels"


@dataclass(frozen=True)
class Program:
    """A worker's command line, and the test of whether it can do a workload."""

    name: str
    command: tuple[str, ...]
    can_do: Callable[[Workload], bool] = lambda _: True

    def run(self, *arguments: str, timeout: float | None = None) -> str:
        """Run the worker, and return what it printed."""
        return subprocess.run(
            [*self.command, *arguments],
            cwd=ROOT,
            capture_output=True,
            text=True,
            timeout=timeout,
            check=True,
        ).stdout.strip()

    def version(self) -> str:
        """The program's version, or "" if it is not installed."""
        return self.run() if shutil.which(self.command[0]) else ""


@dataclass(frozen=True)
class Outcome:
    """What became of each program that tried a workload, by name and in the order of running."""

    workload: Workload
    rows: int
    measured: dict[str, Measurement]
    timed_out: dict[str, float]
    failed: dict[str, str]


def medmodels() -> Program:
    """medmodels, in this interpreter."""
    return Program(OURS, _worker(sys.executable, OURS))


def peers(python: str, rscript: str) -> list[Program]:
    """Every peer, installed or not."""
    return [
        Program("R", (rscript, str(ROOT / "benchmarks" / "worker.R")), _r_can_do),
        Program("NumPy", _worker(python, "numpy"), _has_no_peer),
        Program("PyPI survival", _worker(python, "survival"), _is_survival),
        Program("lifelines", _worker(python, "lifelines"), _is_plain_cox),
        Program("statsmodels", _worker(python, "statsmodels"), _statsmodels_can_do),
        Program("glum", _worker(python, "glum"), _glum_can_do),
        Program("glmm", _worker(python, "glmm"), _glmm_can_do),
        Program("gpboost", _worker(python, "gpboost"), _gpboost_can_do),
    ]


def run(workload: Workload, programs: Iterable[Program], timeout: float) -> Outcome:
    """Give the workload to each program that can do it, one after another."""
    frame = workload.frame()
    outcome = Outcome(workload, len(frame), {}, {}, {})
    with TemporaryDirectory() as folder:
        write_job(Path(folder), workload.model, workload.task, frame)
        for program in programs:
            if not program.can_do(workload):
                continue
            try:
                printed = program.run(folder, timeout=timeout)
            except subprocess.TimeoutExpired:
                outcome.timed_out[program.name] = timeout
            except subprocess.CalledProcessError as error:
                outcome.failed[program.name] = error.stderr.strip() or str(error)
            else:
                outcome.measured[program.name] = Measurement(**json.loads(printed))
    return outcome


def _worker(python: str, package: str) -> tuple[str, ...]:
    return python, "-m", "benchmarks.worker", package


def _r_can_do(workload: Workload) -> bool:
    # R's StructTS has no quadratic trend.
    return not _has_no_peer(workload) and workload.model.fitter != "local_trend"


def _has_no_peer(workload: Workload) -> bool:
    model = workload.model
    return model.fitter in ("ods", "twophase") and model.method != "weighted"


def _is_survival(workload: Workload) -> bool:
    return workload.model.fitter in ("coxph", "cch")


def _is_plain_cox(workload: Workload) -> bool:
    # lifelines and statsmodels have no exact ties, and on stratified start-stop rows neither
    # gives R's robust variance: lifelines gives another, and statsmodels NaN.
    model = workload.model
    return model.fitter == "coxph" and model.ties == "efron" and len(model.response) == 2


def _statsmodels_can_do(workload: Workload) -> bool:
    fitters = ("gee", "lm", "glm", "local_trend")
    return (workload.model.fitter in fitters and workload.task != "backtest") or _is_plain_cox(
        workload
    )


def _glum_can_do(workload: Workload) -> bool:
    # glum's negative binomial takes the dispersion as given.
    model = workload.model
    return model.fitter in ("lm", "glm") and model.family != "negative_binomial"


def _glmm_can_do(workload: Workload) -> bool:
    # glmm does not predict for new data.
    return bool(workload.model.groups) and workload.task == "summary"


def _gpboost_can_do(workload: Workload) -> bool:
    # gpboost's random slopes cannot be correlated with its intercepts.
    model = workload.model
    return bool(model.groups) and not model.slope and workload.task == "summary"
