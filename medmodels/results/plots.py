"""Plots that any fit can draw. Matplotlib is imported only when one is."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def forest_plot(table: pd.DataFrame, label: str, ratios: bool, ax: Axes | None) -> Axes:
    """Estimates and intervals from a tidy table, one term a line."""
    try:
        from matplotlib import pyplot, ticker
    except ImportError as error:
        raise ImportError("Plots need matplotlib: pip install matplotlib") from error

    if ax is None:
        _, ax = pyplot.subplots(figsize=(6.4, 1.2 + 0.35 * len(table)), layout="constrained")
    lines, shown = np.arange(len(table)), table["std_error"].notna().to_numpy()
    ax.axvline(1 if ratios else 0, color="0.6", linewidth=1, linestyle="--")
    ax.hlines(lines[shown], table["conf_low"][shown], table["conf_high"][shown], color="C0")
    ax.plot(table["estimate"][shown], lines[shown], "o", color="C0")
    for line in lines[~shown]:
        ax.text(0.01, line, "no estimate", transform=ax.get_yaxis_transform(), va="center")
    ax.set_yticks(lines, table["term"].tolist(), parse_math=False)
    ax.set_ylim(len(table) - 0.5, -0.5)
    ax.set_xlabel(label)
    if ratios:
        ax.set_xscale("log")
        low, high = ax.get_xlim()
        if high < 5 * low:
            ax.xaxis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5]))
        elif high < 1000 * low:
            ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_locator(ticker.NullLocator())
    ax.spines[["top", "right"]].set_visible(False)
    return ax
