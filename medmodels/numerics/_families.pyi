from enum import IntEnum

from medmodels.numerics.arrays import Floats
from medmodels.numerics.families import Family

class Link(IntEnum):
    IDENTITY = 0
    LOG = 1
    LOGIT = 2
    PROBIT = 3
    CLOGLOG = 4
    CAUCHIT = 5
    INVERSE = 6
    INVERSE_SQUARED = 7
    SQRT = 8

class Variance(IntEnum):
    CONSTANT = 0
    BINOMIAL = 1
    MU = 2
    MU_SQUARED = 3
    MU_CUBED = 4
    NEGATIVE_BINOMIAL = 5

def inverse_link(family: Family, eta: Floats) -> tuple[Floats, Floats]: ...
def variance_of(family: Family, mu: float) -> float: ...
def pearson_residuals(family: Family, y: Floats, eta: Floats) -> tuple[Floats, Floats]: ...
def unit_deviances(family: Family, y: Floats, eta: Floats) -> Floats: ...
