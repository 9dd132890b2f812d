"""Wald tests and intervals, on a normal or a t reference."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
lazy from patsy import DesignInfo, PatsyError

from medmodels.errors import DataError, listing, positive
from medmodels.numerics._symmetric import quadratic_form
from medmodels.numerics.arrays import Floats
from medmodels.numerics.estimate import Estimate
from medmodels.results.summary import describe_p

_TEST_COLUMNS = ("statistic", "df", "p_value")


@dataclass(frozen=True)
class Test:
    """A chi-squared test, or an F test if it has denominator degrees of freedom."""

    __test__ = False  # not a pytest class

    statistic: float
    df: float
    df_denom: float | None = None

    @property
    def pvalue(self) -> float:
        statistic = max(self.statistic, 0.0)
        if self.df_denom is None:
            return float(special.chdtrc(self.df, statistic))
        return float(special.fdtrc(self.df, self.df_denom, statistic))

    def __repr__(self) -> str:
        if math.isnan(self.statistic):
            return "not available"
        name, df = (
            ("chi2", "") if self.df_denom is None else ("F", f" and {round(self.df_denom, 1):.10g}")
        )
        return f"{name} = {self.statistic:.2f} on {self.df}{df} df, {describe_p(self.pvalue)}"


def table_of_tests(tests: Mapping[str, Test]) -> pd.DataFrame:
    columns = (
        np.array([getattr(t, k) for t in tests.values()]) for k in ("statistic", "df", "pvalue")
    )
    return pd.DataFrame(dict(zip(_TEST_COLUMNS, columns, strict=True)), list(tests), copy=False)


@dataclass(frozen=True)
class TTest:
    """Linear combinations of coefficients, each with its test and interval."""

    table: pd.DataFrame

    @property
    def effect(self) -> Floats:
        return self.table["estimate"].to_numpy()

    @property
    def sd(self) -> Floats:
        return self.table["std_error"].to_numpy()

    @property
    def tvalue(self) -> Floats:
        return self.table["statistic"].to_numpy()

    @property
    def pvalue(self) -> Floats:
        return self.table["p_value"].to_numpy()

    def conf_int(self) -> Floats:
        return self.table[["conf_low", "conf_high"]].to_numpy()

    def __repr__(self) -> str:
        return self.table.to_string()


def exponentiated(table: Mapping[str, Floats]) -> dict[str, Floats]:
    """The estimates and limits of a `Reference.table`, as ratios."""
    with np.errstate(over="ignore"):
        return {key: np.exp(table[key]) for key in ("estimate", "conf_low", "conf_high")}


@dataclass(frozen=True)
class Reference:
    """The distribution of an estimate over its standard error: t, or normal if `df` is None.

    Where the degrees of freedom differ between estimates, `df` has one for each. An F statistic is
    multiplied by `shrinkage`.
    """

    df: float | Floats | None = None
    shrinkage: float = field(default=1.0, kw_only=True)

    @property
    def letter(self) -> str:
        return "z" if self.df is None else "t"

    def pvalues(self, statistics: Floats) -> Floats:
        tail = -np.abs(statistics)
        below = special.ndtr(tail) if self.df is None else special.stdtr(self.df, tail)
        return 2 * np.asarray(below, dtype=np.float64)

    def critical(self, alpha: float) -> Any:
        if not positive("alpha", alpha) < 1:
            raise DataError(f"alpha must lie between 0 and 1 (0.05 for 95%), not {alpha}.")
        half = alpha / 2
        return -(special.ndtri(half) if self.df is None else special.stdtrit(self.df, half))

    def table(
        self, estimates: Floats, errors: Floats, alpha: float, null: Floats | float = 0.0
    ) -> dict[str, Floats]:
        """Tests and intervals, under the column names of R's broom."""
        margin = self.critical(alpha) * errors
        with np.errstate(divide="ignore", invalid="ignore"):  # a perfect fit has no error
            statistics = (estimates - null) / errors
        return {
            "estimate": estimates,
            "std_error": errors,
            **({"df": self.df} if isinstance(self.df, np.ndarray) else {}),
            "statistic": statistics,
            "p_value": self.pvalues(statistics),
            "conf_low": estimates - margin,
            "conf_high": estimates + margin,
        }

    def joint_test(self, gaps: Floats, cov: Floats) -> Test:
        statistic = quadratic_form(cov, gaps)
        if self.df is None:
            return Test(statistic, len(gaps))
        return Test(self.shrinkage * statistic / len(gaps), len(gaps), float(self.df))


@dataclass(frozen=True)
class Hypothesis:
    """``matrix @ coefficients = values``."""

    matrix: Floats
    values: Floats

    @classmethod
    def read(cls, hypothesis: Any, names: Sequence[str], estimate: Estimate) -> Hypothesis:
        if isinstance(hypothesis, pd.Series | pd.DataFrame):
            table = hypothesis.to_frame().T if isinstance(hypothesis, pd.Series) else hypothesis
            if unknown := [label for label in table.columns if label not in names]:
                raise DataError(f"There are no coefficients named {listing(unknown)}.")
            hypothesis = table.reindex(columns=list(names), fill_value=0).to_numpy(dtype=float)
        elif isinstance(hypothesis, str):
            hypothesis = hypothesis.replace("`", "")
            for name in names:  # names have a space after each comma, whatever was typed
                hypothesis = hypothesis.replace(name.replace(", ", ","), name)
        try:
            constraint = DesignInfo(list(names)).linear_constraint(hypothesis)
        except (PatsyError, ValueError, TypeError, AssertionError, IndexError) as error:
            raise DataError(
                f"The hypothesis cannot be read: {error}\n"
                f"The coefficients are {listing(names, 30)}."
            ) from None
        result = cls(constraint.coefs, constraint.constants[:, 0])
        lacking = (result.matrix * estimate.basis.aliased).any(axis=0)
        diverging = np.isnan(estimate.variances(result.matrix))
        lacking |= result.matrix[diverging].any(axis=0) & ~estimate.estimable
        if lacking.any():
            involved = listing([name for name, lacks in zip(names, lacking, strict=True) if lacks])
            raise DataError(f"There is no Wald test on {involved}, for want of a finite estimate.")
        return result

    def labels(self, names: Sequence[str]) -> list[str]:
        def term(weight: float, name: str) -> str:
            size = "" if abs(weight) == 1 else f"{abs(weight):g} * "
            return f"{'-' if weight < 0 else '+'} {size}{name}"

        sides = (
            " ".join(term(w, name) for w, name in zip(row, names, strict=True) if w)
            for row in self.matrix
        )
        return [
            f"{side.removeprefix('+ ')} = {value + 0:g}"
            for side, value in zip(sides, self.values, strict=True)
        ]
