"""Score tests for effects that change with time (Grambsch and Therneau, 1994).

The score and information for the columns times g(t) are those of the model itself, with each
event's weight multiplied by g or by its square. So the usual sweep gives them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, checked_options, choose, whole
from medmodels.formula import Frame, model_matrix
from medmodels.numerics._symmetric import invert, quadratic_form
from medmodels.numerics.arrays import Floats, Mask, tally
from medmodels.numerics.estimate import Estimate
from medmodels.results import Reference, Test
from medmodels.results.plots import scatter_band_plots
from medmodels.results.wald import table_of_tests
from medmodels.survival.cohort import Cohort
from medmodels.survival.follow_up import FollowUp
from medmodels.survival.residuals import schoenfeld
from medmodels.survival.timeline import Timeline, product_before
from medmodels.survival.units import Units

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 60


@dataclass(frozen=True, repr=False, eq=False)
class ProportionalityTest:
    """The tests of `zph`, and the residuals behind them.

    Attributes
    ----------
    table : DataFrame
        The chi-squared ``statistic``, ``df`` and ``p_value`` of each term, and the ``GLOBAL`` test.
    residuals : DataFrame
        The scaled Schoenfeld residuals, by time. Their mean at a time estimates the coefficient
        then.
    """

    _tests: dict[str, Test]
    _frame: Frame
    _cohort: Cohort
    _estimate: Estimate
    _scale: Floats  # of each event time

    @property
    def table(self) -> pd.DataFrame:
        return table_of_tests(self._tests)

    @cached_property
    def residuals(self) -> pd.DataFrame:
        return schoenfeld(self._frame, self._cohort, self._estimate, scaled=True)

    @checked_options
    def plot(self, columns: Any = None, df: int = 4, alpha: float = 0.05) -> list[Axes]:
        """Draw each coefficient over time: a natural spline through the residuals, with its band.

        Parameters
        ----------
        columns : str or list of str, optional
            The coefficients or terms, by default all.
        df : int
            The spline's degrees of freedom, with its intercept.
        alpha : float
            One minus the level of the band.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.coxph("Surv(time, status) ~ karno", mm.datasets.load("veteran"))
        >>> fit.zph().plot()[0].get_ylabel()
        'Coefficient of karno'
        """
        table, cohort = self.residuals.dropna(axis=1), self._cohort
        known = list(map(str, table))
        design, names = self._frame.design, []
        for name in known if columns is None else map(str, np.ravel(columns)):
            own = [design.names[j] for j in design.term_columns(name) if design.names[j] in known]
            names += [name] if name in known or not own else own
        table, rows = table[[choose("columns", name, known) for name in names]], cohort.dying
        x, weights = self._scale[cohort.sets.firsts[rows]], cohort.events[rows]
        if len(np.unique(x)) <= whole("df", df, 2, 20):
            raise DataError(f"There are too few event times for a spline with df={df}.")
        grid = np.linspace(x.min(), x.max(), _POINTS)
        knots = np.quantile(np.unique(x), np.linspace(0, 1, df))[1:-1].tolist()
        formula = "~ ns(x, knots = inner)" if knots else "~ x"
        bases = model_matrix(formula, {"x": np.append(grid, x)}, env={"inner": knots}).to_numpy()
        shown, basis = np.split(bases, [_POINTS])
        inverse = invert(basis.T @ (basis * weights[:, None]))
        fits = shown @ inverse @ (basis.T * weights) @ table.to_numpy()
        places = [self._frame.design.names.index(name) for name in names]
        spreads = np.vecdot(shown @ inverse, shown) * weights.sum()
        margins = Reference().critical(alpha) * np.outer(
            np.sqrt(spreads), self._estimate.se[places]
        )
        order, levels = x.argsort(), self._estimate.coef[places]
        ticks = np.linspace(x.min(), x.max(), 11)[1::2]
        times = np.interp(ticks, x[order], table.index.to_numpy()[order])
        rounded = np.unique([float(f"{time:.2g}") for time in times])
        labels = dict(zip(np.interp(rounded, table.index[order], x[order]), rounded, strict=True))
        return scatter_band_plots(x, table, grid, fits, margins, levels, labels)

    def __repr__(self) -> str:
        return self.table.to_string()


def check_proportionality(
    frame: Frame,
    follow_up: FollowUp,
    cohort: Cohort,
    estimate: Estimate,
    bread: Floats,
    units: Units | None,
    transform: str | Callable[[Floats], Floats],
    by_term: bool,
) -> ProportionalityTest:
    if not estimate.estimable.any():
        raise DataError("The test needs a finite coefficient.")
    cohort, coef = cohort.plain(), estimate.working
    scale = _time_scale(frame, follow_up, cohort.sets.times, transform)
    if not np.ptp(scale) > 0:
        raise DataError("The test needs events at two times or more.")
    # A shift changes no test, and the sweep needs positive weights.
    g = (1 + (scale - scale.min()) / np.ptp(scale))[cohort.sets.firsts]
    cohorts = [replace(cohort, events=cohort.events * g**power) for power in range(3)]
    plain, once, twice = objectives = [each.likelihood() for each in cohorts]
    for objective in objectives:
        objective.evaluate(coef)
    kept, back = _directions(frame, estimate)
    if not estimate.divergence:
        within = back if frame.splines else np.eye(len(coef))
        bread = within @ invert(within.T @ plain.information @ within) @ within.T
    regression = bread @ once.information
    score = once.gradient - plain.gradient @ regression
    variance = twice.information - once.information @ regression
    if units:
        variance = units.outer_sum(cohorts[1].scores(coef) - cohort.scores(coef) @ regression)

    design, tested = frame.design, kept & estimate.estimable
    score, variance, columns = score @ back, back.T @ variance @ back, np.arange(len(kept))
    parts = {name: columns[j : j + 1] for j, name in enumerate(design.names)}
    if by_term:
        parts = {block.label: columns[block.columns] for block in design.blocks}
    tests = {}
    for name, own in [*parts.items(), ("GLOBAL", columns)]:
        if len(places := (kept.cumsum() - 1)[own[tested[own]]]):
            statistic = quadratic_form(variance[places][:, places], score[places])
            tests[name] = Test(statistic, len(places))
    return ProportionalityTest(tests, frame, cohort, estimate, scale)


def _directions(frame: Frame, estimate: Estimate) -> tuple[Mask, Floats]:
    """The columns that are tested, in working terms. A penalised spline's is its fitted curve."""
    kept = ~estimate.basis.aliased
    back = np.zeros((len(estimate.working), len(kept)))
    back[:, kept] = np.linalg.inv(estimate.transform[kept])
    for _, columns in frame.splines.values():
        back[:, columns] = (back[:, columns] @ estimate.coef[columns])[:, None]
    kept &= ~frame.penalised
    return kept, back[:, kept]


def _time_scale(frame: Frame, follow_up: FollowUp, times: Floats, transform: Any) -> Floats:
    """As in R, ranks and survival are those of all the rows, without strata or sampling weights."""
    if callable(transform):
        function = transform
    elif choose("transform", transform, ("km", "rank", "identity", "log")) == "rank":
        counts = tally(follow_up.stop, frame.counts, len(follow_up.times))
        return np.asarray((counts.cumsum() - (counts - 1) / 2)[follow_up.times.searchsorted(times)])
    elif transform == "km":
        line = Timeline.of(replace(follow_up, strata=None, n_strata=1))
        deaths = line.ending(
            np.where(follow_up.died, 1.0 if frame.counts is None else frame.counts, 0)
        )
        survival = product_before((deaths / line.at_risk(frame.counts))[:, 0], line.bounds)
        return np.asarray(1 - survival[line.times.searchsorted(times)])
    else:
        function = np.log if transform == "log" else np.positive
    with np.errstate(all="ignore"):
        scale = np.asarray(function(times.copy()), dtype=np.float64)
    if scale.shape != times.shape or not np.isfinite(scale).all():
        raise DataError("transform must give a finite number for each event time. Is one zero?")
    return scale
