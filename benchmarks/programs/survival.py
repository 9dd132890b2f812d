"""The Rust package `survival` from PyPI, through its R-style interface."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from survival import r

from benchmarks.job import SPLINE_DF
from benchmarks.programs import BaseAdapter


class Adapter(BaseAdapter):
    """Its formulas have no natural spline, so `nsk` adds one to the frame, with R's knots."""

    def fit(self, frame: pd.DataFrame) -> Any:
        model = self.model
        if model.fitter == "cch":
            return r.cch(model.formula, frame, "subcohort", "id", cohort_size=model.cohort_size)
        if model.spline:
            spline = r.nsk(frame[model.spline].to_numpy(), df=SPLINE_DF, b=0)
            basis = np.reshape(spline.basis, (len(frame), SPLINE_DF))
            columns = {f"spline{j}": column for j, column in enumerate(basis.T)}
            frame = frame.assign(**columns)
            model = replace(model, terms=(*model.terms, *columns), spline=None)
        return r.coxph(model.formula, frame, ties=model.ties)

    def summary(self, fit: Any) -> str:
        render = r.print_summary_cch if self.model.fitter == "cch" else r.print_summary_coxph
        return str(render(r.model_summary(fit)))

    def estimates(self, fit: Any) -> tuple[ArrayLike, ArrayLike]:
        return r.coef(fit), np.sqrt(np.diag(r.vcov(fit)))

    def predict(self, fit: Any, frame: pd.DataFrame) -> ArrayLike:
        return r.predict(fit, frame)

    def diagnostics(self, fit: Any, frame: pd.DataFrame) -> tuple[ArrayLike, ArrayLike]:
        return r.residuals(fit), r.basehaz(fit).hazard
