"""The plots that fits draw. Matplotlib is imported only when one is."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from medmodels.numerics.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

GUIDE: dict[str, Any] = {"color": "0.6", "linewidth": 1, "linestyle": "--"}
_MAX_LABELS = 40
_MAX_LINES = 5_000  # more could not be told apart, and each takes time to draw


def new_axes(
    n: int, width: float, height: float, shared: bool = False, rows: int = 1
) -> list[Axes]:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Plots need matplotlib: pip install matplotlib") from error
    figure = pyplot.figure(figsize=(width, height), layout="constrained")
    axes: list[Axes] = (
        figure.subplots(rows, -(-n // rows), sharey=shared, squeeze=False).ravel().tolist()
    )
    while len(axes) > n:
        axes.pop().remove()
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return axes


def add_legend(ax: Axes, *entries: Any, **options: Any) -> None:
    """A dollar sign in a label is not the start of a formula."""
    legend = ax.legend(*entries, frameon=False, **options)
    for text in (legend.get_title(), *legend.get_texts()):
        text.set_parse_math(False)


def caterpillar_plot(effects: pd.DataFrame, lower: Floats, upper: Floats) -> list[Axes]:
    """A panel for each column of `effects`, with the groups in the order of the first."""
    order, lines = effects.iloc[:, 0].to_numpy().argsort(), np.arange(len(effects))
    is_labelled = len(effects) <= _MAX_LABELS
    height = 1.2 + 0.2 * len(effects) if is_labelled else 4.8
    axes = new_axes(effects.shape[1], 1.6 + 3 * effects.shape[1], height, shared=True)
    for ax, name, values, low, high in zip(
        axes, effects, effects.to_numpy()[order].T, lower[order].T, upper[order].T, strict=True
    ):
        ax.axvline(0, **GUIDE)
        bars = (_thinned(own) for own in (lines, low, high))
        ax.hlines(*bars, color="C0", alpha=1 if is_labelled else 0.25)
        ax.plot(values, lines, "o", color="C0", markersize=5 if is_labelled else 1.5)
        ax.set_xlabel(str(name), parse_math=False)
    labels = effects.index[order].astype(str).tolist() if is_labelled else []
    axes[0].set_yticks(lines[: len(labels)], labels, parse_math=False)
    axes[0].set_ylabel(str(effects.index.name), parse_math=False)
    return axes


def _thinned(values: Any) -> Any:
    return values[np.linspace(0, len(values) - 1, min(len(values), _MAX_LINES)).round().astype(int)]


def residual_plot(fitted: Floats, residuals: Floats) -> list[Axes]:
    axes = against_fit, against_normal = new_axes(2, 9, 4, shared=True)
    quantiles = ndtri((np.arange(len(residuals)) + 0.5) / len(residuals))
    against_fit.axhline(0, **GUIDE)
    against_fit.plot(fitted, residuals, ".", alpha=0.6)
    against_fit.set(xlabel="Fitted value", ylabel="Scaled Pearson residual")
    against_normal.axline((0, 0), slope=1, **GUIDE)
    against_normal.plot(quantiles, np.sort(residuals), ".", alpha=0.6)
    against_normal.set(xlabel="Normal quantile")
    return axes


def forest_plot(table: pd.DataFrame, label: str, ratios: bool, ax: Axes | None) -> Axes:
    """Estimates and intervals from a tidy table, one term a line."""
    if ax is None:
        (ax,) = new_axes(1, 7.6, 1.2 + 0.35 * len(table))
    lines, shown = np.arange(len(table)), table["std_error"].notna().to_numpy()
    ax.axvline(1 if ratios else 0, **GUIDE)
    ax.hlines(lines[shown], table["conf_low"][shown], table["conf_high"][shown], color="C0")
    ax.plot(table["estimate"][shown], lines[shown], "o", color="C0")
    for line in lines[~shown]:
        ax.text(0.01, int(line), "no estimate", transform=ax.get_yaxis_transform(), va="center")
    ax.set_yticks(lines, table["term"].tolist(), parse_math=False)
    ax.set_ylim(len(table) - 0.5, -0.5)
    numbers = table[["estimate", "conf_low", "conf_high"]].to_numpy()
    for line in lines[shown]:
        text = "{:#.3g} ({:#.3g} to {:#.3g})".format(*numbers[line])
        ax.text(1.03, int(line), text, transform=ax.get_yaxis_transform(), va="center")
    ax.set_xlabel(label)
    if ratios:
        ax.set_xscale("log")
        tick_ratios(ax.xaxis)
    return ax


def band_plot(
    curve: pd.DataFrame, rug: Floats, label: str, ratios: bool | None, ax: Axes | None
) -> Axes:
    """A curve's `fit` between its limits, over a `rug` of the data.

    It is a log ratio, a difference or, if `ratios` is None, a level with no line of no effect.
    """
    if ax is None:
        (ax,) = new_axes(1, 6.4, 4.2)
    values = curve[["fit", "lower", "upper"]].to_numpy().T
    fit, lower, upper = np.exp(values) if ratios else values
    if ratios is not None:
        ax.axhline(1 if ratios else 0, **GUIDE)
    ax.fill_between(curve.index, lower, upper, color="C0", alpha=0.2, linewidth=0)
    ax.plot(curve.index, fit, color="C0")
    ax.vlines(
        _thinned(np.unique(rug)),
        0,
        0.02,
        transform=ax.get_xaxis_transform(),
        color="0.3",
        linewidth=0.4,
    )
    ax.set_xlabel(str(curve.index.name), parse_math=False)
    ax.set_ylabel(label, parse_math=False)
    if ratios:
        ax.set_yscale("log")
        tick_ratios(ax.yaxis)
    return ax


def hazard_plot(bands: Mapping[str, pd.DataFrame], name: str, ax: Axes | None) -> Axes:
    """Each ``hazard`` between its limits. A band that runs wild does not set the scale."""
    if ax is None:
        (ax,) = new_axes(1, 6.4, 4.2)
    for j, (label, band) in enumerate(bands.items()):
        ax.fill_between(
            band.index, band["lower"], band["upper"], color=f"C{j}", alpha=0.2, linewidth=0
        )
        ax.plot(band.index, band["hazard"], color=f"C{j}", label=f"{name} {label}")
    top = min(ax.get_ylim()[1], 2 * max(band["hazard"].max() for band in bands.values()))
    ax.set(xlabel="Time", ylabel="Hazard", ylim=(0, top or 1))
    if len(bands) > 1:
        add_legend(ax)
    return ax


def scatter_band_plots(
    x: Floats,
    points: pd.DataFrame,
    grid: Floats,
    fits: Floats,
    margins: Floats,
    levels: Floats,
    ticks: dict[float, float],
) -> list[Axes]:
    """For each coefficient, its residuals and their smooth, about its one of `levels`."""
    n, rows = points.shape[1], -(-points.shape[1] // 3)
    axes, shown = new_axes(n, 1 + 3.6 * -(-n // rows), 3.4 * rows, rows=rows), len(x) // 3000 + 1
    for ax, name, fit, margin, level in zip(axes, points, fits.T, margins.T, levels, strict=True):
        ax.plot(x[::shown], points[name].to_numpy()[::shown], ".", color="0.6", markersize=3)
        ax.axhline(level, color="C1", linewidth=1, linestyle="--")
        ax.fill_between(grid, fit - margin, fit + margin, color="C0", alpha=0.2, linewidth=0)
        ax.plot(grid, fit, color="C0")
        ax.set_xticks(list(ticks), [f"{time:g}" for time in ticks.values()])
        ax.set_xlabel("Time")
        ax.set_ylabel(f"Coefficient of {name}", parse_math=False)
    return axes


def trend_plot(
    observed: Floats | None,
    trend: pd.DataFrame,
    forecast: pd.DataFrame | None,
    label: str,
    ax: Axes | None,
) -> Axes:
    """A series about its `trend`, and what is forecast to follow. Each has its limits."""
    if ax is None:
        (ax,) = new_axes(1, 6.4, 4.2)
    if observed is not None:
        ax.plot(trend.index, observed, ".", color="0.3", label="Observed")
    for table, name, colour in ((trend, "Fitted", "C0"), (forecast, "Forecast", "C1")):
        if table is not None:
            ax.fill_between(
                table.index, table["lower"], table["upper"], color=colour, alpha=0.2, linewidth=0
            )
            ax.plot(
                table.index,
                table.iloc[:, 0],
                color=colour,
                marker="o" if len(table) == 1 else "",
                label=name,
            )
    ax.set_xlabel(str(trend.index.name), parse_math=False)
    ax.set_ylabel(label, parse_math=False)
    if observed is not None:
        ax.legend(frameon=False)
    return ax


def tick_ratios(axis: Axis) -> None:
    from matplotlib import ticker

    low, high = axis.get_view_interval()
    if high < 5 * low:
        axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5]))
    elif high < 1000 * low:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(ticker.NullLocator())
