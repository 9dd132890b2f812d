from medmodels.numerics._newton import Objective
from medmodels.numerics.arrays import Floats
from medmodels.numerics.families import Family

class QuasiLikelihood(Objective):
    observed: bool
    def __init__(
        self, family: Family, z: Floats, y: Floats, weights: Floats, offset: Floats
    ) -> None: ...
    @property
    def pearson(self) -> float: ...
    @property
    def closest(self) -> float: ...
    def evaluate_start(self, eta: Floats) -> None: ...
