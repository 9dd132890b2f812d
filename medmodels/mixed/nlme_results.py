"""The results of `nlme`."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from medmodels.errors import DataError, checked_options, choose
from medmodels.formula import Frame, NewRows, Parameters, new_rows, update_expression
from medmodels.mixed.censored_results import LMECResults
from medmodels.mixed.integrated import Integrated
from medmodels.mixed.mixed_results import Surface
from medmodels.mixed.nonlinear import Linearised, NonlinearProblem, by_parameter
from medmodels.numerics._curve import Curve
from medmodels.numerics._quasi_newton import Climber
from medmodels.numerics.arrays import Floats, Indices, Mask
from medmodels.numerics.points import hermite_grid, sobol_points
from medmodels.numerics.restricted import Restricted, holding
from medmodels.numerics.threads import SERIAL_BLAS
from medmodels.results import Comparable, Customs, Held
from medmodels.results.links import IDENTITY, Link

_NAGQ = {1: 31, 2: 15, 3: 9}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class NLMEResults(LMECResults):
    """A nonlinear mixed model. It has all that `LMECResults` has.

    Attributes
    ----------
    params : Series
        A parameter with terms has a coefficient for each, such as ``Asym.arm[T.drug]``.
    llf, aic, bic : float
        Under Lindstrom and Bates's `method`, those of the model as it is linearised about the fit.
        `icc` and `caic` always are.
    """

    _customs = Customs(follows="lmerTest", has_parameters=True)
    _is_curved = True

    _nonlinear: NonlinearProblem
    _first: Linearised
    method: str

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
        """Predict the mean for new rows, or its parameters.

        Parameters
        ----------
        newdata, interval, alpha
            As in `MixedResults.predict`. The limits are by the delta method.
        type : {"response", "parameters"}
            The mean, or a column for each parameter.
        effects : {"conditional", "zero", "population"}
            Each group's own curve; that of a typical group; or the average of all groups' curves.

        Examples
        --------
        >>> import medmodels as mm
        >>> orange = mm.datasets.load("orange")
        >>> curve = "circumference ~ SSlogis(age, Asym, xmid, scal)"
        >>> fit = mm.nlme(curve, orange, random="Asym ~ 1 | Tree")
        >>> fit.predict({"age": [500, 1500]}, effects="zero", interval="confidence").round(1)
             fit    se  lower  upper
        0   65.7   5.5   52.5   78.9
        1  173.0  13.6  138.3  207.6
        """
        is_mean = choose("type", type, ("response", "parameters")) == "response"
        choose("effects", effects, ("conditional", "zero", "population"))
        if interval is not None and not (is_mean and effects == "zero"):
            raise DataError("An interval is available for the mean, with effects='zero'.")
        rows = new_rows(
            self._parameters.source,
            newdata,
            with_random=effects != "zero",
            with_groups=effects == "conditional",
        )
        own = self._group_effects(rows, 0) if effects == "conditional" else None
        if not is_mean:
            return pd.DataFrame(
                rows.spread(self._values(rows, own)), rows.index, [*self._parameters.designs]
            )
        if effects == "population":
            return rows.series(self._population(rows))
        mean, slopes = self._mean(rows, own)
        if interval is None:
            return rows.series(mean)
        choose("interval", interval, ("confidence",))
        x = slopes[:, self._parameters.owners] * self._parameters.columns(rows)
        return self._with_interval(
            replace(rows, x=x), mean, self._estimate.variances(x), alpha, None
        )

    @property
    def _parameters(self) -> Parameters:
        return self._nonlinear.parameters

    @property
    def _own_rows(self) -> NewRows:
        return new_rows(self._parameters.source, None)

    def _values(self, rows: NewRows, effects: Floats | None) -> Floats:
        parameters = self._parameters
        own = None if effects is None else parameters.random_columns(rows) * effects
        return by_parameter(parameters, parameters.columns(rows), self._estimate.finite, own)

    def _mean(self, rows: NewRows, effects: Floats | None) -> tuple[Floats, Floats]:
        """With its derivatives in the parameters."""
        curve = Curve(self._parameters.tape, self._parameters.inputs(rows))
        values = curve.evaluate(self._values(rows, effects))
        return values if rows.offset is None else values + rows.offset, curve.slopes

    @property
    def _loading(self) -> Floats:
        return np.asarray(self._components.loadings[0] * self._components.scale**0.5)

    def _population(self, rows: NewRows) -> Floats:
        if (size := len(self._loading)) in _NAGQ:
            nodes, logs = hermite_grid(_NAGQ[size], size)
            shares = np.exp(logs - np.vecdot(nodes, nodes) / 2)
        else:
            nodes = np.vstack([half := ndtri(sobol_points(size, 1024)), -half])
            shares = np.full(len(nodes), 1 / len(nodes))
        # A curve may be undefined for effects so large that no one has them.
        nodes, shares = nodes[shares > 1e-8] @ self._loading.T, shares[shares > 1e-8]
        terms = (share * self._mean(rows, own)[0] for own, share in zip(nodes, shares, strict=True))
        return np.asarray(sum(terms) / shares.sum())

    @cached_property
    def _eta(self) -> Floats:
        return self._mean(rows := self._own_rows, self._group_effects(rows, 0))[0]

    @property
    def _explained(self) -> Floats:
        return self._mean(replace(self._own_rows, offset=None), None)[0]

    def _with_new_effects(self, n: int, rng: np.random.Generator) -> Floats:
        rows, groups = self._own_rows, self._frame.random[0].groups
        draws = rng.normal(size=(n, len(groups), len(self._loading))) @ self._loading.T
        return np.array([self._mean(rows, own[groups.factor.codes])[0] for own in draws])

    def _integrated(self) -> Integrated:
        objective = Integrated(self._nonlinear, self._first)
        assert self._fit.rules
        objective.follow(self._fit.rules)
        objective.noise = max(self._fit.tolerance, 1e-4)
        return objective

    def _surface(self) -> Surface:
        if self.method != "ml":
            return super()._surface()
        objective = self._integrated()
        return self._surface_of(objective, self._fit.peak.solution.coef, objective.unit)

    def _held(self, contrasts: Floats) -> Held | None:
        """A linearised likelihood is not greatest at the estimates, so it has no profile."""
        if self.method != "ml":
            return None
        objective, peak = self._integrated(), self._fit.peak
        best, spread = peak.solution.coef, peak.spread()
        weights = np.pad(contrasts @ objective.ways, [(0, 0), (0, len(best) - objective.p)])

        def statistic(values: Floats) -> float:
            flat = holding(weights, values - contrasts @ objective.origin, best, spread @ spread.T)
            (held := Restricted(objective, *flat)).noise = objective.noise
            with SERIAL_BLAS:
                Climber(held, np.empty(0), 1e-2).climb(np.zeros(flat[1].shape[1]))
            return 2 * (peak.value - held.value)

        return statistic

    def _updated(self, change: str) -> str:
        return update_expression(self._frame.formula, change)

    @property
    def _link(self) -> Link:
        return IDENTITY

    def _of_parameter(self, name: Any) -> tuple[Sequence[Frame], Mask]:
        parameters = self._parameters
        number = list(parameters.designs).index(choose("param", name, parameters.designs))
        return [parameters.frame_of(name)], parameters.owners == number

    def _comparable(self, unrestricted: bool = False) -> Comparable:
        """One fit lies within another that has its parameters' names, with all of their terms."""
        parameters, (term,) = self._parameters, self._frame.random
        seeds = [zlib.crc32(name.encode()) for name in parameters.designs]
        marks = np.array([np.random.default_rng(seed).normal(size=len(term.x)) for seed in seeds])

        def marked(columns: Floats, owners: Indices) -> Floats:
            return np.asfortranarray(columns * marks[owners].T)

        z = marked(parameters.random_columns(self._own_rows), parameters.random_owners)
        x = marked(self._frame.x, parameters.owners)
        return (
            super()
            ._comparable()
            ._replace(x=x, random=(replace(term, x=z),), nagq=1 + (self.method == "ml"))
        )

    @property
    def _title(self) -> str:
        how = "maximum likelihood" if self.method == "ml" else "Lindstrom and Bates's linearisation"
        return f"Nonlinear mixed model, by {how}"
