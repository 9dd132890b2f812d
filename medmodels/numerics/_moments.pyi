from medmodels.numerics.arrays import Floats
from medmodels.numerics.effects import Grouping

def moment_variances(grouping: Grouping, scores: Floats, weights: Floats) -> Floats: ...
