"""The effect of one covariate on the hazard, by local partial likelihood (Fan et al., 1997)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, FormulaError, checked_options, choose, positive, whole
from medmodels.formula import Frame, Grammar
from medmodels.numerics._symmetric import invert
from medmodels.numerics.arrays import Floats, as_numbers
from medmodels.numerics.threads import SERIAL_BLAS
from medmodels.results import Call, Facts, Reference, Summary
from medmodels.results.plots import band_plot
from medmodels.results.summary import PrintsSummary, format_level
from medmodels.results.table import decimals_for, format_number
from medmodels.survival.cohort import build_cohort
from medmodels.survival.follow_up import describe_events, read_follow_up
from medmodels.survival.units import Units

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GRAMMAR = Grammar(
    "local_cox", frozenset(["offset", "strata", "cluster"]), roles=("id",), baseline=True
)
_POINTS, _EVENTS = 41, 10  # the second for each coefficient, in every window
_SLOPE_VARIANCE = 0.4  # of the log hazard ratio over a half-width


@checked_options
def local_cox(
    formula: str,
    data: Any,
    *,
    bandwidth: float | None = None,
    degree: int = 2,
    reference: float | None = None,
    ties: str = "efron",
    id: Any = None,
    subset: Any = None,
    offset: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> LocalCox:
    """Estimate the log hazard ratio as any smooth function of one covariate.

    A Cox model with a polynomial and kernel weights gives the curve's slope at each point. The
    curve is the integral of that.

    Parameters
    ----------
    formula : str
        As in `coxph`, with one numeric term. For several, use ``pspline()`` there.
    bandwidth : float, optional
        The half-width of the Epanechnikov windows. By default 1.8 SDs over the fifth root of the
        number of events, widened where a window has too few events, or has them all at one side.
    degree : int
        Of the polynomials, from 1 to 3.
    reference : float, optional
        Where the curve is zero; by default the median among the events.
    ties : {"efron", "breslow"}
    data, id, subset, offset, freq_weights, missing, env
        As in `coxph`.

    Returns
    -------
    LocalCox

    Examples
    --------
    >>> import medmodels as mm
    >>> fit = mm.local_cox("Surv(time, status) ~ age", mm.datasets.load("lung"), reference=60)
    >>> fit.curve().iloc[[0, -1], :4].round(2)
           fit    se  lower  upper
    age
    46.1 -0.13  0.32  -0.76   0.50
    76.0  0.34  0.31  -0.28   0.95
    """
    call = Call.of(local_cox, locals())
    degree, ties = whole("degree", degree, 1, 3), choose("ties", ties, ("efron", "breslow"))
    frame = call.frame(_GRAMMAR)
    if frame.x.shape[1] != 1 or len(values := np.unique(x := frame.x[:, 0])) < 8:
        raise FormulaError("local_cox takes one numeric term, with 8 distinct values or more.")
    died, name = read_follow_up(frame, ids := frame.ids).died, frame.design.names[0]
    events = x[died] if frame.counts is None else x[died].repeat(frame.counts[died].astype(int))
    if len(events) < 2 * _EVENTS * degree:
        raise DataError(
            f"A local fit of degree {degree} needs {2 * _EVENTS * degree} events or more."
        )
    low, middle, high = np.quantile(events, [0.025, 0.5, 0.975])
    origin = as_numbers("reference", middle if reference is None else reference)
    if origin.ndim or not values[0] <= origin <= values[-1] or low == high:
        raise DataError(
            f"reference must be one value in the range of {name}, which must vary among events."
        )
    grid = np.union1d(np.linspace(low, high, _POINTS), origin)
    if bandwidth is None:
        width = 1.8 * events.std() / len(events) ** 0.2
        widths = np.array([_widened(width, at, events, values, degree) for at in grid])
    else:
        widths = np.full(len(grid), width := positive("bandwidth", bandwidth))

    units, moves = Units.of(frame, frame.subject or ids), np.zeros((len(grid), len(x)))
    with SERIAL_BLAS:
        slopes = np.array(
            [_slope(frame, *own, degree, ties) for own in zip(grid, widths, moves, strict=True)]
        )
        # Each point's weights on the slopes, by the trapezoid rule.
        halves = np.diff(grid)[:, None] / 2 * (np.eye(len(grid))[1:] + np.eye(len(grid))[:-1])
        sums = np.vstack([0 * grid, halves.cumsum(axis=0)])
        sums -= sums[grid == origin]
        cov = units.outer_sum(np.ascontiguousarray(moves.T))
    facts = call.facts(frame) | {"Events": describe_events(frame)}
    facts |= {"Bandwidth": f"{width:.4g}", "Reference": f"{name} = {origin:.4g}"}
    variances = np.vecdot(sums @ cov, sums)
    errors = np.sqrt(np.abs(variances))
    columns = {
        "fit": sums @ slopes,
        "se": errors,
        "slope": slopes,
        "slope_se": np.sqrt(cov.diagonal()),
    }
    return LocalCox(facts, pd.DataFrame(columns, pd.Index(grid, name=name)), values, float(width))


def _widened(width: float, point: float, events: Floats, values: Floats, degree: int) -> float:
    """Until the events tell the slope at the point as well as a few spread evenly would."""
    least = max(_reach(events, point, _EVENTS * degree), _reach(values, point, degree + 2))
    width = max(width, 1.01 * least)
    while width < 2 * np.ptp(values):
        u = (events[np.abs(events - point) < width] - point) / width
        powers = np.vander(u, degree + 1, increasing=True)
        if 0 < invert(powers.T * (1 - u**2) @ powers)[1, 1] < _SLOPE_VARIANCE:
            break
        width *= 1.2
    return width


def _reach(values: Floats, point: float, count: int) -> float:
    return float(np.partition(np.abs(values - point), count - 1)[count - 1])


def _slope(
    frame: Frame, point: float, width: float, moves: Floats, degree: int, ties: str
) -> float:
    """At one point. `moves` get each row's influence on it."""
    u = (frame.x[:, 0] - point) / width
    rows, problem = np.flatnonzero(np.abs(u) < 1), f"The window at {point:.4g} has no finite fit."
    window = frame.repeated(rows)
    powers = np.asfortranarray(np.vander(u[rows], degree + 1, increasing=True)[:, 1:])
    window = replace(window, x=powers, weights=1 - u[rows] ** 2)
    try:
        cohort, basis = build_cohort(window, read_follow_up(window, None), ties)
    except DataError:
        raise DataError(f"{problem} It has no events. Use a wider bandwidth.") from None
    if basis.rank < degree or not (fit := cohort.fit()).solution.converged:
        raise DataError(f"{problem} Use a wider bandwidth or a lower degree.")
    linear = basis.transform[0] / width
    moves[rows[cohort.sets.rows]] = cohort.scores(fit.solution.coef) @ (
        invert(fit.information) @ linear
    )
    return float(linear @ fit.solution.coef)


