"""Run the vignettes at their full sizes, and write the tables of docs/published.md."""

import re
import runpy
import sys
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import matplotlib
import numpy as np

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))
import published  # noqa: E402

PAGE = ROOT / "docs" / "published.md"
# By its mark on the page: the tables, and the vignette that they read, with its arguments.
SOURCES = {
    "gardiner": (published.gardiner, ["marrow_transplant"]),
    "incontinence": (published.incontinence, []),
    "chaganty": (published.chaganty_and_mav, ["seizure_correlation"]),
    "yuan": (published.yuan, ["saturating_hazard"]),
    "cai": (published.cai_and_schaubel, ["changing_rate_ratio", "5000"]),
    "xu": (published.xu_and_donohue, ["frailty_study", "250"]),
    "dziak": (published.dziak_and_huo, ["selection_studies"]),
}


def variables(command):
    if not command:
        return {}
    sys.argv = command
    with redirect_stdout(StringIO()):
        return runpy.run_path(str(ROOT / "vignettes" / f"{command[0]}.py"), run_name="__main__")


def decimals(value):
    return len(np.format_float_positional(float(value)).partition(".")[2])


def markdown(table):
    want = table.printed
    ours = np.reshape(table.ours, want.shape)
    digits = want.map(decimals)
    # A short number has lost trailing zeros, which the rest of its column shows.
    digits = digits.where(want.abs() * 10.0**digits >= 10_000, digits.max(), axis=1).to_numpy()
    header = [*(name or "" for name in want.index.names), *want.columns]
    rows = [header, ["---"] * want.index.nlevels + ["---:"] * want.shape[1]]
    for key, own, theirs, shown in zip(want.index, ours, want.to_numpy(), digits, strict=True):
        cells = (f"{a:.{k}f} ({b:.{k}f})" for a, b, k in zip(own, theirs, shown, strict=True))
        rows.append([*(key if isinstance(key, tuple) else [key]), *cells])
    lines = ("| " + " | ".join(map(str, row)).replace("*", r"\*") + " |" for row in rows)
    return f"**{table.title}**\n\n" + "\n".join(lines)


def main():
    matplotlib.use("Agg")
    page = PAGE.read_text(encoding="utf-8")
    for mark, (source, command) in SOURCES.items():
        tables = list(source(variables(command)))
        for table in tables:
            table.check()
        text = "\n\n".join([f"<!-- {mark} -->", *map(markdown, tables), "<!-- end -->"])
        page = re.sub(f"(?s)<!-- {mark} -->.*?<!-- end -->", lambda _, text=text: text, page)
    PAGE.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
