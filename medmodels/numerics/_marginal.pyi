from medmodels.numerics._newton import Objective
from medmodels.numerics.arrays import Floats

class MarginalLikelihood(Objective):
    @property
    def modes(self) -> Floats: ...
    @property
    def row_scores(self) -> Floats: ...