@dataclass(frozen=True, repr=False, eq=False)
class LocalCox(PrintsSummary):
    """A log hazard ratio over the middle 95% of the events' covariate. It prints as its summary.

    Attributes
    ----------
    bandwidth : float
        The half-width of the windows, where they were not widened.
    """

    _facts: Facts
    _table: pd.DataFrame
    _sample: Floats
    bandwidth: float

    @checked_options
    def curve(self, alpha: float = 0.05) -> pd.DataFrame:
        """The ``fit``, ``se``, ``lower`` and ``upper``; and the curve's ``slope`` and ``slope_se``.

        Parameters
        ----------
        alpha : float
            One minus the level of the pointwise limits. They are robust, and ignore the bias.

        Examples
        --------
        >>> import medmodels as mm
        >>> mm.local_cox("Surv(time, status) ~ age", mm.datasets.load("lung")).curve().shape[1]
        6
        """
        table = self._table.copy()
        margin = Reference().critical(alpha) * table["se"]
        table.insert(2, "lower", table["fit"] - margin)
        table.insert(3, "upper", table["fit"] + margin)
        return table

    @checked_options
    def plot(self, alpha: float = 0.05, ax: Axes | None = None) -> Axes:
        """Draw the hazard ratio between its limits.

        Parameters
        ----------
        alpha : float
            One minus their level.
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.

        Examples
        --------
        >>> import medmodels as mm
        >>> mm.local_cox("Surv(time, status) ~ age", mm.datasets.load("lung")).plot().get_xlabel()
        'age'
        """
        label = f"Hazard ratio ({format_level(alpha)} band)"
        return band_plot(self.curve(alpha), self._sample, label, True, ax)

    def summary(self) -> Summary:
        """What was fitted, and the curve at a few points.

        Examples
        --------
        >>> import medmodels as mm
        >>> print(mm.local_cox("Surv(time, status) ~ age", mm.datasets.load("lung")).summary())
        Local partial likelihood
        ...
        """
        shown = self._table.iloc[::5]
        decimals = decimals_for(shown[["se", "slope_se"]].to_numpy().ravel().tolist())
        table = [
            [f"{at:.4g}", *(format_number(value, decimals) for value in row)]
            for at, *row in shown.itertuples()
        ]
        header = [str(shown.index.name), "Log hazard ratio", "SE", "Slope", "SE"]
        return Summary("Local partial likelihood", self._facts, [header, *table], {}, [], 0)
