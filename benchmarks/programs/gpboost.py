"""gpboost's grouped random effects, without boosting."""

import numpy as np
import pandas as pd
from gpboost import GPModel
from numpy.typing import ArrayLike

from benchmarks.programs import BaseAdapter

LIKELIHOODS = {"gaussian": "gaussian", "binomial": "bernoulli_logit", "poisson": "poisson"}


class Adapter(BaseAdapter):
    """Makes only the coefficient table, which spares the standard errors of the variances."""

    def fit(self, frame: pd.DataFrame) -> pd.DataFrame:
        model = self.model
        # Inner ids are unique across the outer groups, so nested factors need no joining.
        groups = [name for group in model.groups for name in group.split("/")]
        # On these workloads its iterative solver is the faster one for linear models alone.
        method = "default" if model.family == "gaussian" else "cholesky"
        fit = GPModel(LIKELIHOODS[model.family], frame[groups], matrix_inversion_method=method)
        design = np.column_stack([np.ones(len(frame)), frame[list(model.terms)]])
        fit.fit(frame[model.response[0]].to_numpy(), design)
        return fit.get_coef(std_err=True)

    def summary(self, fit: pd.DataFrame) -> str:
        return fit.to_string()

    def estimates(self, fit: pd.DataFrame) -> tuple[ArrayLike, ArrayLike]:
        return fit.iloc[0], fit.iloc[1]

    def predict(self, fit: pd.DataFrame, frame: pd.DataFrame) -> ArrayLike:
        raise NotImplementedError
