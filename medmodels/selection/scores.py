"""Score tests between nested models, robust where the full fit is (Boos, 1992)."""

import numpy as np

from medmodels.errors import DataError
from medmodels.numerics._symmetric import invert
from medmodels.numerics.arrays import Floats, Mask
from medmodels.results import Test
from medmodels.selection.space import Space


class ScoreTests:
    """One evaluation of the whole score at a model's fit serves every addition to it."""

    def __init__(self, space: Space, failures: dict[str, str]) -> None:
        self.space, self.candidates, self.failures = space, space.candidates, failures
        self.last: tuple[bytes, Floats, Floats, Floats] | None = None

    def between(self, model: Mask, others: Mask) -> dict[str, Floats]:
        tests = [self._test(model & other, model | other) for other in others]
        return {
            "statistic": np.array([test.statistic for test in tests], dtype=np.float64),
            "test_df": np.array([test.df for test in tests], dtype=np.float64),
            "p_value": np.array([test.pvalue for test in tests], dtype=np.float64),
        }

    def _test(self, small: Mask, large: Mask) -> Test:
        space, inner = self.space, self.space.span(small)
        added = space.whitening @ space.loadings[:, space.columns(large) & ~space.columns(small)]
        try:
            score, information, variance = self._at(small, inner)
        except DataError as error:
            self.failures[space.text(small)] = str(error)
            return Test(np.nan, added.shape[1])
        # What the added columns have beyond the smaller model's, in the information's metric.
        pulls = inner.T @ information
        for _ in range(2):  # the second round removes the rounding of the first
            added = added - inner @ invert(pulls @ inner) @ pulls @ added
        return space.fit._reference.joint_test(score @ added, added.T @ variance @ added)

    def _at(self, model: Mask, free: Floats) -> tuple[Floats, Floats, Floats]:
        if not self.last or self.last[0] != model.tobytes():
            at = self.candidates.at(self.candidates.solve(free).coef)
            score, information = at.objective.gradient.copy(), at.objective.information.copy()
            self.last = model.tobytes(), score, information, self.candidates.meat(at)
        return self.last[1:]
