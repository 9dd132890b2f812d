"""What the two ways to fit a mixed Cox model share."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from medmodels.numerics._moments import moment_variances
from medmodels.numerics.arrays import Floats
from medmodels.numerics.effects import Structure
from medmodels.numerics.solution import Solution
from medmodels.survival._sweep import Sweep
from medmodels.survival.cohort import Cohort


class FrailtyFit(NamedTuple):
    """`coef` is for the problem's columns, and `spread` is a root of the covariance of `theta`.

    Laplace's is found only when it is wanted.

    Attributes
    ----------
    means, covs
        By factor, each group's effects and their covariance, for the grouping's own columns.
    offsets
        What the effects add to each row's predictor in the baseline's estimate.
    """

    solution: Solution
    llf: float
    coef: Floats
    cov: Floats
    theta: Floats
    spread: Floats | None
    means: list[Floats]
    covs: list[Floats]
    offsets: Floats


@dataclass(frozen=True)
class FrailtyProblem:
    """A cohort without weights, whose offset holds the plain Cox fit, and its rows' effects."""

    cohort: Cohort
    structure: Structure

    @cached_property
    def predictor(self) -> Floats:
        """The sweeps read it, and their users write it."""
        return self.cohort.offset.copy()

    def sweep(self, z: Floats | None = None) -> Sweep:
        """One that finds the scores of the columns `z`, or else only what needs no columns."""
        own = np.empty((len(self.predictor), 0)) if z is None else z
        return replace(self.cohort, z=own, offset=self.predictor).sweep(z is not None, z is None)

    def start(self) -> Floats:
        """Theta, from the moments of the plain fit's residuals."""
        self.predictor[:] = self.cohort.offset
        (sweep := self.sweep()).run(np.empty(0))
        scores, expected = self.cohort.events - sweep.expected, sweep.expected
        variances = (moment_variances(g, scores, expected) for g in self.structure.groupings)
        return self.structure.theta([np.sqrt(np.nan_to_num(v).clip(0.01, 1)) for v in variances])
