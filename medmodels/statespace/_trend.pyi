from medmodels.numerics._newton import Objective
from medmodels.numerics.arrays import Floats, Indices, Mask

class Trends(Objective):
    def __init__(
        self, y: Floats, x: Floats, offset: Floats, order: int, is_poisson: bool, longest: int
    ) -> None: ...
    def fit(self, starts: Indices, stops: Indices) -> tuple[Floats, Mask]: ...
    def autoregress(self, starts: Indices, stops: Indices) -> Floats: ...
    def smooth(
        self,
        starts: Indices,
        stops: Indices,
        ends: Indices,
        variances: Floats,
        last_only: bool = False,
    ) -> tuple[Floats, Floats, Floats, Floats, Floats, Floats]: ...
