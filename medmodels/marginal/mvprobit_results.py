"""The results of `mvprobit`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from medmodels.marginal.clustered import ClusteredResults
from medmodels.marginal.latent import Latent
from medmodels.numerics.arrays import Floats
from medmodels.numerics.restricted import holding
from medmodels.results import Comparable, Customs, Facts, Held, Spread
from medmodels.results.likelihood import HasLikelihood

_WITHIN = {"toeplitz": ["exchangeable", "ar1", "ma1"]}
_WITHIN["unstructured"] = [*_WITHIN["toeplitz"], "toeplitz"]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ProbitResults(ClusteredResults, HasLikelihood):
    """A multivariate probit model. See `Results` for what every fit has.

    Attributes
    ----------
    alpha, alpha_se : float or Series
        The parameters of the latent correlation, as in `GEEResults`, and their standard errors.
    correlation : DataFrame
        That of the latent variables, over the visits or the positions in the largest cluster.
    llf, aic, bic : float
        They compare with those of a probit `glm`.
    n_clusters : int
        The number of clusters, counting frequency weights.
    """

    _customs = Customs(by_likelihood=True)

    _latent: Latent
    llf: float

    @property
    def correlation(self) -> pd.DataFrame:
        return self._matrix

    @property
    def _n_parameters(self) -> int:
        return self._estimate.basis.rank + len(self._correlation.alpha)

    def _held(self, contrasts: Floats) -> Held | None:
        estimate, latent, p = self._estimate, self._latent, self._latent.z.shape[1]
        if estimate.divergence:
            return None
        weights = (contrasts @ estimate.transform)[:, :p]

        def statistic(values: Floats) -> float:
            point, free = holding(
                weights, values, estimate.working[:p], estimate.working_cov[:p, :p]
            )
            held = replace(latent, z=latent.z @ free, offset=latent.offset + latent.z @ point)
            start = np.append(np.zeros(free.shape[1]), estimate.working[p:])
            return 2 * (self.llf - held.maximum(start))

        return statistic

    def _comparable(self, unrestricted: bool = False) -> Comparable:
        name, frame, visits = self._correlation.name, self._frame, self._visits
        assert frame.subject
        within, premises = f"latent correlation within {frame.subject.name}", set()
        names = {name, *_WITHIN.get(name, [])} - {"independence"}
        if visits and name not in ("independence", "exchangeable"):
            premises.add(visits.codes.tobytes())
            if visits.times is not None and name != "unstructured":
                premises.add(
                    ((visits.times - visits.times[0]) / np.ptp(visits.times)).round(9).tobytes()
                )
        freedoms = frozenset(f"{own} {within}" for own in names)
        spread = Spread(f"{name} {within}", freedoms, frozenset(premises))
        return (
            super()._comparable()._replace(n_params=self._n_parameters, llf=self.llf, spread=spread)
        )

    @property
    def _title(self) -> str:
        return "Multivariate probit model"

    def _statistics(self) -> Facts:
        return {"Latent correlation": self._correlation_text} | self._likelihood_facts()

    def _glance(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("n_clusters", "llf", "aic", "bic")}
