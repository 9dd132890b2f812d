"""The results of `changepoint`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from medmodels.errors import DataError, checked_options, choose
from medmodels.formula import Effects, Frame, NewRows, Surv, new_rows, numeric
from medmodels.mixed._knots import Knots
from medmodels.mixed.courses import HasCourses
from medmodels.mixed.knots import Grid, Panels, Study
from medmodels.numerics.arrays import Floats, Indices, tally
from medmodels.results import Criteria, Facts, Reference, check_same_data
from medmodels.results.components import Components
from medmodels.results.plots import caterpillar_plot
from medmodels.results.sampled import SampledResults, describe_draws

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SLOPES = ("slope before", "slope after")
_DRAWS, _FEW_DRAWS = 1000, 200  # for the population's quantities, and for each subject's
_BATCH = 2_000  # rows


class Units(NamedTuple):
    """What a `Study` took from the data. Its methods take a row for each draw of a point."""

    levels: Floats
    response: float
    time: float
    effects: Floats
    weight: float

    def working(self, study: Study, points: Floats) -> Floats:
        p, slope = len(self.levels), self.response / self.time
        slopes = (
            slope * points[:, p] * np.exp(-study.power * points[:, p + 2]),
            slope * points[:, p + 1],
        )
        return np.column_stack([self.levels + self.response * points[:, :p], *slopes])

    def roots(self, study: Study, points: Floats) -> Floats:
        first, q = len(self.levels) + 4, len(self.effects)
        roots = np.zeros((len(points), q * q))
        roots[:, study.places] = points[:, first : first + len(study.places)]
        roots[:, :: q + 1] = np.exp(roots[:, :: q + 1])
        return np.asarray(roots.reshape(-1, q, q) * (self.response / self.effects[:, None]))

    def others(self, study: Study, points: Floats, effects: Effects) -> dict[str, Floats]:
        """All but the regression coefficients."""
        p, roots = len(self.levels), self.roots(study, points)
        knot, covs = self.time * np.exp(points[:, p + 2]), roots @ roots.mT
        found = {"knot" if study.is_common else "mean knot": knot}
        sds, layout = (
            np.sqrt(covs.diagonal(0, 1, 2)),
            Components(effects, np.zeros(len(study.places)), 1.0),
        )
        for part in layout:
            _, j, k = part
            found[layout.label(part)[1]] = (
                sds[:, j] if j == k else covs[:, j, k] / sds[:, j] / sds[:, k]
            )
        found["sd(Residual)"] = self.response * self.weight**0.5 * np.exp(points[:, p + 3])
        if study.died.any():
            level, *links = points[:, p + 4 + len(study.places) :].T
            found["dropout: Intercept"] = level - np.log(self.time)
            if study.link:
                centre = {"log knot": np.log(knot), "knot": 1, "step": 0}[study.link]
                found["dropout: Intercept"] -= links[0] * centre
                found[f"dropout: {study.link}"] = links[0] / (knot if study.link == "knot" else 1)
            if study.shares_level:
                found["dropout: level"] = links[-1] / sds[:, 0]
        return found


class _Subjects(NamedTuple):
    """Posterior means: by node, of its share and of that times each slope; then of the effects."""

    grid: Grid
    shares: Floats
    effects: Floats
    covs: Floats


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ChangePointResults(SampledResults, HasCourses):
    """A broken stick with dropout. It has all that `SampledResults` has.

    Attributes
    ----------
    params : Series
        Those of the level at the knot, then the ``slope before`` and the ``slope after``. `draws`
        and the summary also have the knot, the SDs and the coefficients of the dropout's log
        hazard.
    cov_re, scale, random_effects, random_effects_cov, n_groups
        As in `MixedResults`, as posterior means and covariances.
    dic, effective_df : float
        The deviance information criterion, and its pD. The deviance is that of the responses and
        the dropout, with the effects and the knots integrated out.
    """

    _is_curved = True

    _source: Frame
    _components: Components
    _study: Study
    _panels: Panels
    _units: Units

    @property
    def scale(self) -> float:
        return float((self._posterior.values["sd(Residual)"] ** 2).mean())

    @property
    def dic(self) -> float:
        return self._deviances[0] + self.effective_df

    @property
    def effective_df(self) -> float:
        return self._deviances[0] - self._deviances[1]

    @checked_options
    def knots(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each subject's knot: its posterior ``mean``, ``sd``, ``lower`` and ``upper`` limits.

        Parameters
        ----------
        alpha : float
            One minus the level of the limits.

        Examples
        --------
        >>> import medmodels as mm
        >>> doses = mm.datasets.load("theoph")
        >>> fit = mm.changepoint("conc ~ 1 | Subject", doses, time="Time", seed=1)
        >>> fit.knots().shape
        (12, 4)
        """
        Reference().critical(alpha)
        index, groups = self._components.in_order(0)
        if self._study.is_common:
            table = describe_draws(self._posterior.values["knot"].reshape(-1, 1), alpha)[0 * groups]
        else:
            grid, shares = self._subjects.grid, self._subjects.shares[0]
            knots, owners = self._units.time * np.exp(grid.logs), grid.owners
            mean = tally(owners, shares * knots)
            sd = np.sqrt(tally(owners, shares * (knots - mean[owners]) ** 2))
            # Each subject's shares sum to 1, so one running sum holds all their distributions.
            targets = np.arange(len(mean)) + np.array([[alpha / 2], [1 - alpha / 2]])
            limits = np.interp(targets, shares.cumsum() - shares / 2, knots)
            table = np.column_stack([mean, sd, *limits])[groups]
        return pd.DataFrame(table, index, ["mean", "sd", "lower", "upper"])

    @checked_options
    def plot_knots(self, alpha: float = 0.05) -> Axes:
        """Draw the subjects' `knots` in order, with their limits.

        Parameters
        ----------
        alpha : float
            One minus the level of the limits.

        Examples
        --------
        >>> import medmodels as mm
        >>> doses = mm.datasets.load("theoph")
        >>> fit = mm.changepoint("conc ~ 1 | Subject", doses, time="Time", seed=1)
        >>> fit.plot_knots().get_xlabel()
        'Knot'
        """
        table = self.knots(alpha)
        means = table[["mean"]].set_axis(["Knot"], axis=1)
        return caterpillar_plot(means, table[["lower"]].to_numpy(), table[["upper"]].to_numpy())[0]

    @checked_options
    def predict(
        self,
        newdata: Any = None,
        *,
        effects: str = "conditional",
        interval: str | None = None,
        alpha: float = 0.05,
    ) -> pd.Series[float] | pd.DataFrame:
        """The posterior mean of the response, as if no one dropped out.

        Parameters
        ----------
        newdata : optional
            By default the rows that were fitted. A row with a missing value gives NaN.
        effects : {"conditional", "zero", "population"}
            Each subject's own curve; that with no effects and the mean knot; or the average of all
            subjects' curves, which has no corner.
        interval : {"confidence"}, optional
            For the last two, add posterior SDs and credible limits.
        alpha : float
            One minus their level.

        Examples
        --------
        >>> import medmodels as mm
        >>> doses = mm.datasets.load("theoph")
        >>> fit = mm.changepoint("conc ~ 1 | Subject", doses, time="Time", seed=1)
        >>> fit.predict({"Time": [4, 12]}, effects="population").round().tolist()
        [7.0, 5.0]
        """
        is_own = choose("effects", effects, ("conditional", "zero", "population")) == "conditional"
        if interval is not None and (choose("interval", interval, ("confidence",)) and is_own):
            raise DataError("An interval is available with effects='zero' or 'population'.")
        rows, times = self._rows(newdata, is_own)
        offset = np.zeros(len(times)) if rows.offset is None else rows.offset
        if is_own:
            level = (
                rows.x @ self._estimate.finite[: -len(SLOPES)] + self._random_part(rows) + offset
            )
            if not self._study.is_common:
                subjects = self._components.effects.factors[0].first_copies[
                    self._group_codes(rows, 0)
                ]
                return rows.series(level + self._own_lines(subjects, times))
            offset = level - rows.x @ self._estimate.finite[: -len(SLOPES)]
        is_averaged = effects == "population" and not self._study.is_common
        band = np.empty((len(times), 4))
        for first in range(0, len(times), _BATCH):
            some = slice(first, first + _BATCH)
            draws = offset[some] + self._lines(rows.x[some], times[some], is_averaged)
            band[some] = describe_draws(draws, alpha) if interval else draws.mean(axis=0)[:, None]
        return rows.band(band) if interval else rows.series(band[:, 0])

    def residuals(self) -> pd.Series[float]:
        """The responses less their subjects' own curves.

        Examples
        --------
        >>> import medmodels as mm
        >>> doses = mm.datasets.load("theoph")
        >>> fit = mm.changepoint("conc ~ 1 | Subject", doses, time="Time", seed=1)
        >>> len(fit.residuals())
        132
        """
        return self._by_row(self._limits[0] - self.fittedvalues.to_numpy())

    def _rows(self, newdata: Any, is_own: bool) -> tuple[NewRows, Floats]:
        time, source = self._call.options["time"], self._source
        if newdata is not None and not isinstance(time, str):
            raise DataError("time= was a vector, so it is unknown for new rows. Give it by name.")
        rows = new_rows(
            source, newdata, with_random=is_own, with_groups=is_own, extra={"time": time}
        )
        times = (source if newdata is None else rows).roles["time"]
        return rows, numeric(times, source.option_name("time"), "time=")

    def _thinned(self, n: int) -> Floats:
        points = self._posterior.sample.pooled
        return points[:: max(len(points) // n, 1)]

    def _lines(self, x: Floats, times: Floats, is_averaged: bool) -> Floats:
        """By draw and row, with the knot at its mean or else averaged over its law."""
        points = self._thinned(_DRAWS)
        coef = self._units.working(self._study, points) @ self._estimate.transform.T
        knots = self._units.time * np.exp(points[:, [len(self._units.levels) + 2]])
        early = (times - knots).clip(max=0)
        if is_averaged:
            early = times.clip(max=0) - knots * np.exp(-times.clip(0) / knots)
        lines = coef[:, [-2]] * early + coef[:, [-1]] * (times - knots - early)
        return np.asarray(coef[:, :-2] @ x.T + lines)

    def _own_lines(self, subjects: Indices, times: Floats) -> Floats:
        grid, shares = self._subjects.grid, self._subjects.shares
        knots = self._units.time * np.exp(grid.logs)
        # Complex numbers sort by their real parts first.
        splits = (grid.owners + 1j * knots).searchsorted(subjects + 1j * times)
        total = np.zeros(len(times))
        for own, first, last in (
            (shares[1], splits, grid.spans[subjects + 1]),
            (shares[2], grid.spans[subjects], splits),
        ):
            slopes, heights = np.pad([own.cumsum(), (own * knots).cumsum()], [(0, 0), (1, 0)])
            total += times * (slopes[last] - slopes[first]) - (heights[last] - heights[first])
        return total

    @cached_property
    def _subjects(self) -> _Subjects:
        study, points = self._study, self._thinned(_FEW_DRAWS)
        density = Knots(study, grid := study.grid(self._panels.halved()))
        slopes, roots = self._units.working(study, points)[:, -2:], self._units.roots(study, points)
        shares, means = np.zeros((3, len(grid.logs))), np.zeros(density.means.shape)
        squares = np.zeros((len(study.ends), *roots.shape[1:]))
        for point, own, root in zip(points, slopes, roots, strict=True):
            density.evaluate(point)
            shares += np.outer([1, *own], density.shares) / len(points)
            means += density.means @ root.T / len(points)
            squares += root @ density.squares.reshape(squares.shape) @ root.T / len(points)
        return _Subjects(grid, shares, means, squares - means[:, :, None] * means[:, None])

    @cached_property
    def _deviances(self) -> tuple[float, float]:
        """Its posterior mean, and its value at the posterior mean or, if less, at the best draw."""
        study, units = self._study, self._units
        points = np.vstack([self._thinned(_DRAWS), self._posterior.sample.pooled.mean(axis=0)])
        constant = (
            len(study.y) * np.log(2 * np.pi * units.response**2) - np.log(study.weights).sum()
        )
        constant += 2 * study.died.sum() * np.log(units.time)
        deviances = constant - 2 * study.log_likelihoods(self._panels, points)
        return float(deviances[:-1].mean()), float(deviances.min())

    @property
    def _effects(self) -> list[Floats]:
        return [self._subjects.effects]

    @property
    def _effect_covs(self) -> list[Floats]:
        return [self._subjects.covs]

    @property
    def _limits(self) -> Floats:  # type: ignore[override]
        return np.array([self._frame.response] * 2)

    @property
    def _errors(self) -> tuple[Floats, Floats]:
        return np.asarray(self.resid, dtype=np.float64), np.zeros(len(self._frame.x))

    @property
    def _working_draws(self) -> Floats:
        return self._units.working(self._study, self._posterior.sample.pooled)

    @property
    def _sources(self) -> Sequence[Frame]:
        return (self._source,)

    def _outcomes(self, x: Floats) -> Mapping[str, Floats]:
        """The level at the knot."""
        return {"": np.pad(x, [(0, 0), (0, len(SLOPES))])}

    @staticmethod
    def _criteria(fits: Sequence[Any]) -> Criteria:
        check_same_data([fit._frame for fit in fits], [fit._limits[:1] for fit in fits])
        if len({(fit._study.ends.tobytes(), fit._study.died.tobytes()) for fit in fits}) > 1:
            return Criteria({}, ["No DIC is shown: the fits differ in dropout=."])
        return Criteria({"DIC": [f.dic for f in fits], "pD": [f.effective_df for f in fits]}, [])

    @property
    def _title(self) -> str:
        return f"Change-point model, with {'one knot' if self._study.is_common else 'random knots'}"

    def _setup(self) -> Facts:
        ((name, n),), facts = self.n_groups.items(), self._bar_facts()
        facts["Groups"] = f"{n} of {name}"
        if isinstance(span := self._source.roles.get("dropout"), Surv):
            facts["Dropouts"] = f"{self._study.died.sum():.0f}, where {span.event}"
        return facts

    def _statistics(self) -> Facts:
        return {"DIC": f"{self.dic:.1f} (pD {self.effective_df:.1f})"} | super()._statistics()

    def _glance(self) -> dict[str, Any]:
        return {"dic": self.dic, "effective_df": self.effective_df} | super()._glance()
