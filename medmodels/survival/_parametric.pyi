from medmodels.numerics._newton import Objective
from medmodels.numerics.arrays import Floats, Indices
from medmodels.survival.laws import Bounds

LAWS: dict[str, int]

class Times:
    def __init__(self, law: int, bounds: Bounds) -> None: ...
    def terms(self, eta: Floats, theta: Floats) -> Floats: ...

class Likelihood(Objective):
    def __init__(
        self,
        times: Times,
        z: Floats,
        weights: Floats,
        offset: Floats,
        strata: Indices,
        n_strata: int,
    ) -> None: ...
