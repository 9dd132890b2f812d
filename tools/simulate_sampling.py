"""Run the simulation study of outcome-dependent designs, and print its tables as Markdown.

With --write they replace those in docs/sampling-study.md. The exit status is 1 if a main design
has a bias of 0.2 standard deviations or more, or a coverage outside 92 to 98%.
"""

import argparse
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from sampling_study import DESIGNS, HARD  # noqa: E402

PAGE = ROOT / "docs" / "sampling-study.md"
HEADER = """\
| Design | Estimator | Largest bias | Coverage | Mean | Against random | Against weighting |
| --- | --- | --- | --- | --- | --- | --- |"""
BANDS = """\
| Design | Estimator | Coverage | Against random | Against weighting |
| --- | --- | --- | --- | --- |"""


def efficiency(table, estimator, term):
    """Against the simple random sample and the weighted estimator."""
    mse = table["mse"].xs(term, level="term")
    return [
        f"{mse[base] / mse[estimator]:.2f}" if base in mse else "-"
        for base in ("random", "weighted")
    ]


def line(cells):
    return f"| {' | '.join(cells)} |"


def report(designs, replicates):
    """The table of coefficients, the table of bands, and whether all meet the goals."""
    coefficients, bands, is_met = [HEADER], [BANDS], True
    for name, design in designs.items():
        table = design.summarise(replicates)
        for estimator in design.estimators:
            own = table.loc[estimator].drop("curve", errors="ignore")
            bias, coverage = own["bias"].abs().max(), own["coverage"]
            is_met &= bias < 0.2 and coverage.between(92, 98).all()
            terms = [term for term in ("x", "z", "sex") if term in own.index][:2]
            ratios = zip(*(efficiency(table, estimator, term) for term in terms), strict=True)
            cells = [f"{bias:.2f}", f"{coverage.min():.1f} to {coverage.max():.1f}"]
            cells += [f"{coverage.mean():.1f}", *map(", ".join, ratios)]
            coefficients.append(line([name, estimator, *cells]))
            print(coefficients[-1], file=sys.stderr)
            if design.curve:
                covered = f"{table.loc[(estimator, 'curve'), 'coverage']:.1f}"
                bands.append(
                    line([name, estimator, covered, *efficiency(table, estimator, "curve")])
                )
    return "\n".join(coefficients), "\n".join(bands), is_met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=1000)
    parser.add_argument("--only", default="", help="the designs whose names contain this")
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    if options.write and options.only:
        parser.error("--write needs all the designs")
    main_designs, hard_designs = (
        {name: design for name, design in designs.items() if options.only in name}
        for designs in (DESIGNS, HARD)
    )
    coefficients, bands, is_met = report(main_designs, options.replicates)
    hard = report(hard_designs, options.replicates // 2)[0]
    print(coefficients, bands, hard, sep="\n\n")
    if options.write:
        page = PAGE.read_text(encoding="utf-8")
        for mark, table in {"coefficients": coefficients, "bands": bands, "hard": hard}.items():
            page = re.sub(f"(?s)(<!-- {mark} -->).*?(<!-- end -->)", rf"\1\n\n{table}\n\n\2", page)
        PAGE.write_text(page, encoding="utf-8")
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
