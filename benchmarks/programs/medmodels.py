"""medmodels."""

from functools import partial
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

import medmodels as mm
from benchmarks.job import HORIZON, Model
from benchmarks.programs import BaseAdapter

OPTIONS = {
    "coxph": ("ties",),
    "cch": ("cohort_size",),
    "gee": ("family", "corstr", "time"),
    "lm": (),
    "glm": ("family",),
    "lmer": (),
    "glmer": ("family",),
    "ods": ("family", "cutpoints"),
    "twophase": ("family", "cutpoints", "method"),
    "local_trend": ("time",),
}
COLUMNS = {
    "cch": {"subcoh": "subcohort", "id": "id"},
    "ods": {"srs": "srs"},
    "twophase": {"phase2": "x"},
}


class Adapter(BaseAdapter):
    """Resolves the lazily loaded fitter at once, so that the first call excludes imports."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        formula = (
            f"{model.formula} | {model.cluster}"
            if model.fitter in ("gee", "local_trend") and model.cluster
            else model.formula
        )
        options = {name: getattr(model, name) for name in OPTIONS[model.fitter]}
        options |= COLUMNS.get(model.fitter, {})
        self._fit = partial(getattr(mm, model.fitter), formula, **options)

    def fit(self, frame: pd.DataFrame) -> Any:
        return self._fit(frame)

    def summary(self, fit: Any) -> str:
        if self.model.fitter == "local_trend":
            fit.forecast(HORIZON)
        return str(fit.summary())

    def estimates(self, fit: Any) -> tuple[ArrayLike, ArrayLike]:
        if self.model.fitter == "local_trend":
            forecast = fit.forecast(HORIZON)[:HORIZON]
            return forecast["mean"], forecast["se"]
        return fit.params, fit.bse

    def backtest(self, fit: Any) -> str:
        return str(fit.backtest(HORIZON))

    def predict(self, fit: Any, frame: pd.DataFrame) -> ArrayLike:
        return fit.predict(frame)

    def diagnostics(self, fit: Any, frame: pd.DataFrame) -> tuple[ArrayLike, ArrayLike]:
        return fit.resid, fit.basehaz()["hazard"]
