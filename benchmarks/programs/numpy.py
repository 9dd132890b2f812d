"""The dense textbook versions in the tests, for the estimators that no package has."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from benchmarks.programs import BaseAdapter
from tests import dense_sampling as dense

BANDWIDTH = 1 / 6  # near the default on these workloads


class Adapter(BaseAdapter):
    """It reads no formula, checks nothing, and has no safeguards."""

    def fit(self, frame: pd.DataFrame) -> dense.Answer:
        model, y = self.model, frame["y"].to_numpy(float)
        x = frame[list(model.terms)].to_numpy()
        x = x if model.family == "ordinal" else np.column_stack([np.ones(len(x)), x])
        intervals = np.searchsorted(model.cutpoints, y) if model.cutpoints else y.astype(int)
        self.width = x.shape[1]
        if model.fitter == "ods":
            srs = frame["srs"].to_numpy(bool)
            return dense.empirical(model.family, x, y, srs, intervals, model.cutpoints)
        cells = frame["sex"].to_numpy() * ("sex" in model.terms)
        study = dense.Study(model.family, x, y, intervals, cells)
        if "age" in model.terms:
            study.smooth_over(frame[["age"]].to_numpy(), BANDWIDTH)
        return study.fit(profiled=model.method == "ml")

    def summary(self, fit: dense.Answer) -> str:
        return str(np.column_stack(self.estimates(fit)))

    def estimates(self, fit: dense.Answer) -> tuple[ArrayLike, ArrayLike]:
        return fit.theta[: self.width], np.sqrt(fit.cov.diagonal()[: self.width])

    def predict(self, fit: Any, frame: pd.DataFrame) -> ArrayLike:
        raise NotImplementedError
