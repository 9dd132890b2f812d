from collections.abc import Callable

from medmodels.marginal._correlation import Inverse
from medmodels.numerics._newton import Objective
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.families import Family
from medmodels.numerics.irls import Outcome

class EstimatingEquations(Objective):
    def __init__(
        self,
        family: Family,
        z: Floats,
        outcome: Outcome,
        bounds: Indices,
        inverse: Inverse,
        update: Callable[[Floats, float], None],
    ) -> None: ...
    @property
    def pearson(self) -> float: ...
    @property
    def scores(self) -> Floats: ...
    def informations(self, first: int, last: int) -> Floats: ...
