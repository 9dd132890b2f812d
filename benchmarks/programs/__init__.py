"""How each program is called. A Python program has a module here, named after its package."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from benchmarks.job import Model, Task


class BaseAdapter(ABC):
    """One program's calls for one model. What `__init__` does is not timed."""

    def __init__(self, model: Model) -> None:
        self.model = model

    @abstractmethod
    def fit(self, frame: pd.DataFrame) -> Any:
        """Fit the model with the program's default options."""

    @abstractmethod
    def summary(self, fit: Any) -> str:
        """Render the summary as text."""

    @abstractmethod
    def estimates(self, fit: Any) -> tuple[ArrayLike, ArrayLike]:
        """The coefficients and their standard errors, in R's order."""

    @abstractmethod
    def predict(self, fit: Any, frame: pd.DataFrame) -> ArrayLike:
        """The centred linear predictor of a Cox model, or the mean of any other."""

    def diagnostics(self, fit: Any, frame: pd.DataFrame) -> tuple[ArrayLike, ArrayLike]:
        """A Cox model's martingale residuals, and its cumulative hazard at the mean covariates."""
        raise NotImplementedError

    def backtest(self, fit: Any) -> str:
        """The scores of a trend's forecasts from every earlier origin."""
        raise NotImplementedError

    def timed_call(self, task: Task, frame: pd.DataFrame) -> Callable[[], tuple[Any, Any]]:
        """The call to time, which returns the fit and what the task makes from it."""
        if task == "predict":
            fitted, new = self.fit(frame), frame.iloc[::-1].reset_index(drop=True).copy()
            return lambda: (fitted, self.predict(fitted, new))

        def call() -> tuple[Any, Any]:
            fit = self.fit(frame)
            if task == "backtest":
                return fit, self.backtest(fit)
            return fit, self.summary(fit) if task == "summary" else self.diagnostics(fit, frame)

        return call
