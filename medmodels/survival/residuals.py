"""The residuals of a Cox model that have a column for each coefficient."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError
from medmodels.formula import Frame
from medmodels.numerics._rows import group_sums
from medmodels.numerics._symmetric import invert
from medmodels.numerics.arrays import Floats
from medmodels.numerics.estimate import Estimate
from medmodels.survival.cohort import Cohort
from medmodels.survival.units import row_weights


def influences(
    frame: Frame, cohort: Cohort, estimate: Estimate, bread: Floats, kind: str
) -> pd.DataFrame:
    """Each row's "score", "dfbeta" or "dfbetas". As in R, the first has no sampling weights."""
    if cohort.ties == "exact":
        raise DataError(f"A fit with exact ties has no {kind} residuals.")
    kept = ~estimate.basis.aliased
    transform = estimate.transform[kept]
    matrix: Any = np.linalg.inv(transform) if kind == "score" else bread @ transform.T
    if kind == "dfbetas":
        matrix = matrix / np.sqrt(np.vecdot(transform @ bread, transform))
    sums = group_sums(cohort.scores(estimate.working), cohort.sets.rows, frame.rows.n_used)
    if (weights := row_weights(frame) if kind == "score" else frame.counts) is not None:
        sums /= weights[:, None]
    return _table(sums, matrix, frame.rows.labels, frame, estimate)


def schoenfeld(frame: Frame, cohort: Cohort, estimate: Estimate, scaled: bool) -> pd.DataFrame:
    """Each event's columns less their mean at risk, by stratum and time."""
    rows, transform = cohort.dying, estimate.transform[~estimate.basis.aliased]
    ks, means = cohort.sets.firsts[rows], cohort.means(cohort.swept(estimate.working)).averages
    matrix: Any = np.linalg.inv(transform)
    if scaled:
        likelihood = cohort.plain().likelihood()
        likelihood.evaluate(estimate.working)
        matrix = invert(likelihood.information) @ transform.T * cohort.events.sum()
    times = pd.Index(cohort.sets.times[ks], name="time")
    table = _table(cohort.event_columns(rows) - means[ks], matrix, times, frame, estimate)
    return table + estimate.coef if scaled else table


def _table(
    values: Floats, matrix: Floats, index: pd.Index[Any], frame: Frame, estimate: Estimate
) -> pd.DataFrame:
    """`matrix` takes the working columns to those that are not aliased."""
    whole = np.full((len(matrix), len(estimate.coef)), np.nan)
    whole[:, ~estimate.basis.aliased] = matrix
    whole[:, ~estimate.estimable] = np.nan
    return pd.DataFrame(values @ whole, index, frame.design.names, copy=False)
