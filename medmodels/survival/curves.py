"""Curves over time, whichever estimator they come from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, checked_options, flag, listing
from medmodels.numerics.arrays import Floats, Indices, as_numbers
from medmodels.results import Facts, Summary
from medmodels.results.summary import PrintsSummary
from medmodels.survival._cumulate import crossings
from medmodels.survival.areas import compare_areas, restricted_means
from medmodels.survival.curve_plots import Drawing
from medmodels.survival.estimates import Estimates
from medmodels.survival.intervals import Interval
from medmodels.survival.keys import Level, curve_frame, describe_curves, keys_of
from medmodels.survival.timeline import accumulate, read_times, slack

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_SHOWN = 50


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Curves(PrintsSummary):
    """Step functions of time, with pointwise limits. They print as their `summary`.

    The estimate's column is ``survival``; or, as fits the model, a state's ``probability``, the
    cumulative ``incidence``, or the ``mean`` number of events. Results are indexed by the curve
    where there are several, and then by the state where there are states.

    Attributes
    ----------
    table : DataFrame
        At each time: the estimate, ``se``, ``lower`` and ``upper``. Where they apply, also
        ``n_risk``, ``n_event``, ``n_censor``, ``cumhaz`` and ``cumhaz_se``.
    median : float or Series
        ``quantile(0.5)`` without its limits.
    """

    _title: str
    _setup: Facts
    _estimates: Estimates
    _levels: Sequence[Level]
    _interval: Interval
    _sizes: Floats | None = None
    _is_stacked: bool = False
    _is_weighted: bool = False

    @property
    def table(self) -> pd.DataFrame:
        found = self._estimates
        columns = {**self._bands, **self._counts, **found.others}
        curves = np.repeat(np.arange(found.n_curves), np.diff(found.bounds))
        return self._frame(columns, curves, ("time", found.times))

    @property
    def median(self) -> float | pd.Series[float]:
        times = self.quantile(0.5)["time"]
        return float(times.iloc[0]) if times.index.nlevels == 1 else times.droplevel(-1)

    @checked_options
    def at(self, times: Any, extend: bool = False) -> pd.DataFrame:
        """The columns of `table` at given times.

        Parameters
        ----------
        times : float or array_like
            ``n_event`` and ``n_censor`` count from the one before.
        extend : bool
            Hold a curve's last value past its follow-up. By default it is NaN there, unless all
            have had the event.

        Examples
        --------
        >>> import medmodels as mm
        >>> curve = mm.survfit("Surv(time, status) ~ 1", mm.datasets.load("lung"))
        >>> curve.at([180, 365]).iloc[:, :6].round(3)
               survival     se  lower  upper  n_risk  n_event
        time
        180.0     0.722  0.030  0.666  0.783   160.0     63.0
        365.0     0.409  0.036  0.345  0.486    65.0     58.0
        """
        found, grid = self._estimates, read_times(times)
        curves, margin = np.arange(found.n_curves).repeat(len(grid)), self._slack(grid)
        asked = np.tile(grid, found.n_curves)
        passed = [
            found.times[found.span(i)].searchsorted(grid + margin, "right")
            for i in range(found.n_curves)
        ]
        has_begun = np.concatenate(passed)[:, None] > 0
        places = found.bounds[curves] + np.concatenate(passed) - 1

        def pick(values: Floats, starts: Floats | float = 0.0) -> Floats:
            return np.where(has_begun, values[places], starts)

        values = pick(found.values, found.starts[curves])
        errors = (pick(se, found.start_errors[curves]) for se in (found.se, found.lower_se))
        bands = self._with_limits(values, *errors)
        others = {name: pick(column) for name, column in found.others.items()}
        if not flag("extend", extend):
            is_past = asked > found.ends[curves] + margin
            for column in (*bands.values(), *others.values()):
                column[is_past & ~found.is_over[curves]] = np.nan
        counts, order = {}, grid.argsort()
        if found.census:
            counts["n_risk"] = found.census.at(grid).reshape(values.shape)
            for name in ("n_event", "n_censor"):
                sums = pick(accumulate(self._counts[name].copy(), found.bounds))
                rising = sums.reshape(found.n_curves, len(grid), -1)[:, order]
                counts[name] = np.diff(rising, axis=1, prepend=0)[:, order.argsort()]
        return self._frame(bands | counts | others, curves, ("time", asked))

    @checked_options
    def quantile(self, probs: Any = (0.25, 0.5, 0.75)) -> pd.DataFrame:
        """The times by which given shares have had the event, or have reached a final state.

        Where the curve is level at a share, the time is the middle of that stretch. The limits are
        the times at which the band reaches it. One that is never reached is NaN.

        Parameters
        ----------
        probs : float or array_like
            The shares, above 0 and up to 1.

        Returns
        -------
        DataFrame
            ``time``, ``lower`` and ``upper``.

        Examples
        --------
        >>> import medmodels as mm
        >>> mm.survfit("Surv(time, status) ~ 1", mm.datasets.load("lung")).quantile([0.25, 0.5])
               time  lower  upper
        prob
        0.25  170.0  145.0  197.0
        0.50  310.0  285.0  363.0
        """
        found, shares = self._estimates, np.atleast_1d(as_numbers("probs", probs))
        if shares.ndim != 1 or not ((shares > 0) & (shares <= 1)).all():
            raise DataError("probs must be shares above 0 and up to 1, such as 0.5.")
        columns = dict(zip(("time", "lower", "upper"), self._quantiles(shares), strict=True))
        curves = np.arange(found.n_curves).repeat(len(shares))
        index = "prob", np.tile(shares, found.n_curves)
        return self._frame(columns, curves, index, found.final_states)

    @checked_options
    def rmst(self, tau: float | None = None) -> pd.DataFrame:
        """The area under each curve: the restricted mean time alive, or in each state.

        Parameters
        ----------
        tau : float, optional
            Where the area ends; by default the last time to which all the curves are known.

        Returns
        -------
        DataFrame
            ``tau``, ``rmst``, ``se``, ``lower`` and ``upper``.

        Examples
        --------
        >>> import medmodels as mm
        >>> mm.survfit("Surv(time, status) ~ sex", mm.datasets.load("lung")).rmst(730).round(1)
               tau   rmst    se  lower  upper
        sex
        1    730.0  311.1  19.3  273.3  348.9
        2    730.0  434.7  27.2  381.3  488.1
        """
        columns = restricted_means(self._estimates, self._tau(tau), self._interval.level)
        return self._frame(columns, np.arange(self._estimates.n_curves))

    @checked_options
    def rmst_difference(self, tau: float | None = None, reference: Any = None) -> pd.DataFrame:
        """Each curve's restricted mean against that of one, allowing for what they share.

        Parameters
        ----------
        tau : float, optional
            As in `rmst`.
        reference : optional
            The label of the curve to compare with; by default the first.

        Returns
        -------
        DataFrame
            ``tau``; the ``difference`` with its ``se``, ``lower``, ``upper`` and ``p_value``; and
            the ``ratio``, with ``ratio_lower`` and ``ratio_upper``.

        Examples
        --------
        >>> import medmodels as mm
        >>> curves = mm.survfit("Surv(time, status) ~ sex", mm.datasets.load("lung"))
        >>> curves.rmst_difference(730)[["difference", "se", "ratio"]].round(2)
             difference     se  ratio
        sex
        2        123.59  33.39    1.4
        """
        labels = keys_of(self._levels)
        if len(labels) < 2:
            raise DataError("A difference needs two curves or more.")
        if reference is not None and reference not in labels:
            raise DataError(f"reference must be one of {listing(labels, 12)}, not {reference!r}.")
        base = 0 if reference is None else labels.index(reference)
        columns = compare_areas(self._estimates, self._tau(tau), self._interval.level, base)
        return self._frame(columns, np.delete(np.arange(len(labels)), base))

    @checked_options
    def plot(
        self,
        ax: Axes | None = None,
        *,
        band: bool = True,
        at_risk: bool | None = None,
        times: Any = None,
        marks: bool = True,
        states: Any = None,
        stacked: bool | None = None,
        fun: str | None = None,
    ) -> Axes:
        """Draw the curves.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.
        band, marks : bool
            Shade the pointwise limits; mark the times of censoring.
        at_risk : bool, optional
            Print the numbers at risk under the axis. By default `survfit`'s curves have them.
        times : array_like, optional
            The ticks of the time axis, which then ends at the last.
        states : str or list of str, optional
            Those to draw; by default all but the first, or all if they are stacked.
        stacked : bool, optional
            Stack the states of one curve, as transition probabilities are by default.
        fun : {"event", "cumhaz", "cloglog"}, optional
            Draw one minus survival; minus its log; or the log of that against log time, where
            proportional hazards give parallel curves.

        Examples
        --------
        >>> import medmodels as mm
        >>> curves = mm.survfit("Surv(time, status) ~ sex", mm.datasets.load("lung"))
        >>> curves.plot(times=range(0, 901, 180)).get_ylabel()
        'Survival probability'
        """
        found, ticks = self._estimates, None if times is None else read_times(times)
        if stacked is None:
            stacked = self._is_stacked and found.n_curves == 1
        chosen = list(range(int(len(found.states) > 1 and not stacked), found.values.shape[1]))
        if states is not None:
            names = list(map(str, np.ravel(states)))
            if unknown := [name for name in names if name not in found.states]:
                raise DataError(f"{unknown[0]!r} is not among the states {listing(found.states)}.")
            chosen = list(map(found.states.index, names))
        if found.n_curves * len(chosen) > _MAX_SHOWN:
            raise DataError(f"There are over {_MAX_SHOWN} curves, too many to tell apart.")
        if at_risk is None:
            at_risk = self._sizes is not None and fun != "cloglog"
        if flag("at_risk", at_risk) and (not found.census or fun == "cloglog"):
            raise DataError("This plot has no numbers at risk.")
        drawing = Drawing(found, describe_curves(self._levels), chosen, ticks, at_risk)
        if flag("stacked", stacked):
            return drawing.stacked(ax)
        limits = [self._bands["lower"], self._bands["upper"]] if flag("band", band) else []
        is_marked = flag("marks", marks) and self._sizes is not None
        return drawing.lines(ax, limits, self._counts["n_censor"] if is_marked else None, fun)

    def summary(self) -> Summary:
        """Each curve's events and median; or for states and means, where it ends.

        Examples
        --------
        >>> import medmodels as mm
        >>> print(mm.survfit("Surv(time, status) ~ 1", mm.datasets.load("lung")).summary())
        Kaplan-Meier estimate
        ...
          n  Events  Median  Lower 95%  Upper 95%
        228     165     310        285        363
        """
        found, level, m = self._estimates, f"{100 * self._interval.level:g}%", len(self._states)
        columns: dict[str, Any] = {}
        if self._sizes is not None and found.census:
            events = np.add.reduceat(found.census.arrivals, found.bounds[:-1])
            columns = {
                "n": self._sizes.repeat(m),
                "Weighted events" if self._is_weighted else "Events": events,
            }
        if found.quantity == "survival":
            names, parts = ["Median"], self._quantiles(np.array([0.5]))
        else:
            last = found.bounds[1:] - 1
            values, _, *limits = self._with_limits(
                *[found.values[last], *[found.se[last]] * 2]
            ).values()
            names, parts = ["Last time", found.quantity.title()], [found.times[last].repeat(m)]
            parts += [part.round(4) for part in (values, *limits)]
        columns |= zip([*names, f"Lower {level}", f"Upper {level}"], parts, strict=True)
        labels = [
            ", ".join(filter(None, (a, b)))
            for a in describe_curves(self._levels)
            for b in self._states
        ]
        numbers = np.array([np.ravel(column)[:_MAX_SHOWN] for column in columns.values()])
        cells = (["NA" if x != x else f"{x:.7g}" for x in row] for row in numbers.T.tolist())
        table = [
            ["", *columns],
            *([label, *row] for label, row in zip(labels, cells, strict=False)),
        ]
        notes = [f"The first {_MAX_SHOWN} of {len(labels):,} are shown."] * (
            len(labels) > _MAX_SHOWN
        )
        setup = self._setup | {"Limits": f"pointwise, {self._interval.scale}"}
        return Summary(self._title, setup, table, {}, notes)

    @cached_property
    def _bands(self) -> dict[str, Floats]:
        found = self._estimates
        return self._with_limits(found.values, found.se, found.lower_se)

    @cached_property
    def _counts(self) -> dict[str, Floats]:
        return self._estimates.census.columns() if self._estimates.census else {}

    @property
    def _states(self) -> tuple[str, ...]:
        return self._estimates.states or ("",)

    def _with_limits(self, values: Floats, se: Floats, lower_se: Floats) -> dict[str, Floats]:
        lower, upper = (
            self._interval.limit(values, lower_se, -1),
            self._interval.limit(values, se, 1),
        )
        return {self._estimates.quantity: values, "se": se, "lower": lower, "upper": upper}

    def _quantiles(self, shares: Floats) -> list[Floats]:
        found = self._estimates
        if found.quantity == "mean" or not found.final_states:
            raise DataError("Quantiles are of survival, or of a state that nobody leaves.")
        lines = [self._bands[name] for name in (found.quantity, "lower", "upper")]
        if found.quantity != "survival":
            lines = [1 - lines[i][:, found.final_states] for i in (0, 2, 1)]
        return [crossings(found.times, line, found.bounds, 1 - shares) for line in lines]

    def _slack(self, times: Floats) -> float:
        return slack(self._estimates.known_times, times)

    def _tau(self, tau: float | None) -> float:
        found = self._estimates
        open_ends = found.ends[~found.is_over]
        limit = float(open_ends.min() if open_ends.size else found.ends.max())
        if tau is None:
            return limit
        given = read_times(tau, "tau")
        if len(given) > 1 or not given[0] > found.origins.max():
            raise DataError(f"tau must be one time after {found.origins.max():g}.")
        if open_ends.size and given[0] > limit + self._slack(given):
            raise DataError(f"A curve is known only until {limit:g}, so tau may be no later.")
        return float(given[0])

    def _frame(
        self,
        columns: dict[str, Floats],
        curves: Indices,
        inner: tuple[str, Floats] | None = None,
        states: list[int] | None = None,
    ) -> pd.DataFrame:
        names = self._estimates.states
        shown = [names[j] for j in states] if names and states is not None else names
        return curve_frame(columns, self._levels, curves, shown, inner)
