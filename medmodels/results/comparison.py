"""The check that fits can be compared at all."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from medmodels.errors import DataError, listing
from medmodels.formula import Frame
from medmodels.numerics.arrays import Floats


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
        if not all(map(np.array_equal, response, responses[0])):
            raise DataError(
                f"The fits differ in their response ({first.response_name}, "
                f"{frame.response_name}) or its weights, so they cannot be compared."
            )
