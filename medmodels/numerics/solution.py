"""Where an iteration ended, and why."""

from enum import Enum
from typing import NamedTuple

from medmodels.numerics.arrays import Floats


class Status(Enum):
    CONVERGED = "it converged"
    EXHAUSTED = "it reached the limit on iterations"
    SINGULAR = "the information matrix became singular"
    BLOCKED = "no step improved the fit"
    DRIFTING = "a coefficient grew without bound"


class Solution(NamedTuple):
    coef: Floats
    status: Status
    iterations: int

    @property
    def converged(self) -> bool:
        return self.status is Status.CONVERGED
