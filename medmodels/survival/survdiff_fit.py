"""Tests of whether survival, or the incidence of each cause, differs between groups."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, FormulaError, checked_options, listing
from medmodels.formula import Grammar, Groups
from medmodels.numerics.arrays import Floats, as_numbers, tally
from medmodels.results import Call, Test, cluster_warnings
from medmodels.survival.follow_up import as_surv, describe_events, read_follow_up
from medmodels.survival.keys import Level, keys_of, levels_of_groups
from medmodels.survival.rank_tests import Comparison, Scores
from medmodels.survival.survdiff_results import SurvivalTest
from medmodels.survival.timeline import Timeline
from medmodels.survival.units import Units, describe_robust, row_weights, why_robust

_GRAMMAR = Grammar(
    "survdiff", frozenset(["strata", "cluster"]), roles=("id",), status="either", groups_only=True
)
_MAX_CELLS = 50_000_000  # of times by groups


@checked_options
def survdiff(
    formula: str,
    data: Any,
    *,
    rho: float = 0,
    trend: Any = False,
    censored: Any = None,
    id: Any = None,
    robust: bool | None = None,
    subset: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> SurvivalTest:
    """Compare groups by the log-rank test or, with competing causes, by Gray's.

    Parameters
    ----------
    formula : str
        ``Surv(time, status) ~ group``, and any ``strata()`` within which to compare. The log-rank
        test also takes ``Surv(start, stop, status)``.
    rho : float
        Weight each time by the pooled survival to this power (Harrington and Fleming, 1982). 1
        gives Peto's test, which stresses early differences.
    trend : bool or array_like
        Test a trend across the groups, on one degree of freedom. True scores numbers by their
        values, and a categorical's levels by their order. Or give a score for each group, in a dict
        or in order.
    censored
        As in `survfit`. With several causes, each has Gray's (1988) test of its incidence.
    id, robust, weights
        As in `coxph`. They give the log-rank test a robust variance.
    data, subset, freq_weights, missing, env
        As in `lm`.

    Returns
    -------
    SurvivalTest

    Examples
    --------
    >>> import medmodels as mm
    >>> test = mm.survdiff("Surv(time, status) ~ sex", mm.datasets.load("lung"))
    >>> round(test.statistic, 3), round(test.pvalue, 4)
    (10.327, 0.0013)
    """
    call = Call.of(survdiff, locals())
    frame = call.frame(_GRAMMAR)
    if not (groups := frame.groups):
        raise FormulaError("survdiff needs the groups to compare, as in Surv(time, status) ~ arm.")
    if len(groups) < 2:
        raise DataError(f"{groups.name} has only one level in the rows used.")
    if (power := as_numbers("rho", rho)).ndim or not abs(power) <= 10:
        raise DataError("rho must be one number from -10 to 10.")
    ids, span = frame.ids, as_surv(frame.response, frame.response_name)
    follow_up, subjects = read_follow_up(frame, ids), frame.subject or ids
    cause = why_robust(frame, robust, ids.factor.codes[follow_up.died] if ids else None)
    if len((line := Timeline.of(follow_up)).times) * len(groups) > _MAX_CELLS:
        raise DataError(f"{groups.name} has {len(groups):,} levels, too many. Group it with cut().")
    comparison = Comparison(
        line, row_weights(frame), groups.factor.codes, len(groups), float(power)
    )

    setup = call.facts(frame) | {"Events": describe_events(frame)}
    if frame.strata:
        setup["Strata"] = f"{len(frame.strata)} of {frame.strata.name}"
    if len(span.causes) > 1:
        if cause or span.start is not None:
            raise DataError(f"Gray's test cannot take {cause or 'start-stop rows'}. Use finegray.")
        present = np.flatnonzero(np.bincount(span.status.astype(np.intp))[1:]).tolist()
        scores = {span.causes[j]: comparison.gray(span.status, j + 1) for j in present}
        title = "Gray's test"
    else:
        units = Units.of(frame, subjects) if cause else None
        scores = {"": comparison.log_rank(follow_up.died, units)}
        title = "Log-rank test" if not power else f"G-rho test, rho = {power:g}"
    if cause:
        setup |= describe_robust(frame, subjects)
        if subjects and cluster_warnings(frame, subjects, len(groups) - 1):
            raise DataError(f"There are too few clusters of {subjects.name} for so many groups.")
    levels, contrast = levels_of_groups(groups), None
    if trend is not False and trend is not None:
        given = _read_trend(trend, groups, levels)
        contrast, setup["Scores"] = (
            given - given.mean(),
            listing([f"{x:g}" for x in given], 20).replace("'", ""),
        )
    if frame.weights is not None:
        setup["Events"] += "; those below are weighted, and n is not"
    tests = {name: _test(own, contrast, groups) for name, own in scores.items()}
    sizes = tally(groups.factor.codes, frame.counts)
    return SurvivalTest(
        title + " for trend" * (contrast is not None), setup, levels, sizes, scores, tests
    )


def _read_trend(given: Any, groups: Groups, levels: list[Level]) -> Floats:
    keys = keys_of(levels)
    if given is True:
        if not (groups.factor.is_numbered or groups.is_ordered):
            raise DataError(
                f"The levels of {groups.name} have no order. Give trend= a score for each of "
                f"{listing(keys, 12)}."
            )
        given = keys if groups.factor.is_numbered else range(len(groups))
    elif isinstance(given, Mapping | pd.Series):
        if lacking := [key for key in keys if key not in dict(given)]:
            raise DataError(f"trend has no score for {listing(lacking)}.")
        given = [dict(given)[key] for key in keys]
    scores = as_numbers("trend", given)
    if scores.shape != (len(groups),) or not 0 < np.ptp(scores) < np.inf:
        raise DataError(f"trend needs a score for each of the {len(groups)} groups, not all equal.")
    return scores


def _test(scores: Scores, contrast: Floats | None, groups: Groups) -> Test:
    gaps, cov = scores.observed - scores.expected, scores.cov
    scales = np.sqrt(cov.diagonal().clip(0))
    directions = np.eye(len(gaps))[scales > 1e-6 * scales.max()]
    directions = directions / (directions @ scales)[:, None]
    if contrast is not None:
        directions = contrast[None] / max(float(np.abs(contrast) @ scales), 1e-300)
    values, vectors = np.linalg.eigh(directions @ cov @ directions.T)
    if not (kept := values > 1e-9).any() or scales.max() < 1e-7 * scores.expected.sum() ** 0.5:
        raise DataError(
            f"No event has rows of different levels of {groups.name} at risk and spared."
        )
    return Test(
        float((((directions @ gaps) @ vectors[:, kept]) ** 2 / values[kept]).sum()), int(kept.sum())
    )
