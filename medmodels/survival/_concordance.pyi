from medmodels.numerics.arrays import Floats, Indices
from medmodels.survival.risk_sets import RiskSets

def concordance(
    sets: RiskSets, ranks: Indices, n_ranks: int, weights: Floats
) -> tuple[float, Floats]: ...
