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
    follows
        Whose hypotheses its Wald tests have. The two packages for mixed models take type 2 from the
        design alone, as SAS does. They state it in different contrasts, on which Satterthwaite's
        denominator degrees of freedom depend.
    """

    is_regression: bool = True
    by_likelihood: bool = False
    follows: Literal["car", "lmerTest", "mmrm"] = "car"


class Names(NamedTuple):
    """What statsmodels looks for in the model of a fit."""

    endog_names: str
    exog_names: list[str]
