from enum import IntEnum

from medmodels.numerics.arrays import Floats
from medmodels.sampling.law import Law

class Kind(IntEnum):
    GAUSSIAN = 0
    BINARY = 1
    POISSON = 2
    ORDINAL = 3

def interval_probabilities(law: Law, eta: Floats, own: Floats) -> Floats: ...
