"""statsmodels, through its formula interface."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.typing import ArrayLike

from benchmarks.job import HORIZON, SPLINE_DF
from benchmarks.programs import BaseAdapter

FAMILIES = {
    "gaussian": sm.families.Gaussian,
    "binomial": sm.families.Binomial,
    "poisson": sm.families.Poisson,
}
CORRELATIONS = {
    "exchangeable": sm.cov_struct.Exchangeable,
    "ar1": partial(sm.cov_struct.Autoregressive, grid=True),
    "unstructured": sm.cov_struct.Unstructured,
}


class QuadraticTrend(sm.tsa.statespace.MLEModel):
    """statsmodels has no such trend of its own. Its parameters are in units of the differences."""

    def __init__(self, y: np.ndarray) -> None:
        super().__init__(y, k_states=3, initialization="diffuse")
        self["design"], self["selection"] = np.eye(1, 3), np.eye(3)
        self["transition"] = np.array([[1.0, 1, 1], [0, 1, 2], [0, 0, 1]])
        self.unit = np.diff(y, 3).var() / 20

    @property
    def start_params(self) -> np.ndarray:
        return np.array([0.8, 0.5, 0.2, 0.05])

    def update(self, params: np.ndarray, **options: Any) -> None:
        variances = self.unit * super().update(params, **options) ** 2
        self["obs_cov", 0, 0], self["state_cov"] = variances[0], np.diag(variances[1:])


class Adapter(BaseAdapter):
    """Takes the faster route where there are two: `Logit` and `Poisson`, and AR(1) on a grid."""

    def fit(self, frame: pd.DataFrame) -> Any:
        model = self.model
        formula = f"{model.response[0]} ~ {' + '.join(model.terms)}"
        match model.fitter, model.family:
            case "coxph", _:
                if model.spline:
                    formula += f" + cr({model.spline}, df={SPLINE_DF}, constraints='center')"
                frame = frame.dropna()
                status = frame[model.response[1]].to_numpy()
                return smf.phreg(formula, frame, status=status, ties=model.ties).fit()
            case "gee", family:
                return smf.gee(
                    formula,
                    model.cluster,
                    frame,
                    time=frame[model.time].to_numpy() - 1 if model.time else None,
                    family=FAMILIES[family](),
                    cov_struct=CORRELATIONS[model.corstr](),
                ).fit()
            case "local_trend", _:
                return QuadraticTrend(frame["y"].to_numpy()).fit(disp=False)
            case "lm", _:
                return smf.ols(formula, frame).fit()
            case "glm", "binomial":
                return smf.logit(formula, frame).fit(disp=False)
            case "glm", "negative_binomial":
                return smf.negativebinomial(formula, frame).fit(disp=False)
            case _:
                exposure = frame[model.exposure] if model.exposure else None
                return smf.poisson(formula, frame, exposure=exposure).fit(disp=False)

    def summary(self, fit: Any) -> str:
        if self.model.fitter == "local_trend":
            fit.get_forecast(HORIZON).summary_frame()
        return str(fit.summary())

    def estimates(self, fit: Any) -> tuple[ArrayLike, ArrayLike]:
        if self.model.fitter == "local_trend":
            forecast = fit.get_forecast(HORIZON)
            return forecast.predicted_mean, forecast.se_mean
        columns = fit.model.exog.shape[1]  # The negative binomial's dispersion follows these.
        return np.asarray(fit.params)[:columns], np.asarray(fit.bse)[:columns]

    def predict(self, fit: Any, frame: pd.DataFrame) -> ArrayLike:
        if self.model.fitter != "coxph":
            return fit.predict(frame)
        return fit.predict(exog=frame, pred_type="lhr").predicted_values - _centre(fit)

    def diagnostics(self, fit: Any, frame: pd.DataFrame) -> tuple[ArrayLike, ArrayLike]:
        [(_, hazard, _)] = fit.baseline_cumulative_hazard
        return fit.martingale_residuals, hazard * np.exp(_centre(fit))


def _centre(fit: Any) -> float:
    """A Cox model's linear predictor at the mean covariates."""
    return float(fit.model.exog.mean(axis=0) @ fit.params)
