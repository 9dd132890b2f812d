"""The results of `coxme`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, polygamma

from medmodels.errors import DataError, checked_options, choose
from medmodels.formula import NewRows, new_rows, read_effects
from medmodels.numerics.arrays import Floats
from medmodels.numerics.points import normal_average
from medmodels.numerics.restricted import holding
from medmodels.numerics.threads import SERIAL_BLAS
from medmodels.results import Comparable, Facts, Held, Spread
from medmodels.results.components import Components
from medmodels.results.likelihood import HasLikelihood
from medmodels.results.plots import add_legend, new_axes
from medmodels.results.random import HasRandomEffects
from medmodels.results.summary import describe_p
from medmodels.survival.frailty import FrailtyFit
from medmodels.survival.frailty_model import FrailtyModel
from medmodels.survival.prediction import exp
from medmodels.survival.proportional_results import ProportionalResults

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CoxMEResults(ProportionalResults, HasRandomEffects, HasLikelihood):
    """A Cox model with random effects. See `Results` for what every fit has.

    Attributes
    ----------
    cov_re, random_effects, random_effects_cov, n_groups, singular
        As in `MixedResults`. Under "ml" the effects are posterior means, and not modes.
    llf, aic, bic : float
        Of the likelihood with the effects integrated out. They compare with those of `coxph`.
    method : str
        "laplace" or "ml".
    """

    _components: Components
    _model: FrailtyModel
    _turn: Floats  # from a change in its coefficients to one in the design's
    _fit: FrailtyFit
    _rule: str
    method: str

    @property
    def llf(self) -> float:
        return self._fit.llf

    def variance_components(self) -> pd.DataFrame:
        """The standard deviations and correlations of the effects, with their standard errors.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.coxme("Surv(time, status) ~ rx | litter", mm.datasets.load("rats"))
        >>> fit.variance_components().round(1)
                              estimate  std_error
        group  component
        litter sd(Intercept)       1.1        0.3
        """
        labels = self._components_at(self._fit.theta)
        values = self._with_errors(lambda theta: list(self._components_at(theta).values()))
        index = pd.MultiIndex.from_tuples(labels, names=["group", "component"])
        return pd.DataFrame(values, index, ["estimate", "std_error"])

    def variance_tests(self) -> pd.DataFrame:
        """Test that each random effect's variance is zero, by refitting without it.

        Zero is on the boundary, so the p-value is the mean of those on `df` and `df` - 1 degrees of
        freedom (Stram and Lee, 1994). An intercept is not tested beside a slope that it is
        correlated with.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.coxme("Surv(time, status) ~ rx | litter", mm.datasets.load("rats"))
        >>> fit.variance_tests().round(4)
                          statistic  df  p_value
        group  term
        litter Intercept     8.3535   1   0.0019
        """
        removals = self._removals()
        with SERIAL_BLAS:
            llfs = np.array([self._model.llf_without(*own[:2]) for own in removals.values()])
        statistics, df = 2 * (self.llf - llfs), np.array([own[2] for own in removals.values()])
        statistics[statistics < 1e-6] = 0
        table = {"statistic": statistics, "df": df, "p_value": _mixture(statistics, df)}
        return pd.DataFrame(table, pd.MultiIndex.from_tuples(removals, names=["group", "term"]))

    def variance_decomposition(self) -> pd.DataFrame:
        """How the variance of the log cumulative hazard at the event time is made up.

        It has a part for the fixed effects, for each factor, and the error's pi^2 / 6. Slopes count
        by their mean variance over the rows. The errors allow for the variances' estimation alone.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.coxme("Surv(time, status) ~ rx | litter", mm.datasets.load("rats"))
        >>> fit.variance_decomposition().round(2)
                       variance  std_error  share  share_se
        fixed effects      0.12        NaN   0.04      0.01
        litter             1.32       0.71   0.43      0.13
        error              1.64        NaN   0.53      0.12
        """
        rows = self._components.effects.rows
        fixed = float(self._estimate.combine(self._frame.x)[rows].clip(-1e100, 1e100).var())

        def variances(theta: Floats) -> Floats:
            return np.array([fixed, *self._variances_at(theta).values(), np.pi**2 / 6])

        shares = self._with_errors(lambda theta: variances(theta) / variances(theta).sum())
        table = np.hstack([self._with_errors(variances), shares])
        labels = ["fixed effects", *self._variances_at(self._fit.theta), "error"]
        return pd.DataFrame(table, labels, ["variance", "std_error", "share", "share_se"])

    @checked_options
    def predict(
        self,
        newdata: Any = None,
        type: str = "lp",
        *,
        effects: str = "conditional",
        reference: str = "strata",
        times: Any = None,
        interval: str | None = None,
        alpha: float = 0.05,
    ) -> pd.Series[float] | pd.DataFrame:
        """Predict for new rows, with the levels, knots and centres of the fit.

        Parameters
        ----------
        newdata, reference, times, alpha
            As in `CoxResults.predict`.
        type : {"lp", "risk", "expected", "survival"}
            Likewise.
        effects : {"conditional", "zero", "population"}
            Add the predicted effects of each row's groups; leave them out; or average over them,
            for "survival". The last two need no groups.
        interval : {"confidence"}, optional
            With ``effects="zero"``, add standard errors and limits to "lp" or "risk".

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.coxme("Surv(time, status) ~ rx | litter", mm.datasets.load("rats"))
        >>> fit.predict({"rx": [0, 1]}, "survival", effects="population", times=100).round(3)
        time    100
        0     0.894
        1     0.809
        """
        kind = choose("type", type, ("lp", "risk", "expected", "survival"))
        choose("effects", effects, ("conditional", "zero", "population"))
        if effects == "population" and kind != "survival":
            raise DataError("effects='population' is for type='survival'.")
        if interval is not None:
            if effects != "zero":
                raise DataError("An interval is available with effects='zero'.")
            return super().predict(
                newdata, kind, reference=reference, times=times, interval=interval, alpha=alpha
            )
        plain = "lp" if kind in ("lp", "risk") else "expected"
        found = super().predict(newdata, plain, reference=reference, times=times)
        values: Any = np.column_stack([found])
        if is_fitted := plain == "expected" and newdata is None and times is None:
            values = values * np.exp(-self._fit.offsets)[:, None]
        rows = new_rows(
            self._frame,
            newdata,
            with_strata=False,
            with_random=effects != "zero",
            with_groups=effects == "conditional",
        )
        if is_fitted and effects == "conditional":
            values = values * np.exp(self._fit.offsets)[:, None]
        elif effects == "conditional":
            own = rows.spread(self._random_part(rows))[:, None]
            values = values + own if plain == "lp" else values * exp(own)
        if effects == "population":
            values = self._mean_survival(values, rows.spread(self._row_variances(rows))[:, None])
        elif kind != plain:
            values = exp(values if kind == "risk" else -values)
        if isinstance(found, pd.DataFrame):
            return pd.DataFrame(values, found.index, found.columns)
        return pd.Series(values[:, 0], found.index)

    @checked_options
    def plot_curves(self, newdata: Any, ax: Axes | None = None) -> Axes:
        """Draw each row's survival in the population and, dashed, with the effects at zero.

        Parameters
        ----------
        newdata
            A row for each pair of curves.
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.coxme("Surv(time, status) ~ rx | litter", mm.datasets.load("rats"))
        >>> fit.plot_curves({"rx": [0, 1]}).get_ylabel()
        'Survival'
        """
        times = self._follow_up.times
        times = np.unique([min(times[0], 0), *times[:: len(times) // 1000 + 1], times[-1]])
        ax = ax or new_axes(1, 6.4, 4.2)[0]
        for effects, style in (("population", "-"), ("zero", "--")):
            curves = pd.DataFrame(self.predict(newdata, "survival", effects=effects, times=times))
            for j, (label, values) in enumerate(curves.iterrows()):
                name = f"{label}, {effects.replace('zero', 'effects at zero')}"
                ax.step(times, values, style, where="post", color=f"C{j}", label=name)
        ax.set(xlabel="Time", ylabel="Survival")
        add_legend(ax)
        return ax

    @property
    def _effects(self) -> list[Floats]:
        groupings = self._components.effects.structure.groupings
        return [b @ g.transform.T for b, g in zip(self._fit.means, groupings, strict=True)]

    @property
    def _effect_covs(self) -> list[Floats]:
        groupings = self._components.effects.structure.groupings
        return [
            g.transform @ c @ g.transform.T for c, g in zip(self._fit.covs, groupings, strict=True)
        ]

    def _held(self, contrasts: Floats) -> Held | None:
        if self._estimate.divergence:
            return None
        fit, weights = self._fit, contrasts @ self._turn
        origin, effects = (
            contrasts @ self._estimate.finite - weights @ fit.coef,
            read_effects(self._frame),
        )

        def statistic(values: Floats) -> float:
            with SERIAL_BLAS:
                flat = holding(weights, values - origin, fit.coef, fit.cov)
                return 2 * (self.llf - self._model.llf_on(effects, *flat))

        return statistic

    @cached_property
    def _theta_spread(self) -> Floats:
        with SERIAL_BLAS:
            return self._model.spread(self._fit)

    def _with_errors(self, function: Callable[[Floats], Any]) -> Floats:
        """By the delta method. What theta does not move, as on the boundary, has no error."""
        theta, steps = self._fit.theta, 1e-4 * self._theta_spread.T
        values = np.asarray(function(theta))
        changes = [np.subtract(function(theta + s), function(theta - s)) / 2e-4 for s in steps]
        errors = np.linalg.norm([0 * values, *changes], axis=0)
        moves = (errors > 1e-5 * np.abs(values)) & (values != 0)
        return np.column_stack([values, np.where(moves, errors, np.nan)])

    def _components_at(self, theta: Floats) -> dict[tuple[str, str], float]:
        at = replace(self._components, theta=theta)
        return {at.label(part): at.value(part) for part in at}

    def _variances_at(self, theta: Floats) -> dict[str, float]:
        return replace(self._components, theta=theta).between([t.x for t in self._frame.random])

    def _row_variances(self, rows: NewRows) -> Floats:
        return np.asarray(sum(self._components.row_variances(rows.random)))

    def _mean_survival(self, hazards: Floats, variances: Floats) -> Floats:
        return normal_average(lambda effects: np.exp(-hazards * exp(effects)), variances)

    def _removals(self) -> dict[tuple[str, str], tuple[int, int, int]]:
        """Each effect's random term, its column there, and the parameters that go with it."""
        found = {}
        for number, term in enumerate(self._frame.random):
            size = len(term.design.names) if term.correlated else 1
            for j, name in enumerate(term.design.names):
                if size == 1 or j or not term.design.intercept:
                    found[term.groups.name, name] = number, j, size
        return found

    @property
    def _n_parameters(self) -> int:
        return self._estimate.basis.rank + len(self._fit.theta)

    @property
    def _sample_size(self) -> int:
        return self.n_events

    @property
    def _title(self) -> str:
        how = "Laplace's approximation" if self.method == "laplace" else "maximum likelihood"
        return f"Mixed-effects Cox model, by {how}"

    def _setup(self) -> Facts:
        rule = {"Integration": self._rule} if self._rule else {}
        return super()._setup() | self._bar_facts() | rule

    def _variance_facts(self) -> Facts:
        return self._components.facts()

    def _statistics(self) -> Facts:
        facts = self._variance_facts() | self._likelihood_facts()
        if len(self._fit.theta) == 1:
            statistic = max(2 * (self.llf - self._model.plain), 0) * bool(self._fit.theta[0])
            p = describe_p(float(_mixture(np.array(statistic), np.array(1))))
            facts["Zero variance"] = f"chi2 = {statistic:.2f}, {p}, on the boundary"
        return facts

    def _notes(self) -> list[str]:
        return self._boundary_notes()

    @property
    def _spread(self) -> Spread:
        return Spread("normal effects", frozenset(["normal"]))

    def _comparable(self, unrestricted: bool = False) -> Comparable:
        part = self._comparable_as(f"Cox, {self._cohort.ties} ties", None)
        return part._replace(
            n_params=self._n_parameters,
            llf=self.llf,
            spread=self._spread,
            nagq=1 if self.method == "laplace" else 2,
        )

    def _glance(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("n_events", "llf", "aic", "bic", "singular")}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class GammaFrailtyResults(CoxMEResults):
    """A shared gamma frailty. It has all that `CoxMEResults` has.

    `cov_re` is the variance of the frailty, whose mean is 1. `random_effects` are the logs of its
    posterior means.
    """

    def _components_at(self, theta: Floats) -> dict[tuple[str, str], float]:
        return {(self._frame.random[0].groups.name, "sd(frailty)"): abs(theta[0])}

    def _variances_at(self, theta: Floats) -> dict[str, float]:
        shape = 1 / max(theta[0] ** 2, 1e-300)
        return {self._frame.random[0].groups.name: float(polygamma(1, shape))}

    def _mean_survival(self, hazards: Floats, variances: Floats) -> Floats:
        variances = variances.clip(1e-100)
        return np.asarray(np.exp(-np.log1p(variances * hazards) / variances))

    def _variance_facts(self) -> Facts:
        (label,) = self._components.facts()
        return {label: f"gamma frailty with variance {self._fit.theta[0] ** 2:.5g}"}

    @property
    def _spread(self) -> Spread:
        return Spread("a gamma frailty", frozenset(["gamma"]))


def _mixture(statistics: Floats, df: Any) -> Floats:
    tails = chdtrc(np.maximum(df - 1, 1), statistics)
    fewer = np.where(df > 1, tails, statistics == 0)
    return np.asarray((chdtrc(df, statistics) + fewer) / 2)
