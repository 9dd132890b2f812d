from medmodels.numerics.arrays import Floats, Indices
from medmodels.survival.risk_sets import RiskSets

class Passage:
    value: float
    expected: Floats
    log_hazard: Floats
    moments: Floats
    scores: Floats
    gradient: Floats
    products: Floats
    outer: Floats
    def __init__(
        self,
        sets: RiskSets,
        z: Floats,
        risks: Floats,
        eta: Floats,
        events: Floats,
        own: Floats | None,
        steps: Floats,
        cells: Indices,
        levels: Indices,
        origins: Floats,
        coef: Floats,
    ) -> None: ...
    def advance(self, first: int, table: Floats) -> None: ...
