from collections.abc import Callable

from medmodels.numerics._marginal import MarginalLikelihood
from medmodels.numerics.arrays import Floats
from medmodels.numerics.effects import Structure
from medmodels.numerics.families import Family
from medmodels.numerics.irls import Outcome

class Quadrature(MarginalLikelihood):
    def __init__(
        self,
        family: Family,
        x: Floats,
        outcome: Outcome,
        structure: Structure,
        saturated: Callable[[float], tuple[float, float, float, float]] | None,
        nodes: Floats,
        log_weights: Floats,
    ) -> None: ...
