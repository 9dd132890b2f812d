"""What linear and generalised mixed models share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from medmodels.errors import DataError, checked_options, choose, flag, positive
from medmodels.formula import NewRows, new_rows
from medmodels.mixed.intervals import profile_range
from medmodels.mixed.posterior import Posterior
from medmodels.numerics._families import inverse_link
from medmodels.numerics._newton import Objective
from medmodels.numerics.arrays import Floats, random_stream
from medmodels.numerics.families import PROBABILITY_LINKS
from medmodels.numerics.points import normal_average
from medmodels.numerics.threads import SERIAL_BLAS
from medmodels.results import Comparable, Facts, MeanResults, Reference
from medmodels.results.components import Component, Components
from medmodels.results.likelihood import HasLikelihood
from medmodels.results.plots import residual_plot
from medmodels.results.random import HasRandomEffects

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class RSquared:
    """statsmodels' ``summary_col`` takes this name for a number, and gets the marginal share."""

    marginal: float
    conditional: float

    def __call__(self) -> pd.Series[float]:
        return pd.Series(vars(self))

    def __float__(self) -> float:
        return float(self.marginal)


class Surface(NamedTuple):
    """The likelihood to profile, its maximum, and the components at any of its points."""

    objective: Objective
    best: Floats
    information: Floats
    components: Callable[[Floats], Components]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class MixedResults(MeanResults, HasRandomEffects, HasLikelihood):
    """A mixed model. See `Results` for what every fit has.

    Attributes
    ----------
    cov_re : DataFrame
        The covariance of the random effects, labelled by group and term.
    random_effects : dict of DataFrame
        For each grouping factor, the conditional modes: a row a group and a column an effect.
    random_effects_cov : dict of ndarray
        Their conditional covariances, in the same order of groups.
    n_groups : dict of int
        The number of groups of each factor.
    singular : bool
        Whether a variance is zero or some effects are perfectly dependent.
    llf, aic, bic : float
        As in lme4.
    effective_df : float
        The trace of the hat matrix, which counts random effects by how little they are shrunk.
    """

    _components: Components
    _modes: Floats  # the standard normal effects
    llf: float

    @property
    @abstractmethod
    def _posterior(self) -> Posterior: ...

    @abstractmethod
    def _surface(self) -> Surface: ...

    @abstractmethod
    def _residual_variance(self) -> float:
        """The variance within groups, on the scale of the link."""

    @abstractmethod
    def _conditional_llf(self) -> float: ...

    @property
    def effective_df(self) -> float:
        return float(self._posterior.effective_df)

    @checked_options
    def variance_components(self, profile: bool = False, alpha: float = 0.05) -> pd.DataFrame:
        """The standard deviations and correlations of the random effects.

        Parameters
        ----------
        profile : bool
            Add profile-likelihood limits. As in lme4, they are those of the ML fit.
        alpha : float
            One minus their level.

        Returns
        -------
        DataFrame
            ``estimate`` and perhaps ``lower`` and ``upper``, by group and component.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.lmer("Reaction ~ Days + (Days | Subject)", mm.datasets.load("sleepstudy"))
        >>> fit.variance_components(profile=True).round(2)
                                       estimate  lower  upper
        group    component
        Subject  sd(Intercept)            24.74  14.38  37.72
                 sd(Days)                  5.92   3.80   8.75
                 cor(Intercept, Days)      0.07  -0.48   0.69
        Residual sd                       25.59  22.90  28.86
        """
        components = self._components
        readers: dict[tuple[str, str], Callable[[Components], float]] = {
            components.label(part): partial(_value, part) for part in components
        }
        if self.family.name == "gaussian":
            readers["Residual", "sd"] = lambda at: (at.scale * self.scale / components.scale) ** 0.5
        index = pd.MultiIndex.from_tuples(readers, names=["group", "component"])
        table = pd.DataFrame({"estimate": [read(components) for read in readers.values()]}, index)
        if flag("profile", profile):
            critical, surface = Reference().critical(alpha), self._surface()
            with SERIAL_BLAS:
                table[["lower", "upper"]] = [
                    _limits(surface, read, critical, is_sd=name.startswith("sd"))
                    for (_, name), read in readers.items()
                ]
        return table

    @checked_options
    def icc(self, by_group: bool = False) -> float | pd.Series[float]:
        """The share of the variance, beyond the fixed effects, that lies between groups.

        Random slopes count by their mean variance over the rows. In a generalised model the
        variances are on the scale of the link (Nakagawa et al., 2017).

        Parameters
        ----------
        by_group : bool
            Give each grouping factor's own share.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.lmer("Reaction ~ Days | Subject", mm.datasets.load("sleepstudy"))
        >>> round(fit.icc(), 3)
        0.589
        """
        shares = self._between / (self._between.sum() + self._residual_variance())
        return shares if flag("by_group", by_group) else float(shares.sum())

    @property
    def rsquared(self) -> RSquared:
        """Call it for the share of the variance explained by the fixed effects, and by all effects.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.lmer("Reaction ~ Days + (Days | Subject)", mm.datasets.load("sleepstudy"))
        >>> fit.rsquared().round(3)
        marginal       0.279
        conditional    0.799
        dtype: float64
        """
        fixed = self._explained[self._components.effects.rows].var(ddof=1)
        explained = np.array([fixed, fixed + self._between.sum()])
        total = explained[1] + self._residual_variance()
        return RSquared(*(explained / total))

    def caic(self) -> float:
        """The conditional AIC (Vaida and Blanchard, 2005), for prediction within these groups.

        It is -2 times the log-likelihood given the predicted effects, plus twice `effective_df`,
        plus 2 for an estimated scale or shape.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.lmer("Reaction ~ Days + (Days | Subject)", mm.datasets.load("sleepstudy"))
        >>> round(fit.caic(), 1)
        1709.1
        """
        extra = self._n_parameters - self._estimate.basis.rank - len(self._components.theta)
        return 2 * (self.effective_df + extra - self._conditional_llf())

    @checked_options
    def predict(
        self,
        newdata: Any = None,
        type: str = "response",
        *,
        effects: str = "conditional",
        interval: str | None = None,
        alpha: float = 0.05,
    ) -> pd.Series[float] | pd.DataFrame:
        """Predict for new rows, with the levels, knots and centres of the fit.

        Parameters
        ----------
        newdata : optional
            By default the rows that were fitted. A row with a missing value gives NaN.
        type : {"response", "link"}
            The mean, or the linear predictor.
        effects : {"conditional", "zero", "population"}
            Use each group's predicted effects, which a new group does not have; set the effects
            to zero, for a typical group; or average the mean over all groups. The last two need
            no grouping columns, and differ only where the link is not the identity.
        interval : {"confidence"}, optional
            With ``effects="zero"``, add standard errors and limits.
        alpha : float
            One minus the level of the limits.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.glmer("resp ~ age + smoke | id", mm.datasets.load("ohio"), family="binomial")
        >>> child = {"age": [0], "smoke": [0]}
        >>> [round(fit.predict(child, effects=e).item(), 2) for e in ("zero", "population")]
        [0.03, 0.12]
        """
        on_link = choose("type", type, ("response", "link")) == "link"
        choose("effects", effects, ("conditional", "zero", "population"))
        if effects == "zero" or (effects == "population" and self.family.link == "identity"):
            if interval is not None:
                choose("interval", interval, ("confidence",))
            return super().predict(newdata, type, interval=interval, alpha=alpha)
        if interval is not None:
            raise DataError("An interval is available with effects='zero'.")
        rows = new_rows(
            self._frame, newdata, with_random=True, with_groups=effects == "conditional"
        )
        if effects == "conditional":
            eta = self._conditional(rows)
            return rows.series(eta if on_link else inverse_link(self.family, eta)[0])
        mean = self._average(self._fixed(rows), sum(self._components.row_variances(rows.random)))
        return rows.series(self.family.apply_link(mean) if on_link else mean)

    @checked_options
    def simulate(
        self, n: int = 1, *, effects: str = "new", seed: int | np.random.Generator | None = None
    ) -> pd.DataFrame:
        """Draw responses for the fitted rows from the fitted model.

        Parameters
        ----------
        n : int
            The number of data sets.
        effects : {"new", "conditional"}
            Draw new random effects, or keep the predicted ones.
        seed : int or numpy.random.Generator, optional
            Makes the draws repeatable.

        Returns
        -------
        DataFrame
            A column for each data set. A binomial response is given as a share of its trials.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.lmer("Reaction ~ Days | Subject", mm.datasets.load("sleepstudy"))
        >>> fit.simulate(3, seed=1).shape
        (180, 3)
        """
        if not positive("n", n).is_integer():
            raise DataError(f"n must be a whole number, not {n}.")
        rng = random_stream(seed)
        is_new = choose("effects", effects, ("new", "conditional")) == "new"
        eta = self._with_new_effects(int(n), rng) if is_new else np.tile(self._eta, (int(n), 1))
        return pd.DataFrame(self._draw(eta, rng).T, self._frame.rows.labels)

    @checked_options
    def plot_residuals(self) -> list[Axes]:
        """Draw the scaled Pearson residuals against the fitted values and against normal quantiles.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.lmer("Reaction ~ Days | Subject", mm.datasets.load("sleepstudy"))
        >>> fit.plot_residuals()[0].get_xlabel()
        'Fitted value'
        """
        residuals = self.residuals("pearson").to_numpy() / self.scale**0.5
        return residual_plot(
            inverse_link(self.family, self._eta)[0], np.asarray(residuals, dtype=float)
        )

    @cached_property
    def _effects(self) -> list[Floats]:
        modes = self._components.effects.structure.split(self._modes)
        return [u @ loading.T for u, loading in zip(modes, self._components.loadings, strict=True)]

    @cached_property
    def _eta(self) -> Floats:
        return self._conditional(new_rows(self._frame, None))

    @property
    def _effect_covs(self) -> list[Floats]:
        parts = zip(self._components.loadings, self._posterior.covs, strict=True)
        return [self._components.scale * loading @ covs @ loading.T for loading, covs in parts]

    @cached_property
    def _between(self) -> pd.Series[float]:
        return pd.Series(self._components.between([term.x for term in self._frame.random]))

    def _conditional(self, rows: NewRows) -> Floats:
        return self._fixed(rows) + self._random_part(rows)

    @property
    def _explained(self) -> Floats:
        """The part of each row's predictor that the coefficients make."""
        return self._estimate.combine(self._frame.x)

    def _with_new_effects(self, n: int, rng: np.random.Generator) -> Floats:
        components, rows = self._components, new_rows(self._frame, None)
        eta = np.tile(self._fixed(rows), (n, 1))
        for factor, loading in zip(components.effects.factors, components.loadings, strict=True):
            loaded = factor.columns(rows.random) @ loading * components.scale**0.5
            for column in loaded.T:
                draws = rng.normal(size=(len(eta), len(factor.groups)))
                eta += column * draws[:, factor.groups.factor.codes]
        return eta

    def _simulated(self, name: str, rng: np.random.Generator) -> tuple[str, dict[str, Floats]]:
        return self._as_response(name, self._draw(self._with_new_effects(1, rng)[0], rng))

    def _average(self, eta: Floats, variance: Any) -> Floats:
        """The mean over a normal distribution of the linear predictor."""
        if self.family.link == "log":
            return inverse_link(self.family, eta + variance / 2)[0]
        if self.family.link == "sqrt":
            return np.asarray(eta**2 + variance)
        if self.family.link not in PROBABILITY_LINKS:
            raise DataError(f"With the {self.family.link} link, the population has no finite mean.")
        return normal_average(lambda effects: inverse_link(self.family, eta + effects)[0], variance)

    def _statistics(self) -> Facts:
        return self._components.facts()

    def _notes(self) -> list[str]:
        return self._components.boundary_notes()

    def _comparable(self, unrestricted: bool = False) -> Comparable:
        return super()._comparable()._replace(n_params=self._n_parameters, llf=self.llf)

    def _glance(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("scale", "llf", "aic", "bic", "singular")}


def _value(part: Component, at: Components) -> float:
    return at.value(part)


def _limits(
    surface: Surface, read: Callable[[Components], float], critical: float, is_sd: bool
) -> tuple[float, float]:
    def quantity(point: Floats) -> float:  # a variance is smooth at zero, where its root is not
        value = read(surface.components(point))
        return value**2 if is_sd else float(np.nan_to_num(value))

    low, high = profile_range(
        surface.objective, surface.best, surface.information, quantity, critical
    )
    if is_sd:
        noise = min(1e-6 * quantity(surface.best), 1e-9 * high)
        return 0.0 if low < noise else low**0.5, high**0.5
    return -1.0 if low < -1 + 1e-6 else low, 1.0 if high > 1 - 1e-6 else high
