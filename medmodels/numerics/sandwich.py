"""Sandwich covariances from the scores of independent units."""

from medmodels.numerics._products import cross_product
from medmodels.numerics._rows import collapse_rows
from medmodels.numerics.arrays import Floats, Indices


def meat(scores: Floats, counts: Floats | None) -> Floats:
    """The sum of the units' outer products. A row of `scores` sums over `counts` equal units."""
    return cross_product(scores, None if counts is None else 1 / counts)


def clustered_meat(
    scores: Floats, codes: Indices, n_clusters: int, counts: Floats | None
) -> Floats:
    """The same for rows' scores, which are overwritten by their clusters' sums."""
    seen = collapse_rows(scores, codes, n_clusters)
    return meat(scores[: len(seen)], None if counts is None else counts[seen])


def sandwich(bread: Floats, filling: Floats) -> Floats:
    cov: Floats = bread @ filling @ bread
    return 0.5 * (cov + cov.T)
