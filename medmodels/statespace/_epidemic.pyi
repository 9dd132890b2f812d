from medmodels.numerics._nuts import Density
from medmodels.numerics.arrays import Floats
from medmodels.statespace.infection import Counts, Curve

class Epidemic(Density):
    def __init__(self, curve: Curve, counts: Counts, means: Floats, sds: Floats) -> None: ...
