from medmodels.numerics._newton import Objective
from medmodels.numerics.arrays import Floats, Indices
from medmodels.survival.risk_sets import RiskSets

class ExactLikelihood(Objective):
    def __init__(
        self,
        sets: RiskSets,
        z: Floats,
        counts: Floats,
        offset: Floats,
        deaths: Floats,
        runs: Indices,
        depths: Indices,
    ) -> None: ...
