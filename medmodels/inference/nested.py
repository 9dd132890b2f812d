"""Tests between nested fits."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from medmodels.errors import DataError
from medmodels.formula import Frame
from medmodels.numerics.arrays import Floats
from medmodels.numerics.basis import orthonormal_matrix, working_matrix
from medmodels.results import Comparable, FitTable, Results, Test
from medmodels.results.comparison import on_one_footing
from medmodels.results.likelihood import information_criteria

_PAIRS = 2_000


def between_fits(fits: Sequence[Results]) -> pd.DataFrame:
    if len(kinds := {fit._comparable().kind for fit in fits}) > 1:
        raise DataError(f"These fits are of different kinds: {'; '.join(sorted(kinds))}.")
    parts, note = on_one_footing(fits)
    if not all(part.scale for part in parts):  # a likelihood ratio needs each fit's true maximum
        parts = [p._replace(llf=p.llf + p.shortfall) for p in parts]
    ranked = sorted(zip(fits, parts, strict=True), key=lambda pair: pair[1].n_params)
    largest = ranked[-1][1]
    method = "F" if all(part.scale for part in parts) else "Likelihood ratio"
    if any(part.is_robust for part in parts):
        method = "Wald"

    rows = [_criteria(ranked[0][1], method)]
    for (small, before), (large, after) in pairwise(ranked):
        added, df = _added_directions(small, large, before, after), after.n_params - before.n_params
        if before.has_theta and not after.has_theta:
            raise DataError(
                f"The negative binomial {small.formula} is not nested in a Poisson fit."
            )
        if not before.spread.lies_within(after.spread):
            raise DataError(
                f"A fit with {before.spread.words} is not nested in one with {after.spread.words}."
            )
        if method == "Wald" and after.is_robust and df == len(added) > 0:
            test = large.wald_test(added)
        elif method == "Wald" or not df:
            raise DataError(
                f"{large.formula} cannot be tested against {small.formula}: it must have more "
                "parameters and, if either has robust errors, both must."
            )
        elif method == "F":
            ratio = (before.deviance - after.deviance) / df / largest.scale
            test = Test(ratio, df, ranked[-1][0].nobs - ranked[-1][0]._estimate.basis.rank)
        else:
            test = Test(2 * (after.llf - before.llf), df)
        denominator = {"df_denom": test.df_denom} if test.df_denom else {}
        result = {"statistic": max(test.statistic, 0), "df": df, **denominator}
        rows.append(_criteria(after, method) | result | {"p_value": test.pvalue})
    table = pd.DataFrame(rows, _labels([fit for fit, _ in ranked]))
    return FitTable(table.rename_axis(columns=f"{method} ({note})" if note else method))


def _labels(fits: Sequence[Results]) -> list[str]:
    """The formulas if they differ, and otherwise the parts of the calls that do."""
    if len(set(formulas := [fit.formula for fit in fits])) == len(fits):
        return formulas
    calls = [fit._call.parts(fit.formula) for fit in fits]
    own = [", ".join(part for part in call if not all(part in c for c in calls)) for call in calls]
    return own if all(own) and len(set(own)) == len(own) else [fit._text for fit in fits]


def _criteria(part: Comparable, method: str) -> dict[str, float]:
    criteria: dict[str, float] = {"n_params": part.n_params}
    if method != "Wald" and np.isfinite(part.llf):
        criteria |= {"llf": part.llf, **information_criteria(part.llf, part.n_params, part.size)}
    return criteria


def _added_directions(
    small: Results, large: Results, before: Comparable, part: Comparable
) -> Floats:
    """The combinations of the larger fit's coefficients that are zero in the smaller.

    Refuses fits that are not nested.
    """
    inner, outer = (
        fit._frame if own.x is None else replace(fit._frame, x=own.x, random=own.random)
        for fit, own in ((small, before), (large, part))
    )
    shift = (0 if inner.offset is None else inner.offset) - (
        0 if outer.offset is None else outer.offset
    )
    columns = np.column_stack([inner.x, np.broadcast_to(shift, len(inner.x))])
    rows = outer.phases.validated if outer.phases else slice(None)
    weights = _within(outer.x[rows], columns[rows], part.has_baseline)
    if weights is None or (part.is_robust and weights[:, -1].any()):
        raise DataError(
            f"{small.formula} is not nested in {large.formula}. Compare such fits by AIC or QIC."
        )
    if inner.random and not _covariance_is_nested(inner, outer):
        raise DataError(
            f"{large.formula} lacks the random effects, or the correlations, of {small.formula}. "
            "Compare such fits by AIC."
        )
    basis = large._estimate.basis
    kept, spread = ~basis.aliased, basis.spread[~basis.aliased]
    spanned = (weights[kept, :-1] * spread[:, None])[:, ~small._estimate.basis.aliased]
    added = np.zeros((basis.rank - spanned.shape[1], len(kept)))
    added[:, kept] = np.linalg.qr(spanned, mode="complete")[0][:, spanned.shape[1] :].T * spread
    return added


def _covariance_is_nested(inner: Frame, outer: Frame) -> bool:
    """Judged by what each variance parameter adds to the covariance of sampled pairs of rows."""
    frames, rng, pairs = (outer, inner), np.random.default_rng(0), []
    for term in (term for frame in frames for term in frame.random):
        shuffled = rng.permutation(len(term.x))
        rows = shuffled[term.groups.factor.codes[shuffled].argsort(kind="stable")]
        picks = rng.integers(len(rows) - 1, size=_PAIRS)
        pairs += [(rows[picks], rows[picks]), (rows[picks], rows[picks + 1])]
    a, b = np.concatenate(pairs, axis=1)
    patterns = []
    for frame in frames:
        columns = [np.empty((len(a), 0))]
        for term in frame.random:
            z = term.x  # whitened where that is allowed, as years and their squares would need
            if term.correlated:
                z = orthonormal_matrix(z, np.arange(len(z)), term.design.intercept)[0]
            j, k = np.triu_indices(z.shape[1]) if term.correlated else np.diag_indices(z.shape[1])
            together = (term.groups.factor.codes[a] == term.groups.factor.codes[b])[:, None]
            columns.append(together * (z[a][:, j] * z[b][:, k] + z[a][:, k] * z[b][:, j]))
        patterns.append(np.hstack(columns))
    return _within(patterns[0], patterns[1], plus_constant=False) is not None


def _within(x: Floats, columns: Floats, plus_constant: bool) -> Floats | None:
    """The weights that make each of `columns` out of those of `x`; None if there are none."""
    lead = np.ones((len(x), int(plus_constant)))
    joined = np.asfortranarray(np.hstack([lead, x, columns]))
    intercept = joined.shape[1] > 0 and bool((joined[:, 0] == 1).all())
    _, basis = working_matrix(joined, np.arange(len(x)), intercept=intercept)
    n = columns.shape[1]
    if not basis.aliased[-n:].all():
        return None
    return -basis.null_space[plus_constant:-n, -n:]
