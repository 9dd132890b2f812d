from medmodels.numerics._newton import Objective
from medmodels.numerics.arrays import Floats, Indices
from medmodels.sampling.subjects import Subjects

class Selection(Objective):
    def __init__(
        self,
        subjects: Subjects,
        levels: Indices,
        random_sizes: Floats,
        sizes: Floats,
        places: Indices,
    ) -> None: ...
    @property
    def scores(self) -> Floats: ...
    @property
    def totals(self) -> Floats: ...
