from medmodels.numerics._blocked import BlockedSystem
from medmodels.numerics._newton import Objective
from medmodels.numerics.arrays import Floats, Indices

class LinearLikelihood(Objective):
    def __init__(
        self, system: BlockedSystem, places: Indices, weights: Floats, reml: bool, with_scale: bool
    ) -> None: ...
    @property
    def system(self) -> BlockedSystem: ...
    @property
    def scale(self) -> float: ...
    @property
    def cov(self) -> Floats: ...
