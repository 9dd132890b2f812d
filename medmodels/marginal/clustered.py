"""What `gee` and `mvprobit` share: clusters, and a correlation within them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from medmodels.errors import DataError, ModelWarning
from medmodels.formula import Visits
from medmodels.marginal.correlation import Correlation
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.regression import IndependentFit
from medmodels.results import Facts, MeanResults

_MAX_ALPHAS_SHOWN = 3


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ClusteredResults(MeanResults):
    _visits: Visits | None
    _correlation: Correlation

    @property
    def alpha(self) -> float | pd.Series[float]:
        return self._by_parameter(self._correlation.per_unit)

    @property
    def alpha_se(self) -> float | pd.Series[float]:
        return self._by_parameter(self._correlation.errors_per_unit)

    @property
    def n_clusters(self) -> int:
        assert self._frame.subject
        return self._frame.count_subjects(self._frame.subject)

    def _by_parameter(self, values: Floats | None) -> float | pd.Series[float]:
        if values is None:
            raise DataError(
                "Only an exchangeable, AR(1) or MA(1) correlation that is estimated by "
                "method='qls' or 'gaussian' has a standard error."
            )
        if self._correlation.entries is None:
            return float(values.sum())
        return pd.Series(values, self._correlation.alpha_labels, copy=True)

    @cached_property
    def _sizes(self) -> Indices:
        assert self._frame.subject
        return np.bincount(self._frame.subject.factor.codes)

    @property
    def _matrix(self) -> pd.DataFrame:
        return self._correlation.matrix(self._visits, int(self._sizes.max()))

    def _setup(self) -> Facts:
        assert self._frame.subject
        low, high = int(self._sizes.min()), int(self._sizes.max())
        sizes = f"{low} to {high} rows" if low < high else f"{high} row{'s' * (high > 1)}"
        clusters = f"{self.n_clusters} of {self._frame.subject.name}, with {sizes} each"
        return {"Clusters": clusters, **super()._setup()}

    @property
    def _correlation_text(self) -> str:
        correlation, errors = self._correlation, self._correlation.errors_per_unit
        text = correlation.name
        if self._visits and text not in ("independence", "exchangeable"):
            text += f" in {self._visits.name}"
        if len(correlation.alpha) > _MAX_ALPHAS_SHOWN:
            return f"{text}, from {correlation.alpha.min():.4f} to {correlation.alpha.max():.4f}"
        for j, label in enumerate(correlation.alpha_labels):
            text += f", {label} = {correlation.per_unit[j]:.4g}"
            if errors is not None:
                text += " (its lower limit)" if np.isnan(errors[j]) else f" (SE {errors[j]:.3g})"
        if correlation.step != 1 and correlation.alpha[0]:
            text += f" ({correlation.alpha[0]:.4g} at a lag of {correlation.step:.4g})"
        return text


def check_has_coefficients(start: IndependentFit, warnings: list[ModelWarning]) -> None:
    if not start.z.size:
        cause = str(warnings[-1]) if start.divergence else "The formula has no terms."
        raise DataError(f"There is no coefficient to estimate. {cause}")
