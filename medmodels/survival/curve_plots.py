"""Plots of curves over time."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from medmodels.numerics.arrays import Floats, Mask
from medmodels.results.plots import new_axes
from medmodels.survival.estimates import Census, Estimates

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LABELS = {
    "survival": "Survival probability",
    "incidence": "Cumulative incidence",
    "mean": "Mean number of events",
    "probability": "Probability in state",
}
_DASHES = ("-", "--", ":", "-.")
_MAX_MARKS = 500
_LINE = 13  # points between rows of numbers


class Line(NamedTuple):
    curve: int
    state: int
    times: Floats
    values: Floats
    limits: list[Floats] | None
    censored: Mask


def lines_plot(
    lines: list[Line],
    curves: Estimates,
    labels: list[str],
    at_risk: bool,
    ticks: Floats | None,
    ax: Axes | None,
) -> Axes:
    """Curves differ in colour and states in their dashes, unless there is one curve."""
    if ax is None:
        (ax,) = new_axes(1, 6.8, 4.4 + at_risk * (len(labels) + 1.5) * _LINE / 72)
    states, handles, names = list(dict.fromkeys(line.state for line in lines)), [], []
    for line in lines:
        place = states.index(line.state)
        colour = f"C{line.curve if len(labels) > 1 else place}"
        dashes = _DASHES[place % len(_DASHES) * (len(labels) > 1)]
        handles += ax.step(line.times, line.values, where="post", color=colour, linestyle=dashes)
        names.append(
            ", ".join(filter(None, [labels[line.curve], *curves.states[line.state :][:1]]))
        )
        if line.limits:
            low, high = line.limits
            ax.fill_between(line.times, low, high, step="post", color=colour, alpha=0.15, lw=0)
        if line.censored.sum() <= _MAX_MARKS:
            ax.plot(line.times[line.censored], line.values[line.censored], "|", color=colour, ms=5)
    is_falling, last = curves.quantity == "survival", np.inf if ticks is None else ticks.max()
    heights = ((line.limits or [line.values])[-1][line.times <= last] for line in lines)
    top = 1.02 if is_falling else 1.05 * np.fmax.reduce(np.concatenate([[1e-3], *heights]))
    ax.set(ylabel=_LABELS[curves.quantity], ylim=(0, top))
    _set_time_axis(ax, curves.origins.min(), curves.ends.max(), ticks)
    if any(names):
        _add_legend(ax, handles, names, loc="best" if is_falling else "upper left")
    if at_risk and curves.census:
        _add_numbers(ax, curves.census, labels)
    return ax


def stacked_plot(
    times: Floats, values: Floats, labels: list[str], ticks: Floats | None, ax: Axes | None
) -> Axes:
    if ax is None:
        (ax,) = new_axes(1, 6.8, 4.2)
    handles = ax.stackplot(times, values.T, step="post", alpha=0.8)
    ax.set(ylabel=_LABELS["probability"], ylim=(0, 1))
    _set_time_axis(ax, times[0], times[-1], ticks)
    _add_legend(ax, handles[::-1], labels[::-1], loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _set_time_axis(ax: Axes, first: float, last: float, ticks: Floats | None) -> None:
    if ticks is not None:
        ax.set_xticks(ticks)
        first, last = ticks.min(), ticks.max()
    ax.set(xlabel="Time", xlim=(first, last if last > first else None))


def _add_legend(ax: Axes, handles: list[Any], names: list[str], **where: Any) -> None:
    for text in ax.legend(handles, names, frameon=False, **where).get_texts():
        text.set_parse_math(False)


def _add_numbers(ax: Axes, census: Census, labels: list[str]) -> None:
    (first, last), ticks = ax.get_xlim(), np.asarray(ax.get_xticks(), dtype=np.float64)
    ticks = ticks[(first <= ticks) & (ticks <= last)]

    def write(text: str, time: float, row: int, shift: int = 0, **style: Any) -> None:
        offset = shift, -38 - _LINE * row
        where: dict[str, Any] = {
            "xycoords": ax.get_xaxis_transform(),
            "textcoords": "offset points",
        }
        ax.annotate(text, (time, 0), offset, **where, va="top", size=9, parse_math=False, **style)

    write("Number at risk", first, 0, -18, ha="right", weight="bold")
    for i, (label, counts) in enumerate(zip(labels, census.at(ticks).sum(axis=2), strict=True)):
        write(label, first, i + 1, -18, ha="right", color=f"C{i}")
        for time, count in zip(ticks, counts, strict=True):
            write(f"{count:.0f}", time, i + (len(labels) > 1 or bool(label)), ha="center")
