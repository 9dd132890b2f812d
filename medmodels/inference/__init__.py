"""Tools that take fits of any model."""

from medmodels.inference.bootstraps import Bootstrap, bootstrap
from medmodels.inference.estimates import MarginalMeans
from medmodels.inference.means import emmeans
from medmodels.inference.pooling import PooledResults, pool
from medmodels.inference.studies import Simulation, simulation
from medmodels.inference.tables import Comparison, compare
from medmodels.inference.terms import anova, drop1

__all__ = [
    "Bootstrap",
    "Comparison",
    "MarginalMeans",
    "PooledResults",
    "Simulation",
    "anova",
    "bootstrap",
    "compare",
    "drop1",
    "emmeans",
    "pool",
    "simulation",
]
