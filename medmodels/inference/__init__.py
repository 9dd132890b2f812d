"""Tools that take fits of any model."""

from medmodels.inference.estimates import MarginalMeans
from medmodels.inference.means import emmeans
from medmodels.inference.pooling import PooledResults, pool
from medmodels.inference.tables import Comparison, compare
from medmodels.inference.terms import anova, drop1

__all__ = [
    "Comparison",
    "MarginalMeans",
    "PooledResults",
    "anova",
    "compare",
    "drop1",
    "emmeans",
    "pool",
]
