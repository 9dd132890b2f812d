from medmodels.numerics._newton import Objective
from medmodels.numerics.arrays import Floats, Indices
from medmodels.sampling.subjects import Subjects

class Mixture(Objective):
    def __init__(
        self,
        subjects: Subjects,
        rows: Indices,
        weights: Floats,
        donors: Floats | None = None,
        masses: Floats | None = None,
        wants_scores: bool = False,
    ) -> None: ...
    @property
    def pulls(self) -> Floats: ...
    @property
    def scores(self) -> Floats: ...
