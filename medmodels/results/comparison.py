"""What it takes to compare fits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from medmodels.errors import DataError, listing
from medmodels.formula import Frame
from medmodels.numerics.arrays import Floats


class Comparable(NamedTuple):
    """What a fit offers to a test between fits.

    Attributes
    ----------
    kind
        Fits compare only with those of the same kind, which this describes.
    response
        The vectors that must be the same in them.
    size
        The sample size in BIC.
    deviance, scale
        For an F test, where the scale is estimated by moments; else the scale is 0.
    is_robust
        Whether only the covariance can be trusted, and not the likelihood.
    shortfall
        What `llf` would gain if its scale were estimated by maximum likelihood.
    x
        The columns by which to judge nesting, if not the frame's.
    scales
        How free a law's scale is, and in words. One lies within those that are freer.
    """

    kind: str
    response: Sequence[Floats]
    n_params: int
    size: int
    llf: float = np.nan
    deviance: float = np.nan
    scale: float = 0.0
    is_robust: bool = False
    is_restricted: bool = False
    has_baseline: bool = False
    has_theta: bool = False
    nagq: int = 0
    shortfall: float = 0.0
    x: Floats | None = None
    scales: tuple[int, str] = (0, "")


def check_same_data(frames: Sequence[Frame], responses: Sequence[Sequence[Floats]]) -> None:
    """Refuse fits that differ in their rows, or in the vectors that make up their responses."""
    first = frames[0]
    for frame, response in zip(frames[1:], responses[1:], strict=True):
        if not frame.rows.same_as(first.rows):
            columns = sorted(set(frame.rows.incomplete) ^ set(first.rows.incomplete))
            cause = f", because of missing values in {listing(columns)}" if columns else ""
            raise DataError(
                f"The fits use different rows{cause}. Fit them all to one frame of complete rows."
            )
        if len(response) != len(responses[0]) or not all(
            map(np.array_equal, response, responses[0])
        ):
            raise DataError(
                f"The fits differ in their response ({first.response_name}, "
                f"{frame.response_name}) or its weights, so they cannot be compared."
            )
