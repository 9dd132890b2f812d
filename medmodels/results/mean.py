"""What every model of a mean has: predictions and residuals through its family."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, checked_options, choose
from medmodels.formula import Frame, Matrix, NewRows, Response, new_rows
from medmodels.numerics._families import Variance, inverse_link, pearson_residuals, unit_deviances
from medmodels.numerics.arrays import Floats
from medmodels.numerics.families import Family, resolve_family
from medmodels.numerics.likelihoods import draw
from medmodels.results.base import Results
from medmodels.results.comparison import Comparable
from medmodels.results.links import Link, family_link
from medmodels.results.summary import Facts


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class MeanResults(Results):
    """The part that GLM, GEE and mixed models share."""

    _response: Response
    family: Family
    cov_type: str
    scale: float

    @cached_property
    def _eta(self) -> Floats:
        return self._fixed(self._frame)

    def _fixed(self, rows: NewRows | Frame) -> Floats:
        eta = self._estimate.combine(rows.x)
        return eta if rows.offset is None else eta + rows.offset

    @property
    def _ratio(self) -> str | None:
        if self.family.link != "log":
            return "Odds ratio" if self.family.link == "logit" else None
        if self.family.variance == Variance.BINOMIAL:
            return "Risk ratio"
        counts = self.family.variance in (Variance.MU, Variance.NEGATIVE_BINOMIAL)
        return "Rate ratio" if counts else "Mean ratio"

    @property
    def _link(self) -> Link:
        return family_link(self.family, self._frame)

    def _comparable(self, unrestricted: bool = False) -> Comparable:
        # A Poisson fit is a negative binomial one on the boundary, unless theta was fixed.
        outcome, options = self._response.outcome, self._call.options
        fixed = resolve_family(options.get("family", self.family), None).theta
        kind = f"{self.family}, theta {fixed}" if fixed else str(self.family)
        kind = kind if fixed else kind.replace("negative binomial", "poisson")
        response, rank = (outcome.y, outcome.weights), self._estimate.basis.rank
        part = Comparable(kind, response, rank, self.nobs, has_theta=bool(self.family.theta))
        return part._replace(measure="counts" if self.family.has_unit_scale else "a density")

    def _draw(self, eta: Floats, rng: np.random.Generator) -> Floats:
        mu, response = inverse_link(self.family, eta.ravel())[0].reshape(eta.shape), self._response
        return draw(self.family, mu, self.scale, response.precision, response.trials, rng)

    def _as_response(self, name: str, values: Floats) -> tuple[str, dict[str, Floats]]:
        is_count = self.family.name not in ("gaussian", "gamma")
        if is_count and not np.allclose(self._response.precision, self._response.trials):
            raise DataError(
                "Counts with prior weights have no law to draw from. Use method='subject'."
            )
        if not isinstance(self._frame.response, Matrix):
            return f"`{name}`", {name: values}
        events = np.rint(values * self._response.trials)
        return f"cbind(`{name}`, `{name} 0`)", {
            name: events,
            f"{name} 0": self._response.trials - events,
        }

    def _setup(self) -> Facts:
        facts, outcome = {"Family": str(self.family)}, self._response.outcome
        if event := self._response.event:
            total = outcome.total_weight
            weighted = "" if self._frame.weights is None else ", by weight"
            facts["Event"] = f"{event}; {outcome.mean * total:.10g} of {total:.10g}{weighted}"
        return facts

    @checked_options
    def predict(
        self,
        newdata: Any = None,
        type: str = "response",
        *,
        interval: str | None = None,
        alpha: float = 0.05,
    ) -> pd.Series[float] | pd.DataFrame:
        """Predict the mean for new rows, with the levels, knots and centres of the fit.

        Parameters
        ----------
        newdata : optional
            By default the rows that were fitted. A row with a missing value gives NaN.
        type : {"response", "link"}
            The mean, or the linear predictor.
        interval : {"confidence", "prediction"}, optional
            Add standard errors and limits: for the mean, set on the link's scale; or, in a
            Gaussian model with the identity link, for one new observation of weight 1.
        alpha : float
            One minus the level of the limits.

        Returns
        -------
        Series or DataFrame
            With an interval, the columns ``fit``, ``se``, ``lower`` and ``upper``.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.glm("low ~ smoke", mm.datasets.load("birthwt"), family="binomial")
        >>> fit.predict({"smoke": [0, 1]}, interval="confidence").round(3)
             fit     se  lower  upper
        0  0.252  0.040  0.181  0.339
        1  0.405  0.057  0.300  0.520
        """
        on_link = choose("type", type, ("response", "link")) == "link"
        inverse = (
            None
            if on_link or self.family.link == "identity"
            else partial(inverse_link, self.family)
        )
        rows = new_rows(self._frame, newdata)
        eta = self._fixed(rows)
        if interval is None:
            return rows.series(inverse(eta)[0] if inverse else eta)
        variances = self._estimate.variances(rows.x)
        if choose("interval", interval, ("confidence", "prediction")) == "prediction":
            if (self.family.name, self.family.link) != ("gaussian", "identity"):
                raise DataError(
                    "A prediction interval needs a Gaussian model with the identity link."
                )
            variances += self.scale
        return self._with_interval(rows, eta, variances, alpha, inverse)

    @checked_options
    def residuals(self, type: str = "response") -> pd.Series[float]:
        """Residuals of the rows that were fitted, in the data's order.

        Parameters
        ----------
        type : {"response", "pearson", "deviance", "working"}
            As in R. Pearson and deviance residuals include the precision weights but are not
            divided by the scale.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.glm("low ~ smoke", mm.datasets.load("birthwt"), family="binomial")
        >>> fit.residuals("deviance").head(3).round(3).tolist()
        [-0.762, -0.762, -1.02]
        """
        kind = choose("type", type, ("response", "pearson", "deviance", "working"))
        y, weights, eta = self._response.outcome.y, self._response.precision, self._eta
        if kind == "pearson":
            values = pearson_residuals(self.family, y, eta)[0] * np.sqrt(weights)
        else:
            mu, slopes = inverse_link(self.family, eta)
            values = y - mu
            if kind == "working":
                np.divide(values, slopes, out=values, where=slopes != 0)
            elif kind == "deviance":
                deviances = np.maximum(unit_deviances(self.family, y, eta), 0)
                values = np.sign(values) * np.sqrt(weights * deviances)
        values[np.isinf(eta)] = 0  # separated rows are fitted exactly
        return self._by_row(values)
