from medmodels.numerics._nuts import Density
from medmodels.numerics.arrays import Floats
from medmodels.statespace.stages import Groups

MAX_STAGES: int

class Stages(Density):
    def __init__(
        self, groups: Groups, means: Floats, precisions: Floats, is_by_total: bool = False
    ) -> None: ...
    def increments(self, points: Floats) -> Floats: ...
