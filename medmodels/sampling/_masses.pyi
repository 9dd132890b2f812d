from medmodels.numerics.arrays import Floats, Indices
from medmodels.sampling._mixture import Mixture
from medmodels.sampling.censoring import Outcomes
from medmodels.sampling.subjects import Subjects

class ProfiledMixture(Mixture):
    def __init__(
        self,
        counts: Floats,
        subjects: Subjects,
        rows: Indices,
        weights: Floats,
        donors: Floats,
        masses: Floats,
        outcomes: Outcomes | None,
    ) -> None: ...
