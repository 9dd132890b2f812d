"""Each subject's course over time: its plot, and the variogram of what the fit leaves."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from medmodels.errors import DataError, as_names, checked_options, listing, whole
from medmodels.formula import Factor, as_pandas, label_of, numeric, read_again
from medmodels.numerics.arrays import Floats, Indices, tally
from medmodels.results import Call
from medmodels.results.plots import GUIDE, new_axes
from medmodels.results.random import HasRandomEffects

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PANELS, _MAX_PANELS, _POINTS = 12, 60, 150
_MAX_PAIRS = 20_000_000


class HasCourses(HasRandomEffects):
    """A part of the results of the models of one grouping factor that are seen over time."""

    _call: Call
    _limits: Floats  # rows of the low and the high limit of each response
    _is_curved: ClassVar[bool] = False  # whether its mean means anything between the visits

    @property
    @abstractmethod
    def _errors(self) -> tuple[Floats, Floats]:
        """Each row's expected error, and the share of its variance that censoring leaves."""

    if TYPE_CHECKING:

        @property
        def scale(self) -> float: ...

        def predict(self, newdata: Any = None, *, effects: str = ...) -> Any: ...

    @checked_options
    def variogram(self, time: Any, bins: int = 10) -> pd.DataFrame:
        """Half the mean squared difference of two residuals of one subject, by their lag.

        It is level at the residual variance if the model holds. If it rises with the lag, the
        errors are serially correlated or the mean is wrong. The squares are those expected given
        the data, which allows for censoring and for the part of the errors that the predicted
        effects take up.

        Parameters
        ----------
        time : str
            The column of times.
        bins : int
            The most classes of lag. They have about as many pairs each.

        Returns
        -------
        DataFrame
            Each class's mean ``lag``, its ``variogram`` and its ``pairs``.

        Examples
        --------
        >>> import medmodels as mm
        >>> sleep = mm.datasets.load("sleepstudy")
        >>> fit = mm.lmec("Censored(Reaction, above=400) ~ Days + (Days | Subject)", sleep)
        >>> fit.variogram("Days", bins=3).round(2)
            lag  variogram  pairs
        0  1.47     484.13    306
        1  3.46     640.55    234
        2  6.33     628.78    270
        """
        times, (errors, unknown), frame = self._times(time), self._errors, self._frame
        factor, roots = (
            self._components.effects.factors[0],
            np.sqrt(1 if frame.weights is None else frame.weights),
        )
        first, second = _pairs(groups := factor.groups.factor.codes)
        values, axes = np.linalg.eigh(self._effect_covs[0][factor.first_copies])
        z = factor.columns([term.x for term in frame.random])
        doubts = np.einsum("ij,ijk->ki", z, (axes * np.sqrt(values.clip(0))[:, None])[groups])
        parts = np.vstack([errors, doubts * (1 - unknown)]) * roots
        lags = np.abs(times[first] - times[second])
        squares = sum((own[first] - own[second]) ** 2 for own in parts)
        halves = (squares + self.scale * (unknown[first] + unknown[second])) / 2
        weights = np.ones(len(lags)) if self._frame.counts is None else self._frame.counts[first]
        rounded = np.round(lags / (lags.max() or 1), 9)
        if len(edges := np.unique(rounded)) > whole("bins", bins, 1, 1000):
            shares = np.arange(1, bins + 1) / bins
            edges = np.unique(np.quantile(rounded, shares, weights=weights, method="inverted_cdf"))
        pairs = tally(codes := edges.searchsorted(rounded), weights)
        means = {"lag": lags, "variogram": halves}
        table = {name: tally(codes, weights * values) / pairs for name, values in means.items()}
        return pd.DataFrame(table | {"pairs": pairs.astype(np.int64)})

    @checked_options
    def plot_variogram(self, time: Any, bins: int = 10, ax: Axes | None = None) -> Axes:
        """Draw the `variogram` about its mean, with larger points for more pairs.

        Parameters
        ----------
        time, bins
            As in `variogram`.
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.lmec("Reaction ~ Days | Subject", mm.datasets.load("sleepstudy"))
        >>> fit.plot_variogram("Days").get_xlabel()
        'Lag in Days'
        """
        table, ax = self.variogram(time, bins), ax or new_axes(1, 6.4, 4.2)[0]
        ax.axhline(np.average(table["variogram"], weights=table["pairs"]), **GUIDE)
        ax.plot(table["lag"], table["variogram"], color="C0", linewidth=1)
        ax.scatter(table["lag"], table["variogram"], 60 * table["pairs"] / table["pairs"].max())
        ax.set_xlabel(f"Lag in {_name(time)}", parse_math=False)
        ax.set(ylabel="Variogram of the residuals", ylim=(0, 1.1 * table["variogram"].max()))
        return ax

    @checked_options
    def plot_subjects(self, time: Any, subjects: Any = None) -> list[Axes]:
        """Draw a panel for each subject: the responses, their own fit, and that of no effects.

        A triangle stands at a limit and points the way of the censored value. A bar is a range.

        Parameters
        ----------
        time : str
            The column of times.
        subjects : list, optional
            Up to 60 labels; by default the first 12.

        Examples
        --------
        >>> import medmodels as mm
        >>> sleep = mm.datasets.load("sleepstudy")
        >>> fit = mm.lmec("Censored(Reaction, above=400) ~ Days + (Days | Subject)", sleep)
        >>> [ax.get_title() for ax in fit.plot_subjects("Days", [308, 337])]
        ['308', '337']
        """
        groups, times = self._frame.random[0].groups, self._times(time)
        known, given = (
            groups.factor.labels,
            as_names(subjects) or self._components.in_order(0)[0][:_PANELS],
        )
        labels = [label_of(label) for label in given]
        if (unknown := [label for label in labels if label not in known]) or labels[_MAX_PANELS:]:
            lacking = f" The fit has no {listing(unknown)}." * bool(unknown)
            raise DataError(
                f"subjects must be up to {_MAX_PANELS} labels of {groups.name}.{lacking}"
            )
        n_rows = -(-len(labels) // (4 if len(labels) <= 16 else 6))
        width = -(-len(labels) // n_rows)
        axes = new_axes(len(labels), 1 + 2.3 * width, 0.7 + 2 * n_rows, shared=True, rows=n_rows)
        for ax, label in zip(axes, labels, strict=True):
            rows = np.flatnonzero(groups.factor.codes == known.index(label))
            rows = rows[times[rows].argsort(kind="stable")]
            _draw_responses(ax, times[rows], *self._limits[:, rows])
            grid, own, typical = self._course(rows, times[rows], time)
            ax.plot(grid, typical, **GUIDE)
            ax.plot(grid, own, color="C0")
            ax.update_datalim([(times.min(), 0), (times.max(), 0)], updatey=False)
            ax.autoscale_view()
            ax.set_title(label, parse_math=False, fontsize="medium")
        node = self._frame.formula.response
        assert node
        figure: Any = axes[0].figure
        figure.supxlabel(_name(time), parse_math=False)
        figure.supylabel((node.args[0] if node.calls("Censored") else node).label, parse_math=False)
        return axes

    def _times(self, time: Any) -> Floats:
        values = read_again(self._frame, self._call.data, time, "time")
        if isinstance(values, Factor) and values.is_numbered:
            return values.numbers()
        return numeric(values, _name(time), "time=")

    def _course(self, rows: Indices, times: Floats, time: Any) -> tuple[Floats, Floats, Floats]:
        """Between visits, the other columns keep their last values."""
        data, positions = as_pandas(self._call.data), self._frame.rows.positions
        new = data.iloc[rows if positions is None else positions[rows]]
        if self._is_curved and isinstance(time, str) and time in new:
            grid = np.union1d(np.linspace(times[0], times[-1], _POINTS), times)
            new, times = (
                new.iloc[times.searchsorted(grid, "right") - 1].assign(**{time: grid}),
                grid,
            )
            own, typical = (
                self.predict(new, effects=e).to_numpy() for e in ("conditional", "zero")
            )
        else:
            own, typical = (
                self.predict(effects=e).to_numpy()[rows] for e in ("conditional", "zero")
            )
        return times, own, typical


def _name(time: Any) -> str:
    return time if isinstance(time, str) else "time"


def _pairs(codes: Indices) -> tuple[Indices, Indices]:
    order = codes.argsort(kind="stable")
    later = np.bincount(codes).cumsum()[codes[order]] - 1 - np.arange(len(codes))
    if not 0 < later.sum() <= _MAX_PAIRS:
        raise DataError(
            f"A variogram takes 1 to {_MAX_PAIRS:,} pairs of rows, not {later.sum():,}."
        )
    first = np.arange(len(codes)).repeat(later)
    steps = np.arange(len(first)) - (later.cumsum() - later)[first] + 1
    return order[first], order[first + steps]


def _draw_responses(ax: Axes, times: Floats, low: Floats, high: Floats) -> None:
    is_range = np.isfinite(high - low) & (low < high)
    ax.vlines(times[is_range], low[is_range], high[is_range], color="C3")
    ax.plot(times[low == high], low[low == high], "o", color="0.25", markersize=4)
    for marker, limit, is_open in (("v", high, np.isinf(low)), ("^", low, np.isinf(high))):
        ax.plot(times[is_open], limit[is_open], marker, color="C3", markerfacecolor="none")
