from medmodels.numerics.arrays import Floats, Indices
from medmodels.survival.risk_sets import RiskSets

def count_pairs(
    sets: RiskSets, ranks: Indices, n_ranks: int, weights: Floats
) -> tuple[Floats, Floats]: ...
