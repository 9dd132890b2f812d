"""The design matrix of a formula, for inspection."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from medmodels.errors import checked_options
from medmodels.formula.frame import model_frame
from medmodels.formula.grammar import Grammar

_GRAMMAR = Grammar("model_matrix", needs_response=False)


@checked_options
def model_matrix(
    formula: str,
    data: Any,
    *,
    subset: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """The design matrix that `lm`, `glm` and `gee` build from a formula.

    Parameters
    ----------
    formula : str
        An R formula. The response may be left out.
    data, subset, missing, env
        As in `lm`.

    Returns
    -------
    DataFrame
        The complete rows, under their own labels, with a column for each coefficient.

    Examples
    --------
    >>> import medmodels as mm
    >>> mm.model_matrix("~ arm * age", {"arm": ["drug", "placebo"], "age": [61, 58]})
       Intercept  arm[T.placebo]   age  arm[T.placebo]:age
    0        1.0             0.0  61.0                 0.0
    1        1.0             1.0  58.0                58.0
    """
    options = {"subset": subset, "missing": missing, "env": env}
    options |= dict.fromkeys(["offset", "weights", "freq_weights"])
    frame = model_frame(_GRAMMAR, formula, data, options)
    return pd.DataFrame(frame.x, frame.rows.labels, frame.design.names, copy=False)
