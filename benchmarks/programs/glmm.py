"""The Rust package `glmm` from PyPI."""

from typing import Any

import glmm
import pandas as pd
from numpy.typing import ArrayLike

from benchmarks.programs import BaseAdapter


class Adapter(BaseAdapter):
    """Asks for Wald tests: by default a Poisson model is refitted without each term."""

    def fit(self, frame: pd.DataFrame) -> Any:
        return glmm.fit(frame, self.model.formula, self.model.family, anova_test="Wald")

    def summary(self, fit: Any) -> str:
        return fit.summary_object().text()

    def estimates(self, fit: Any) -> tuple[ArrayLike, ArrayLike]:
        return fit.beta, fit.se

    def predict(self, fit: Any, frame: pd.DataFrame) -> ArrayLike:
        raise NotImplementedError
