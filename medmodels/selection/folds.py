"""Cross-validation that keeps each subject's rows together."""

from collections.abc import Callable
from typing import Any

import numpy as np

from medmodels.errors import DataError, whole
from medmodels.formula import as_labels, read_again
from medmodels.numerics.arrays import Floats, Indices, random_stream, tally
from medmodels.numerics.losses import Loss
from medmodels.selection.space import Space

MAX_FOLDS = 1_000


class Folds:
    """Each row's fold, from their number or from a column."""

    def __init__(self, space: Space, folds: Any, seed: Any) -> None:
        self.candidates = candidates = space.candidates
        frame, subjects = candidates.frame, candidates.subjects
        units = subjects.factor.codes if subjects else np.arange(frame.rows.n_used)
        n_units = int(units.max()) + 1
        self.name = subjects.name if subjects else "row"
        self.codes: Indices
        if np.ndim(folds) or isinstance(folds, str):
            given = read_again(frame, space.fit._call.data, folds, "folds")
            self.codes = as_labels(given, "folds=").without_empty().codes
            own = np.empty(n_units, dtype=np.intp)
            own[units] = self.codes
            if (split := own[units] != self.codes).any():
                raise DataError(
                    f"folds= must keep the rows of each {self.name} together, unlike "
                    f"{frame.rows.name(split)}."
                )
            whole("The number of folds", int(own.max()) + 1, 2, MAX_FOLDS)
        else:
            count = min(10, n_units) if folds is None else folds
            count = whole("folds", count, 2, min(n_units, MAX_FOLDS))
            self.codes = (random_stream(seed).permutation(n_units) % count)[units]

    def __len__(self) -> int:
        return int(self.codes.max()) + 1

    def __str__(self) -> str:
        return f"{len(self)} folds by {self.name}"

    def split(self, fold: int) -> tuple[Loss, Callable[[Floats], Floats]]:
        """The loss of the other folds, and this one's deviance."""
        return self.candidates.loss.split(self.codes == fold)

    @property
    def shares(self) -> Floats:
        """Each fold's part of the weight."""
        totals = tally(self.codes, self.candidates.weights)
        return np.asarray(totals / totals.sum())
