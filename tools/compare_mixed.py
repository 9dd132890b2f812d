"""Fit 500 random mixed-model designs, and compare each optimum with lme4's.

Reports crashes, log-likelihoods below lme4's and convergence warnings, and exits with status 1
if there are any. lme4's answers are stored, so R is needed only to renew them.
"""

import argparse
import json
import math
import subprocess
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import medmodels as mm
from medmodels.errors import ConvergenceWarning

TOOLS = Path(__file__).resolve().parent
TESTS = TOOLS.parent / "tests"
sys.path.insert(0, str(TESTS))

from random_designs import design  # noqa: E402

STORE = TESTS / "reference" / "random_designs.json"
SEEDS = range(500)
TOLERANCE = 1e-6
PROBLEMS = ("crash", "worse optimum", "convergence warning")


def main() -> int:
    """Run the comparison, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=SEEDS, help="all by default")
    parser.add_argument("--rscript", metavar="PATH", help="first renew lme4's answers with this")
    options = parser.parse_args()
    if not set(options.seeds) <= set(SEEDS):
        parser.error(f"seeds run from 0 to {SEEDS[-1]}")
    if options.rscript:
        _renew(options.rscript)
    stored = json.loads(STORE.read_text())

    counts: Counter[str] = Counter()
    for seed in options.seeds:
        if not math.isclose(_checksum(seed), stored["checksums"][seed], rel_tol=1e-9):
            parser.error(f"design {seed} is not the one that lme4 fitted: pass --rscript")
        for kind, detail in _findings(seed, stored["llf"][seed]):
            counts[kind] += 1
            if kind in PROBLEMS:
                _, formula, settings = design(seed)
                print(f"seed {seed}, {formula}, {settings}: {kind}: {detail}")
    print(f"designs: {len(options.seeds)}")
    for kind in (*PROBLEMS, "better optimum", "lme4 failed"):
        print(f"{kind}: {counts[kind]}")
    return int(any(counts[kind] for kind in PROBLEMS))


def _findings(seed: int, theirs: float | None) -> Iterator[tuple[str, str]]:
    data, formula, options = design(seed)
    if theirs is None:
        yield "lme4 failed", ""
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            fit = (mm.glmer if "family" in options else mm.lmer)(formula, data, **options)
            str(fit.summary())
    except Exception as error:
        yield "crash", repr(error)
        return
    messages = [str(w.message) for w in caught if issubclass(w.category, ConvergenceWarning)]
    if messages:
        yield "convergence warning", "; ".join(messages)
    if not math.isfinite(fit.llf):
        yield "crash", f"the log-likelihood is {fit.llf}"
    elif theirs is not None and abs(fit.llf - theirs) > TOLERANCE:
        kind = "worse optimum" if fit.llf < theirs else "better optimum"
        yield kind, f"by {abs(fit.llf - theirs):.3g}"


def _renew(rscript: str) -> None:
    with TemporaryDirectory() as folder:
        jobs = []
        for seed in SEEDS:
            data, formula, options = design(seed)
            data.to_csv(Path(folder, f"{seed}.csv"), index=False)
            jobs.append({"file": f"{seed}.csv", "formula": formula, **options})
        Path(folder, "jobs.json").write_text(json.dumps(jobs))
        answers = json.loads(subprocess.check_output([rscript, TOOLS / "compare_mixed.R", folder]))
    answers["checksums"] = [_checksum(seed) for seed in SEEDS]
    STORE.write_text(json.dumps(answers, indent=0) + "\n")


def _checksum(seed: int) -> float:
    """NumPy does not promise the same random numbers in every version."""
    return float(f"{design(seed)[0].abs().to_numpy().sum():.12g}")


if __name__ == "__main__":
    sys.exit(main())
