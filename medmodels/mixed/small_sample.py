"""What linear mixed models and repeated measures share: tests that allow for few subjects."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Collection
from dataclasses import dataclass

import pandas as pd

from medmodels.errors import DataError, choose
from medmodels.mixed.satterthwaite import Satterthwaite
from medmodels.numerics.arrays import Floats
from medmodels.numerics.threads import SERIAL_BLAS
from medmodels.results import Comparable, Facts, Held, MeanResults, Reference
from medmodels.results.likelihood import HasLikelihood

METHODS = ("satterthwaite", "kenward-roger", "asymptotic")


def check_method(ddf: str, reml: bool, methods: Collection[str] = METHODS) -> None:
    if choose("ddf", ddf, methods).startswith("kenward") and not reml:
        raise DataError(f"ddf={ddf!r} is derived for REML. Use reml=True, or ddf='satterthwaite'.")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SmallSampleResults(MeanResults, HasLikelihood):
    """A normal linear model whose covariance has parameters. `_method` is None for normal tests."""

    _method: Satterthwaite | None
    reml: bool

    @property
    @abstractmethod
    def _ml_llf(self) -> float:
        """The maximum of the full likelihood."""

    @abstractmethod
    def _ml_llf_given(self, weights: Floats, values: Floats) -> float:
        """The same, where ``weights @ working = values``."""

    @property
    def df(self) -> pd.Series[float]:
        return self._df_by_term()

    def _reference_for(self, contrasts: Floats | None = None) -> Reference:
        transform = self._estimate.transform
        working = transform if contrasts is None else contrasts @ transform
        return Reference(self._method.df(working) if self._method else None)

    def _joint_reference(self, contrasts: Floats) -> Reference:
        method = self._method
        return method.joint(contrasts @ self._estimate.transform) if method else Reference()

    def _held(self, contrasts: Floats) -> Held | None:
        weights = contrasts @ self._estimate.transform

        def statistic(values: Floats) -> float:
            with SERIAL_BLAS:
                return 2 * (self._ml_llf - self._ml_llf_given(weights, values))

        return statistic

    def _comparable(self, unrestricted: bool = False) -> Comparable:
        llf = self._ml_llf if unrestricted else self.llf
        return (
            super()
            ._comparable()
            ._replace(
                n_params=self._n_parameters, llf=llf, is_restricted=self.reml and not unrestricted
            )
        )

    def _test_facts(self) -> Facts:
        return {"Tests": f"t, with {self._method.words}" if self._method else "asymptotic"}

    def _likelihood_facts(self) -> Facts:
        if self.reml:
            return {"REML log-likelihood": f"{self.llf:.3f}"}
        return super()._likelihood_facts()
