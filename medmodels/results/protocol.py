"""What a fit tells the tools that take any fit."""

from __future__ import annotations

from typing import Literal, NamedTuple


class Customs(NamedTuple):
    """How R tests the terms of a kind of model.

    Attributes
    ----------
    is_regression
        Whether its terms make up a linear predictor of each row.
    by_likelihood
        Whether they get likelihood-ratio tests by default, and not Wald's.
    coding
        Which contrasts among a factor's levels state a hypothesis. Only Satterthwaite's
        denominator degrees of freedom depend on that.
    by_design
        Whether a type 2 hypothesis follows from the design alone, as in SAS, and not from the
        covariance of the coefficients.
    """

    is_regression: bool = True
    by_likelihood: bool = False
    coding: Literal["treatment", "sum"] = "treatment"
    by_design: bool = False


class Names(NamedTuple):
    """What statsmodels looks for in the model of a fit."""

    endog_names: str
    exog_names: list[str]
