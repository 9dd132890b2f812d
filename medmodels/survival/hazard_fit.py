"""Smooth estimates of a hazard, without covariates."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, checked_options, choose, positive, whole
from medmodels.formula import BAND, Frame, Grammar, headings
from medmodels.numerics.arrays import Floats, as_numbers, tally
from medmodels.numerics.threads import SERIAL_BLAS
from medmodels.results import Call, Facts, Reference, Summary
from medmodels.results.plots import hazard_plot
from medmodels.results.summary import PrintsSummary
from medmodels.survival.follow_up import FollowUp, read_follow_up
from medmodels.survival.hazard_kernels import Experience, KernelHazard
from medmodels.survival.hazard_splines import SplineHazard, fit_bspline, fit_penalised
from medmodels.survival.timeline import read_times

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GRAMMAR = Grammar("hazard", frozenset(), groups_only=True)
_METHODS = {"kernel": "kernel", "bspline": "B-splines", "penalized": "penalised log-spline"}
_ENOUGH, _POINTS = 10, 101
MAX_GROUPS, MIN_EVENT_TIMES = 100, 5


@checked_options
def hazard(
    formula: str,
    data: Any,
    *,
    method: str | None = None,
    bandwidth: float | str | None = None,
    neighbors: int | None = None,
    boundary: str | None = None,
    knots: int | None = None,
    limits: Any = None,
    subset: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> Hazards:
    """Estimate the hazard as a smooth function of time, in each of some groups.

    Parameters
    ----------
    formula : str
        ``Surv(time, status) ~ 1``, or with the variables that make groups. It may have a start.
    method : {"penalized", "bspline", "kernel"}, optional
        A penalised spline of the log hazard, with the smoothness of greatest marginal likelihood;
        cubic B-splines, with knots by AIC; or a kernel smooth of the cumulative hazard's jumps. By
        default the first, unless an option of the kernel is given.
    bandwidth : float or {"local", "global", "knn"}, optional
        The kernel's half-width; or a rule that chooses it for each time (the default), for all
        times, or as the distance to so many of the nearest events.
    neighbors : int, optional
        That number of events, if it is not to be chosen.
    boundary : {"both", "left", "none"}, optional
        The ends of `limits` at which the kernel is corrected; by default both.
    knots : int, optional
        The number of a spline's inner knots, if it is not to be chosen.
    limits : pair of float, optional
        The times between which to estimate. By default from the start to the last time with ten at
        risk.
    data, subset, freq_weights, missing, env
        As in `lm`.

    Returns
    -------
    Hazards

    References
    ----------
    Li (2007), in Quantitative Medical Data Analysis Using Mathematical Tools and Statistical
    Techniques, chapter 11.

    Examples
    --------
    >>> import medmodels as mm
    >>> rates = mm.hazard("Surv(time / 365, status) ~ 1", mm.datasets.load("lung"))
    >>> rates.at([0.5, 1]).round(2)
          hazard    se  lower  upper
    time
    0.5     0.84  0.09   0.69   1.02
    1.0     1.11  0.13   0.89   1.39
    """
    call = Call.of(hazard, locals())
    if method is None:
        is_plain = all(option is None for option in (bandwidth, neighbors, boundary))
        method = "penalized" if is_plain else "kernel"
    is_kernel = choose("method", method, _METHODS) == "kernel"
    for name in ("knots",) if is_kernel else ("bandwidth", "neighbors", "boundary"):
        if call.options[name] is not None:
            raise DataError(f"{name}= is not for method={method!r}.")
    rule: float | str = ("knn" if neighbors else "local") if bandwidth is None else bandwidth
    rule = (
        choose("bandwidth", rule, ("local", "global", "knn"))
        if isinstance(rule, str)
        else positive("bandwidth", rule)
    )
    if neighbors is not None and rule != "knn":
        raise DataError("neighbors= is for bandwidth='knn'.")
    count = 0 if neighbors is None else whole("neighbors", neighbors, 2)
    edges = choose("boundary", "both" if boundary is None else boundary, ("both", "left", "none"))
    knots = None if knots is None else whole("knots", knots, 0, 100)

    frame = call.frame(_GRAMMAR)
    groups, smooths, spans = _experiences(frame, read_follow_up(frame, None)), {}, {}
    with SERIAL_BLAS:
        for label, own in groups.items():
            span = spans[label] = _read_span(limits, own)
            fit_spline = fit_bspline if method == "bspline" else fit_penalised
            smooths[label] = (
                KernelHazard.of(own, span, edges, rule, count)
                if is_kernel
                else fit_spline(own, knots)
            )
    facts = {
        "Call": call.text(frame.formula.text),
        "Rows": str(frame.rows),
        "Method": _METHODS[method],
    }
    events = {label: round(own.deaths.sum()) for label, own in groups.items()}
    return Hazards(facts, frame.groups.name if frame.groups else "", smooths, spans, events)


def _experiences(frame: Frame, follow_up: FollowUp) -> dict[str, Experience]:
    groups, n = frame.groups, len(follow_up.times)
    if groups and len(groups) > MAX_GROUPS:
        raise DataError(
            f"{groups.name} makes {len(groups):,} groups, past the limit of {MAX_GROUPS}."
        )
    weights, found = np.ones(len(follow_up.stop)) if frame.counts is None else frame.counts, {}
    for code, label in enumerate(groups.factor.labels if groups else [""]):
        own = weights * (groups.factor.codes == code) if groups else weights
        leaving, deaths = (tally(follow_up.stop, w, n) for w in (own, own * follow_up.died))
        entering = 0 * leaving if follow_up.start is None else tally(follow_up.start, own, n)
        seen, at_risk = leaving + entering > 0, (leaving - entering)[::-1].cumsum()[::-1]
        parts = np.array([follow_up.times[seen], deaths[seen], at_risk[seen]])
        if follow_up.start is None and parts[0, 0] > 0:
            parts = np.insert(parts, 0, 0, axis=1)
        if np.count_nonzero(deaths) < MIN_EVENT_TIMES:
            where = f" where {groups.name} is {label}" if groups else ""
            raise DataError(
                f"A smooth hazard needs events at {MIN_EVENT_TIMES} times or more{where}."
            )
        found[label] = Experience(*parts).off_the_grid()
    return found


def _read_span(limits: Any, data: Experience) -> tuple[float, float]:
    first, last = float(data.times[0]), float(data.times[-1])
    if limits is None:
        enough = data.times[data.at_risk >= min(_ENOUGH, data.at_risk.max() / 2)][-1]
        return first, float(enough) if enough > first else last
    ends = as_numbers("limits", limits)
    if ends.shape != (2,) or not first <= ends[0] < ends[1] <= last:
        raise DataError(f"limits must be two rising times within follow-up, {first:g} to {last:g}.")
    return float(ends[0]), float(ends[1])


@dataclass(frozen=True, repr=False, eq=False)
class Hazards(PrintsSummary):
    """Smooth hazards, in events per unit of time. They print as their summary.

    Attributes
    ----------
    table : DataFrame
        As from `at`, at 101 times across each group's limits.
    smoothing : DataFrame
        For each group, its events, its limits, and the median bandwidth or the knots.
    """

    _facts: Facts
    _name: str
    _smooths: Mapping[str, KernelHazard | SplineHazard]
    _spans: Mapping[str, tuple[float, float]]
    _events: Mapping[str, int]

    @property
    def table(self) -> pd.DataFrame:
        return self._joined(self._bands(None, 0.05))

    @property
    def smoothing(self) -> pd.DataFrame:
        return pd.DataFrame(self._details, pd.Index(list(self._smooths), name=self._name or None))

    @checked_options
    def at(self, times: Any, alpha: float = 0.05) -> pd.DataFrame:
        """The ``hazard`` at some times, with its ``se``, ``lower`` and ``upper``.

        Parameters
        ----------
        times : array_like
            One outside a group's limits gives NaN.
        alpha : float
            One minus the level of the pointwise limits, which are set on the log scale.

        Examples
        --------
        >>> import medmodels as mm
        >>> lung = mm.datasets.load("lung")
        >>> mm.hazard("Surv(time / 365, status) ~ sex", lung).at(1).round(2)
                  hazard    se  lower  upper
        sex time
        1   1.0     1.31  0.18   1.00   1.72
        2   1.0     0.80  0.12   0.59   1.09
        """
        return self._joined(self._bands(read_times(times), alpha))

    @checked_options
    def plot(self, alpha: float = 0.05, ax: Axes | None = None) -> Axes:
        """Draw each hazard between its pointwise limits.

        Parameters
        ----------
        alpha : float
            One minus their level.
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.

        Examples
        --------
        >>> import medmodels as mm
        >>> mm.hazard("Surv(time, status) ~ sex", mm.datasets.load("lung")).plot().get_ylabel()
        'Hazard'
        """
        return hazard_plot(self._bands(None, alpha), self._name, ax)

    def summary(self) -> Summary:
        """What was smoothed, and how much.

        Examples
        --------
        >>> import medmodels as mm
        >>> print(mm.hazard("Surv(time, status) ~ sex", mm.datasets.load("lung")).summary())
        Smooth hazard
        ...
        """
        rows = zip(self._smooths, self._details, strict=True)
        table = [[label, *(f"{v:.6g}" for v in own.values())] for label, own in rows]
        return Summary(
            "Smooth hazard", self._facts, [[self._name, *self._details[0]], *table], {}, []
        )

    @property
    def _details(self) -> list[dict[str, float]]:
        return [
            {"events": self._events[k], "from": low, "to": high, **self._smooths[k].details}
            for k, (low, high) in self._spans.items()
        ]

    def _bands(self, times: Floats | None, alpha: float) -> dict[str, pd.DataFrame]:
        bands = {}
        for label, (low, high) in self._spans.items():
            at = np.linspace(low, high, _POINTS) if times is None else times
            values, errors = self._smooths[label](at.clip(low, high))
            # Where there are hardly any events, the log scale would give an absurd upper limit.
            margins = Reference().critical(alpha) * errors
            is_clear = values > margins / 2
            ratios = np.exp(np.divide(margins, values, out=np.zeros(len(at)), where=is_clear))
            upper = np.where(is_clear, values * ratios, np.exp(2) * margins / 2)
            band = np.column_stack([values, errors, is_clear * values / ratios, upper])
            band[(at < low) | (at > high)] = np.nan
            bands[label] = pd.DataFrame(
                band, pd.Index(at, name="time"), headings("hazard", *BAND[1:])
            )
        return bands

    def _joined(self, bands: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
        return pd.concat(bands, names=[self._name]) if self._name else bands[""]
