"""Tests of each term of one fit."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, as_names, checked_options, choose, listing, spelled
from medmodels.formula import Block, expand, read_formula
from medmodels.inference.hypotheses import Hypotheses
from medmodels.inference.nested import between_fits
from medmodels.numerics.arrays import Floats
from medmodels.results import FitTable, Results, Test
from medmodels.results.comparison import offered

_NONE = Test(np.nan, 0)
_SPELLINGS = {"lr": "lr", "lrt": "lr", "wald": "wald"}


@checked_options
def anova(*fits: Results, type: int | None = None, test: str | None = None) -> pd.DataFrame:
    """Test each term of one fit, or each of several nested fits against the next smaller one.

    Parameters
    ----------
    *fits : Results
        One regression of any family; or several of one response and the same rows, in any order.
        An `lm` compares with an `lmer`, and a `glm` with a `glmer`.
    type : {2, 3}, optional
        For one fit. Type 2, the default, tests a term after all those that do not contain it.
        Type 3 tests its effects averaged equally over the factors that it interacts with. Neither
        depends on the coding of the factors.
    test : {"lr", "wald"}, optional
        For one fit. By default, as in R's car, likelihood ratios for `glm`, `coxph` and `survreg`
        unless their errors are robust, and otherwise Wald's tests. Either is an F test where the
        fit has degrees of freedom for one.

    Returns
    -------
    DataFrame
        ``statistic``, ``df`` (and ``df_denom``) and ``p_value``, by term or, from the smallest fit,
        by formula. Several fits also have ``n_params``, ``llf``, ``aic`` and ``bic`` where those
        exist. The name of the columns says which test it is.

    Notes
    -----
    Several fits get the likelihood-ratio test; the F test where a scale was estimated by moments;
    or, with robust errors, the Wald test of what the larger adds. REML fits are refitted by maximum
    likelihood unless they have the same fixed effects. As in lme4, the test of a variance is not
    corrected for the boundary, so it is conservative.

    Examples
    --------
    >>> import medmodels as mm
    >>> cake = mm.datasets.load("cake")
    >>> fit = mm.lmer("angle ~ recipe * factor(temp) + (1 | recipe:replicate)", cake)
    >>> mm.anova(fit, type=3).round(3)
    Type 3: F            statistic  df  df_denom  p_value
    recipe                   0.249   2      42.0    0.781
    factor(temp)            20.520   5     210.0    0.000
    recipe:factor(temp)      1.006  10     210.0    0.439
    >>> table = mm.anova(fit.update(". ~ . - recipe:factor(temp)"), fit)
    >>> table.columns.name
    'Likelihood ratio (refitted by ML)'
    >>> table[["n_params", "statistic", "df"]].round(2).to_numpy().tolist()
    [[10.0, nan, nan], [20.0, 10.53, 10.0]]
    """
    if not fits or not all(isinstance(fit, Results) for fit in fits):
        raise DataError("anova takes one or more fits, as in anova(fit) or anova(small, large).")
    if len(fits) == 1:
        return _test_terms(fits[0], 2 if type is None else type, test)
    if type is not None or test is not None:
        raise DataError("type= and test= are for the terms of one fit.")
    return between_fits(fits)


@checked_options
def drop1(fit: Results, scope: Any = None, *, test: str | None = None) -> pd.DataFrame:
    """Test the removal of each term that is in no interaction, on the fit's own rows.

    Parameters
    ----------
    fit : Results
        A regression of any family.
    scope : str or list of str, optional
        The terms to try, or a formula of them; by default all those.
    test : {"lr", "wald"}, optional
        By default the likelihood ratio, or the F test where a scale is estimated. Fits with robust
        errors or small-sample degrees of freedom get Wald tests.

    Returns
    -------
    DataFrame
        As from `anova`. Likelihood-ratio and F tests also have the ``aic`` of each smaller model,
        by ML, after that of the fit itself.

    Examples
    --------
    >>> import medmodels as mm
    >>> fit = mm.glm("low ~ smoke + factor(race)", mm.datasets.load("birthwt"), family="binomial")
    >>> mm.drop1(fit).round(4)
    Likelihood ratio       aic  statistic  df  p_value
    <none>            227.9747              0
    smoke             235.6616     9.6869   1   0.0019
    factor(race)      233.8046     9.8299   2   0.0073
    """
    tests = _Tests(fit, test, lambda: fit._customs.by_likelihood or fit._reference_for().df is None)
    hypotheses, design = tests.hypotheses, fit._frame.design
    free = chosen = [block for block in design.blocks if not hypotheses.above(block)]
    if scope is not None:
        texts = as_names(scope)
        if isinstance(scope, str) and "~" in scope:
            texts = str(expand(read_formula(scope))).split(" + ")
        columns = {text: design.term_columns(str(text)) for text in texts}
        starts = {block.columns.start for block in free}
        if lacking := [text for text, own in columns.items() if not starts.intersection(own)]:
            labels = listing([block.label for block in free], 20)
            raise DataError(
                f"{listing(lacking)} cannot be dropped. The terms that can are {labels}."
            )
        chosen = [b for b in free if any(b.columns.start in own for own in columns.values())]
    found = {block.label: tests.run(block, hypotheses.removal(block)) for block in chosen}
    part = offered(fit, unrestricted=True) if tests.by_likelihood else None
    if not part or np.isnan(part.llf):
        return tests.table(found, "", [])
    llf = [part.llf] + [
        part.llf_at(part.deviance + t.statistic * t.df * part.scale)
        if part.scale and part.llf_at
        else part.llf - t.statistic / 2
        for t in found.values()
    ]
    found = {"<none>": _NONE, **found}
    aic = [2 * (part.n_params - t.df - own) for t, own in zip(found.values(), llf, strict=True)]
    return tests.table(found, "", [], {"aic": aic})


def _test_terms(fit: Results, type: Any, test: str | None) -> pd.DataFrame:
    is_type_3 = choose("type", str(type), ("2", "3", "II", "III")) in ("3", "III")
    tests = _Tests(fit, test, lambda: fit._customs.by_likelihood)
    hypotheses, found, notes = tests.hypotheses, {}, []
    for block in fit._frame.design.blocks:
        if is_type_3:
            found[block.label] = tests.run(block, hypotheses.type_3(block))
        elif tests.by_likelihood:
            found[block.label] = tests.run(block, hypotheses.own(block), hypotheses.given(block))
        else:
            found[block.label] = tests.run(block, hypotheses.type_2(block))
        if names := hypotheses.at_zero(block, is_type_3):
            notes.append(f"{block.label} is tested where {' = '.join(names)} = 0.")
    return tests.table(found, f"Type {2 + is_type_3}: ", notes)


class _Tests:
    """Runs one kind of test on a fit's terms, and notes why any has none."""

    def __init__(
        self, fit: Results, test: str | None, prefers_likelihood: Callable[[], bool]
    ) -> None:
        check_regression(fit, "Tests of terms")
        self.fit, self.hypotheses = fit, Hypotheses(fit)
        self.notes: list[str] = []
        self.ratios = {b"": 0.0}
        if test is not None:
            test = spelled("test", test, _SPELLINGS)
        wanted = test == "lr" or (test is None and prefers_likelihood())
        self.by_likelihood = wanted and fit._held(self._any_contrast) is not None
        if test == "lr" and not self.by_likelihood:
            raise DataError(
                "test='lr' needs a likelihood with model-based standard errors, which this fit "
                "lacks. Use test='wald'."
            )

    @property
    def _any_contrast(self) -> Floats:
        aliased = self.fit._estimate.basis.aliased
        return np.eye(len(aliased))[~aliased][-1:]

    @cached_property
    def scale(self) -> float:
        """Zero unless it is estimated by moments."""
        part = offered(self.fit) if self.by_likelihood else None
        return part.scale if part else 0.0

    def run(self, block: Block, rows: Floats, given: Floats | None = None) -> Test:
        fit, cause = self.fit, ""
        if not len(rows):
            cause = "it is aliased"
        elif fit._frame.penalised[block.columns].any():
            cause = "it is penalised"
        elif self.by_likelihood:
            given = rows[:0] if given is None else given
            statistic = max(self._ratio(np.vstack([rows, given])) - self._ratio(given), 0)
            if np.isfinite(statistic) and self.scale:
                return Test(statistic / len(rows), len(rows), fit.nobs - fit._estimate.basis.rank)
            if np.isfinite(statistic):
                return Test(statistic, len(rows))
            cause = "the model has no valid fit without it"
        elif np.isnan(fit._estimate.variances(rows)).any():
            cause = "it involves coefficients that have no finite estimate"
        elif np.isfinite((test := fit._joint_test(rows)).statistic):
            return test
        self.notes.append(f"{block.label} has no test: {cause or 'there are too few subjects'}.")
        return Test(np.nan, len(rows))

    def _ratio(self, rows: Floats) -> float:
        """Several terms may lie within the same interaction, which is then left out only once."""
        if (key := rows.tobytes()) not in self.ratios:
            held = self.fit._held(rows)
            assert held
            self.ratios[key] = held(np.zeros(len(rows)))
        return self.ratios[key]

    def table(
        self,
        tests: dict[str, Test],
        title: str,
        notes: list[str],
        extra: dict[str, list[float]] | None = None,
    ) -> pd.DataFrame:
        statistic, df, df_denom, p_value = (
            np.array([getattr(test, name) for test in tests.values()], dtype=np.float64)
            for name in ("statistic", "df", "df_denom", "pvalue")
        )
        is_f = bool(self.scale) or np.isfinite(df_denom).any()
        columns = {
            **(extra or {}),
            **({"sum_sq": statistic * df * self.scale} if self.scale else {}),
            "statistic": statistic,
            "df": df.astype(np.int64),
            **({"df_denom": df_denom} if is_f else {}),
            "p_value": p_value,
        }
        table = FitTable(columns, pd.Index(list(tests), dtype=object))
        name = "Likelihood ratio" if self.by_likelihood else "Wald"
        table.columns.name = title + ("F" if is_f else name)
        self.notes += [f"Warning: {warning}" for warning in self.fit.warnings]
        table.attrs["notes"] = notes + self.notes
        return table


def check_regression(fit: Any, what: str) -> None:
    if not isinstance(fit, Results):
        raise DataError(f"{what} need a fitted model, not a {type(fit).__name__}.")
    if not fit._customs.is_regression:
        name, instead = fit._call.fitter.__name__, fit._customs.instead
        raise DataError(f"{what} need a regression, and this fit of {name} {instead}.")
