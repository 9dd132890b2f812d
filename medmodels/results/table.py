"""The printed table of coefficients."""

import math
from collections.abc import Sequence

from medmodels.formula import Design
from medmodels.numerics.estimate import Estimate
from medmodels.results.summary import format_level, format_p
from medmodels.results.wald import Reference, exponentiated


def coefficient_table(
    design: Design, estimate: Estimate, reference: Reference, ratio: str | None, alpha: float
) -> list[list[str]]:
    """The header and a row for each coefficient. With a `ratio`, intervals are on its scale."""
    wald = reference.table(estimate.coef, estimate.se, alpha)
    last = exponentiated(wald).values() if ratio else (wald["conf_low"], wald["conf_high"])
    level = format_level(alpha)
    header = ["", "Estimate", "SE", reference.letter, "p", *([ratio] if ratio else [])]
    header += [f"Lower {level}", f"Upper {level}"]

    columns = [wald[key] for key in ("estimate", "std_error", "statistic", "p_value")]
    lines = zip(design.names, *(column.tolist() for column in (*columns, *last)), strict=True)
    decimals = decimals_for(estimate.se.tolist())
    table = [header]
    for j, (name, coef, se, statistic, p, *limits) in enumerate(lines):
        if estimate.basis.aliased[j]:
            cells = ["aliased"]
        elif not estimate.estimable[j]:
            cells = ["undefined" if math.isnan(coef) else f"{coef:+}"]
        elif math.isnan(se):
            cells = [format_number(coef, decimals)]
        else:
            cells = [format_number(coef, decimals), format_number(se, decimals)]
            cells += format_test(statistic, p)
            if not (ratio and j < design.intercept):  # a baseline is not a ratio
                cells += [format_number(limit, decimals) for limit in limits]
        table.append([name, *cells, *[""] * (len(header) - 1 - len(cells))])
    if "df" in wald:
        for row, df in zip(table, ["df", *wald["df"].tolist()], strict=True):
            row.insert(3, df if isinstance(df, str) else f"{df:.1f}" if row[2] else "")
    return table


def format_test(statistic: float, p: float) -> list[str]:
    return [f"{statistic:.2f}" if abs(statistic) < 1e6 else f"{statistic:.2e}", format_p(p)]


def decimals_for(errors: Sequence[float]) -> int:
    """The decimals that show the smallest standard error to three digits, within reason."""
    smallest = min((error for error in errors if error > 1e-6), default=1e-3)
    return max(2 - math.floor(math.log10(smallest)), 4)


def format_number(value: float, decimals: int) -> str:
    """Fixed decimals, unless they would hide the value or run very long."""
    if value == 0 or 10.0 ** (1 - decimals) <= abs(value) < 1e9:
        return f"{value:.{decimals}f}"
    return f"{value:.3e}"
