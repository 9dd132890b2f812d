from medmodels.numerics.arrays import Floats, Indices
from medmodels.survival.risk_sets import RiskSets

def own_means(
    sets: RiskSets,
    risks: Floats,
    codes: Indices,
    z: Floats,
    n_groups: int,
    deaths: Floats,
    steps: Floats,
    moments: Floats,
    log_hazard: Floats,
) -> Floats: ...
