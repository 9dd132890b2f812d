from medmodels.numerics._newton import Objective
from medmodels.numerics.arrays import Floats
from medmodels.survival.risk_sets import RiskSets

class Sweep:
    def __init__(
        self,
        sets: RiskSets,
        z: Floats,
        weights: Floats,
        events: Floats,
        offset: Floats,
        steps: Floats,
        wants_scores: bool = False,
        wants_moments: bool = False,
    ) -> None: ...
    @property
    def expected(self) -> Floats: ...
    @property
    def log_hazard(self) -> Floats: ...
    @property
    def moments(self) -> Floats: ...
    def run(self, coef: Floats) -> float: ...
    def score_residuals(self, coef: Floats, own: Floats) -> Floats: ...

class PartialLikelihood(Objective):
    def __init__(self, sweep: Sweep) -> None: ...
    @property
    def sweep(self) -> Sweep: ...
