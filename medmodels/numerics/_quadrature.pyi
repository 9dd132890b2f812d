from collections.abc import Callable

from medmodels.numerics._marginal import MarginalLikelihood
from medmodels.numerics.arrays import Floats, Indices
from medmodels.numerics.effects import Structure
from medmodels.numerics.families import Family
from medmodels.numerics.irls import Outcome

class Quadrature(MarginalLikelihood):
    by_group: Floats
    def __init__(
        self,
        family: Family,
        x: Floats,
        outcome: Outcome,
        structure: Structure,
        saturated: Callable[[float], tuple[float, float, float, float]] | None,
        nodes: Floats,
        log_weights: Floats,
        upper: Floats | None = None,
    ) -> None: ...
    def use(
        self, nodes: Floats, log_weights: Floats, spans: Indices, axes: Floats | None = None
    ) -> None: ...
