"""Sandwich covariances from the scores of independent units."""

from __future__ import annotations

from medmodels.numerics._products import cross_product
from medmodels.numerics.arrays import Floats


def meat(scores: Floats, counts: Floats | None) -> Floats:
    """The sum of the units' outer products. A row of `scores` sums over `counts` equal units."""
    return cross_product(scores, None if counts is None else 1 / counts)


def sandwich(bread: Floats, filling: Floats) -> Floats:
    cov = bread @ filling @ bread
    return (cov + cov.T) / 2
