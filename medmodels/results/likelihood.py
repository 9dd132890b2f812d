"""What follows from a maximised log-likelihood."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from medmodels.results.summary import Facts


def information_criteria(llf: float, n_parameters: float, size: int) -> dict[str, float]:
    return {"aic": 2 * n_parameters - 2 * llf, "bic": math.log(size) * n_parameters - 2 * llf}


class HasLikelihood(ABC):
    """A part of the results of every model that has a likelihood."""

    if TYPE_CHECKING:  # at run time, a dataclass would take the property for its field's default

        @property
        def llf(self) -> float: ...

    @property
    @abstractmethod
    def nobs(self) -> int: ...

    @property
    @abstractmethod
    def _n_parameters(self) -> float: ...

    @property
    def _sample_size(self) -> int:
        return self.nobs

    @property
    def aic(self) -> float:
        return information_criteria(self.llf, self._n_parameters, self._sample_size)["aic"]

    @property
    def bic(self) -> float:
        return information_criteria(self.llf, self._n_parameters, self._sample_size)["bic"]

    def _likelihood_facts(self) -> Facts:
        return {"Log-likelihood": f"{self.llf:.3f} (AIC {self.aic:.2f}, BIC {self.bic:.2f})"}
