"""The fit at one point of a penalised path."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from medmodels.errors import DataError, checked_options
from medmodels.numerics._symmetric import invert
from medmodels.numerics.arrays import Floats, Mask
from medmodels.numerics.estimate import Estimate
from medmodels.numerics.sandwich import sandwich
from medmodels.results import Comparable, Customs, Facts, Reference, Results, Trial
from medmodels.selection.layout import Layout


class Sparse(Estimate):
    """Coefficients that the penalty holds at zero have no standard error."""

    @cached_property
    def estimable(self) -> Mask:
        return np.asarray(self.transform.any(axis=1))

    def variances(self, x: Floats) -> Floats:
        return np.where(x[:, ~self.estimable].any(axis=1), np.nan, super().variances(x))


def fit_at(
    layout: Layout, coef: Floats, bends: Floats, df: float, facts: Facts
) -> PenalizedResults:
    """The sandwich's bread inverts the information plus the penalty's curvature, `bends`."""
    candidates, full = layout.space.candidates, layout.space.fit
    active = (layout.sizes(coef) > 0).repeat(np.diff(layout.bounds))
    active[: layout.n_fixed] = True
    at = Trial(layout.to_working @ coef, candidates.loss.objective())
    at.objective.evaluate(at.coef)
    axes, meat = layout.to_working[:, active], candidates.meat(at)
    information = axes.T @ at.objective.information @ axes
    inverse = invert(information + bends[active][:, active])
    # Overlapping groups leave `inverse` huge where the coefficients of the design do not change.
    bread = axes @ inverse @ axes.T
    bread = (bread + bread.T) / 2
    transform = candidates.transform * layout.to_design[:, active].any(axis=1, keepdims=True)
    estimate = Estimate(full._estimate.basis, candidates.transform, at.coef, sandwich(bread, meat))
    return PenalizedResults(
        _call=full._call,
        _frame=full._frame,
        _estimate=Sparse(estimate.basis, transform, at.coef, estimate.working_cov),
        _plain=candidates.shrunk(estimate, bread),
        _facts=facts,
        converged=True,
        iterations=0,
        warnings=(),
        effective_df=float(df),
    )


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PenalizedResults(Results):
    """Shrunken coefficients. See `Results` for what every fit has.

    Their standard errors are conditional on the selection and on lambda, and take no account of the
    shrinkage's bias. A coefficient that is held at zero has none.

    Attributes
    ----------
    effective_df : float
        The path's ``df`` at this point.
    """

    _customs = Customs(is_regression=False, instead="is penalised. Use the path's refit")

    _plain: Any  # the full fit, with these coefficients
    _facts: Facts
    effective_df: float

    @checked_options
    def predict(
        self,
        newdata: Any = None,
        type: str | None = None,
        *,
        effects: str | None = None,
        times: Any = None,
    ) -> pd.Series[float] | pd.DataFrame:
        """Predict as the full fit does, from the shrunken coefficients.

        Parameters
        ----------
        newdata : optional
            By default the rows that were fitted. It needs the columns of all the full fit's terms.
        type, effects, times : optional
            As the full fit's ``predict`` has them, with its defaults.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.glm("low ~ lwt + smoke", mm.datasets.load("birthwt"), family="binomial")
        >>> mm.penalized(fit, lambdas=0.03).fit.predict({"lwt": 120, "smoke": [0, 1]}).round(3)
        0    0.291
        1    0.380
        dtype: float64
        """
        given = {"type": type, "effects": effects, "times": times}
        options = {name: value for name, value in given.items() if value is not None}
        values: pd.Series[float] | pd.DataFrame = self._plain.predict(newdata, **options)
        return values

    @checked_options
    def residuals(self, type: str | None = None) -> pd.Series[float] | pd.DataFrame:
        """Residuals as the full fit gives them, from the shrunken coefficients.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.lm("bwt ~ lwt + smoke", mm.datasets.load("birthwt"))
        >>> mm.penalized(fit, lambdas=50).fit.residuals().head(2).round(1).tolist()
        [-628.9, -528.9]
        """
        options = {} if type is None else {"type": type}
        values: pd.Series[float] | pd.DataFrame = self._plain.residuals(**options)
        return values

    @checked_options
    def update(
        self, formula: str = ". ~ .", data: Any = None, options: Mapping[str, Any] | None = None
    ) -> NoReturn:
        """Refuse: a penalised fit is made again from an updated full fit."""
        raise DataError("Update the full fit, and give that to penalized.")

    def _candidates(self) -> NoReturn:
        raise DataError("This fit is penalised already. Give the full fit.")

    def _comparable(self, unrestricted: bool = False) -> Comparable:
        raise DataError("A penalised fit has no test against another. Use the path's refit.")

    @property
    def _title(self) -> str:
        return f"{self._plain._title}, penalised"

    @property
    def _ratio(self) -> str | None:
        ratio: str | None = self._plain._ratio
        return ratio

    @property
    def _reference(self) -> Reference:
        return Reference()

    @property
    def _shown(self) -> Mask:
        return self._estimate.estimable

    def _setup(self) -> Facts:
        return self._facts | {"Standard errors": "sandwich, conditional on the selection"}

    def _statistics(self) -> Facts:
        facts, estimate = {"Effective df": f"{self.effective_df:.2f}"}, self._estimate
        out = (
            b.label for b in self._frame.design.blocks if not estimate.estimable[b.columns].any()
        )
        return facts | ({"Left out": labels} if (labels := ", ".join(out)) else {})

    def _notes(self) -> list[str]:
        return [
            "The tests and intervals allow for neither the choice of terms nor the bias of "
            "shrinkage."
        ]

    def _glance(self) -> dict[str, Any]:
        return {"effective_df": self.effective_df}
