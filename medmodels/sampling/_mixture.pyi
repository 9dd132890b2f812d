from medmodels.numerics._newton import Objective
from medmodels.numerics.arrays import Floats, Indices
from medmodels.sampling.censoring import Outcomes
from medmodels.sampling.subjects import Subjects

class Mixture(Objective):
    def __init__(
        self,
        subjects: Subjects,
        rows: Indices,
        weights: Floats,
        donors: Floats | None = None,
        masses: Floats | None = None,
        outcomes: Outcomes | None = None,
    ) -> None: ...
    wants_overlap: bool
    def squared_error(self, squares: Floats, left: Floats, right: Floats) -> float: ...
    @property
    def pulls(self) -> Floats: ...
    @property
    def scores(self) -> Floats: ...
