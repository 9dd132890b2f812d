"""lifelines."""

from typing import Any

import pandas as pd
from lifelines import CoxPHFitter
from numpy.typing import ArrayLike

from benchmarks.job import SPLINE_DF
from benchmarks.programs import BaseAdapter


class Adapter(BaseAdapter):
    """Prints the coefficient table alone: `print_summary` adds a slow concordance."""

    def fit(self, frame: pd.DataFrame) -> Any:
        model, terms = self.model, list(self.model.terms)
        if model.spline:
            terms.append(f"cr({model.spline}, df={SPLINE_DF}, constraints='center')")
        return CoxPHFitter().fit(frame.dropna(), *model.response, formula=" + ".join(terms))

    def summary(self, fit: Any) -> str:
        return str(fit.summary.to_string())

    def estimates(self, fit: Any) -> tuple[ArrayLike, ArrayLike]:
        return fit.params_, fit.standard_errors_

    def predict(self, fit: Any, frame: pd.DataFrame) -> ArrayLike:
        return fit.predict_log_partial_hazard(frame)

    def diagnostics(self, fit: Any, frame: pd.DataFrame) -> tuple[ArrayLike, ArrayLike]:
        residuals = fit.compute_residuals(frame, "martingale")["martingale"].sort_index()
        return residuals, fit.baseline_cumulative_hazard_.squeeze()
