"""Firth's penalty on the partial likelihood (Heinze and Schemper, 2001)."""

from dataclasses import dataclass

import numpy as np

from medmodels.numerics._newton import Objective
from medmodels.numerics._symmetric import invert
from medmodels.numerics.arrays import Floats
from medmodels.results import Reference
from medmodels.survival.cohort import Cohort


@dataclass(frozen=True)
class FirthCohort(Cohort):
    """`log_scale` takes the information's log determinant to the columns of the design."""

    log_scale: float

    def likelihood(self) -> Objective:
        return _Penalised(self, super().likelihood())

    def plain(self) -> Cohort:
        return Cohort(**{k: value for k, value in vars(self).items() if k != "log_scale"}).plain()


class _Penalised(Objective):
    """Half the log determinant of the information is added. That stands in for the Hessian."""

    def __init__(self, cohort: FirthCohort, plain: Objective) -> None:
        super().__init__(cohort.width, False)
        self.cohort, self.plain = cohort, plain

    def evaluate(self, coef: Floats) -> int:
        cohort, plain, z = self.cohort, self.plain, self.cohort.z
        plain.evaluate(coef)
        self.information[:], inverse = plain.information, invert(plain.information)
        if not np.isfinite(inverse).all():
            self.value = -np.inf
            return 0
        self.value = plain.value + np.linalg.slogdet(plain.information)[1] / 2 + cohort.log_scale
        # The slope is the sum over risk sets of E[(z - m)(z - m)' A (z - m)] / 2, for A the
        # inverse. Expanded, all but the term in m alone are sums over rows of what the sweep
        # credits them.
        swept = cohort.swept(np.asarray(coef), np.zeros(len(z)))
        assert swept.scores is not None
        means, scaled = cohort.means(swept), z @ inverse
        lengths = np.einsum("ij,ij->i", scaled, z)
        self.gradient[:] = (
            plain.gradient
            - lengths @ swept.scores / 2
            - (np.einsum("ij,ij->i", scaled, swept.scores) + swept.expected * lengths) @ z
            + means.cubes(inverse)
        )
        return 0


@dataclass(frozen=True)
class Profiled(Reference):
    """The summary's p-values and limits, from the penalised likelihood."""

    statistics: Floats | None = None
    limits: Floats | None = None

    def table(
        self, estimates: Floats, errors: Floats, alpha: float, null: Floats | float = 0.0
    ) -> dict[str, Floats]:
        assert self.statistics is not None
        assert self.limits is not None
        roots = np.sign(estimates) * np.sqrt(self.statistics.clip(0))
        found = {"statistic": roots, "p_value": self.pvalues(roots)}
        found |= {"conf_low": self.limits[:, 0], "conf_high": self.limits[:, 1]}
        return super().table(estimates, errors, alpha, null) | found
